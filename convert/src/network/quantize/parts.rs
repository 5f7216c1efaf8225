//! Finds the parts of a tensor whose sizes are too far apart for one scale, such as boxes in pixels beside scores.

use cbm_writer::format::op::{Op, UnaryFn};

use super::ranges::{MIXED, Range, Ranges};
use super::steps::is_layer;
use crate::network::ir::{Graph, Id, moves_elements};

/// With fewer values than this, a channel may be small by chance.
const LEAST_OBSERVATIONS: u64 = 8;
/// How deep the search for concatenations goes.
const REACH: usize = 16;

/// A division of an output along one axis. The default is a single part.
#[derive(Default)]
pub(super) struct Parts {
    /// The distance between two indices of the axis, in elements.
    stride: usize,
    /// The part of each index.
    of_index: Vec<usize>,
    /// The axis, unless a reshape has merged it with others.
    axis: Option<usize>,
}

/// The size of the values at each index of an axis.
struct Profile {
    stride: u64,
    sizes: Vec<f32>,
}

impl Parts {
    pub(super) fn of_outputs(graph: &Graph, ranges: &Ranges) -> Vec<Self> {
        let parts = |&(id, _): &(Id, _)| {
            let profile = Profile::of(graph, ranges, id, REACH)?;
            let tops = tops(&profile.sizes, |top, _| top);
            let mut order = Vec::new();
            let of_index = profile.sizes.iter().map(|&size| {
                let top = top_for(&tops, size);
                order.iter().position(|&known| known == top).unwrap_or_else(|| {
                    order.push(top);
                    order.len() - 1
                })
            });
            Some(Self { of_index: of_index.collect(), stride: profile.stride as usize, axis: profile.axis(graph, id) })
        };
        graph.outputs.iter().map(|output| parts(output).unwrap_or_default()).collect()
    }

    pub(super) fn count(&self) -> usize {
        self.of_index.iter().max().map_or(1, |last| last + 1)
    }

    pub(super) fn of_element(&self, element: usize) -> usize {
        if self.of_index.is_empty() { 0 } else { self.of_index[element / self.stride % self.of_index.len()] }
    }

    /// A part as NumPy would index it, as in `[:, 0:4]`.
    pub(super) fn describe(&self, part: usize) -> String {
        const SHOWN: usize = 3;
        let (mut runs, mut start) = (Vec::new(), 0);
        for run in self.of_index.chunk_by(|a, b| a == b) {
            runs.extend((run[0] == part).then(|| format!("{start}:{}", start + run.len())));
            start += run.len();
        }
        let runs = runs[..runs.len().min(SHOWN)].join(" and ") + if runs.len() > SHOWN { " and more" } else { "" };
        match self.axis {
            Some(axis) => format!("[{}{runs}]", ":, ".repeat(axis)),
            None => format!("[{runs} of every {}, in runs of {}]", self.of_index.len(), self.stride),
        }
    }
}

impl Profile {
    fn of(graph: &Graph, ranges: &Ranges, id: Id, reach: usize) -> Option<Self> {
        let ((op, inputs), reach) = (graph.producer(id)?, reach.checked_sub(1)?);
        match op {
            Op::Reshape(_) => Self::of(graph, ranges, inputs[0], reach),
            Op::Transpose(order) => {
                let profile = Self::of(graph, ranges, inputs[0], reach)?;
                let axis = profile.axis(graph, inputs[0])?;
                let moved = order.iter().position(|&from| usize::from(from) == axis)?;
                Some(Self { stride: stride(graph, id, moved), ..profile })
            }
            Op::Concat(along) => {
                let axis = usize::from(along.axis);
                let mut within: Vec<_> = inputs.iter().map(|&part| Self::of(graph, ranges, part, reach / 2)).collect();
                let mut sizes = Vec::new();
                for (&part, profile) in inputs.iter().zip(&within) {
                    match profile.as_ref().filter(|profile| profile.axis(graph, part) == Some(axis)) {
                        Some(profile) => sizes.extend(&profile.sizes),
                        None => sizes.extend(vec![size_of(graph, ranges, part); graph.shape(part)[axis] as usize]),
                    }
                }
                // Parts that are alike may each be mixed along another axis.
                let across = within.swap_remove(0).and_then(|first| {
                    let other = first.axis(graph, inputs[0]).filter(|&other| other != axis)?;
                    Some(Self { stride: stride(graph, id, other), ..first })
                });
                Self { stride: stride(graph, id, axis), sizes }.if_mixed().or(across)
            }
            _ if is_layer(&op) || matches!(op, Op::Binary(_)) => {
                let rows = graph.len(id) / u64::from(graph.shape(id).row_len());
                let sizes: Vec<f32> = ranges.channels(id).map(Range::magnitude).collect();
                // The channels of one quantity, such as logits, differ too, but leave no gap between them.
                let tops = tops(&sizes, |_, previous| previous);
                let sizes = sizes.iter().map(|&size| top_for(&tops, size)).collect();
                Self { stride: 1, sizes }.if_mixed().filter(|_| rows * ranges.samples as u64 >= LEAST_OBSERVATIONS)
            }
            _ => None,
        }
    }

    fn if_mixed(self) -> Option<Self> {
        are_far_apart(&self.sizes).then_some(self)
    }

    fn axis(&self, graph: &Graph, id: Id) -> Option<usize> {
        let is_it = |&axis: &usize| {
            graph.shape(id)[axis] as usize == self.sizes.len() && stride(graph, id, axis) == self.stride
        };
        (0..graph.rank(id)).find(is_it)
    }
}

/// Whether these tensors should not share a scale.
pub(super) fn is_mixed(graph: &Graph, ranges: &Ranges, parts: &[Id]) -> bool {
    are_far_apart(&Vec::from_iter(parts.iter().map(|&part| size_of(graph, ranges, part))))
}

fn are_far_apart(sizes: &[f32]) -> bool {
    tops(sizes, |top, _| top).len() > 1
}

/// A probability has a size of 1, even if no sample made it large.
fn size_of(graph: &Graph, ranges: &Ranges, id: Id) -> f32 {
    let mut source = id;
    while let Some((_, inputs)) = graph.producer(source).filter(|(op, _)| moves_elements(op)) {
        source = inputs[0];
    }
    match graph.producer(source) {
        Some((Op::Softmax(softmax), _)) if softmax.log == 0 => 1.0,
        Some((Op::Unary(activation), _)) if activation.function == UnaryFn::SIGMOID => 1.0,
        _ => graph.elements(id).map_or_else(|| ranges.whole(id), Range::of).magnitude(),
    }
}

/// The largest size of each cluster, falling. A size starts a cluster if it is far below what `reference` picks of
/// the last cluster's top and the size before it. Zero fits anywhere.
fn tops(sizes: &[f32], reference: fn(f32, f32) -> f32) -> Vec<f32> {
    let mut sorted: Vec<f32> = sizes.iter().copied().filter(|&size| size > 0.0).collect();
    sorted.sort_by(|a, b| b.total_cmp(a));
    let (mut tops, mut previous) = (Vec::new(), 0.0);
    for size in sorted {
        if tops.last().is_none_or(|&top| size * MIXED < reference(top, previous)) {
            tops.push(size);
        }
        previous = size;
    }
    tops
}

fn top_for(tops: &[f32], size: f32) -> f32 {
    tops.iter().rev().copied().find(|&top| top >= size).unwrap_or(size)
}

fn stride(graph: &Graph, id: Id, axis: usize) -> u64 {
    graph.shape(id)[axis + 1..].iter().map(|&dim| u64::from(dim)).product()
}
