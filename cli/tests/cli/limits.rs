//! Each limit from both sides, and small files that ask for much.

use cbm_convert::{Cost, Labels};
use cbm_runtime::{HeapArena, Model, Session, kernels};
use cbm_writer::format::limits::{
    MAX_ALIGNMENT, MAX_ARENA_BYTES, MAX_GRAPH_INPUTS, MAX_MEAN_LIFETIME, MAX_RECORDS, MIN_ALIGNMENT,
};
use cbm_writer::format::op::{Activation, Along, Op, Pool, Window};
use cbm_writer::format::{ElementType, ErrorKind, RecordFlags, RecordKind, TensorType};
use cbm_writer::{Builder, Error, Expected, GraphBuilder, Handle};
use image::GrayImage;

use crate::models::{add_echo, file_of};
use crate::sandbox::{Sandbox, raw_npy, says};

/// A file with one graph, whose self-test is wrong.
fn graph_of(build: impl FnOnce(&mut GraphBuilder<'_, '_>) -> Result<Handle, Error>) -> Result<Vec<u8>, Error> {
    let mut builder = Builder::new();
    let mut graph = builder.graph("main");
    let output = build(&mut graph)?;
    graph.finish(&[output])?;
    builder.expect(output, Expected::Checksum(0));
    Ok(builder.encode()?.to_bytes().to_vec())
}

fn floats(graph: &mut GraphBuilder<'_, '_>, side: u32) -> Result<Handle, Error> {
    graph.input(TensorType::new(ElementType::F32, [1, side, side, 1]))
}

fn pool(size: [u16; 2], padding: u16) -> Op<'static> {
    let padding = [padding.into(); 2];
    let window = Window { pad_before: padding, pad_after: padding, ..Window::default() };
    Op::AveragePool(Pool { window, size: size.map(Into::into) })
}

fn pooling(side: u32, pool: Op<'_>) -> Result<Vec<u8>, Error> {
    graph_of(|graph| floats(graph, side).and_then(|x| graph.node(pool, &[x])))
}

fn bytes(len: u32) -> Result<Vec<u8>, Error> {
    graph_of(|graph| graph.input(TensorType::new(ElementType::U8, [len])))
}

#[track_caller]
fn assert_limit(most: u32, kind: ErrorKind, file: impl Fn(u32) -> Result<Vec<u8>, Error>) {
    let sandbox = Sandbox::new();
    sandbox.write("most.cbm", file(most).unwrap());
    assert_eq!(sandbox.json("inspect most.cbm")["valid"], true);
    says(&file(most + 1).unwrap_err().to_string(), &[&kind.to_string()]);
}

#[test]
fn the_limits_of_a_graph_hold_from_both_sides() {
    let join = Op::Concat(Along { axis: 0 });
    assert_limit(MAX_ARENA_BYTES, ErrorKind::TensorTooLarge, bytes);
    assert_limit(2048, ErrorKind::BadParameter, |height| pooling(4096, pool([height as u16, 4096], 0)));
    assert_limit(MAX_GRAPH_INPUTS, ErrorKind::TooManyInputs, |count| {
        graph_of(|graph| {
            let inputs = (0..count).map(|_| floats(graph, 1)).collect::<Result<Vec<_>, _>>()?;
            graph.node(join, &inputs)
        })
    });
    // The input outlives `count` nodes, the branches from `count` down to 1, and the output 1.
    let is_allowed = |count: u32| count + count * (count + 1) / 2 < (count + 2) * MAX_MEAN_LIFETIME;
    assert_limit((1..).take_while(|&count| is_allowed(count)).last().unwrap(), ErrorKind::PlanTooDense, |count| {
        graph_of(|graph| {
            let x = floats(graph, 1)?;
            let branches = (0..count).map(|_| graph.node(Op::Unary(Activation::RELU), &[x]));
            let branches = branches.collect::<Result<Vec<_>, _>>()?;
            graph.node(join, &branches)
        })
    });
}

#[test]
fn the_limits_of_the_container_hold_from_both_sides() {
    assert_limit(MAX_RECORDS, ErrorKind::TooManyRecords, |count| {
        let mut builder = Builder::new();
        (0..count).try_for_each(|_| builder.record(RecordKind::new(0x8001), RecordFlags::NONE, &[][..]))?;
        Ok(builder.encode()?.to_bytes().to_vec())
    });
    let alignments = [MIN_ALIGNMENT / 2, MIN_ALIGNMENT, MAX_ALIGNMENT, MAX_ALIGNMENT * 2];
    assert_eq!(alignments.map(|bytes| Builder::new().set_alignment(bytes).is_ok()), [false, true, true, false]);
}

#[test]
fn the_limits_of_input_files_and_flags_hold_from_both_sides() {
    let sandbox = Sandbox::new();
    for (rank, status) in [(8, 0), (9, 1)] {
        sandbox.write("x.npy", raw_npy("|u1", false, &format!("({})", "1,".repeat(rank)), &[0]));
        sandbox.exits(status, "convert x.npy -o x.cbm");
    }
    for (width, status) in [(65_535, 0), (65_536, 1)] {
        GrayImage::new(width, 1).save(sandbox.path("wide.png")).unwrap();
        sandbox.exits(status, "run digits.cbm -i wide.png");
    }
    for (threads, status) in [(0, 2), (1, 0), (256, 0), (257, 2)] {
        sandbox.exits(status, &format!("bench digits.cbm --runs 0 --threads {threads}"));
    }
    sandbox.exits(2, "bench digits.cbm --runs 10000001");
    for (unit, most) in [("a", 4 << 20), ("a\n", 1 << 18)] {
        assert_eq!([most, most + 1].map(|count| Labels::parse(unit.repeat(count).as_bytes()).is_ok()), [true, false]);
    }
}

#[test]
fn every_command_that_runs_refuses_a_small_file_that_asks_for_much() {
    let sandbox = Sandbox::new();
    let costly = [(bytes(MAX_ARENA_BYTES), "bytes of memory"), (pooling(2048, pool([1024; 2], 0)), "operations")];
    for (file, what) in costly {
        sandbox.write("costly.cbm", file.unwrap());
        for line in [
            "validate costly.cbm",
            "run costly.cbm -i three.npy",
            "run costly.cbm -i three.npy --classes three.npy",
            "bench costly.cbm",
            "compare costly.cbm digits.cbm -i three.npy",
            "compare digits.cbm costly.cbm -i three.npy",
        ] {
            sandbox.refuses(line, &["costly.cbm", what, "--allow-costly"]);
        }
    }
}

#[test]
fn the_allowance_of_memory_is_exact_and_can_be_lifted() {
    let sandbox = Sandbox::new();
    let most = Cost::allowed_for(bytes(16).unwrap().len() as u64).memory as u32;
    sandbox.write("most.cbm", bytes(most).unwrap());
    sandbox.write("more.cbm", bytes(most + 1).unwrap());
    // The arena is ready by the time that the missing input is noticed.
    sandbox.refuses("run most.cbm", &["give --input"]);
    sandbox.refuses("run more.cbm", &["--allow-costly"]);
    sandbox.refuses("run more.cbm --allow-costly", &["give --input"]);
}

#[test]
fn validate_adds_up_the_self_tests_and_counts_no_other_graph() {
    let (sandbox, mut builder) = (Sandbox::new(), Builder::new());
    let ty = TensorType::new(ElementType::U8, [1, 1 << 27]);
    let outputs: Vec<_> = (0..8).map(|number| add_echo(&mut builder, &number.to_string(), ty)[1]).collect();
    sandbox.write("untested.cbm", file_of(&builder));
    outputs.into_iter().for_each(|output| builder.expect(output, Expected::Checksum(0)));
    sandbox.write("tested.cbm", file_of(&builder));
    says(&sandbox.ok("validate untested.cbm"), &["valid; no self-test"]);
    sandbox.refuses("validate tested.cbm", &["operations", "--allow-costly"]);
    sandbox.refuses("run tested.cbm --graph 0", &["give --input"]);
}

#[test]
fn no_kernel_visits_a_pools_padding() {
    // A quarter of a million windows, of four million taps each, over one pixel.
    let sandbox = Sandbox::new();
    sandbox.write("pool.cbm", pooling(1, pool([2048; 2], 1280)).unwrap());
    let file = cbm_runtime::MappedFile::open(sandbox.path("pool.cbm")).unwrap();
    let model = Model::open(&file).unwrap();
    let graph = model.only_graph().unwrap();
    assert!(Cost::of([graph]).check(file.len() as u64).is_ok());
    for kernels in [kernels::REFERENCE, kernels::ALL] {
        let mut arena = HeapArena::new(graph.arena_len()).unwrap();
        let mut session = Session::with_kernels(graph, &mut arena, kernels).unwrap();
        session.set_input(0, &[3f32]).and_then(|()| session.run()).unwrap();
        assert_eq!(session.output::<f32>(0).unwrap(), [3.0; 514 * 514]);
    }
}
