//! Decides which steps become integer.
//!
//! Convolutions and dense layers do, unless a byte is too coarse for what they read or write. Any other step does if
//! it can take integers from the steps before it, and has somewhere to pass them on to.

use std::collections::HashSet;

use cbm_writer::format::op::{BinaryFn, Op, ReduceFn, UnaryFn};

use super::equalize::Gains;
use super::grids::{Grids, keeps_grid};
use super::parts::{Parts, is_mixed};
use super::patches::Patches;
use super::ranges::{MIXED, Ranges};
use super::steps::{Steps, is_layer};
use crate::network::ir::{Id, moves_elements};

/// The most that rounding a layer's input may disturb its output, as a share of the output's deviation.
const MOST_INPUT_NOISE: f64 = 0.25;
/// With fewer patches than this, an input may be steady by chance.
const LEAST_PATCHES: usize = 8;

pub(super) struct Evidence<'e> {
    pub(super) steps: &'e Steps<'e>,
    pub(super) ranges: &'e Ranges,
    pub(super) gains: &'e Gains,
    pub(super) grids: &'e Grids,
    /// For each output.
    pub(super) parts: &'e [Parts],
}

/// For each value, whether the step that ends in it is integer. Only `layers` are candidates among the layers.
pub(super) fn choose(evidence: &Evidence<'_>, layers: &[Patches], int8_edges: bool) -> Vec<bool> {
    let Evidence { steps, grids, .. } = *evidence;
    let (graph, mut coarse) = (steps.graph, evidence.coarse_grids());
    let mut is_integer = vec![false; steps.len()];
    for patches in layers {
        if evidence.input_noise(patches) <= MOST_INPUT_NOISE {
            is_integer[steps.result_of(patches.layer.id).0] = true;
        } else {
            coarse.insert(grids.leader(patches.layer.x));
        }
    }

    let fits = |id: Id| !coarse.contains(&grids.leader(id));
    // Before the first integer layer, floats lose nothing and cost no extra conversion.
    let mut is_early = vec![true; steps.len()];
    for id in steps.stored() {
        let Some((op, inputs)) = steps.step(id) else { continue };
        let activations = || inputs.iter().copied().filter(|&input| steps.is_stored(input));
        let follows_layer = activations().any(|input| !is_early[input.0]);
        let is_ready = activations().all(|input| fits(input) && (is_integer[input.0] || is_early[input.0]));
        // After the last layer, constants turn results into the user's units, and the next byte would have to hold both.
        let decodes = matches!(op, Op::Binary(_)) && activations().count() == 1 && !steps.feeds_layer(id);
        let is_worthwhile = int8_edges || moves_elements(&op) || (follows_layer && !decodes);
        let follows_suit = is_ready && is_worthwhile && has_integer_form(steps, id, op, inputs);
        is_integer[id.0] = fits(id) && if is_layer(&op) { is_integer[id.0] } else { follows_suit };
        is_early[id.0] = !(follows_layer || (is_layer(&op) && is_integer[id.0]));
    }

    let mut is_wanted = vec![false; steps.len()];
    graph.outputs.iter().for_each(|(id, _)| is_wanted[id.0] = int8_edges || !is_early[id.0]);
    for id in steps.stored().rev() {
        let Some((op, inputs)) = steps.step(id) else { continue };
        is_integer[id.0] &= is_wanted[id.0] || is_layer(&op);
        inputs.iter().for_each(|input| is_wanted[input.0] |= is_integer[id.0]);
    }
    is_integer
}

impl Evidence<'_> {
    /// The grids on which some value, or some part of one, would be lost.
    fn coarse_grids(&self) -> HashSet<usize> {
        let Self { steps, ranges, grids, .. } = *self;
        let is_lost = |&id: &Id| {
            let (width, mixes) = (
                ranges.whole(id).width(),
                steps
                    .step(id)
                    .is_some_and(|(op, parts)| matches!(op, Op::Concat(_)) && is_mixed(steps.graph, ranges, parts)),
            );
            // Where a layer follows, its weights say better what matters.
            let has_few_steps = !steps.feeds_layer(id) && width > 0.0 && width < grids.step(id) * 256.0 / MIXED;
            mixes || has_few_steps || !ranges.is_finite(id)
        };
        let mixed_outputs = steps.graph.outputs.iter().zip(self.parts).filter(|(_, parts)| parts.count() > 1);
        steps.stored().filter(is_lost).chain(mixed_outputs.map(|((id, _), _)| *id)).map(|id| grids.leader(id)).collect()
    }

    /// The deviation that rounding a layer's input adds to its output, over the output's own.
    fn input_noise(&self, patches: &Patches) -> f64 {
        let (layer, variances) = (&patches.layer, patches.variances());
        if !self.ranges.is_finite(layer.x) || !self.ranges.is_finite(layer.id) {
            return f64::INFINITY;
        }
        let rounding = f64::from(self.grids.step(layer.x)).powi(2) / 12.0;
        let (mut noise, mut signal) = (0.0, 0.0);
        for (channel, row) in layer.amplified(self.steps.graph, self.gains).0.chunks(layer.depth()).enumerate() {
            for (&weight, &variance) in row.iter().zip(&variances[layer.group_of(channel)]) {
                noise += f64::from(weight).powi(2) * rounding.min(variance.into());
                signal += f64::from(weight).powi(2) * f64::from(variance);
            }
        }
        if signal > 0.0 && patches.count >= LEAST_PATCHES { (noise / signal).sqrt() } else { 0.0 }
    }
}

/// Whether the passes have an integer node or a table for the operator, in which an input's step stays a small error.
fn has_integer_form(steps: &Steps<'_>, id: Id, op: Op<'_>, inputs: &[Id]) -> bool {
    use UnaryFn as U;
    let graph = steps.graph;
    let is_finite = |&input: &Id| graph.elements(input).is_none_or(|mut numbers| numbers.all(f32::is_finite));
    inputs.iter().all(is_finite)
        && match op {
            Op::Unary(activation) => matches!(
                activation.function,
                U::CLIP
                    | U::LEAKY_RELU
                    | U::SIGMOID
                    | U::TANH
                    | U::SILU
                    | U::HARD_SIGMOID
                    | U::HARD_SWISH
                    | U::ELU
                    | U::GELU
                    | U::GELU_TANH
                    | U::SOFTPLUS
                    | U::MISH
                    | U::ABS
                    | U::NEGATE
                    | U::ERF
            ),
            Op::Binary(binary) => match binary.function {
                BinaryFn::ADD | BinaryFn::SUB | BinaryFn::MUL => true,
                BinaryFn::DIV | BinaryFn::MIN | BinaryFn::MAX | BinaryFn::PRELU => graph.scalar(inputs[1]).is_some(),
                _ => false,
            },
            Op::Reduce(reduce) => reduce.function != ReduceFn::PRODUCT,
            Op::Softmax(softmax) => softmax.log == 0 && usize::from(softmax.axis) + 1 == graph.rank(id),
            Op::Concat(_) | Op::Pad(..) => true,
            _ => keeps_grid(&op) && steps.is_stored(inputs[0]),
        }
}
