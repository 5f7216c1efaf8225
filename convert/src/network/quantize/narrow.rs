//! Stores weights in fewer bits. It comes after all passes, which work on `f32` and `i8` weights.

use std::collections::BTreeSet;

use cbm_writer::format::op::Op;
use cbm_writer::format::{ElementType, TensorType};

use super::LayerError;
use super::layer::{Layer, name_of};
use crate::network::ir::{Graph, Id};
use crate::network::problem::Result;

/// Ten times what `f16` loses of numbers within its range.
const MOST_F16_ERROR: f64 = 0.005;

/// Packs two to a byte the weights of each layer in which all fit.
pub(super) fn to_i4(graph: &Graph) -> Result<Graph> {
    graph.rewrite(|graph, op, inputs, ty| {
        let (Op::QConv(..) | Op::QDense(..), &[x, weights, bias, multipliers]) = (op, inputs) else { return Ok(None) };
        let fits = graph.elements::<i8>(weights).is_some_and(|mut all| all.all(|weight| (-8..8).contains(&weight)));
        let Some(bytes) = graph.data(weights).filter(|_| fits) else { return Ok(None) };
        let packed = bytes.chunks(2).map(|pair| pair[0] & 0xF | pair.get(1).map_or(0, |high| high << 4)).collect();
        let narrow = TensorType::new(ElementType::I4, graph.shape(weights));
        let weights = graph.constant(narrow, packed)?;
        graph.quantized_node(op, &[x, weights, bias, multipliers], ty.quantization).map(Some)
    })
}

/// Halves the weights of all layers but those that are `kept` or beyond the range of `f16`, and embedding tables.
pub(super) fn to_f16(old: &Graph, kept: &BTreeSet<Id>) -> Result<(Graph, Vec<LayerError>)> {
    let mut errors = Vec::new();
    // A rewrite visits these in this order.
    let mut nodes = old.used_values().map(|(id, _)| id).filter(|&id| old.producer(id).is_some());
    let graph = old.rewrite(|graph, op, inputs, _| {
        let Some(id) = nodes.next().filter(|id| !kept.contains(id)) else { return Ok(None) };
        let position = match op {
            _ if Layer::at(old, id).is_some() => 1,
            Op::Gather(_) if graph.is_constant(inputs[0]) && graph.element(inputs[0]) == ElementType::F32 => 0,
            _ => return Ok(None),
        };
        let mut inputs = inputs.to_vec();
        let (halves, error) = halved(graph, inputs[position])?;
        if error > MOST_F16_ERROR || error.is_nan() {
            return Ok(None);
        }
        inputs[position] = halves;
        errors.push(LayerError { name: name_of(old, id), element: ElementType::F16, weights: error, activations: 0.0 });
        let result = graph.node(op, &inputs)?;
        graph.cast(result, ElementType::F32).map(Some)
    })?;
    Ok((graph, errors))
}

/// The constant in `f16`, and its relative error.
fn halved(graph: &mut Graph, weights: Id) -> Result<(Id, f64)> {
    let halves = graph.cast(weights, ElementType::F16)?;
    let array = |id| crate::Array { ty: graph.ty(id), data: graph.data(id).cloned().unwrap_or_default() };
    let difference = crate::compare::Difference::between(&array(halves), &array(weights));
    Ok((halves, difference.map_or(f64::INFINITY, |difference| difference.relative_error)))
}
