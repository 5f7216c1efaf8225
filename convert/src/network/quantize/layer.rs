//! A float convolution or dense layer, seen as a matrix of weights.

use std::collections::BTreeSet;

use cbm_writer::format::op::{Op, Window};
use cbm_writer::format::{ElementType, Shape};

use super::equalize::Gains;
use crate::network::ir::{Graph, Id};
use crate::network::names::shortened;
use crate::network::problem::Result;

/// A dense layer counts as a convolution of one line of pixels with one tap.
#[derive(Clone)]
pub(super) struct Layer {
    pub(super) id: Id,
    pub(super) x: Id,
    pub(super) weights: Id,
    pub(super) bias: Id,
    pub(super) window: Window,
    /// The images, lines and columns of the input and of the output.
    pub(super) pixels: [[usize; 3]; 2],
    pub(super) taps: [usize; 2],
    /// The input channels that each output channel reads.
    pub(super) inputs: usize,
    pub(super) channels: usize,
    pub(super) groups: usize,
}

impl Layer {
    /// Those that the outputs need.
    pub(super) fn all(graph: &Graph) -> Vec<Self> {
        graph.used_values().filter_map(|(id, _)| Self::at(graph, id)).collect()
    }

    pub(super) fn at(graph: &Graph, id: Id) -> Option<Self> {
        let (op @ (Op::Conv(_) | Op::Dense(_)), &[x, weights, bias]) = graph.producer(id)? else { return None };
        let shape = graph.shape(weights);
        let pixels = |shape: Shape| match (op.window(), &*shape) {
            (Some(_), &[images, lines, columns, _]) => [images, lines, columns].map(|size| size as usize),
            _ => [1, 1, (shape.elements() / u64::from(shape.row_len())) as usize],
        };
        (graph.element(weights) == ElementType::F32).then(|| Self {
            id,
            x,
            weights,
            bias,
            window: op.window().copied().unwrap_or_default(),
            pixels: [x, id].map(|id| pixels(graph.shape(id))),
            taps: if let [_, lines, columns, _] = *shape { [lines as usize, columns as usize] } else { [1, 1] },
            inputs: shape.row_len() as usize,
            channels: shape[0] as usize,
            groups: graph.groups(x, weights) as usize,
        })
    }

    /// The layers that the user names.
    pub(super) fn named(graph: &Graph, names: &[String]) -> Result<BTreeSet<Id>> {
        let layers: Vec<_> = Self::all(graph).iter().map(|layer| (layer.id, name_of(graph, layer.id))).collect();
        if let Some(name) = names.iter().find(|&name| layers.iter().all(|(_, known)| known != name)) {
            refuse!(
                "--keep-float: no convolution or dense layer is called `{name}`; give a name from the report or from \
                 `cbm inspect`, such as `{}`",
                layers.first().map_or("", |(_, first)| first)
            );
        }
        Ok(layers.into_iter().filter(|(_, name)| names.contains(name)).map(|(id, _)| id).collect())
    }

    /// The number of weights of each output channel.
    pub(super) fn depth(&self) -> usize {
        self.taps[0] * self.taps[1] * self.inputs
    }

    pub(super) fn is_depthwise(&self) -> bool {
        self.inputs == 1 && self.groups > 1
    }

    pub(super) fn group_of(&self, channel: usize) -> usize {
        channel / (self.channels / self.groups)
    }

    /// The weights and the bias that take the amplified input to the amplified output.
    pub(super) fn amplified(&self, graph: &Graph, gains: &Gains) -> (Vec<f32>, Vec<f32>) {
        let [mut weights, mut bias] =
            [self.weights, self.bias].map(|id| Vec::from_iter(graph.elements::<f32>(id).into_iter().flatten()));
        gains.apply(self.id, &mut bias);
        let (before, after) = (gains.of(self.x), gains.of(self.id));
        for (channel, row) in weights.chunks_mut(self.depth()).enumerate() {
            let (first, after) = (self.group_of(channel) * self.inputs, after.map_or(1.0, |gains| gains[channel]));
            for tap in row.chunks_mut(self.inputs) {
                for (input, weight) in tap.iter_mut().enumerate() {
                    *weight *= after / before.map_or(1.0, |gains| gains[first + input]);
                }
            }
        }
        (weights, bias)
    }
}

/// What the user knows a value as: its own name, or else that of the next value made from it that has one.
pub(super) fn name_of(graph: &Graph, mut id: Id) -> String {
    for next in (id.0..graph.values().len()).map(Id) {
        if !graph.name(id).is_empty() {
            break;
        } else if graph.producer(next).is_some_and(|(_, inputs)| inputs.contains(&id)) {
            id = next;
        }
    }
    shortened(graph.name(id)).into()
}
