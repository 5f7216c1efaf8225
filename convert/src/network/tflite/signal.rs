//! TFLite's spectrograms. The format has no complex numbers, so a complex tensor is kept as its magnitudes.

use cbm_writer::format::op::{BinaryFn, ReduceFn, UnaryFn};

use super::node::Node;
use crate::network::ir::{Fourier, Id, Operands, sizes};
use crate::network::problem::Result;

/// The operators that need no more of a complex input than its magnitudes.
pub(super) const BLIND_TO_PHASE: [&str; 8] =
    ["COMPLEX_ABS", "EXPAND_DIMS", "RESHAPE", "SHAPE", "SLICE", "SQUEEZE", "STRIDED_SLICE", "TRANSPOSE"];

/// TensorFlow writes a 1-D transform as a 2-D one with one line.
pub(super) fn spectrum(n: &mut Node<'_, '_>) -> Result<Id> {
    let (x, lens) = (n.input(0)?, sizes(&n.list(1, "the lengths")?)?);
    let (&[1, len], [.., 1, _]) = (&*lens, &*n.shape(x)) else { refuse!("only 1-D transforms are supported") };
    require!(n.declared_output()?.is_complex(), "its output is not complex");
    let signal = n.unsqueeze(x, &[-1])?;
    let parts = n.fourier(signal, Fourier { len, is_one_sided: true, is_inverse: false })?;
    let squares = n.binary(BinaryFn::MUL, parts, parts)?;
    let power = n.reduce(ReduceFn::SUM, squares, &[-1], false)?;
    n.unary(UnaryFn::SQRT, power)
}

pub(super) fn magnitude(n: &mut Node<'_, '_>) -> Result<Id> {
    require!(n.declared_input(0)?.is_complex(), "its input is not complex");
    n.input(0)
}
