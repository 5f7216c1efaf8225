//! Chooses how a node's weights are stored, and how much scratch it gets, for a target's kernels.

use cbm_runtime::Needs;
use cbm_writer::format::op::Op;
use cbm_writer::format::{Element, TensorType};

use crate::Family;

/// Microcontrollers get what their tuned kernels ask for. All other targets share the vector kernels' one packing.
pub(crate) fn needs(family: Family, op: &Op<'_>, inputs: &[TensorType], output: &TensorType) -> Needs {
    let of_kernels = if family.is_microcontroller() { cbm_runtime::needs } else { cbm_runtime::vector_needs };
    of_kernels(op, inputs, output)
}

/// The bias that gives a filter with these `i8` weights the same results once it adds pairs.
pub(crate) fn bias_less_pairs<'d>(bias: &'d [u8], weights: &'d [u8]) -> impl Iterator<Item = i32> + 'd {
    let bias = i32::decode(bias);
    let channels = weights.chunks((weights.len() / bias.len().max(1)).max(1));
    bias.zip(channels).map(|(bias, weights)| {
        let products = weights.as_chunks().0.iter().map(|pair: &[u8; 2]| pair.map(|weight| i32::from(weight as i8)));
        products.fold(bias, |bias, [first, second]| bias.wrapping_sub(first * second))
    })
}
