//! TFLite's reductions, and the operators that normalise by one. A quantised one gives TFLite's bytes, or is refused.

use cbm_writer::format::op::{ArgMax, BinaryFn, ReduceFn};

use super::elementwise::{fixed_output, unquantized};
use super::node::Node;
use crate::network::ir::{Id, Operands, axis_index};
use crate::network::problem::Result;

pub(super) fn reduce(n: &mut Node<'_, '_>, function: ReduceFn) -> Result<Id> {
    let (x, axes, keep) = (n.input(0)?, n.list(1, "the axes")?, n.option(0, false)?);
    match function {
        ReduceFn::SUM | ReduceFn::MEAN if n.is_quantized(x) => {
            let to = n.output_quantization()?;
            n.quantized_sum(x, &axes, keep, function == ReduceFn::MEAN, to)
        }
        ReduceFn::PRODUCT => unquantized(n).and_then(|[x]| n.reduce(function, x, &axes, keep)),
        _ => n.reduce(function, x, &axes, keep),
    }
}

pub(super) fn arg_max(n: &mut Node<'_, '_>, smallest: bool) -> Result<Id> {
    let (x, to) = (n.input(0)?, n.declared_output()?.element()?);
    let axis = axis_index(n.axis(1)?, n.rank(x))? as u8;
    let indices = n.arg_max(x, ArgMax { axis, smallest: smallest.into(), last: 0 }, false)?;
    n.cast(indices, to)
}

pub(super) fn softmax(n: &mut Node<'_, '_>) -> Result<Id> {
    let (x, beta) = (n.input(0)?, n.option(0, 0f32)?);
    if n.is_quantized(x) {
        fixed_output(n, 256.0, -128)?;
        return n.quantized_softmax(x, beta);
    }
    let scaled = if beta == 1.0 { x } else { n.binary_scalar(BinaryFn::MUL, x, beta.into())? };
    let axis = axis_index(-1, n.rank(x))?;
    n.softmax(scaled, axis, false)
}

pub(super) fn log_softmax(n: &mut Node<'_, '_>) -> Result<Id> {
    let x = n.input(0)?;
    if n.is_quantized(x) {
        return fixed_output(n, 16.0, 127).and_then(|to| n.quantized_log_softmax(x, to));
    }
    let axis = axis_index(-1, n.rank(x))?;
    n.softmax(x, axis, true)
}

pub(super) fn l2_normalization(n: &mut Node<'_, '_>) -> Result<Id> {
    let x = n.input(0)?;
    require!(n.activation(0)?.is_none(), "TFLite allows it no fused activation");
    if n.is_quantized(x) {
        return fixed_output(n, 128.0, 0).and_then(|to| n.quantized_unit_rows(x, to));
    }
    n.normalize_length(x, -1, 1e-6)
}

/// Its `alpha` multiplies the sum of the squares, not their mean.
pub(super) fn local_response(n: &mut Node<'_, '_>) -> Result<Id> {
    let ([x], size) = (unquantized(n)?, 2 * n.integer_option(0, 0)? + 1);
    let (axis, bias, alpha) = (axis_index(-1, n.rank(x))?, n.option(1, 0f32)?, n.option(2, 0f32)?);
    let numbers = [alpha * size as f32, n.option(3, 0f32)?, bias];
    n.local_response(x, axis, size, numbers)
}
