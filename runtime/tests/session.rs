//! What a user of `Session` can rely on.

use cbm_runtime::format::op::{Activation, Binary, BinaryFn, Dense, Op, OpCode};
use cbm_runtime::format::{Checksum, ElementType, ErrorKind, TensorType};
use cbm_runtime::reader::Expected;
use cbm_runtime::{Arena, Error, HeapArena, MappedFile, Model, Session, kernels};
use cbm_writer::{AlignedBytes, Builder, Constant};

/// `relu(weights * x + bias) + y`, with a self-test that expects `checksum` of the output.
fn file_expecting(checksum: Option<u32>) -> AlignedBytes {
    let build = || {
        let mut builder = Builder::new();
        let weights = builder.constant(Constant::new([2, 3], &[1.0f32, 2.0, 3.0, -4.0, -5.0, -6.0]))?;
        let bias = builder.constant(Constant::new([2], &[0.5f32, 1.0]))?;
        let mut graph = builder.graph("main");
        let x = graph.input(TensorType::new(ElementType::F32, [1, 3]))?;
        let y = graph.input(TensorType::new(ElementType::F32, [1, 2]))?;
        let hidden = graph.node(Op::Dense(Dense { activation: Activation::RELU }), &[x, weights, bias])?;
        let sum = graph.node(Op::Binary(Binary::of(BinaryFn::ADD)), &[hidden, y])?;
        graph.finish(&[sum])?;
        if let Some(checksum) = checksum {
            builder.expect(sum, Expected::Checksum(checksum));
        }
        Ok::<_, cbm_writer::Error>(builder.encode()?.to_bytes())
    };
    build().unwrap()
}

fn file() -> AlignedBytes {
    file_expecting(None)
}

fn with_session<T>(file: &[u8], test: impl FnOnce(&mut Session<'_>) -> T) -> T {
    let model = Model::open(file).unwrap();
    test(&mut Session::new(model.only_graph().unwrap(), &mut Arena::<256>::new()).unwrap())
}

fn set_inputs(session: &mut Session<'_>) {
    session.set_input(0, &[1.0f32, 1.0, 1.0]).unwrap();
    session.input_mut::<f32>(1).unwrap().copy_from_slice(&[10.0, 20.0]);
}

const OUTPUT: &[f32] = &[16.5, 20.0];

#[test]
fn an_arena_one_byte_short_is_refused_with_the_size_needed() {
    let file = file();
    let model = Model::open(&file).unwrap();
    let graph = model.only_graph().unwrap();
    let needed = graph.arena_len();
    let mut arena = HeapArena::new(needed).unwrap();
    let error = Session::new(graph, &mut arena[..needed - 1]).unwrap_err();
    assert_eq!(error, Error::ArenaTooSmall { needed, given: needed - 1 });
    assert!(error.to_string().contains(&format!("needs {needed}")));
    assert!(Session::new(graph, &mut arena).is_ok());
}

#[test]
fn a_misaligned_arena_is_refused() {
    let file = file();
    let model = Model::open(&file).unwrap();
    let mut arena = Arena::<256>::new();
    for offset in [1, 4, 8] {
        assert_eq!(Session::new(model.only_graph().unwrap(), &mut arena[offset..]).err(), Some(Error::ArenaMisaligned));
    }
}

#[test]
fn a_missing_kernel_is_named() {
    let file = file();
    let model = Model::open(&file).unwrap();
    let (graph, mut arena) = (model.only_graph().unwrap(), Arena::<256>::new());
    let error = Session::with_kernels(graph, &mut arena, &[kernels::DENSE]).unwrap_err();
    assert_eq!(error, Error::MissingKernel(OpCode::BINARY));
    assert!(error.to_string().contains("Binary"));
    assert_eq!(kernels::needed_by(&model).collect::<Vec<_>>(), ["BINARY", "DENSE"]);
    assert!(Session::with_kernels(graph, &mut arena, &[kernels::BINARY, kernels::DENSE]).is_ok());
}

#[test]
fn inputs_must_be_set_for_each_run() {
    with_session(&file(), |session| {
        assert_eq!(session.run(), Err(Error::InputNotSet(0)));
        set_inputs(session);
        session.run().unwrap();
        assert_eq!(session.run(), Err(Error::InputNotSet(0)));
        assert_eq!(session.output(0), Ok(OUTPUT));

        session.set_input(0, &[0.0f32; 3]).unwrap();
        assert_eq!(session.output::<f32>(0), Err(Error::NotFinished));
        assert_eq!(session.run(), Err(Error::InputNotSet(1)));
        set_inputs(session);
        session.run().unwrap();
        assert_eq!(session.output(0), Ok(OUTPUT));
    });
}

#[test]
fn inputs_and_outputs_are_typed() {
    with_session(&file(), |session| {
        assert_eq!(session.set_input(0, &[0i8; 3]), Err(Error::WrongElementType(ElementType::F32)));
        assert_eq!(session.set_input(0, &[0.0f32; 4]), Err(Error::WrongLength { needed: 3, given: 4 }));
        assert_eq!(session.set_input(2, &[0.0f32; 3]), Err(Error::NoSuchIndex(2)));
        assert_eq!(session.output::<i32>(0), Err(Error::WrongElementType(ElementType::F32)));
        assert_eq!(session.output_bytes(1), Err(Error::NoSuchIndex(1)));
    });
}

#[test]
fn step_runs_one_node_at_a_time() {
    with_session(&file(), |session| {
        set_inputs(session);
        let dense = session.step().unwrap().unwrap();
        assert_eq!(dense.op().code(), OpCode::DENSE);
        assert_eq!(session.value(dense.output()).unwrap().numbers().collect::<Vec<_>>(), [6.5, 0.0]);
        assert!(session.value(dense.inputs().next().unwrap()).is_none(), "the first input is dead by now");
        assert_eq!(session.output::<f32>(0), Err(Error::NotFinished));

        assert_eq!(session.step().unwrap().unwrap().op().code(), OpCode::BINARY);
        assert!(session.step().unwrap().is_none());
        assert_eq!(session.output(0), Ok(OUTPUT));
    });
}

#[test]
fn run_finishes_what_step_began() {
    with_session(&file(), |session| {
        set_inputs(session);
        session.step().unwrap();
        session.run().unwrap();
        assert_eq!(session.output(0), Ok(OUTPUT));
    });
}

#[test]
fn damaged_weights_are_refused_unless_skipped() {
    let intact = file();
    let offset = Model::open(&intact).unwrap().blobs().next().unwrap().offset() as usize;
    let mut damaged = HeapArena::new(intact.len()).unwrap();
    damaged.copy_from_slice(&intact);
    damaged[offset + 2] ^= 0x40;

    let model = Model::open(&damaged).unwrap();
    let (graph, mut arena) = (model.only_graph().unwrap(), Arena::<256>::new());
    let Err(Error::Model(error)) = Session::new(graph, &mut arena) else { panic!("the damage went unnoticed") };
    assert_eq!((error.kind(), error.offset()), (ErrorKind::DataChecksum, offset as u64));

    let mut session = Session::skipping_weight_checksums(graph, &mut arena, kernels::ALL).unwrap();
    set_inputs(&mut session);
    session.run().unwrap();
    assert_ne!(session.output(0), Ok(OUTPUT));
}

#[test]
fn the_self_test_tells_right_from_wrong() {
    let checksum = with_session(&file(), |session| {
        assert_eq!(session.self_test(), Err(Error::NoSelfTest));
        session.generate_inputs(0).and_then(|()| session.run()).unwrap();
        Checksum::of(session.output_bytes(0).unwrap())
    });
    with_session(&file_expecting(Some(checksum)), |session| assert_eq!(session.self_test(), Ok(())));
    with_session(&file_expecting(Some(!checksum)), |session| {
        assert_eq!(session.self_test(), Err(Error::SelfTestFailed(session.graph().output(0).unwrap().id())));
    });
}

#[test]
fn a_mapped_file_runs_in_place() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.cbm");
    assert!(MappedFile::open(&path).is_err());
    std::fs::write(&path, &*file()).unwrap();
    with_session(&MappedFile::open(&path).unwrap(), |session| {
        set_inputs(session);
        session.run().unwrap();
        assert_eq!(session.output(0), Ok(OUTPUT));
    });
}

#[test]
fn an_empty_mapped_file_is_truncated() {
    let empty = tempfile::NamedTempFile::new().unwrap();
    let mapped = MappedFile::open(empty.path()).unwrap();
    assert_eq!(Model::open(&mapped).unwrap_err().kind(), ErrorKind::Truncated);
}
