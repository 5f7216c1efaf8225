//! A quantised convolution or fully-connected layer, seen as sums over channels.

use cbm_writer::format::Element;
use cbm_writer::format::op::{Clamp, QDense, Rescale};

use crate::network::ir::{Graph, Id};

pub(super) struct Filter<'g> {
    pub(super) x: Id,
    pub(super) outputs: usize,
    /// The input channels that each output channel reads.
    pub(super) group_inputs: usize,
    pub(super) groups: usize,
    pub(super) weight_zero_point: i8,
    pub(super) shifts: &'g [i8],
    pub(super) clamp: Clamp,
    /// What padding counts as, if any window reaches it.
    pub(super) padding: Option<i8>,
    weights: &'g [u8],
    bias: &'g [u8],
    multipliers: &'g [u8],
}

impl<'g> Filter<'g> {
    /// The filter that makes `id`, if one with `i8` weights does.
    pub(super) fn of(graph: &'g Graph, id: Id) -> Option<Self> {
        let (op, &[x, weights, bias, multipliers]) = graph.producer(id)? else { return None };
        let (QDense { weight_zero_point, clamp, .. }, shifts) = op.quantized_filter()?;
        let is_padded =
            op.window().is_some_and(|window| window.pad_before.iter().chain(&window.pad_after).any(|&pad| pad != 0));
        Some(Self {
            x,
            outputs: graph.shape(id).row_len() as usize,
            group_inputs: graph.shape(weights).row_len() as usize,
            groups: graph.groups(x, weights) as usize,
            weight_zero_point,
            shifts,
            clamp,
            padding: is_padded.then_some(graph.ty(x).quantization?.zero_point.get() as i8),
            weights: graph.data(weights).filter(|_| graph.element(weights) == i8::TYPE)?,
            bias: graph.data(bias)?,
            multipliers: graph.data(multipliers)?,
        })
    }

    /// Whether each output channel reads just the input channel of the same number.
    pub(super) fn is_depthwise(&self) -> bool {
        self.groups > 1 && self.group_inputs == 1 && self.groups == self.outputs
    }

    /// The stored weights of one output channel, tap by tap.
    pub(super) fn taps(&self, output: usize) -> impl Iterator<Item = &'g [u8]> + use<'g> {
        let depth = self.weights.len() / self.outputs;
        self.weights[output * depth..][..depth].chunks_exact(self.group_inputs)
    }

    /// Each product in one output channel's sum: an input channel, and its weight less the zero point.
    pub(super) fn terms(&self, output: usize) -> impl Iterator<Item = (usize, i32)> {
        let first = output / (self.outputs / self.groups) * self.group_inputs;
        let centered = |weight: &u8| i32::from(weight.cast_signed()) - i32::from(self.weight_zero_point);
        self.taps(output).flat_map(move |tap| (first..).zip(tap.iter().map(centered)))
    }

    pub(super) fn bias(&self, output: usize) -> i32 {
        i32::at(self.bias, output).unwrap_or_default()
    }

    pub(super) fn rescale(&self, output: usize) -> Rescale {
        let entry = if self.shifts.len() == 1 { 0 } else { output };
        Rescale::new(i32::at(self.multipliers, entry).unwrap_or_default(), self.shifts[entry])
    }
}
