//! What the reader accepts, refuses and hands out.

use std::mem::offset_of;

use cbm_format::op::{Op, QConv, QDense};
use cbm_format::wire::{Header, NodeHead, U32};
use cbm_format::{ElementType, ErrorKind, Quantization, RecordKind, Shape, TensorType, Version};
use cbm_reader::{Container, Model, TensorId, validate_metadata};
use cbm_tests::RawFile;
use cbm_tests::vectors::{self, valid};
use cbm_writer::{Builder, Constant};

fn refusal(name: &str) -> cbm_reader::Error {
    vectors::invalid().iter().find(|vector| vector.name == name).unwrap().file.verify().unwrap_err()
}

fn small_files() -> impl Iterator<Item = RawFile> {
    vectors::valid().into_iter().map(|(_, _, file)| file).filter(|file| file.0.len() < 1024)
}

#[test]
fn every_truncation_is_refused_at_its_end() {
    for file in small_files() {
        for len in 0..file.0.len() {
            let error = RawFile(file.0[..len].to_vec()).verify().unwrap_err();
            assert_eq!((error.kind(), error.offset()), (ErrorKind::Truncated, len as u64));
        }
    }
}

#[test]
fn every_flipped_bit_is_refused_with_its_cause_and_place() {
    use ErrorKind::*;
    for valid in small_files() {
        let bytes = valid.aligned();
        let blobs: Vec<u64> = Model::open(&bytes).unwrap().blobs().map(|blob| blob.offset()).collect();
        for (at, bit) in (0..valid.0.len()).flat_map(|at| (0..8).map(move |bit| (at, bit))) {
            let mut file = valid.clone();
            file.0[at] ^= 1 << bit;
            let error = file.verify().unwrap_err();
            let (kind, offset) = (error.kind(), error.offset() as usize);
            let is_right = match (at, blobs.iter().rfind(|&&blob| blob <= at as u64)) {
                (_, Some(&blob)) => (kind, offset) == (DataChecksum, blob as usize),
                (0..8, _) => matches!(kind, NotCbm | TextModeDamage) && offset == at,
                (12..14, _) => (kind, offset) == (UnsupportedVersion, 12),
                // The lengths are judged first, because they say what the checksum covers.
                (16..40, _) if kind == BadHeader => (16..40).contains(&offset),
                (16..40, _) if kind == Truncated => offset == file.0.len(),
                _ => (kind, offset) == (MetadataChecksum, 8),
            };
            assert!(is_right, "bit {bit} of byte {at}: {error}");
            assert_eq!(error.to_string().split(", at offset ").last(), Some(&*format!("{offset} ({offset:#x})")));
        }
    }
}

#[test]
fn newer_minor_version_with_a_longer_header_loads() {
    let bytes = valid::newer_minor().aligned();
    let model = Model::open(&bytes).unwrap();
    assert_eq!(model.version(), Version { major: 1, minor: 7 });
    assert_eq!(model.records().next().unwrap().offset(), size_of::<Header>() as u64 + 16);
    assert_eq!(model.tensor_named("bias").unwrap().as_slice::<i8>().unwrap(), [1, -2, 3]);
}

#[test]
fn refusals_name_what_is_unknown() {
    for (vector, message) in [
        ("newer_major", "unsupported format version 2.0 (this reader implements 1.0), at offset 12"),
        ("unknown_required_record", "unknown required record 0x8001, at offset 140"),
        ("unknown_operator", "unknown operator 0x7fff"),
        ("unknown_element_type", "unknown element type 0x7fff"),
        ("unknown_packing", "unknown packing 0x7fff"),
        ("cut_in_data", "the file is cut short (it needs 160 bytes), at offset 159"),
    ] {
        let error = refusal(vector).to_string();
        assert!(error.starts_with(message), "{error}");
    }
}

#[test]
fn adds_pairs_above_one_is_refused() -> Result<(), cbm_writer::Error> {
    for (op, weights_shape, field) in [
        (Op::QConv(QConv::default(), &[0]), &[1, 1, 1, 2][..], offset_of!(QConv, adds_pairs)),
        (Op::QDense(QDense::default(), &[0]), &[1, 2], offset_of!(QDense, adds_pairs)),
    ] {
        let shape = Shape::new(weights_shape.iter().copied())?;
        let mut builder = Builder::new();
        let weights = builder.constant(Constant::new(shape, &[3i8, -4]))?;
        let bias_and_multiplier = builder.constant(Constant::new([1], &[1i32 << 30]))?;
        let mut graph = builder.graph("main");
        let x = graph.input(TensorType::new(ElementType::I8, shape).quantized(1.0, 0))?;
        let inputs = [x, weights, bias_and_multiplier, bias_and_multiplier];
        let y = graph.quantized_node(op, &inputs, Quantization::new(1.0, 0))?;
        graph.finish(&[y])?;

        let mut file = RawFile::of(&builder);
        let node = file.row(file.payload(RecordKind::NODES), 0);
        let refusal = Err((ErrorKind::BadParameter, node as u64));
        for (value, verdict) in [(1u8, Ok(())), (2, refusal), (255, refusal)] {
            file.set(node + size_of::<NodeHead>() + inputs.len() * size_of::<U32>() + field, value);
            file.reseal();
            assert_eq!(file.verify().map_err(|error| (error.kind(), error.offset())), verdict, "{op:?} with {value}");
        }
    }
    Ok(())
}

#[test]
fn misaligned_address_is_refused_but_its_metadata_can_be_checked() {
    for (name, shift) in [("weights", 1), ("weights", 8), ("page_aligned", 2048)] {
        let (_, _, file) = vectors::valid().into_iter().find(|vector| vector.0 == name).unwrap();
        let shifted = RawFile([vec![0; shift], file.0].concat()).aligned();
        assert_eq!(Model::open(&shifted[shift..]).unwrap_err().kind(), ErrorKind::Misaligned);
        assert_eq!(validate_metadata(&shifted[shift..]), Ok(()));
    }
}

#[test]
fn only_open_prefix_takes_a_larger_slot() {
    let file = valid::weights();
    let slot = RawFile([&file.0[..], &[0xFF; 100]].concat()).aligned();
    assert_eq!(Model::open(&slot).unwrap_err().kind(), ErrorKind::TrailingBytes);
    assert_eq!(Model::open_prefix(&slot).unwrap().bytes(), file.0);
    assert_eq!(Model::open_prefix(&slot[..file.0.len() - 1]).unwrap_err().kind(), ErrorKind::Truncated);
}

#[test]
fn metadata_validates_before_the_data_has_arrived() {
    let file = valid::dense();
    let data_offset = Container::new(&file.0).unwrap().data_offset().unwrap() as usize;
    assert_eq!(validate_metadata(&file.0[..data_offset]), Ok(()));
    assert_eq!(validate_metadata(&file.0[..data_offset - 1]).unwrap_err().kind(), ErrorKind::Truncated);
}

#[test]
fn damaged_data_is_refused_only_when_asked_for() {
    let mut file = valid::dense();
    *file.0.last_mut().unwrap() ^= 1;
    let bytes = file.aligned();
    let model = Model::open(&bytes).unwrap();
    let [weights, bias] = [0, 1].map(|id| model.tensor(TensorId(id)).unwrap());
    assert_eq!(weights.bytes().unwrap().len(), 24);
    assert_eq!(bias.bytes().unwrap_err().kind(), ErrorKind::DataChecksum);
    assert_eq!(bias.values::<f32>().err().unwrap().kind(), ErrorKind::DataChecksum);
    assert_eq!(bias.blob().unwrap().bytes_skipping_checksum().len(), 8);
}

#[test]
fn container_walks_a_damaged_file_up_to_the_damage() {
    let mut file = valid::weights();
    let names = file.record(RecordKind::NAMES);
    file.0.truncate(names + 14);
    let records = Container::new(&file.0).unwrap().records();
    let found: Vec<_> = records.map(|record| record.map(|r| r.kind()).map_err(|e| (e.kind(), e.offset()))).collect();
    assert_eq!(found, [Ok(RecordKind::BLOBS), Ok(RecordKind::TENSORS), Err((ErrorKind::RecordOverrun, names as u64))]);
}

#[test]
fn typed_slices_lie_in_the_file_and_values_decode_on_any_host() {
    let bytes = valid::dense().aligned();
    let model = Model::open(&bytes).unwrap();
    let bias = model.tensor(TensorId(1)).unwrap();
    assert_eq!(bias.values::<f32>().unwrap().collect::<Vec<_>>(), [0.5, -0.5]);
    let slice = bias.as_slice::<f32>().map(|slice| (slice, slice.as_ptr().addr() - bytes.as_ptr().addr()));
    let in_place = (&[0.5, -0.5][..], bias.blob().unwrap().offset() as usize);
    let expected = if cfg!(target_endian = "big") { Err(ErrorKind::BigEndianHost) } else { Ok(in_place) };
    assert_eq!(slice.map_err(|error| error.kind()), expected);
    assert_eq!(bias.as_slice::<i32>().unwrap_err().kind(), ErrorKind::WrongElementType);
    assert_eq!(model.tensor(TensorId(2)).unwrap().bytes().unwrap_err().kind(), ErrorKind::NotConstant);
}

#[test]
fn packed_tensor_has_no_slice_but_gives_its_values_in_order() {
    let bytes = valid::packed().aligned();
    let model = Model::open(&bytes).unwrap();
    let weights = model.tensor_named("weights").unwrap();
    assert_eq!(weights.bytes().unwrap(), [1, 2, 4, 5, 3, 0, 6, 0, 7, 8, 0, 0, 9, 0, 0, 0]);
    assert_eq!(weights.as_slice::<i8>().unwrap_err().kind(), ErrorKind::WrongElementType);
    assert!(weights.values::<i8>().unwrap().eq(1..=9));
}

#[test]
fn reading_allocates_nothing() {
    let files: Vec<_> = vectors::valid().iter().map(|(_, _, file)| file.aligned()).collect();
    let refused: Vec<_> = vectors::invalid().iter().map(|vector| vector.file.aligned()).collect();
    let allocations = allocation_counter::measure(|| {
        for bytes in &files {
            let model = Model::open(bytes).unwrap();
            model.verify_data().unwrap();
            assert!(model.tensors().filter_map(|tensor| tensor.name()).all(|name| model.tensor_named(name).is_some()));
            assert!(model.graphs().all(|graph| graph.nodes().count() > 0));
        }
        assert!(refused.iter().all(|bytes| Model::open(bytes).and_then(|model| model.verify_data()).is_err()));
    });
    assert_eq!(allocations.count_total, 0);
    assert_eq!(allocation_counter::measure(|| drop(std::hint::black_box(vec![1]))).count_total, 1);
}
