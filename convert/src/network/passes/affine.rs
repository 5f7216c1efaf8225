//! Folds a scale or an offset for each channel, and so batch normalisation, into the layer before it.

use cbm_writer::format::op::{BinaryFn, Op};

use super::fuse::private_node;
use crate::network::ir::{Graph, Id, Rewriter};
use crate::network::problem::Result;

pub(super) fn fold(graph: &Graph) -> Result<Graph> {
    graph.rewrite(|graph, op, inputs, _| match (op, inputs) {
        (Op::Binary(binary), &[a, b]) if binary.activation.is_none() => match binary.function {
            BinaryFn::ADD | BinaryFn::MUL if graph.is_constant(a) => absorb(graph, binary.function, b, a),
            BinaryFn::ADD | BinaryFn::MUL | BinaryFn::SUB | BinaryFn::DIV => absorb(graph, binary.function, a, b),
            _ => Ok(None),
        },
        _ => Ok(None),
    })
}

fn absorb(graph: &mut Rewriter, function: BinaryFn, y: Id, numbers: Id) -> Result<Option<Id>> {
    let Some((layer, op, inputs)) = private_node(graph, y) else { return Ok(None) };
    let (channels, count) = (graph.shape(layer).row_len(), graph.shape(numbers).row_len());
    let is_per_channel =
        graph.len(numbers) == u64::from(count) && (count == 1 || [count, graph.shape(y).row_len()] == [channels; 2]);
    let is_usable = |number: f32| number.is_finite() && (function != BinaryFn::DIV || number.is_normal());
    let is_linear = match op.get() {
        Op::Conv(conv) => conv.activation.is_none(),
        Op::Dense(dense) => dense.activation.is_none(),
        _ => false,
    };
    if !is_linear || !is_per_channel || !graph.elements(numbers).is_some_and(|mut numbers| numbers.all(is_usable)) {
        return Ok(None);
    }

    let (x, mut weights, numbers) = (inputs[0], inputs[1], graph.reshape(numbers, &[count])?);
    let bias = graph.binary(function, inputs[2], numbers)?;
    if matches!(function, BinaryFn::MUL | BinaryFn::DIV) {
        let shape = graph.shape(weights);
        let (rows, column) =
            (graph.reshape_inferring(weights, &[channels.into(), -1])?, graph.reshape(numbers, &[count, 1])?);
        let scaled = graph.binary(function, rows, column)?;
        weights = graph.reshape(scaled, &shape)?;
    }
    let (folded, shape) = (graph.node(op.get(), &[x, weights, bias])?, graph.shape(y));
    graph.reshape(folded, &shape).map(Some)
}
