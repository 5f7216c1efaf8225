//! ONNX's `If`. Exporters emit it where a shape decides, so once shapes are fixed it mostly folds away.

use super::node::Node;
use crate::network::ir::{Id, Operands};
use crate::network::problem::Result;

/// If the condition depends on an input, both branches run and one result is kept: they have no side effects.
pub(super) fn choose(n: &mut Node<'_, '_>) -> Result<Vec<Id>> {
    let condition = n.input(0)?;
    let condition = n.reshape(condition, &[])?;
    if let Some(holds) = n.scalar(condition) {
        return n.subgraph(if holds != 0.0 { "then_branch" } else { "else_branch" });
    }
    let (if_true, if_false) = (n.subgraph("then_branch")?, n.subgraph("else_branch")?);
    let chosen = if_true.into_iter().zip(if_false).map(|(a, b)| {
        require!(n.ty(a) == n.ty(b), "its branches give {} and {}, and shapes must be fixed", n.ty(a), n.ty(b));
        n.select(condition, a, b)
    });
    chosen.collect()
}
