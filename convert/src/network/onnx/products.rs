//! ONNX's matrix products.

use cbm_writer::format::op::BinaryFn;

use super::node::Node;
use crate::network::ir::{Id, Operands};
use crate::network::problem::Result;

pub(super) fn matmul(n: &mut Node<'_, '_>) -> Result<Id> {
    let [a, b] = n.first()?;
    n.matmul(a, b)
}

pub(super) fn gemm(n: &mut Node<'_, '_>) -> Result<Id> {
    let [a, b] = n.first()?;
    n.dims::<2>(b)?;
    let a = if n.flag("transA", false)? && n.rank(a) > 1 { n.transpose_matrices(a)? } else { a };
    // A fully-connected layer takes its weights transposed already.
    let is_dense = n.is_constant(b);
    let b = if n.flag("transB", false)? == is_dense { b } else { n.transpose_matrices(b)? };
    let product = if is_dense { n.dense(a, b, None)? } else { n.matmul(a, b)? };
    let scaled = |n: &mut Node<'_, '_>, x, name| match n.float(name, 1.0)? {
        1.0 => Ok(x),
        factor => n.binary_scalar(BinaryFn::MUL, x, factor.into()),
    };
    let product = scaled(n, product, "alpha")?;
    let is_added = n.float("beta", 1.0)? != 0.0;
    let Some(offset) = n.optional(2)?.filter(|&offset| is_added && n.len(offset) > 0) else { return Ok(product) };
    let offset = scaled(n, offset, "beta")?;
    n.binary(BinaryFn::ADD, product, offset)
}
