//! What the writer produces and refuses, and how it saves.

use std::fs;
use std::io::{self, Write};

use cbm_format::op::{Op, OpCode};
use cbm_format::{ElementType, ErrorKind, RecordFlags, RecordKind, TensorType};
use cbm_reader::Model;
use cbm_tests::RawFile;
use cbm_tests::vectors::valid;
use cbm_writer::{Builder, Constant, Error, Goal, save_with};

fn one_tensor() -> Builder<'static> {
    let mut builder = Builder::new();
    builder.constant(Constant::new([2], &[0x0102u16, 0x0304])).unwrap();
    builder
}

fn floats() -> TensorType {
    TensorType::new(ElementType::F32, [2, 2])
}

/// The checksums here were worked out with zlib.
#[test]
fn bytes_are_as_pinned() {
    let pinned: [&[u8]; 7] = [
        b"\x89CBM\r\n\x1a\n\x54\xf5\x8b\xb4\x01\0\0\0\x28\0\0\0\x10\0\0\0",
        b"\x6c\0\0\0\0\0\0\0\x80\0\0\0\0\0\0\0",
        b"\x01\0\x01\0\x14\0\0\0\0\0\0\0\x70\0\0\0\0\0\0\0\x04\0\0\0\0\0\0\0\x0b\x56\x86\x76",
        b"\x02\0\x01\0\x18\0\0\0\0\0\0\0\x01\0\0\0\x10\0\0\0",
        b"\x0b\0\x01\0\0\0\0\0\0\0\0\0\x02\0\0\0",
        b"\0\0\0\0",
        b"\x02\x01\x04\x03\0\0\0\0\0\0\0\0\0\0\0\0",
    ];
    assert_eq!(RawFile::of(&one_tensor()).0, pinned.concat());
}

#[test]
fn equal_data_is_stored_once_whatever_its_type() {
    let mut builder = one_tensor();
    builder.constant(Constant::new([4], &[2u8, 1, 4, 3])).unwrap();
    // With its padding this has the same checksum, yet it is other data.
    builder.constant(Constant::new([5], &[2u8, 1, 4, 3, 0])).unwrap();
    let bytes = builder.encode().unwrap().to_bytes();
    let model = Model::open(&bytes).unwrap();
    let offsets: Vec<u64> = model.constants().map(|tensor| tensor.blob().unwrap().offset()).collect();
    assert_eq!((model.blobs().len(), offsets[1], offsets[2]), (2, offsets[0], offsets[0] + 16));
}

#[test]
fn rewrite_keeps_only_the_unknown_records_that_are_safe_to_copy() {
    let bytes = valid::unknown().aligned();
    let rewritten = RawFile::of(&Builder::from_model(&Model::open(&bytes).unwrap()).unwrap()).aligned();
    let unknown = Model::open(&rewritten).unwrap().records().filter(|record| !record.kind().is_known());
    let unknown: Vec<_> = unknown.map(|record| (record.kind().code(), record.payload())).collect();
    assert_eq!(unknown, [(0x7000, &b"from a newer version"[..]), (0x8001, b"kept")]);
}

#[test]
fn rewrite_refuses_damaged_data() {
    let mut bytes = valid::weights().aligned();
    *bytes.last_mut().unwrap() ^= 1;
    let error = Builder::from_model(&Model::open(&bytes).unwrap()).err();
    assert!(matches!(error, Some(Error::Invalid(error)) if error.kind() == ErrorKind::DataChecksum));
}

#[test]
fn strip_removes_names_and_provenance_alone() {
    let bytes = valid::annotated().aligned();
    let model = Model::open(&bytes).unwrap();
    let mut builder = Builder::from_model(&model).unwrap();
    builder.strip();
    let stripped = RawFile::of(&builder).aligned();
    let kinds = |model: &Model<'_>| model.records().map(|record| record.kind()).collect::<Vec<_>>();
    let (mut lost, kept) = (kinds(&model), kinds(&Model::open(&stripped).unwrap()));
    lost.retain(|kind| !kept.contains(kind));
    assert_eq!(lost, [RecordKind::NAMES, RecordKind::PROVENANCE]);
}

#[test]
fn signature_covers_all_but_itself_and_the_checksum() {
    let (mut builder, mut signed) = (one_tensor(), Vec::new());
    builder.record(valid::VENDOR, RecordFlags::NONE, &b"after the signature"[..]).unwrap();
    let encoded = builder.encode_signed(&valid::blank_signature(), |covered| {
        covered.for_each(|piece| signed.extend_from_slice(piece));
        [0xEE; 64]
    });
    let bytes = encoded.unwrap().to_bytes();
    let model = Model::open(&bytes).unwrap();
    let (signature, covered) = model.signature().unwrap();
    assert_eq!((signature.value, signature.rollback_counter.get()), ([0xEE; 64], 3));

    let value = bytes.windows(64).position(|window| window == [0xEE; 64]).unwrap();
    assert_eq!(signed, [&bytes[..8], &bytes[12..value], &bytes[value + 64..]].concat());
    assert_eq!(signed, covered.concat());

    let rewritten = RawFile::of(&Builder::from_model(&model).unwrap()).aligned();
    assert!(Model::open(&rewritten).unwrap().signature().is_none());
}

#[test]
fn mistakes_with_tensors_and_records_are_errors() {
    let mut builder = one_tensor();
    let short = builder.constant(Constant::new([3], &[1u8, 2]));
    assert_eq!(short.unwrap_err().to_string(), "u8[3] takes 3 bytes, but its data has 2");
    assert_eq!(builder.set_alignment(24), Err(ErrorKind::BadHeader.into()));
    let reserved = builder.record(RecordKind::PLAN, RecordFlags::NONE, &[][..]);
    assert_eq!(reserved, Err(Error::ReservedRecord(RecordKind::PLAN)));
    for _ in 0..2 {
        builder.named_constant("twice", Constant::new([], &[1u8])).unwrap();
    }
    assert_eq!(builder.encode().err(), Some(Error::DuplicateName("twice".into())));
}

#[test]
fn mistakes_with_graphs_are_errors() {
    let mut builder = Builder::new();
    let mut first = builder.graph("main");
    let foreign = first.input(floats()).unwrap();
    first.finish(&[foreign]).unwrap();

    let mut second = builder.graph("main");
    let x = second.input(floats()).unwrap();
    assert_eq!(second.node(Op::MatMul, &[x, foreign]), Err(Error::ForeignHandle));
    let unfit = Error::Node { operator: OpCode::MAT_MUL, inputs: vec![floats()], kind: ErrorKind::BadArity };
    assert_eq!(second.node(Op::MatMul, &[x]), Err(unfit));
    assert_eq!(second.finish(&[x]), Err(Error::DuplicateName("main".into())));
}

#[test]
fn unsafe_plan_is_never_written() {
    let mut builder = Builder::new();
    let mut graph = builder.graph("main");
    let x = graph.input(floats()).unwrap();
    let y = graph.node(Op::MatMul, &[x, x]).unwrap();
    let mut plan = graph.plan(&[y], Goal::Speed).unwrap();
    plan.entries[1].offset = plan.entries[0].offset;
    graph.finish_with_plan(&[y], plan).unwrap();
    assert!(matches!(builder.encode(), Err(Error::Invalid(error)) if error.kind() == ErrorKind::LiveDataOverwritten));
}

/// Takes three bytes at a time, and is interrupted in between.
#[derive(Default)]
struct Trickle {
    bytes: Vec<u8>,
    is_interrupted: bool,
}

impl Write for Trickle {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.is_interrupted ^= true;
        if self.is_interrupted {
            Err(io::ErrorKind::Interrupted.into())
        } else {
            self.bytes.write(&bytes[..bytes.len().min(3)])
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn streaming_survives_short_writes_and_reports_a_full_output() {
    let (builder, mut trickle) = (one_tensor(), Trickle::default());
    let encoded = builder.encode().unwrap();
    encoded.write_to(&mut trickle).unwrap();
    assert_eq!(trickle.bytes, *encoded.to_bytes());
    assert_eq!(encoded.write_to(&mut [0; 100][..]).unwrap_err().kind(), io::ErrorKind::WriteZero);
}

#[test]
fn failed_save_leaves_the_old_file_and_no_other() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.cbm");
    fs::write(&path, "old").unwrap();
    let outcome = save_with(&path, |file| file.write_all(b"half of the").and(Err(io::ErrorKind::StorageFull.into())));
    assert_eq!(outcome.unwrap_err().kind(), io::ErrorKind::StorageFull);
    assert_eq!((fs::read(&path).unwrap(), fs::read_dir(&folder).unwrap().count()), (b"old".to_vec(), 1));
}

#[cfg(unix)]
#[test]
fn save_follows_a_link_keeps_permissions_and_spares_readers_of_the_old_file() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = tempfile::tempdir().unwrap();
    let (path, link) = (folder.path().join("model.cbm"), folder.path().join("link.cbm"));
    fs::write(&path, "old").unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&path, &link).unwrap();
    let old = fs::File::open(&path).unwrap();

    one_tensor().encode().unwrap().save(&link).unwrap();
    assert_eq!(fs::read(&path).unwrap(), RawFile::of(&one_tensor()).0);
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o640);
    assert!(link.is_symlink());
    assert_eq!(io::read_to_string(old).unwrap(), "old");
}

#[test]
fn data_that_threads_share_keeps_each_checksum() {
    let sizes = [1, 20 << 20, 5, 3 << 20, 20 << 20, 7];
    let data = [0u8, 1, 2, 3, 1, 5].into_iter().zip(sizes).map(|(byte, len)| vec![byte; len]).collect::<Vec<_>>();
    let mut builder = Builder::new();
    for bytes in &data {
        builder.constant(Constant::from_bytes(TensorType::new(ElementType::U8, [bytes.len() as u32]), bytes)).unwrap();
    }
    let file = builder.encode().unwrap().to_bytes();
    let model = Model::open(&file).unwrap();
    assert_eq!((model.verify_data(), model.blobs().count()), (Ok(()), 5));
}
