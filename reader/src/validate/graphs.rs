//! Checks that the graphs share out the activations and nodes, and that each node obeys its operator's rules.

use cbm_format::ErrorKind::*;
use cbm_format::TensorType;
use cbm_format::limits::{MAX_ARENA_BYTES, MAX_GRAPH_INPUTS};
use cbm_format::op::Operand;
use cbm_format::wire::{GraphHead, TensorHead};

use super::plan;
use crate::error::{Checked, Fault, ensure};
use crate::text::precedes;
use crate::{Graph, Model, TensorId};

#[inline(never)]
pub(super) fn check(model: &Model<'_>) -> Checked {
    let (mut next_tensor, mut next_node, mut previous_name) = (model.constant_count(), 0, None);
    for row in model.graphs.rows() {
        let graph = Graph::parse(model, row)?;
        let GraphHead { first_tensor, first_node, input_count, node_count, output_count, arena_len } = graph.head;
        let name = graph.name().as_bytes();
        ensure(previous_name.replace(name).is_none_or(|previous| precedes(previous, name)), KeyOrder, name)?;
        ensure(input_count.get() <= MAX_GRAPH_INPUTS, TooManyInputs, input_count)?;
        ensure(arena_len.get() <= MAX_ARENA_BYTES, TensorTooLarge, arena_len)?;
        ensure(*first_tensor == next_tensor && *first_node == next_node, BadGraph, graph.head)?;
        next_tensor = graph.activation_ids().end;
        next_node = next_node.saturating_add(node_count.get());
        ensure(next_tensor <= model.tensor_count() && next_node <= model.nodes.len(), BadGraph, node_count)?;
        ensure(output_count.get() > 0, BadGraph, output_count)?;
        for output in graph.outputs {
            ensure(graph.activation_ids().contains(&output.get()), BadIndex, output)?;
        }
        let mut ty = TensorType::default();
        for output in graph.node_output_ids() {
            check_node(&graph, output, &mut ty)?;
        }
        plan::check(&graph)?;
    }
    ensure(next_tensor == model.tensor_count(), BadGraph, model.plan)?;
    ensure(next_node == model.nodes.len(), BadGraph, model.nodes.ends)
}

/// `declared` is only a place to work in.
#[inline(never)]
fn check_node(graph: &Graph<'_>, output: u32, declared: &mut TensorType) -> Checked {
    let (model, node) = (graph.model, graph.node_row(output)?);
    let (op, fault) = (node.op(), |kind| Fault::new(kind, node.head));
    let op = op.as_ref().map_err(|&kind| fault(kind))?;
    // Tensors are numbered in the order of writing, so one comparison proves that an input exists by now.
    for input in node.inputs.iter().filter(|input| input.get() >= model.constant_count()) {
        ensure(graph.activation_ids().contains(&input.get()), BadIndex, input)?;
        ensure(input.get() < output, ReadBeforeWrite, input)?;
        plan::check_read(graph, output, TensorId(input.get()))?;
    }
    let mut ids = node.inputs.iter();
    let mut load = |operand: &mut Operand| {
        let head = ids.next().and_then(|id| model.load_type(TensorId(id.get()), &mut operand.ty)).ok_or(BadIndex)?;
        operand.packing = (head.blob != TensorHead::NO_BLOB).then_some(head.packing);
        // Activations have been checked, but a constant may have any size until a node reads it.
        if operand.packing.is_some() { operand.ty.check_size() } else { Ok(()) }
    };
    model.load_type(TensorId(output), declared).ok_or(fault(BadGraph))?;
    let mut inferred = *declared;
    op.infer_output(node.inputs.len(), &mut load, &mut inferred).map_err(fault)?;
    ensure(inferred == *declared, OutputMismatch, node.head)
}
