//! Chooses how a node's weights are stored, and how much scratch it gets, for a target's kernels.

use cbm_writer::format::op::Op;
use cbm_writer::format::{Packing, TensorType};

use crate::Family;

/// What a node's kernel works best with.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Needs {
    /// The packing of the node's second input, if that is a constant.
    pub(crate) packing: Packing,
    /// The bytes of scratch.
    pub(crate) scratch: u32,
}

/// The reference kernels read row-major weights and use no scratch.
pub(crate) fn needs(_family: Family, _op: &Op<'_>, _inputs: &[TensorType], _output: &TensorType) -> Needs {
    Needs::default()
}
