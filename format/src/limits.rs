//! Every limit that a file must respect. The spec gives the error for each.

/// The smallest alignment of data blobs, and the default.
pub const MIN_ALIGNMENT: u32 = 16;

/// The largest alignment of data blobs: what every `mmap` provides.
pub const MAX_ALIGNMENT: u32 = 4096;

/// The alignment of the arena, and within it of graph inputs and scratch ranges.
pub const ARENA_ALIGNMENT: u32 = 16;

/// The most bytes of header and records. It also bounds the number of tensors, nodes and names.
pub const MAX_METADATA_BYTES: u32 = 1 << 28;

/// The most records in a file.
pub const MAX_RECORDS: u32 = 4096;

/// The most axes of a tensor.
pub const MAX_RANK: usize = 8;

/// The most bytes of an arena, and the most bytes or elements of a tensor that a graph uses.
/// Index arithmetic in a graph therefore fits in 32 bits. Tensors that no graph uses may be larger.
pub const MAX_ARENA_BYTES: u32 = (1 << 31) - ARENA_ALIGNMENT;

/// The most inputs of a graph.
pub const MAX_GRAPH_INPUTS: u32 = 64;

/// The most nodes that a graph's tensors may outlive, on average. It keeps the proof of the plan linear.
pub const MAX_MEAN_LIFETIME: u32 = 1024;
