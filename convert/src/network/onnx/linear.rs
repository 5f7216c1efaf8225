//! The `QLinear` operators, which is ONNX Runtime's other way of writing a quantised model.
//!
//! Each is imported as what it is defined to be: dequantise, apply the float operator, quantise.

use cbm_writer::format::op::BinaryFn;

use super::node::Node;
use super::quantization::Mapping;
use super::{filters, products};
use crate::network::ir::{Id, Operands};
use crate::network::problem::Result;

type Import<'n, 'm> = fn(&mut Node<'n, 'm>) -> Result<Id>;

/// The input at `position` as floats. Its scale and zero point follow it.
fn real(n: &mut Node<'_, '_>, position: usize, axis: i64) -> Result<Option<Id>> {
    let x = n.input(position)?;
    Mapping::at(n, position + 1, axis)?.dequantize(n, x).map(Some)
}

/// A bias, whose step is the product of the two operands' scales.
fn real_bias(n: &mut Node<'_, '_>, position: usize) -> Result<Option<Id>> {
    let (Some(bias), input, weights) = (n.optional(position)?, n.input(1)?, n.input(4)?) else { return Ok(None) };
    let scales = n.binary(BinaryFn::MUL, input, weights)?;
    n.dequantize_by(bias, scales, None).map(Some)
}

/// `output` is the position of the output's scale, and `first` that of an operand whose type the output has.
fn apply<'n, 'm>(
    n: &mut Node<'n, 'm>,
    inputs: Vec<Option<Id>>,
    [first, output]: [usize; 2],
    float: Import<'n, 'm>,
) -> Result<Id> {
    let (like, result) = (n.input(first)?, n.with_inputs(inputs, float)?);
    let element = n.element(like);
    Mapping::at(n, output, -1)?.quantize(n, result, element)
}

pub(super) fn unary<'n, 'm>(n: &mut Node<'n, 'm>, float: Import<'n, 'm>) -> Result<Id> {
    let inputs = vec![real(n, 0, 1)?];
    apply(n, inputs, [0, 3], float)
}

/// Scales for each row of the first operand and each column of the second occur in matrix products.
pub(super) fn binary<'n, 'm>(n: &mut Node<'n, 'm>, float: Import<'n, 'm>) -> Result<Id> {
    let inputs = vec![real(n, 0, -2)?, real(n, 3, -1)?];
    apply(n, inputs, [0, 6], float)
}

pub(super) fn conv(n: &mut Node<'_, '_>) -> Result<Id> {
    let inputs = vec![real(n, 0, 1)?, real(n, 3, 0)?, real_bias(n, 8)?];
    apply(n, inputs, [0, 6], filters::conv)
}

/// With no scale for its output, it gives floats.
pub(super) fn gemm(n: &mut Node<'_, '_>) -> Result<Id> {
    require!(n.float("alpha", 1.0)? == 1.0, "alpha is not 1");
    let columns = if n.flag("transB", false)? { 0 } else { 1 };
    let inputs = vec![real(n, 0, 0)?, real(n, 3, columns)?, real_bias(n, 6)?];
    if n.optional(7)?.is_some() {
        apply(n, inputs, [0, 7], products::gemm)
    } else {
        n.with_inputs(inputs, products::gemm)
    }
}

/// Its default axis is the last in every opset, unlike that of `Softmax`.
pub(super) fn softmax(n: &mut Node<'_, '_>) -> Result<Id> {
    unary(n, |n| super::reductions::softmax_of(n, n.int("opset", 13)?, -1, false))
}

pub(super) fn concat(n: &mut Node<'_, '_>) -> Result<Id> {
    let inputs = (2..n.input_count()).step_by(3).map(|position| real(n, position, 1)).collect::<Result<_>>()?;
    apply(n, inputs, [2, 0], super::movement::concat)
}
