//! Moves a float activation into the node that feeds it.

use cbm_writer::OwnedOp;
use cbm_writer::format::op::{Binary, Conv, Dense, Op};

use crate::network::ir::{Graph, Id, Rewriter};
use crate::network::problem::Result;

pub(super) fn activations(graph: &Graph) -> Result<Graph> {
    graph.rewrite(|graph, op, inputs, ty| {
        let (Op::Unary(activation), Some((_, op, inputs))) = (op, private_node(graph, inputs[0])) else {
            return Ok(None);
        };
        let fused = match op.get() {
            Op::Conv(conv) if conv.activation.is_none() => Op::Conv(Conv { activation, ..conv }),
            Op::Dense(dense) if dense.activation.is_none() => Op::Dense(Dense { activation }),
            Op::Binary(binary) if binary.activation.is_none() => Op::Binary(Binary { activation, ..binary }),
            _ => return Ok(None),
        };
        let result = graph.node(fused, &inputs)?;
        graph.reshape(result, &ty.shape).map(Some)
    })
}

/// The node that computes `y`, if nothing else needs its result. It may be a reshape away, as in a 1-D convolution.
pub(super) fn private_node(graph: &Rewriter, y: Id) -> Option<(Id, OwnedOp, Vec<Id>)> {
    let source = if let (Op::Reshape(_), &[source]) = graph.producer(y)? { source } else { y };
    let (op, inputs) = graph.cloned_producer(source).filter(|_| graph.is_private(y) && graph.is_private(source))?;
    Some((source, op, inputs))
}
