//! Why something cannot go into a file.

use cbm_format::op::OpCode;
use cbm_format::{ErrorKind, RecordKind, TensorType};

/// Why something cannot go into a file.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A constant's data does not fill its shape exactly.
    #[error("{ty} takes {expected} bytes, but its data has {found}")]
    DataLength {
        /// The constant's type.
        ty: TensorType,
        /// The bytes that it takes.
        expected: u64,
        /// The bytes that were given.
        found: usize,
    },
    /// A node breaks its operator's rules.
    #[error("{operator} of ({}): {kind}", inputs.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "))]
    Node {
        /// The operator.
        operator: OpCode,
        /// The types of the node's inputs.
        inputs: Vec<TensorType>,
        /// The rule.
        kind: ErrorKind,
    },
    /// A handle is used where it has no meaning.
    #[error("the tensor belongs to another builder or graph, or a constant stands where an activation must")]
    ForeignHandle,
    /// Two tensors, or two graphs, have one name.
    #[error("the name {0:?} is used twice")]
    DuplicateName(String),
    /// Two models that are to be joined have self-tests with different seeds, and a file has only one.
    #[error("the models' self-tests have different seeds; convert them all with one version of CBM")]
    DifferentSeeds,
    /// A custom record has a kind that the spec defines.
    #[error("record kind {0} is defined by the spec; use a vendor kind, from 0x8000 up")]
    ReservedRecord(RecordKind),
    /// Something breaks a rule or a limit of the format.
    #[error("{0}")]
    Rule(#[from] ErrorKind),
    /// The reader refused the file that was about to be written, or the one being copied.
    #[error(transparent)]
    Invalid(#[from] cbm_reader::Error),
}
