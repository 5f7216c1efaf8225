//! Gives quiet channels a larger share of their tensor's 256 steps.
//!
//! A layer can multiply one of its output channels by any gain, if the layers that read the channel divide their
//! weights by it, and all that lies between commutes with the gain. A ReLU6 does so only until it saturates, so a
//! channel is never amplified past the range that its tensor has anyway.

use std::collections::HashMap;

use cbm_writer::format::op::{BinaryFn, Op, ReduceFn, UnaryFn};

use super::Precision;
use super::layer::Layer;
use super::ranges::{Range, Ranges};
use super::steps::{Sets, Steps, is_clip, is_layer};
use crate::network::ir::{Graph, Id};

/// How far a channel is expected to go past its range on the samples, in widths of that range.
/// It is generous because a channel that detects something rare stays quiet on most samples.
const HEADROOM: f32 = 1.0;
/// What one sample adds to the headroom. It falls with the root of their number.
const DOUBT: f32 = 0.5;
/// The power of a channel's room that becomes its gain, where the weights that read it share a scale with others.
/// Dividing them makes them coarser, which matters more with fewer bits.
const INT8_STRENGTH: f32 = 0.5;
const INT4_STRENGTH: f32 = 0.25;
/// Whatever the strength, no channel is left with more room than this.
const MOST_ROOM_LEFT: f32 = 4.0;
const MOST_GAIN: f32 = 65536.0;

/// The set of the channels that must keep their values.
const FIXED: usize = 0;

/// For some values, a factor for each channel.
#[derive(Default)]
pub(super) struct Gains(HashMap<Id, Vec<f32>>);

impl Gains {
    pub(super) fn choose(steps: &Steps<'_>, ranges: &Ranges, precision: Precision) -> Self {
        let graph = steps.graph;
        let (channels, set_count) = linked_channels(steps);
        let forecast = Forecast { graph, ranges, headroom: HEADROOM + DOUBT / (ranges.samples as f32).sqrt() };
        let mut rooms = vec![f32::INFINITY; set_count];
        for (&id, sets) in channels.iter().filter(|(id, _)| steps.is_stored(**id)) {
            let whole = ranges.whole(id);
            for (&set, expected) in sets.iter().zip(forecast.of(id, true)) {
                let room = |whole: f32, own: f32| if own > 0.0 && whole > 0.0 { whole / own } else { f32::INFINITY };
                // A small negative side, as after a leaky ReLU, may grow, or it alone would forbid every gain.
                let room = room(whole.high, expected.high).min(room(-whole.low.min(-whole.high / 4.0), -expected.low));
                rooms[set] = if ranges.is_finite(id) { rooms[set].min(room) } else { 1.0 };
            }
        }
        let mut strengths = vec![1.0; set_count];
        for layer in Layer::all(graph).iter().filter(|layer| !layer.is_depthwise()) {
            for &set in channels.get(&layer.x).into_iter().flatten() {
                strengths[set] = if precision == Precision::Int4 { INT4_STRENGTH } else { INT8_STRENGTH };
            }
        }
        let gain = |&set: &usize| match rooms[set] {
            room if set == FIXED || room.is_infinite() => 1.0,
            room => libm::powf(room, strengths[set]).max(room / MOST_ROOM_LEFT).clamp(1.0, MOST_GAIN),
        };
        let gains = channels.iter().map(|(&id, sets)| (id, Vec::from_iter(sets.iter().map(gain))));
        Self(gains.filter(|(_, gains)| gains.iter().any(|&gain| gain != 1.0)).collect())
    }

    pub(super) fn of(&self, id: Id) -> Option<&[f32]> {
        self.0.get(&id).map(Vec::as_slice)
    }

    /// Amplifies rows of the channels of `id`.
    pub(super) fn apply(&self, id: Id, values: &mut [f32]) {
        let Some(gains) = self.of(id) else { return };
        for row in values.chunks_exact_mut(gains.len()) {
            row.iter_mut().zip(gains).for_each(|(value, gain)| *value *= gain);
        }
    }
}

/// What each channel may reach on other inputs, from what it did on the samples.
struct Forecast<'f> {
    graph: &'f Graph,
    ranges: &'f Ranges,
    headroom: f32,
}

impl Forecast<'_> {
    /// A clipped channel is judged by what goes into the clip, and a layer's channel by its weights too. One that
    /// seldom passes a ReLU, or that reads such a channel, would otherwise seem to need no room at all.
    fn of(&self, id: Id, follows_weights: bool) -> Vec<Range> {
        let (source, low, high) = match self.graph.producer(id) {
            Some((op @ Op::Unary(clip), &[x])) if is_clip(&op) => (x, clip.alpha.get(), clip.beta.get()),
            _ => (id, f32::NEG_INFINITY, f32::INFINITY),
        };
        let layer = Layer::at(self.graph, source).filter(|_| follows_weights);
        let by_weights = layer.map(|layer| self.widths_by_weights(&layer)).unwrap_or_default();
        let low = if self.ranges.whole(id).low >= 0.0 { 0.0 } else { low };
        let expected = |(channel, seen): (usize, Range)| {
            let margin = self.headroom * seen.width().max(by_weights.get(channel).copied().unwrap_or(0.0));
            Range { low: (seen.low.min(0.0) - margin).max(low), high: (seen.high.max(0.0) + margin).min(high) }
        };
        self.ranges.channels(source).enumerate().map(expected).collect()
    }

    /// The width of each output channel's range, if the inputs varied independently.
    fn widths_by_weights(&self, layer: &Layer) -> Vec<f32> {
        let (inputs, (weights, _)) = (self.of(layer.x, false), layer.amplified(self.graph, &Gains::default()));
        let width = |(channel, row): (usize, &[f32])| {
            let inputs = inputs
                .get(layer.group_of(channel) * layer.inputs..)
                .unwrap_or_default()
                .iter()
                .take(layer.inputs)
                .cycle();
            row.iter().zip(inputs).map(|(weight, input)| (weight * input.width()).powi(2)).sum::<f32>().sqrt()
        };
        weights.chunks(layer.depth()).enumerate().map(width).collect()
    }
}

/// For the values that layers give and pass on, each channel's set of those that must have the same gain.
/// Also the number of sets.
fn linked_channels(steps: &Steps<'_>) -> (HashMap<Id, Vec<usize>>, usize) {
    let graph = steps.graph;
    let (mut sets, mut channels) = (Sets::default(), HashMap::<Id, Vec<usize>>::new());
    sets.add();
    let mut fixed: Vec<Id> = graph.outputs.iter().map(|(id, _)| *id).collect();
    for (id, value) in graph.values().filter(|(id, _)| steps.is_used(*id)) {
        let Some((op, inputs)) = graph.producer(id) else { continue };
        let of = |input: &Id| {
            channels.get(input).cloned().unwrap_or_else(|| vec![FIXED; graph.shape(*input).row_len() as usize])
        };
        let own = if is_layer(&op) {
            let is_float = Layer::at(graph, id).is_some();
            fixed.extend((!is_float).then_some(inputs[0]));
            is_float.then(|| (0..value.ty.shape.row_len()).map(|_| sets.add()).collect())
        } else if inputs.iter().any(|input| channels.contains_key(input)) {
            let own = passed_on(graph, id, op, inputs.iter().map(of).collect(), &mut sets);
            fixed.extend(inputs.iter().filter(|_| own.is_none()));
            own
        } else {
            None
        };
        channels.extend(own.map(|own| (id, own)));
    }
    fixed.iter().filter_map(|id| channels.get(id)).flatten().for_each(|&set| sets.join(set, FIXED));
    let sets = sets.finish();
    channels.values_mut().flatten().for_each(|set| *set = sets[*set]);
    (channels, sets.len())
}

/// The sets of a node's channels from those of its inputs, if it commutes with gains.
fn passed_on(graph: &Graph, id: Id, op: Op<'_>, mut inputs: Vec<Vec<usize>>, sets: &mut Sets) -> Option<Vec<usize>> {
    let (last, len) = (graph.rank(id).checked_sub(1)?, graph.shape(id).row_len() as usize);
    let commutes = match op {
        Op::Concat(along) if usize::from(along.axis) == last => return Some(inputs.concat()),
        Op::Reshape(_) => return len.is_multiple_of(inputs[0].len()).then(|| inputs[0].repeat(len / inputs[0].len())),
        Op::Slice(spans) => {
            let (start, step) = (i64::from(spans[last].start.get()), i64::from(spans[last].step.get()));
            return Some((0..len as i64).map(|index| inputs[0][(start + index * step) as usize]).collect());
        }
        Op::Gather(along) => return (usize::from(along.axis) != last).then(|| inputs.swap_remove(0)),
        Op::Concat(_) | Op::MaxPool(_) | Op::AveragePool(_) => true,
        Op::Transpose(order) => usize::from(order[last]) == last,
        Op::Pad(pad, _) => pad.value == [0; 8],
        Op::Reduce(reduce) => reduce.function != ReduceFn::PRODUCT && !reduce.axes.range().contains(&last),
        Op::Binary(binary) => matches!(binary.function, BinaryFn::ADD | BinaryFn::SUB),
        Op::Unary(clip) if is_clip(&op) => clip.alpha.get() <= 0.0 && clip.beta.get() >= 0.0,
        Op::Unary(activation) => activation.function == UnaryFn::LEAKY_RELU,
        _ => false,
    };
    if !commutes || inputs.iter().any(|input| input.len() != len) {
        return None;
    }
    inputs[1..].iter().flat_map(|other| other.iter().zip(&inputs[0])).for_each(|(&a, &b)| sets.join(a, b));
    Some(inputs.swap_remove(0))
}
