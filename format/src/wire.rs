//! The fixed-size structs that lie in a file. All are little-endian, with no padding and no alignment.
//!
//! Most records are *tables*: a `u32` count, one `u32` end offset per row, then the rows. A row is one of the
//! `…Head` structs followed by a tail whose length the head and the row's length give.

pub use zerocopy::little_endian::{F32, I32, U16, U32, U64};

use crate::op::OpCode;
use crate::{ElementType, Packing, RecordFlags, RecordKind};

/// A wire struct's layout, for tools that annotate bytes.
pub trait Described {
    /// The struct's name in the spec.
    const NAME: &'static str;
    /// Its fields, in order.
    const FIELDS: &'static [Field];
}

/// One field of a [`Described`] struct.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    /// The field's name.
    pub name: &'static str,
    /// Its distance from the start of the struct.
    pub offset: usize,
    /// Its type, as Rust spells it.
    pub ty: &'static str,
}

wire_structs! {
    /// The start of a file.
    pub struct Header {
        /// [`MAGIC`](crate::MAGIC).
        pub magic: [u8; 8],
        /// CRC-32 of everything from the next field to the start of the data section.
        pub checksum: U32,
        /// The major format version.
        pub major: U16,
        /// The minor format version.
        pub minor: U16,
        /// Where the first record starts. A newer minor version may lengthen the header.
        pub header_len: U32,
        /// The alignment of the file's address, its data section, its blobs and its length.
        pub alignment: U32,
        /// Where the last record ends. The data section starts at the next aligned offset.
        pub metadata_len: U64,
        /// The length of the whole file.
        pub file_len: U64,
    }

    /// The start of a record.
    pub struct RecordHead {
        /// What the payload holds.
        pub kind: RecordKind,
        /// What to do if the kind is unknown.
        pub flags: RecordFlags,
        /// The length of the payload that follows.
        pub len: U64,
    }

    /// One entry of the `blobs` record.
    pub struct BlobEntry {
        /// Where the blob starts in the file.
        pub offset: U64,
        /// Its length, without the padding that follows it.
        pub len: U64,
        /// CRC-32 of the blob and its padding.
        pub checksum: U32,
    }

    /// A row of the `tensors` record. Then `rank` sizes, then the [`Quantization`](crate::Quantization)s.
    pub struct TensorHead {
        /// The type of each element.
        pub element: ElementType,
        /// The number of axes.
        pub rank: u8,
        /// The axis that has one quantisation per index, when there are several; otherwise zero.
        pub channel_axis: u8,
        /// The blob that holds a constant's data, or [`TensorHead::NO_BLOB`].
        pub blob: U32,
        /// The order of the elements in the blob.
        pub packing: Packing,
    }

    /// A row of the `graphs` record. Then `output_count` tensor numbers, then the name.
    pub struct GraphHead {
        /// The graph's first input. The other inputs follow it, and then each node's output.
        pub first_tensor: U32,
        /// The graph's first row in the `nodes` record.
        pub first_node: U32,
        /// The number of inputs.
        pub input_count: U32,
        /// The number of nodes.
        pub node_count: U32,
        /// The number of outputs.
        pub output_count: U32,
        /// All the working memory that the graph needs.
        pub arena_len: U32,
    }

    /// A row of the `nodes` record. Then `input_count` tensor numbers, then the operator's parameters.
    pub struct NodeHead {
        /// What the node computes.
        pub operator: OpCode,
        /// The number of tensors that it reads.
        pub input_count: U16,
    }

    /// One entry of the `plan` record: an activation, and the node that writes it.
    #[derive(Default)]
    pub struct PlanEntry {
        /// Where the first element lies in the arena.
        pub offset: U32,
        /// The distance from there to the end of the last element.
        pub len: U32,
        /// The distance from one row (a run along the last axis) to the next.
        pub pitch: U32,
        /// The last tensor whose node may read this one; for an output, one past the graph's last tensor.
        pub live_until: U32,
        /// Where the node's scratch range starts.
        pub scratch_offset: U32,
        /// The length of the scratch range.
        pub scratch_len: U32,
        /// 1 if the node's inputs already lie where its output does, so that it has nothing to do; else 0.
        pub is_view: u8,
    }

    /// A row of the `contracts` record. Then one [`Normalization`] per colour channel.
    pub struct ContractHead {
        /// The input that it describes.
        pub tensor: U32,
        /// Which axis holds the colour channels.
        pub layout: Layout,
        /// Their order.
        pub color: Color,
        /// How an image of another size is fitted.
        pub resize: Resize,
        /// The pixel value of letterbox borders.
        pub fill: u8,
    }

    /// How a pixel value from 0 to 255 becomes a real input: `(pixel - mean) * scale`.
    pub struct Normalization {
        /// Subtracted first.
        pub mean: F32,
        /// Multiplies the difference.
        pub scale: F32,
    }

    /// A row of the `self_test` record. Then the expected `f32` samples, if the check is not exact.
    pub struct CheckHead {
        /// The activation to check.
        pub tensor: U32,
        /// CRC-32 of all its elements if there are no samples; otherwise zero.
        pub checksum: U32,
        /// How far each sample may be from its expected value; zero if there are none.
        pub tolerance: F32,
    }

    /// The payload of the `signature` record.
    pub struct Signature {
        /// How `value` is made.
        pub scheme: SignatureScheme,
        /// Tells which key signed.
        pub key_id: [u8; 8],
        /// Lets a device refuse a model older than its own.
        pub rollback_counter: U32,
        /// Covers every byte of the file but itself and the header's checksum.
        pub value: [u8; 64],
    }
}

impl Header {
    /// Where the bytes that [`checksum`](Self::checksum) covers begin.
    pub const CHECKED_FROM: usize = core::mem::offset_of!(Self, major);
}

impl TensorHead {
    /// The `blob` of an activation.
    pub const NO_BLOB: u32 = u32::MAX;
}

impl Normalization {
    /// The mapping `(pixel - mean) * scale`.
    pub const fn new(mean: f32, scale: f32) -> Self {
        Self { mean: F32::new(mean), scale: F32::new(scale) }
    }
}

codes! {
    /// Where an image input keeps its colour channels.
    pub struct Layout {
        CHANNELS_LAST = 1 "nhwc",
        CHANNELS_FIRST = 2 "nchw",
    }
}

codes! {
    /// An image input's channels.
    pub struct Color {
        GRAY = 1 "gray",
        RGB = 2 "rgb",
        BGR = 3 "bgr",
    }
}

codes! {
    /// How an image is fitted to an input of another size. The filter is always antialiased bilinear.
    pub struct Resize {
        /// Scale each axis on its own.
        STRETCH = 1 "stretch",
        /// Keep the proportions, cover the input, and keep the centre.
        CROP = 2 "crop",
        /// Keep the proportions, fit inside the input, centre, and fill the borders.
        LETTERBOX = 3 "letterbox",
    }
}

codes! {
    /// How a signature is made.
    pub struct SignatureScheme {
        /// Ed25519, with the SHA-256 digest of the covered bytes as its message.
        ED25519_SHA256 = 1 "ed25519_sha256",
    }
}
