//! Finds the channels that the outputs depend on.
//!
//! Tensors that are joined by nodes which treat each channel alone form a *bundle*, and lose a channel together.
//! Bundles begin and end at filters that mix channels.

use cbm_writer::format::Element;
use cbm_writer::format::op::{Margin, Op, Span};

use super::bounds::Bounds;
use super::filter::Filter;
use crate::network::ir::{Graph, Id};
use crate::network::sets::Sets;

/// Kernels take four `i8` channels to a word, so a part of a word costs as much as a whole one.
const CHANNELS_PER_WORD: usize = 4;

#[derive(Clone, Default)]
pub(super) struct Bundle {
    /// For each channel, whether an output depends on it. Empty if the bundle must stay as it is.
    is_needed: Vec<bool>,
    /// The filters that make its channels.
    sources: Vec<Id>,
}

impl Bundle {
    pub(super) fn needs(&self, channel: usize) -> bool {
        self.is_needed.get(channel).copied().unwrap_or(true)
    }

    pub(super) fn has_spare_channels(&self) -> bool {
        self.is_needed.contains(&false)
    }

    /// Of `count` channels, the needed ones and enough others to fill the last word.
    pub(super) fn kept(&self, count: usize) -> Vec<usize> {
        let needed = (0..count).filter(|&channel| self.needs(channel)).count();
        let mut fillers = 0..needed.max(1).next_multiple_of(CHANNELS_PER_WORD) - needed;
        (0..count).filter(|&channel| self.needs(channel) || fillers.next().is_some()).collect()
    }
}

pub(super) struct Bundles {
    /// For each value, the first value of its bundle.
    roots: Vec<usize>,
    bundles: Vec<Bundle>,
}

impl Bundles {
    pub(super) fn of(graph: &Graph, bounds: &Bounds) -> Self {
        let mut this = Self::gather(graph);
        let mut pending: Vec<(Id, usize)> = Vec::new();
        for bundle in this.bundles.iter().filter(|bundle| bundle.is_needed.is_empty()) {
            for &source in &bundle.sources {
                pending.extend((0..graph.shape(source).row_len() as usize).map(|channel| (source, channel)));
            }
        }
        while let Some((id, output)) = pending.pop() {
            let Some(filter) = Filter::of(graph, id) else { continue };
            let bundle = &mut this.bundles[this.roots[filter.x.0]];
            for (input, weight) in filter.terms(output) {
                if !bundle.needs(input) && weight != 0 && bounds.seen_by(&filter, input).constant().is_none() {
                    bundle.is_needed[input] = true;
                    pending.extend(bundle.sources.iter().map(|&source| (source, input)));
                }
            }
        }
        this
    }

    pub(super) fn containing(&self, id: Id) -> &Bundle {
        &self.bundles[self.roots[id.0]]
    }

    /// The bundles, with no channel needed yet in those that may shrink.
    fn gather(graph: &Graph) -> Self {
        let count = graph.values().len();
        let mut sets = Sets::apart(count);
        let (mut fixed, mut sources) = (graph.inputs.clone(), Vec::new());
        fixed.extend(graph.outputs.iter().map(|(id, _)| *id));
        for (id, _) in graph.used_values() {
            let Some((_, inputs)) = graph.producer(id) else { continue };
            let activations = inputs.iter().copied().filter(|&input| !graph.is_constant(input));
            if Filter::of(graph, id).is_some_and(|filter| filter.groups == 1) {
                sources.push(id);
            } else if keeps_channels(graph, id) {
                let is_broadcast = |&input: &Id| graph.shape(input).row_len() != graph.shape(id).row_len();
                fixed.extend(activations.clone().filter(is_broadcast));
                activations.filter(|input| !is_broadcast(input)).for_each(|input| sets.join(input.0, id.0));
            } else {
                fixed.extend(activations.chain([id]));
            }
        }
        let roots = sets.finish();

        let mut bundles = vec![Bundle::default(); count];
        for source in sources {
            let bundle = &mut bundles[roots[source.0]];
            bundle.is_needed.resize(graph.shape(source).row_len() as usize, false);
            bundle.sources.push(source);
        }
        fixed.into_iter().for_each(|id| bundles[roots[id.0]].is_needed.clear());
        Self { roots, bundles }
    }
}

/// Whether each channel of the `i8` tensor `id` is made from just that channel of its inputs.
pub(super) fn keeps_channels(graph: &Graph, id: Id) -> bool {
    let Some((op, inputs)) = graph.producer(id) else { return false };
    let (from, to) = (graph.shape(inputs[0]), graph.shape(id));
    let is_channelwise = match op {
        Op::QAdd(_) | Op::QMul(_) => return to.rank() > 0,
        Op::Reshape(_) | Op::Lookup | Op::QMaxPool(_) | Op::QAveragePool(_) | Op::QSum(_) => true,
        Op::Slice(spans) => spans.last() == Some(&Span::new(0, 1, from.row_len())),
        Op::Pad(_, margins) => margins.last() == Some(&Margin::default()),
        Op::QConv(..) => Filter::of(graph, id).is_some_and(|filter| filter.is_depthwise()),
        _ => false,
    };
    let is_i8 = graph.element(inputs[0]) == i8::TYPE && graph.element(id) == i8::TYPE;
    is_channelwise && is_i8 && from.last().is_some() && from.last() == to.last()
}
