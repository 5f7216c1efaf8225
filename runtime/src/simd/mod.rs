//! The kernels for processors with vector units, chosen at run time.
//!
//! Each driver is written once, generic over an [`Isa`]. Integer results are the reference kernels' to the bit.
//! A driver that cannot take a node gives `None` before it writes anything, and the portable kernel then runs it.

#![allow(unsafe_code)]
// Other processors only ask what a node needs.
#![cfg_attr(not(any(target_arch = "x86_64", all(target_arch = "aarch64", target_endian = "little"))), allow(unused))]

mod activation;
mod elementwise;
mod filter;
mod instruction_set;
mod isa;
mod movement;
mod node;
mod plane;
mod pool;
mod resample;
mod softmax;
mod tasks;
#[cfg(test)]
mod tests;

pub use instruction_set::InstructionSet;
pub(crate) use tasks::Crew;

use self::isa::Isa;
use self::node::Node;
use crate::Needs;
use crate::format::TensorType;
use crate::format::op::Op;

/// What a node needs to run on the vector kernels. It is the same for every instruction set.
pub fn vector_needs(op: &Op<'_>, inputs: &[TensorType], output: &TensorType) -> Needs {
    match (op, inputs) {
        (Op::Conv(_) | Op::Dense(_) | Op::QConv(..) | Op::QDense(..), [x, weights, ..]) => {
            filter::needs(op, x, weights, output).unwrap_or_default()
        }
        _ => Needs::default(),
    }
}

/// Runs a node. `products` serves quantised filters, and `v` all else.
fn run<V: Isa>(v: V, products: impl Isa, node: &Node<'_>) -> Option<()> {
    match node.op {
        Op::Reshape(_) => movement::reshape(v, node),
        Op::Transpose(_) => movement::transpose(v, node),
        Op::Slice(_) => movement::slice(v, node),
        Op::Concat(_) => movement::concat(v, node),
        Op::Gather(_) => resample::gather(v, node),
        Op::Interpolate(_) => resample::interpolate(v, node),
        Op::QBilinear => resample::quantized_bilinear(v, node),
        Op::Quantize(_) => elementwise::quantize(v, node),
        Op::Dequantize => elementwise::dequantize(v, node),
        Op::Lookup => elementwise::lookup(v, node),
        Op::Unary(_) => elementwise::unary(v, node),
        Op::Binary(_) => elementwise::binary(v, node),
        Op::QAdd(_) => elementwise::quantized_add(v, node),
        Op::QMul(_) => elementwise::quantized_mul(v, node),
        Op::Conv(_) | Op::Dense(_) => filter::float(v, node),
        Op::QConv(..) | Op::QDense(..) => filter::quantized(products, node),
        Op::MatMul => filter::mat_mul(v, node),
        Op::MaxPool(_) | Op::AveragePool(_) | Op::QMaxPool(_) | Op::QAveragePool(_) => pool::run(v, node),
        Op::Reduce(_) | Op::QSum(_) => pool::run(v, node),
        Op::Softmax(_) => softmax::float(v, node),
        Op::QSoftmax(_) => softmax::quantized(v, node),
        _ => None,
    }
}
