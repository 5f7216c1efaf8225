//! Simplifies reshapes, slices and concatenations, so that the planner can make more of them views.

use cbm_writer::format::op::{Op, Span};

use crate::network::ir::{Graph, Id};
use crate::network::problem::Result;

pub(super) fn simplify(graph: &Graph) -> Result<Graph> {
    graph.rewrite(|graph, op, inputs, ty| match op {
        Op::Reshape(_) => graph.reshape(inputs[0], &ty.shape).map(Some),
        Op::Concat(along) => {
            let mut parts: Vec<Id> = Vec::new();
            for &next in inputs {
                match parts.last().and_then(|&last| rejoined(graph, last, next, along.axis.into())) {
                    Some((whole, spans)) => {
                        parts.pop();
                        parts.push(graph.slice(whole, &spans)?);
                    }
                    None => parts.push(next),
                }
            }
            graph.node(op, &parts).map(Some)
        }
        _ => Ok(None),
    })
}

/// If `first` and `second` are neighbouring slices of one tensor: that tensor, and the spans that take both.
fn rejoined(graph: &Graph, first: Id, second: Id, axis: usize) -> Option<(Id, Vec<Span>)> {
    let ((Op::Slice(spans), &[whole]), (Op::Slice(next), &[same])) = (graph.producer(first)?, graph.producer(second)?)
    else {
        return None;
    };
    let (Span { start, step, len }, more) = (spans[axis], next.get(axis)?.len);
    let mut joined = spans.to_vec();
    joined[axis] = Span { start: start + len, step, len: more };
    let follows = whole == same && step == 1 && joined == next;
    joined[axis] = Span { start, step, len: len + more };
    follows.then_some((whole, joined))
}
