//! TFLite's operators that depend on the positions of elements.

use super::elementwise::unquantized;
use super::node::Node;
use crate::network::ir::{Id, Operands, axis_index};
use crate::network::problem::Result;

pub(super) fn cum_sum(n: &mut Node<'_, '_>) -> Result<Id> {
    let ([x], is_exclusive, is_reversed) = (unquantized(n)?, n.option(0, false)?, n.option(1, false)?);
    let axis = axis_index(n.axis(1)?, n.rank(x))?;
    n.running_sum(x, axis, is_exclusive, is_reversed)
}

pub(super) fn top_k(n: &mut Node<'_, '_>) -> Result<[Id; 2]> {
    let [x, count] = n.first()?;
    let (axis, count, to) = (axis_index(-1, n.rank(x))?, n.integer(count, "k")?, n.declared_output_at(1)?.element()?);
    let [values, indices] = n.top_k(x, axis, count, false)?;
    Ok([values, n.cast(indices, to)?])
}

/// TFLite copies the two values' bytes, whatever their scales.
pub(super) fn one_hot(n: &mut Node<'_, '_>) -> Result<Id> {
    let ([indices, depth, on, off], axis) = (n.first()?, n.integer_option(0, 0)?);
    let depth = n.integer(depth, "the depth")?;
    let (is_hot, values) = (n.one_hot(indices, axis, depth)?, n.alike(&[on, off])?);
    let (on, off) = (n.reshape(values[0], &[])?, n.reshape(values[1], &[])?);
    n.select(is_hot, on, off)
}
