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

/// Microcontrollers get what their tuned kernels ask for. All other targets share the vector kernels' one packing.
pub(crate) fn needs(family: Family, op: &Op<'_>, inputs: &[TensorType], output: &TensorType) -> Needs {
    let needs = if family.is_microcontroller() { cbm_runtime::needs } else { cbm_runtime::vector_needs };
    let tuned = needs(op, inputs, output);
    Needs { packing: tuned.packing, scratch: tuned.ideal_scratch }
}
