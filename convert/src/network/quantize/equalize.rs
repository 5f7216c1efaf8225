//! Gives quiet channels a larger share of their tensor's 256 steps.
//!
//! A layer can multiply one of its output channels by any gain, if the layers that read the channel divide their
//! weights by it, and all that lies between commutes with the gain. A ReLU6 does so only until it saturates, so a
//! channel is never amplified past the range that its tensor has anyway.
//!
//! A table or an integer sum can multiply its whole output by one gain. That lets each part of a concatenation fill
//! the grid that they share.

use std::collections::{HashMap, HashSet};

use cbm_writer::format::op::Op;

use super::Precision;
use super::layer::Layer;
use super::links::{FIXED, Links};
use super::ranges::{Range, Ranges};
use super::steps::{Steps, is_clip};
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

/// For some values, a factor for each channel.
#[derive(Default)]
pub(super) struct Gains {
    factors: HashMap<Id, Vec<f32>>,
    /// The nodes that give all their channels one gain, whatever their inputs have.
    amplifiers: HashSet<Id>,
}

impl Gains {
    pub(super) fn choose(steps: &Steps<'_>, ranges: &Ranges, precision: Precision) -> Self {
        let graph = steps.graph;
        let Links { channels, set_count, amplifiers } = Links::of(steps);
        let whole_tensors: HashSet<usize> = amplifiers.iter().map(|id| channels[id][0]).collect();
        let forecast = Forecast { graph, ranges, headroom: HEADROOM + DOUBT / (ranges.samples as f32).sqrt() };
        let mut rooms = vec![f32::INFINITY; set_count];
        for (&id, sets) in channels.iter().filter(|(id, _)| steps.is_stored(**id)) {
            let whole = ranges.whole(id);
            let is_clipped = graph.producer(id).is_some_and(|(op, _)| is_clip(&op));
            let limits_tensors = is_clipped || matches!(graph.producer(id), Some((Op::Concat(_), _)));
            for ((&set, expected), seen) in sets.iter().zip(forecast.of(id, true)).zip(ranges.channels(id)) {
                // A whole tensor needs no more headroom than it would get on a grid of its own.
                let expected = match whole_tensors.contains(&set) {
                    true if limits_tensors => seen,
                    true => Range::ZERO,
                    false => expected,
                };
                let room = |whole: f32, own: f32| if own > 0.0 && whole > 0.0 { whole / own } else { f32::INFINITY };
                // A small negative side, as after a leaky ReLU, may grow, or it alone would forbid every gain.
                // A clip's may not, since its limit stays where it is.
                let lowest = if is_clipped { whole.low } else { whole.low.min(-whole.high / 4.0) };
                let room = room(whole.high, expected.high).min(room(-lowest, -expected.low));
                rooms[set] = if ranges.is_finite(id) { rooms[set].min(room) } else { 1.0 };
            }
        }
        let mut strengths = vec![1.0; set_count];
        for layer in Layer::all(graph).iter().filter(|layer| !layer.is_depthwise()) {
            for &set in channels.get(&layer.x).into_iter().flatten() {
                strengths[set] = match precision {
                    Precision::Int4 => INT4_STRENGTH,
                    _ if whole_tensors.contains(&set) => 1.0,
                    _ => INT8_STRENGTH,
                };
            }
        }
        let gain = |&set: &usize| match rooms[set] {
            room if set == FIXED || room.is_infinite() => 1.0,
            room => libm::powf(room, strengths[set]).max(room / MOST_ROOM_LEFT).clamp(1.0, MOST_GAIN),
        };
        let gains = channels.iter().map(|(&id, sets)| (id, Vec::from_iter(sets.iter().map(gain))));
        Self { factors: gains.filter(|(_, gains)| gains.iter().any(|&gain| gain != 1.0)).collect(), amplifiers }
    }

    pub(super) fn of(&self, id: Id) -> Option<&[f32]> {
        self.factors.get(&id).map(Vec::as_slice)
    }

    /// What the table or the sum `id` must multiply its term from `input` by.
    pub(super) fn between(&self, input: Id, id: Id) -> f32 {
        let gain = |id| self.of(id).map_or(1.0, |gains| gains[0]);
        if self.amplifiers.contains(&id) { gain(id) / gain(input) } else { 1.0 }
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
