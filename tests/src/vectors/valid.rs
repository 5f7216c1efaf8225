//! Files that every reader must accept.

use cbm_format::op::{Activation, Along, Dense, Op, Pool, QDense, Span, Window};
use cbm_format::wire::{Color, Layout, Normalization, PlanEntry, Resize, Signature, SignatureScheme};
use cbm_format::{Checksum, ElementType, Packing, Quantization, RecordFlags, RecordKind, TensorType};
use cbm_writer::{Builder, Constant, Contract, Error, Expected, Plan};

use crate::RawFile;

/// A kind from the vendor range.
pub const VENDOR: RecordKind = RecordKind::new(0x8001);

/// Each file's name, what it shows, and its bytes.
pub fn valid() -> Vec<(&'static str, &'static str, RawFile)> {
    vec![
        ("empty", "a header and nothing else", RawFile::of(&Builder::new())),
        ("weights", "one named tensor: bias = i8 [1, -2, 3]", weights()),
        ("page_aligned", "the same at an alignment of 4096", weights_aligned_to(4096)),
        ("element_types", "a tensor of each type, named after it; a scalar; an empty tensor", element_types()),
        ("packed", "i8 [3, 3] holding 1 to 9, in 2 x 2 tiles, quantised per channel", packed()),
        ("dense", "a float graph of one Dense node", dense()),
        ("two_graphs", "two integer graphs that share their weights", two_graphs()),
        ("views", "a concatenation and a slice as pitched views, a node in place, and scratch", views()),
        ("trailing", "a pooling whose output overlaps its input", trailing()),
        ("annotated", "names, provenance, metadata, labels, a contract and a self-test", annotated()),
        ("signed", "a signature record; its value is a placeholder that no key verifies", signed()),
        ("unknown_records", "three optional records to skip; only 0x7000 and 0x8001 are safe to copy", unknown()),
        ("newer_minor", "version 1.7, with a longer header", newer_minor()),
    ]
}

pub(super) fn build(fill: impl FnOnce(&mut Builder<'static>) -> Result<(), Error>) -> RawFile {
    let mut builder = Builder::new();
    fill(&mut builder).expect("the model is valid");
    RawFile::of(&builder)
}

pub(super) fn floats<const RANK: usize>(shape: [u32; RANK]) -> TensorType {
    TensorType::new(ElementType::F32, shape)
}

/// The file that the spec annotates byte by byte.
pub fn weights() -> RawFile {
    weights_aligned_to(16)
}

fn weights_aligned_to(alignment: u32) -> RawFile {
    build(|builder| {
        builder.named_constant("bias", Constant::new([3], &[1i8, -2, 3]))?;
        builder.set_alignment(alignment)
    })
}

fn element_types() -> RawFile {
    build(|builder| {
        for &element in ElementType::KNOWN {
            let ty = TensorType::new(element, [2]);
            let bytes: Vec<u8> = (1..=ty.bytes() as u8).collect();
            builder.named_constant(element.to_string(), Constant::from_bytes(ty, bytes))?;
        }
        builder.named_constant("scalar", Constant::new([], &[1.5f32]))?;
        builder.named_constant("empty", Constant::new::<f32>([2, 0], &[])).map(drop)
    })
}

/// One packed tensor, named `weights`.
pub fn packed() -> RawFile {
    build(|builder| {
        let scales = [0.5, 0.25, 0.125].map(|scale| Quantization::new(scale, 0));
        let weights = Constant::collect([3, 3], 1i8..=9).quantized_per_channel(0, scales);
        builder.named_constant("weights", weights.packed(Packing::blocked(2, 2))?).map(drop)
    })
}

/// Tensors: weights, bias, the input, the output.
pub fn dense() -> RawFile {
    build(|builder| {
        let weights = builder.constant(Constant::new([2, 3], &[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0]))?;
        let bias = builder.constant(Constant::new([2], &[0.5f32, -0.5]))?;
        let mut graph = builder.graph("main");
        let x = graph.input(floats([1, 3]))?;
        let y = graph.node(Op::Dense(Dense { activation: Activation::RELU }), &[x, weights, bias])?;
        graph.finish(&[y])
    })
}

pub(super) fn two_graphs() -> RawFile {
    build(|builder| {
        let weights = builder.constant(Constant::new([2, 2], &[1i8, -2, 3, 4]).quantized(0.5, 0))?;
        let bias = builder.constant(Constant::new([2], &[10i32, -10]))?;
        let multipliers = builder.constant(Constant::new([1], &[1i32 << 30]))?;
        for (name, batch) in [("one", 1), ("two", 2)] {
            let mut graph = builder.graph(name);
            let x = graph.input(TensorType::new(ElementType::I8, [batch, 2]).quantized(1.0, 0))?;
            let op = Op::QDense(QDense::default(), &[0]);
            let y = graph.quantized_node(op, &[x, weights, bias, multipliers], Quantization::new(1.0, 0))?;
            graph.finish(&[y])?;
        }
        Ok(())
    })
}

/// Tensors: the input, two transposes of it, their concatenation, a slice, its ReLU, and a transpose of that.
pub(super) fn views() -> RawFile {
    build(|builder| {
        let mut graph = builder.graph("main");
        let x = graph.input(floats([2, 2]))?;
        let left = graph.node(Op::Transpose(&[0, 1]), &[x])?;
        let right = graph.node(Op::Transpose(&[1, 0]), &[x])?;
        graph.set_scratch(right, 16)?;
        let both = graph.node(Op::Concat(Along { axis: 1 }), &[left, right])?;
        let middle = graph.node(Op::Slice(&[Span::new(0, 1, 2), Span::new(1, 1, 2)]), &[both])?;
        let positive = graph.node(Op::Unary(Activation::RELU), &[middle])?;
        let y = graph.node(Op::Transpose(&[1, 0]), &[positive])?;
        graph.finish(&[y])
    })
}

pub(super) fn entry(offset: u32, len: u32, pitch: u32, live_until: u32) -> PlanEntry {
    let (offset, len, pitch, live_until) = (offset.into(), len.into(), pitch.into(), live_until.into());
    PlanEntry { offset, len, pitch, live_until, ..PlanEntry::default() }
}

/// The output starts one line, 16 bytes, before the input: the least that the rule allows.
pub(super) fn trailing() -> RawFile {
    build(|builder| {
        let mut graph = builder.graph("main");
        let x = graph.input(floats([1, 4, 4, 1]))?;
        let y = graph.node(Op::MaxPool(Pool { window: Window::default(), size: [2.into(), 1.into()] }), &[x])?;
        graph.finish_with_plan(&[y], Plan { arena_len: 80, entries: vec![entry(16, 64, 4, 1), entry(0, 48, 4, 2)] })
    })
}

/// Tensors: a table of zeros, the input `image`, the output `scores`.
pub fn annotated() -> RawFile {
    build(|builder| {
        builder.set_provenance("source", "conformance");
        builder.set_metadata("author", "Zoë");
        builder.set_metadata("task", "none");
        let table = builder.constant(Constant::new([256], &[0u8; 256]))?;
        let mut graph = builder.graph("main");
        let image = graph.input(TensorType::new(ElementType::U8, [1, 1, 2, 1]))?;
        let scores = graph.node(Op::Lookup, &[image, table])?;
        graph.finish(&[scores])?;
        builder.set_name(image, "image")?;
        builder.set_name(scores, "scores")?;
        builder.set_labels(scores, ["no", "yes"]);
        let (layout, normalization) = (Layout::CHANNELS_LAST, &[Normalization::new(0.0, 1.0)]);
        builder.set_contract(
            image,
            &Contract { layout, color: Color::GRAY, resize: Resize::CROP, fill: 0, normalization },
        );
        builder.set_self_test_seed(1);
        builder.expect(scores, Expected::Checksum(Checksum::of(&[0, 0])));
        Ok(())
    })
}

/// A signature record whose value is still to be filled in.
pub fn blank_signature() -> Signature {
    Signature {
        scheme: SignatureScheme::ED25519_SHA256,
        key_id: *b"some key",
        rollback_counter: 3.into(),
        value: [0; 64],
    }
}

fn signed() -> RawFile {
    let mut builder = Builder::new();
    builder.constant(Constant::new([1], &[7u8])).expect("the constant is valid");
    RawFile(builder.encode_signed(&blank_signature(), |_| [0x5A; 64]).expect("the model is valid").to_bytes().to_vec())
}

/// [`weights`], with three records that this version does not know.
pub fn unknown() -> RawFile {
    let mut file = weights();
    file.push_record(RecordKind::new(0x7000), RecordFlags::SAFE_TO_COPY, b"from a newer version");
    file.push_record(VENDOR, RecordFlags::SAFE_TO_COPY, b"kept");
    file.push_record(RecordKind::new(0x8002), RecordFlags::NONE, b"dropped");
    file
}

/// [`weights`], as version 1.7 might write it.
pub fn newer_minor() -> RawFile {
    let mut file = weights();
    file.extend_header(7, b"new header field");
    file
}
