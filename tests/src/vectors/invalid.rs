//! Files that every reader must refuse. Each is a valid one with one fault.
//!
//! The expected offsets come from where the fault is put, never from the reader.

use std::mem::offset_of;

use cbm_format::ErrorKind::{self, *};
use cbm_format::limits::{MAX_MEAN_LIFETIME, MAX_METADATA_BYTES, MAX_RECORDS};
use cbm_format::op::{Op, OpCode};
use cbm_format::wire::{
    BlobEntry, CheckHead, ContractHead, F32, GraphHead, Header, NodeHead, PlanEntry, RecordHead, TensorHead, U16, U32,
    U64,
};
use cbm_format::{ElementType, Packing, RecordFlags, RecordKind};
use zerocopy::{Immutable, IntoBytes};

use super::valid::{VENDOR, annotated, build, dense, floats, packed, trailing, two_graphs, views, weights};
use crate::RawFile;

/// A file, and how a reader refuses it.
pub struct Invalid {
    /// The file's name, without its extension.
    pub name: &'static str,
    /// The cause.
    pub kind: ErrorKind,
    /// The place.
    pub offset: usize,
    /// The bytes.
    pub file: RawFile,
}

/// Every invalid vector.
pub fn invalid() -> Vec<Invalid> {
    [frame(), records(), tensors(), graphs(), plans(), annotations(), limits(), wide_values()]
        .into_iter()
        .flatten()
        .collect()
}

impl Invalid {
    /// For a fault that is reported somewhere else than at the changed field.
    fn at(self, offset: usize) -> Self {
        Self { offset, ..self }
    }
}

impl RawFile {
    /// A copy with `value` at `offset`, and checksums to match.
    fn with(&self, name: &'static str, kind: ErrorKind, offset: usize, value: impl IntoBytes + Immutable) -> Invalid {
        let mut vector = self.damaged(name, kind, offset, value);
        vector.file.reseal();
        vector
    }

    fn damaged(
        &self,
        name: &'static str,
        kind: ErrorKind,
        offset: usize,
        value: impl IntoBytes + Immutable,
    ) -> Invalid {
        let mut file = self.clone();
        file.set(offset, value);
        Invalid { name, kind, offset, file }
    }

    fn with_record(
        &self,
        name: &'static str,
        kind: ErrorKind,
        record: RecordKind,
        flags: u16,
        payload: &[u8],
    ) -> Invalid {
        let mut file = self.clone();
        Invalid { name, kind, offset: file.push_record(record, RecordFlags::new(flags), payload), file }
    }

    fn row_of(&self, kind: RecordKind, index: usize) -> usize {
        self.row(self.payload(kind), index)
    }

    fn plan_entry(&self, index: usize) -> usize {
        self.payload(RecordKind::PLAN) + index * size_of::<PlanEntry>()
    }
}

fn frame() -> Vec<Invalid> {
    let file = weights();
    let (len, metadata_len) = (file.0.len(), file.header().metadata_len.get() as usize);
    let blob = file.get::<BlobEntry>(file.payload(RecordKind::BLOBS)).offset.get() as usize;
    let cut = |name, len| Invalid { name, kind: Truncated, offset: len, file: RawFile(file.0[..len].to_vec()) };
    vec![
        file.damaged("not_cbm", NotCbm, 0, *b"GGUF"),
        Invalid {
            name: "text_mode",
            kind: TextModeDamage,
            offset: 4,
            file: RawFile([&file.0[..4], &file.0[5..]].concat()),
        },
        file.damaged("seven_bit", TextModeDamage, 0, 0x09u8),
        file.with("newer_major", UnsupportedVersion, offset_of!(Header, major), U16::new(2)),
        cut("cut_in_header", 20),
        cut("cut_in_records", 60),
        cut("cut_in_data", len - 1),
        Invalid {
            name: "trailing_bytes",
            kind: TrailingBytes,
            offset: len,
            file: RawFile([&file.0[..], &[0]].concat()),
        },
        file.with("alignment_of_24", BadHeader, offset_of!(Header, alignment), U32::new(24)),
        file.with("short_header", BadHeader, offset_of!(Header, header_len), U32::new(39)),
        file.with("metadata_past_file", BadHeader, offset_of!(Header, metadata_len), U64::new(len as u64 + 1)),
        file.with("unaligned_file_len", BadHeader, offset_of!(Header, file_len), U64::new(len as u64 + 1)),
        file.damaged("metadata_checksum", MetadataChecksum, metadata_len - 1, b'z').at(offset_of!(Header, checksum)),
        file.damaged("data_checksum", DataChecksum, blob + 1, 0u8).at(blob),
        file.with("metadata_padding", NonZeroPadding, metadata_len, 1u8),
        file.with("blob_padding", NonZeroPadding, len - 1, 1u8),
    ]
}

/// Each is valid in its low 32 bits, or once a product has wrapped, which is all that a careless 32-bit reader sees.
fn wide_values() -> Vec<Invalid> {
    let (file, matrix) = (weights(), dense());
    let widened = |name, kind, offset| file.with(name, kind, offset, file.get::<U64>(offset) + (1 << 32));
    let (record, blob) = (file.record(RecordKind::TENSORS), file.payload(RecordKind::BLOBS));
    let (table, row) = (file.payload(RecordKind::TENSORS), matrix.row_of(RecordKind::TENSORS, 0));
    // The tensor becomes `i32[2³⁰ + 1]`, so the only fault is that 4 GiB of its data are missing.
    let mut huge = file.clone();
    huge.set(file.row(table, 0), ElementType::I32);
    huge.set(file.row(table, 0) + size_of::<TensorHead>(), U32::new((1 << 30) + 1));
    huge.set(blob + offset_of!(BlobEntry, len), U64::new((1 << 32) + 4));
    let file_len = file.header().file_len + (1 << 32);
    vec![
        huge.with("wide_file_len", Truncated, offset_of!(Header, file_len), file_len).at(file.0.len()),
        widened("wide_metadata_len", BadHeader, offset_of!(Header, metadata_len)),
        widened("wide_record_len", RecordOverrun, record + offset_of!(RecordHead, len)).at(record),
        widened("wide_blob_offset", BadBlobLayout, blob),
        widened("wide_blob_len", BadBlobLayout, blob + offset_of!(BlobEntry, len)),
        file.with("wrapping_table_count", BadTable, table, U32::new(1 + (1 << 30))),
        matrix
            .with("wrapping_shape", LengthMismatch, row + size_of::<TensorHead>() + 4, U32::new(3 + (1 << 31)))
            .at(row),
    ]
}

fn records() -> Vec<Invalid> {
    let file = weights();
    let (tensors, table) = (file.record(RecordKind::TENSORS), file.payload(RecordKind::TENSORS));
    let (flags, len) = (offset_of!(RecordHead, flags), offset_of!(RecordHead, len));
    let end = file.header().metadata_len.get() as usize;
    vec![
        file.with("record_overrun", RecordOverrun, tensors + len, U64::MAX_VALUE).at(tensors),
        file.with_record("unknown_required_record", UnknownRecord, VENDOR, 1, &[]),
        file.with("known_record_flags", BadRecordFlags, tensors + flags, RecordFlags::NONE),
        file.with_record("reserved_record_flag", BadRecordFlags, VENDOR, 4, &[]).at(end + flags),
        file.with_record("repeated_record", RecordOrder, RecordKind::NAMES, 0, &[]),
        file.with_record("record_out_of_order", RecordOrder, RecordKind::PLAN, 1, &[]),
        file.with("table_count", BadTable, table, U32::MAX_VALUE),
        file.with("table_hole", BadTable, table + 4, U32::new(12)).at(table),
        file.with_record("short_signature", BadRow, RecordKind::SIGNATURE, 0, &[0; 77])
            .at(end + size_of::<RecordHead>()),
    ]
}

fn tensors() -> Vec<Invalid> {
    let (file, graph) = (packed(), dense());
    let (blob, row) = (file.payload(RecordKind::BLOBS), file.row_of(RecordKind::TENSORS, 0));
    let (dims, packing) = (row + size_of::<TensorHead>(), row + offset_of!(TensorHead, packing));
    let (scales, input) = (dims + 8, graph.row_of(RecordKind::TENSORS, 2));
    vec![
        file.with("blob_offset", BadBlobLayout, blob, U64::ZERO),
        file.with("blob_past_file", BadBlobLayout, blob + offset_of!(BlobEntry, len), U64::MAX_VALUE),
        file.with("unclaimed_data", BadBlobLayout, blob + offset_of!(BlobEntry, len), U64::ZERO)
            .at(offset_of!(Header, file_len)),
        file.with("partial_quantization", BadRow, row + offset_of!(TensorHead, rank), 1u8).at(dims + 4),
        file.with("no_such_blob", BadIndex, row + offset_of!(TensorHead, blob), U32::new(1)),
        file.with("unknown_element_type", UnknownElementType, row, ElementType::new(0x7FFF)),
        file.with("unknown_packing", UnknownPacking, packing, U16::new(0x7FFF)),
        file.with("empty_tile", BadPacking, packing, Packing::blocked(0, 2)),
        file.with("shape_exceeds_data", LengthMismatch, dims + 4, U32::new(5)).at(row),
        file.with("zero_scale", BadQuantization, scales, F32::ZERO),
        file.with("zero_point_out_of_range", BadQuantization, scales + 4, U32::new(128)).at(scales),
        file.with("no_such_channel_axis", BadQuantization, row + offset_of!(TensorHead, channel_axis), 2u8),
        graph.with("four_bit_activation", BadActivation, input, ElementType::I4),
        graph.with("empty_activation", BadActivation, input + size_of::<TensorHead>(), U32::ZERO).at(input),
    ]
}

fn graphs() -> Vec<Invalid> {
    let (file, two, views) = (dense(), two_graphs(), views());
    let (graph, node) = (file.row_of(RecordKind::GRAPHS, 0), file.row_of(RecordKind::NODES, 0));
    let inputs = node + size_of::<NodeHead>();
    let (activation, tensor) = (inputs + 12, |index| file.row_of(RecordKind::TENSORS, index));
    let last_dim = |index| tensor(index) + size_of::<TensorHead>() + 4;
    let concat = views.row_of(RecordKind::NODES, 2);
    vec![
        file.with("graph_skips_a_tensor", BadGraph, graph, U32::new(3)),
        file.with("graph_has_too_many_nodes", BadGraph, graph + offset_of!(GraphHead, node_count), U32::new(2)),
        file.with("constant_as_output", BadIndex, graph + size_of::<GraphHead>(), U32::ZERO),
        two.with(
            "repeated_graph_name",
            KeyOrder,
            two.row_of(RecordKind::GRAPHS, 1) + size_of::<GraphHead>() + 4,
            *b"one",
        ),
        two.with("input_from_another_graph", BadIndex, two.row_of(RecordKind::NODES, 1) + 4, U32::new(3)),
        file.with("unknown_operator", UnknownOperator, node, OpCode::new(0x7FFF)),
        file.with("wrong_parameter_length", BadRow, node, OpCode::CONV),
        file.with("unknown_function", UnknownFunction, activation, U16::new(0x7FFF)).at(node),
        views.with("gather_by_floats", BadOperandType, concat, OpCode::GATHER),
        file.with("unary_of_three", BadArity, node, OpCode::UNARY),
        file.with("integer_input_to_dense", BadOperandType, tensor(2), ElementType::I32).at(node),
        file.with("input_too_wide", BadOperandShape, last_dim(2), U32::new(4)).at(node),
        file.with("nan_parameter", BadParameter, activation + 2, F32::new(f32::from_bits(0x7FC0_0000))).at(node),
        file.with("wrong_output_shape", OutputMismatch, last_dim(3), U32::new(1)).at(node),
        file.with("node_reads_its_output", ReadBeforeWrite, inputs, U32::new(3)),
    ]
}

fn plans() -> Vec<Invalid> {
    let (file, views, trailing) = (dense(), views(), trailing());
    let (x, y) = (file.plan_entry(0), file.plan_entry(1));
    let (live_until, scratch) = (offset_of!(PlanEntry, live_until), offset_of!(PlanEntry, scratch_offset));
    let offset_of_entry = |file: &RawFile, index| file.get::<U32>(file.plan_entry(index));
    let slice = views.plan_entry(4);
    vec![
        file.with("tensor_outside_arena", OutsideArena, y, U32::new(4096)),
        views.with("scratch_outside_arena", OutsideArena, views.plan_entry(2) + scratch, U32::new(4096)),
        file.with("wrong_planned_length", BadPlacement, y + offset_of!(PlanEntry, len), U32::new(4)).at(y),
        trailing.with("unaligned_input", BadPlacement, trailing.plan_entry(0), U32::new(12)),
        file.with("read_after_lifetime", BadLifetime, x + live_until, U32::new(2)),
        file.with("output_dies_early", BadLifetime, y + live_until, U32::new(3)),
        file.with("dense_as_view", BadView, y + offset_of!(PlanEntry, is_view), 1u8).at(y),
        views.with("displaced_view", BadView, slice, offset_of_entry(&views, 4) - 4),
        file.with("output_on_input", LiveDataOverwritten, y, offset_of_entry(&file, 0)),
        views.with("scratch_on_input", LiveDataOverwritten, views.plan_entry(2) + scratch, offset_of_entry(&views, 0)),
        trailing.with("lead_too_short", LiveDataOverwritten, trailing.plan_entry(1), U32::new(4)),
    ]
}

fn annotations() -> Vec<Invalid> {
    let file = annotated();
    let (index, metadata) = (file.payload(RecordKind::NAMES), file.payload(RecordKind::METADATA));
    let (names, contract) = (index + 12, file.row_of(RecordKind::CONTRACTS, 0));
    let check = file.row(file.payload(RecordKind::SELF_TEST) + 4, 0);
    vec![
        file.with("name_not_utf8", BadText, file.row(names, 1), 0xFFu8),
        file.with("names_unsorted", KeyOrder, index + 4, [U32::new(2), U32::new(1)]).at(index + 8),
        file.with("name_not_indexed", CountMismatch, names + 4, U32::new(1)).at(index),
        file.with("keys_unsorted", KeyOrder, file.row(metadata, 2), *b"aaaa"),
        file.with("labels_for_a_constant", BadIndex, file.row_of(RecordKind::LABELS, 0), U32::ZERO),
        file.with("rgb_with_one_channel", BadContract, contract + offset_of!(ContractHead, color), U16::new(2))
            .at(contract),
        file.with("checksum_with_tolerance", BadSelfTest, check + offset_of!(CheckHead, tolerance), F32::new(1.0))
            .at(check),
    ]
}

fn limits() -> Vec<Invalid> {
    let (file, packed) = (dense(), packed());
    let (graph, input) = (file.row_of(RecordKind::GRAPHS, 0), file.row_of(RecordKind::TENSORS, 2));
    let huge = U64::new(2 * u64::from(MAX_METADATA_BYTES));
    let mut crowded = build(|_| Ok(()));
    for _ in 0..MAX_RECORDS {
        crowded.push_record(VENDOR, RecordFlags::NONE, &[]);
    }
    let nine_axes = build(|builder| {
        let ty = cbm_format::TensorType::new(ElementType::I8, [1; 7]).quantized(1.0, 0);
        builder.constant(cbm_writer::Constant::from_bytes(ty, &[0][..])).map(drop)
    });
    vec![
        packed.with("metadata_too_large", MetadataTooLarge, offset_of!(Header, metadata_len), [huge, huge]),
        crowded.with_record("too_many_records", TooManyRecords, VENDOR, 0, &[]),
        nine_axes.with(
            "nine_axes",
            RankTooHigh,
            nine_axes.row_of(RecordKind::TENSORS, 0) + offset_of!(TensorHead, rank),
            9u8,
        ),
        file.with("activation_too_large", TensorTooLarge, input + size_of::<TensorHead>(), U32::MAX_VALUE).at(input),
        file.with("arena_too_large", TensorTooLarge, graph + offset_of!(GraphHead, arena_len), U32::new(1 << 31)),
        file.with("too_many_inputs", TooManyInputs, graph + offset_of!(GraphHead, input_count), U32::new(65)),
        plan_too_dense(),
    ]
}

/// When all of `n` tensors live to the end, their mean lifetime is `(n + 1) / 2`.
fn plan_too_dense() -> Invalid {
    let count = 2 * MAX_MEAN_LIFETIME as usize;
    let mut file = build(|builder| {
        let mut graph = builder.graph("");
        let mut x = graph.input(floats([]))?;
        for _ in 1..count {
            x = graph.node(Op::Reshape(&[]), &[x])?;
        }
        graph.finish(&[x])
    });
    for index in 0..count {
        file.set(file.plan_entry(index) + offset_of!(PlanEntry, live_until), U32::new(count as u32));
    }
    file.reseal();
    let mut total = 0;
    let over = (0..count).find(|index| {
        total += count - index;
        total > count * MAX_MEAN_LIFETIME as usize
    });
    Invalid {
        name: "plan_too_dense",
        kind: PlanTooDense,
        offset: file.plan_entry(over.expect("it is too dense")),
        file,
    }
}
