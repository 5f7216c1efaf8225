//! Removes the channels of a quantised network that are constant or unused. What a constant one adds goes into a bias.
//!
//! Float networks keep theirs: a shorter sum rounds differently.

mod bounds;
mod filter;
mod needed;
#[cfg(test)]
mod tests;

use cbm_writer::format::op::{Op, QConv};
use cbm_writer::format::{Element, Shape};

use crate::network::ir::{Graph, Id};
use crate::network::problem::Result;
use bounds::Bounds;
use filter::Filter;
use needed::Bundles;

/// The analysis keeps a few bytes for each channel of each `i8` tensor, so a graph with more is left alone.
const MOST_CHANNELS: u64 = 1 << 24;

pub(in crate::network) fn prune(graph: &Graph) -> Result<Graph> {
    let nodes = graph.values().filter(|(id, value)| value.ty.element == i8::TYPE && !graph.is_constant(*id));
    if nodes.map(|(_, value)| u64::from(value.ty.shape.row_len())).sum::<u64>() > MOST_CHANNELS {
        return Ok(graph.clone());
    }
    let bounds = Bounds::of(graph);
    let bundles = Bundles::of(graph, &bounds);
    let mut pruner = Pruner { old: graph, new: graph.without_values(), new_ids: Vec::new(), bounds, bundles };
    let uses = graph.uses();
    for (id, value) in graph.values() {
        let new_id = match graph.producer(id) {
            None => pruner.new.adopt(graph, id)?,
            Some(_) if uses[id.0] == 0 => Id(usize::MAX),
            Some((op, inputs)) => {
                let new_id = pruner.node(id, op, inputs)?;
                pruner.new.suggest_name(new_id, value.name.clone());
                new_id
            }
        };
        pruner.new_ids.push(new_id);
    }
    pruner.new.outputs = graph.outputs.iter().map(|(id, name)| (pruner.new_ids[id.0], name.clone())).collect();
    Ok(pruner.new)
}

struct Pruner<'g> {
    old: &'g Graph,
    new: Graph,
    new_ids: Vec<Id>,
    bounds: Bounds,
    bundles: Bundles,
}

impl Pruner<'_> {
    fn node(&mut self, id: Id, op: Op<'_>, old_inputs: &[Id]) -> Result<Id> {
        let ty = self.old.ty(id);
        let mut inputs: Vec<Id> = old_inputs.iter().map(|input| self.new_ids[input.0]).collect();
        if !self.is_thinned(id) && !self.is_thinned(old_inputs[0]) {
            return self.new.quantized_node(op, &inputs, ty.quantization);
        }
        if let Some(filter) = Filter::of(self.old, id) {
            return self.filter(id, op, &filter, self.old.shape(old_inputs[1]));
        }
        let kept: Vec<i32> = self.kept(id).into_iter().map(|channel| channel as i32).collect();
        let mut shape = ty.shape;
        let last_axis = shape.rank() - 1;
        shape[last_axis] = kept.len() as u32;
        match op {
            Op::Reshape(_) => self.new.reshape(inputs[0], &shape),
            Op::Slice(spans) => {
                let spans = [&spans[..last_axis], &self.new.whole(inputs[0])[last_axis..]].concat();
                self.new.slice(inputs[0], &spans)
            }
            _ => {
                for input in inputs.iter_mut().filter(|_| matches!(op, Op::QAdd(_) | Op::QMul(_))) {
                    if self.new.is_constant(*input) && self.new.shape(*input).row_len() > 1 {
                        *input = self.new.take(*input, last_axis, &kept)?;
                    }
                }
                self.new.quantized_node(op, &inputs, ty.quantization)
            }
        }
    }

    /// An input channel that is kept only to fill a word may hold anything now, so it gets no weight.
    fn filter(&mut self, id: Id, op: Op<'_>, filter: &Filter<'_>, mut shape: Shape) -> Result<Id> {
        let outputs = self.kept(id);
        let inputs = if filter.is_depthwise() { vec![0] } else { self.kept(filter.x) };
        let bundle = self.bundles.containing(filter.x);
        let is_folded = |input: usize| !filter.is_depthwise() && !bundle.needs(input);

        let last_axis = shape.rank() - 1;
        (shape[0], shape[last_axis]) = (outputs.len() as u32, inputs.len() as u32);
        let weight = |tap: &[u8], input| if is_folded(input) { filter.weight_zero_point } else { tap[input] as i8 };
        let taps = outputs.iter().flat_map(|&output| filter.taps(output));
        let weights = self.new.collect(shape, taps.flat_map(|tap| inputs.iter().map(move |&x| weight(tap, x))))?;

        let bias = outputs.iter().map(|&output| {
            let folded = filter.terms(output).filter(|&(input, _)| is_folded(input));
            let value = |input| i32::from(self.bounds.seen_by(filter, input).constant().unwrap_or(0));
            folded.fold(filter.bias(output), |sum, (input, weight)| sum.wrapping_add(value(input) * weight))
        });
        let bias = self.new.collect([shape[0]], bias)?;

        let rescales = outputs.iter().take(filter.shifts.len()).map(|&output| filter.rescale(output));
        let (multipliers, shifts): (Vec<_>, Vec<_>) = rescales.map(|by| (by.multiplier.get(), by.shift)).unzip();
        let (x, multipliers) = (self.new_ids[filter.x.0], self.new.vector(&multipliers)?);
        let op = match op {
            Op::QConv(conv, _) => Op::QConv(QConv { groups: self.new.groups(x, weights).into(), ..conv }, &shifts),
            Op::QDense(dense, _) => Op::QDense(dense, &shifts),
            other => other,
        };
        self.new.quantized_node(op, &[x, weights, bias, multipliers], self.old.ty(id).quantization)
    }

    fn is_thinned(&self, id: Id) -> bool {
        self.bundles.containing(id).has_spare_channels()
    }

    fn kept(&self, id: Id) -> Vec<usize> {
        self.bundles.containing(id).kept(self.old.shape(id).row_len() as usize)
    }
}
