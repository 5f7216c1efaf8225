//! ONNX's operators that work along axes.

use cbm_writer::format::op::{ArgMax, BinaryFn, ReduceFn, UnaryFn};

use super::node::Node;
use crate::network::ir::{Id, Operands};
use crate::network::problem::Result;

#[derive(Clone, Copy)]
pub(super) enum Reduction {
    Plain(ReduceFn),
    L1,
    L2,
    LogSum,
    LogSumExp,
    SumSquare,
}

pub(super) fn axes_from(n: &Node<'_, '_>, x: Id, first: usize) -> Vec<i64> {
    (first..n.rank(x)).map(|axis| axis as i64).collect()
}

pub(super) fn reduce(n: &mut Node<'_, '_>, reduction: Reduction) -> Result<Id> {
    let (x, keep) = (n.input(0)?, n.flag("keepdims", true)?);
    let axes = match n.list("axes", 1)?.filter(|axes| !axes.is_empty()) {
        Some(axes) => axes,
        None if n.flag("noop_with_empty_axes", false)? => Vec::new(),
        None => axes_from(n, x, 0),
    };
    let terms = match reduction {
        Reduction::Plain(function) => return n.reduce(function, x, &axes, keep),
        Reduction::LogSumExp => return log_sum_exp(n, x, &axes, keep),
        Reduction::L1 => n.unary(UnaryFn::ABS, x)?,
        Reduction::L2 | Reduction::SumSquare => n.binary(BinaryFn::MUL, x, x)?,
        Reduction::LogSum => x,
    };
    let sum = n.reduce(ReduceFn::SUM, terms, &axes, keep)?;
    match reduction {
        Reduction::L2 => n.unary(UnaryFn::SQRT, sum),
        Reduction::LogSum => n.unary(UnaryFn::LOG, sum),
        _ => Ok(sum),
    }
}

/// The largest term is taken out first, so that no exponential overflows.
fn log_sum_exp(n: &mut Node<'_, '_>, x: Id, axes: &[i64], keep: bool) -> Result<Id> {
    let largest = n.reduce(ReduceFn::MAX, x, axes, true)?;
    let largest = n.clip(largest, f32::MIN.into(), f32::MAX.into())?;
    let shifted = n.binary(BinaryFn::SUB, x, largest)?;
    let terms = n.unary(UnaryFn::EXP, shifted)?;
    let sum = n.reduce(ReduceFn::SUM, terms, axes, true)?;
    let log = n.unary(UnaryFn::LOG, sum)?;
    let result = n.binary(BinaryFn::ADD, log, largest)?;
    if keep || axes.is_empty() { Ok(result) } else { n.squeeze(result, axes) }
}

pub(super) fn global_pool(n: &mut Node<'_, '_>, function: ReduceFn) -> Result<Id> {
    let x = n.input(0)?;
    let axes = axes_from(n, x, 2);
    n.reduce(function, x, &axes, true)
}

pub(super) fn arg_max(n: &mut Node<'_, '_>, smallest: bool) -> Result<Id> {
    let (x, keep) = (n.input(0)?, n.flag("keepdims", true)?);
    let search = ArgMax {
        axis: n.axis(x, 0)? as u8,
        smallest: smallest.into(),
        last: n.flag("select_last_index", false)?.into(),
    };
    n.arg_max(x, search, keep)
}

pub(super) fn softmax(n: &mut Node<'_, '_>, log: bool) -> Result<Id> {
    softmax_of(n, n.opset(), if n.opset() < 13 { 1 } else { -1 }, log)
}

/// Before opset 13, softmax runs over all axes from `axis` on, together.
pub(super) fn softmax_of(n: &mut Node<'_, '_>, opset: i64, default_axis: i64, log: bool) -> Result<Id> {
    let x = n.input(0)?;
    let (shape, axis) = (n.shape(x), n.axis(x, default_axis)?);
    if opset >= 13 || shape[axis + 1..].iter().all(|&dim| dim == 1) {
        return n.softmax(x, axis, log);
    }
    let rows = n.reshape(x, &[shape[..axis].iter().product(), shape[axis..].iter().product()])?;
    let result = n.softmax(rows, 1, log)?;
    n.reshape(result, &shape)
}
