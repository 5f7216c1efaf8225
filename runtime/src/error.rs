//! Why a graph cannot run, or did not give what it should.

use cbm_reader::TensorId;

use crate::format::ElementType;
use crate::format::op::OpCode;

/// Why a graph cannot run, or did not give what it should.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file is invalid, or its weights are damaged.
    #[error(transparent)]
    Model(#[from] cbm_reader::Error),
    /// The arena is too small.
    #[error("the arena has {given} bytes, but the graph needs {needed}")]
    ArenaTooSmall {
        /// The size that would do.
        needed: usize,
        /// The size that was given.
        given: usize,
    },
    /// The arena's address is not a multiple of 16.
    #[error("the arena is not aligned to 16 bytes; use `Arena` or `HeapArena`")]
    ArenaMisaligned,
    /// The graph needs a kernel that the session was not given.
    #[error("the graph needs the {0} kernel; add it to the list of kernels")]
    MissingKernel(OpCode),
    /// There is no input or output with this index.
    #[error("the graph has no input or output number {0}")]
    NoSuchIndex(usize),
    /// A tensor was asked for as a slice of another type, which is given here.
    #[error("the tensor's elements are {0}")]
    WrongElementType(ElementType),
    /// A slice of wider elements than bytes was asked for on a big-endian host.
    #[error("a big-endian host cannot view little-endian data in place; use the bytes")]
    BigEndianHost,
    /// The data does not fill an input exactly.
    #[error("the input has {needed} elements, but {given} were given")]
    WrongLength {
        /// The input's number of elements.
        needed: usize,
        /// The number that was given.
        given: usize,
    },
    /// An input, whose index is given, has not been written since the last run began.
    #[error("input {0} is not set; a run reuses the inputs' memory, so set them before each")]
    InputNotSet(usize),
    /// The outputs were asked for before the end of a run.
    #[error("there are no outputs until a run has finished")]
    NotFinished,
    /// The file has no self-test for this graph.
    #[error("the graph has no self-test")]
    NoSelfTest,
    /// This activation is the first that the self-test found to be wrong.
    #[error("the self-test failed: tensor {0} is not what the converter computed")]
    SelfTestFailed(TensorId),
    /// A kernel was given operands that do not suit it. Validation rules this out, so for a model it is a bug in CBM.
    #[error("the {0} kernel cannot run on its operands")]
    Kernel(OpCode),
}
