//! Quantised convolutions and fully-connected layers.

use cbm_writer::format::op::{Op, QConv, QDense, Window};

use super::{Output, ratio};
use crate::network::ir::{Graph, Id};
use crate::network::problem::Result;

#[derive(Clone, Copy)]
pub(crate) enum Filter {
    Conv(Window),
    Dense,
}

/// Constant `i8` weights, output channels first, with their bias.
///
/// Where there are fewer scales or biases than channels, each serves as many consecutive channels.
pub(crate) struct QuantizedWeights {
    pub(crate) values: Id,
    pub(crate) zero_point: i8,
    pub(crate) scales: Vec<f32>,
    /// In steps of the input's scale times the weights'.
    pub(crate) bias: Vec<i32>,
}

impl Graph {
    pub(crate) fn quantized_filter(
        &mut self,
        filter: Filter,
        x: Id,
        weights: &QuantizedWeights,
        output: Output,
    ) -> Result<Id> {
        let QuantizedWeights { values, zero_point: weight_zero_point, ref scales, ref bias } = *weights;
        let (input, channels) = (self.quantization(x)?, self.shape(values).first().copied().unwrap_or(0) as usize);
        let is_shared_evenly = |len: usize| channels > 0 && channels.is_multiple_of(len);
        require!(is_shared_evenly(scales.len()), "{} scales do not suit {channels} channels", scales.len());
        require!(is_shared_evenly(bias.len()), "{} biases do not suit {channels} channels", bias.len());
        let share = |channel: usize, len: usize| channel / (channels / len);

        let mut rescales = Vec::new();
        for channel in 0..if scales.len() == 1 { 1 } else { channels } {
            rescales.push(ratio(&[input.scale.get(), scales[share(channel, scales.len())]], &[output.scale()])?);
        }
        let shifts: Vec<i8> = rescales.iter().map(|rescale| rescale.shift).collect();
        let multipliers =
            self.collect([shifts.len() as u32], rescales.iter().map(|rescale| rescale.multiplier.get()))?;

        // The kernels multiply stored inputs, so what the zero point adds to each sum is taken off here, once.
        self.spend_bytes(self.len(values))?;
        let mut stored = self.elements::<i8>(values).ok_or("the weights must be constant 8-bit integers")?;
        let depth = stored.len() / channels;
        let folded = (0..channels).map(|channel| {
            let centered = stored.by_ref().take(depth).map(|weight| i32::from(weight) - i32::from(weight_zero_point));
            let excess = centered.fold(0, i32::wrapping_add).wrapping_mul(input.zero_point.get());
            bias[share(channel, bias.len())].wrapping_sub(excess)
        });
        let folded: Vec<i32> = folded.collect();
        drop(stored);
        let bias = self.vector(&folded)?;

        let clamp = output.clamp;
        let op = match filter {
            Filter::Conv(window) => Op::QConv(
                QConv { window, groups: self.groups(x, values).into(), weight_zero_point, adds_pairs: 0, clamp },
                &shifts,
            ),
            Filter::Dense => Op::QDense(QDense { weight_zero_point, adds_pairs: 0, clamp }, &shifts),
        };
        self.quantized_node(op, &[x, values, bias, multipliers], output.quantization)
    }
}
