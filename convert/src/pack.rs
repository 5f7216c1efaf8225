//! Chooses how a node's weights are stored, and how much scratch it gets, for a target's kernels.

use cbm_writer::Scratch;
use cbm_writer::format::op::Op;
use cbm_writer::format::{Packing, TensorType};

use crate::Family;

/// The packing of a node's second input, if that is a constant, and its scratch.
///
/// Microcontrollers get what their tuned kernels ask for. All other targets share the vector kernels' one packing.
pub(crate) fn needs(family: Family, op: &Op<'_>, inputs: &[TensorType], output: &TensorType) -> (Packing, Scratch) {
    let of_kernels = if family.is_microcontroller() { cbm_runtime::needs } else { cbm_runtime::vector_needs };
    let needs = of_kernels(op, inputs, output);
    (needs.packing, Scratch { least: needs.least_scratch.min(needs.ideal_scratch), ideal: needs.ideal_scratch })
}
