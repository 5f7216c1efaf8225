//! ONNX's operators that depend on the positions of elements.

use cbm_writer::format::ElementType;
use cbm_writer::format::op::{BinaryFn, Comparison};

use super::node::Node;
use crate::network::ir::{Id, Operands, axis_index};
use crate::network::problem::Result;

pub(super) fn cum_sum(n: &mut Node<'_, '_>) -> Result<Id> {
    let ([x, axis], is_exclusive, is_reversed) = (n.first()?, n.flag("exclusive", false)?, n.flag("reverse", false)?);
    let (axis, stored) = (axis_index(n.integer(axis, "the axis")?, n.rank(x))?, n.element(x));
    let x = n.cast(x, stored)?;
    n.running_sum(x, axis, is_exclusive, is_reversed)
}

/// The result is sorted even if it need not be.
pub(super) fn top_k(n: &mut Node<'_, '_>) -> Result<[Id; 2]> {
    let (x, smallest) = (n.input(0)?, !n.flag("largest", true)?);
    let count = match n.optional(1)? {
        Some(count) => n.integer(count, "k")?,
        None => n.int("k", 0)?,
    };
    let axis = n.axis(x, -1)?;
    n.top_k(x, axis, count, smallest)
}

/// An index that is negative counts from the end.
pub(super) fn one_hot(n: &mut Node<'_, '_>) -> Result<Id> {
    let ([indices, depth, values], axis) = (n.first()?, n.int("axis", -1)?);
    let (indices, depth) = (n.cast(indices, ElementType::I64)?, n.cast(depth, ElementType::I64)?);
    let (depth, zero) = (n.integer(depth, "the depth")?, n.scalar_like(indices, 0.0)?);
    let (is_negative, from_end) =
        (n.compare(Comparison::LESS, indices, zero)?, n.binary_scalar(BinaryFn::ADD, indices, depth as f64)?);
    let indices = n.select(is_negative, from_end, indices)?;
    let (is_hot, values) = (n.one_hot(indices, axis, depth)?, n.reshape(values, &[2])?);
    let (off, on) = (n.slice_axis(values, 0, 0, 1)?, n.slice_axis(values, 0, 1, 1)?);
    n.select(is_hot, on, off)
}

pub(super) fn triangle(n: &mut Node<'_, '_>) -> Result<Id> {
    let (x, is_upper) = (n.input(0)?, n.flag("upper", true)?);
    let diagonal = n.optional(1)?.map_or(Ok(0), |diagonal| n.integer(diagonal, "the diagonal"))?;
    let [.., height, width] = *n.shape(x) else { refuse!("{} is not a matrix", n.ty(x)) };
    let (rows, columns) = (n.positions(2, 0, height)?, n.positions(2, 1, width)?);
    let edge = n.binary_scalar(BinaryFn::ADD, rows, diagonal.clamp(-i64::from(height), width.into()) as f64)?;
    let [low, high] = if is_upper { [edge, columns] } else { [columns, edge] };
    let (is_kept, zero) = (n.compare(Comparison::LESS_OR_EQUAL, low, high)?, n.scalar_like(x, 0.0)?);
    n.select(is_kept, x, zero)
}
