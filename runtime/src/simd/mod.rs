//! The kernels for processors with vector units, chosen at run time.
//!
//! Each driver is written once, generic over an [`Isa`]. Integer results are the reference kernels' to the bit.
//! A driver that cannot take a node gives `None` before it writes anything, and the portable kernel then runs it.

#![allow(unsafe_code)]
// Other processors only ask what a node needs.
#![cfg_attr(not(any(target_arch = "x86_64", all(target_arch = "aarch64", target_endian = "little"))), allow(unused))]

mod activation;
mod board;
mod elementwise;
mod epilogue;
mod filter;
mod instruction_set;
mod isa;
mod movement;
mod node;
mod plane;
mod pool;
mod quantized_add;
mod quantized_softmax;
mod resample;
mod softmax;
mod tasks;
#[cfg(test)]
mod tests;

pub(crate) use board::lead;
pub use instruction_set::InstructionSet;
pub(crate) use node::{Follower, Followers};
pub(crate) use tasks::{Crew, Homes};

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

/// Runs a node, and gives how many of its followers ran with it. `products` serves quantised filters, and `v` all else.
fn run<V: Isa>(v: V, products: impl Isa, node: &Node<'_>) -> Option<usize> {
    let done = match node.op {
        Op::Reshape(_) => movement::reshape(v, node),
        Op::Transpose(_) => movement::transpose(v, node),
        Op::Slice(_) => movement::slice(v, node),
        Op::Concat(_) => movement::concat(v, node),
        Op::Pad(..) => movement::pad(v, node),
        Op::Gather(_) => resample::gather(v, node),
        Op::Interpolate(_) => resample::interpolate(v, node),
        Op::QBilinear => resample::quantized_bilinear(v, node),
        Op::Conv(_) | Op::Dense(_) => return filter::float(v, node),
        Op::QConv(..) | Op::QDense(..) => return filter::quantized(v, products, node),
        Op::MatMul => filter::mat_mul(v, node),
        Op::MaxPool(_) | Op::AveragePool(_) | Op::QMaxPool(_) | Op::QAveragePool(_) => pool::run(v, node),
        Op::Reduce(_) | Op::QSum(_) => pool::run(v, node),
        Op::Softmax(_) => softmax::float(v, node),
        Op::QSoftmax(_) => quantized_softmax::run(v, node),
        _ => elementwise::run(v, node),
    };
    done.map(|()| 0)
}
