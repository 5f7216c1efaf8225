//! Turns each layer's weights into integers, so that its output on the samples changes as little as it can.
//!
//! With `e` a channel's rounding errors and `L Lᵀ` the covariance of its inputs, the output's error has a variance of
//! `|Lᵀ e|²`. `L` is triangular, so going from the last weight to the first, each can be rounded to cancel what the
//! ones before it left in its own term. The output's mean error goes into the bias.

use std::collections::BTreeMap;

use cbm_writer::format::ElementType;
use nalgebra::{DMatrix, DVector};

use super::equalize::Gains;
use super::grids::Grids;
use super::patches::{Block, Patches};
use super::ranges::Range;
use super::{Method, Precision, QuantizeOptions};
use crate::network::ir::{Graph, Id};

/// The share of the weights that `int4` may leave at 8 bits.
const INT8_SHARE: f64 = 0.18;
/// How much the covariances between inputs are weakened, so that no chance relation is relied on.
const DAMPING: f32 = 0.02;
/// More of it, for each weight per patch that was seen. With four bits, relying on few patches costs more.
const INT8_SCARCITY_DAMPING: f32 = 0.5;
const INT4_SCARCITY_DAMPING: f32 = 4.0;
/// The most steps that a bias may take. The rest of the accumulator is for the products.
const MOST_BIAS_STEPS: f32 = (1 << 28) as f32;

pub(super) struct Rounded {
    /// `i8` or `i4`.
    pub(super) element: ElementType,
    /// Each is a whole number of its channel's scale.
    pub(super) weights: Vec<f32>,
    pub(super) scales: Vec<f32>,
    pub(super) bias: Vec<f32>,
    /// The deviation that rounding adds to the output, over the output's own.
    pub(super) error: f64,
}

pub(super) fn round_all(
    graph: &Graph,
    layers: &[Patches],
    gains: &Gains,
    grids: &Grids,
    choices: &QuantizeOptions,
) -> BTreeMap<Id, Rounded> {
    let round = |patches: &Patches, element| {
        let (weights, bias) = patches.layer.amplified(graph, gains);
        let unrounded = Rounded { element, weights, scales: Vec::new(), bias, error: 0.0 };
        unrounded.round(patches, grids.step(patches.layer.x), choices)
    };
    // A depthwise channel has too few weights for its errors to cancel, or for halving them to save much.
    let narrowest = |patches: &Patches| match choices.precision {
        Precision::Int4 if !patches.layer.is_depthwise() => ElementType::I4,
        _ => ElementType::I8,
    };
    let mut all: Vec<_> = (choices.progress.over("Rounding weights", layers.iter()))
        .map(|patches| (patches, round(patches, narrowest(patches))))
        .collect();

    let harm_per_weight = |rounded: &Rounded| rounded.error * rounded.error / rounded.weights.len() as f64;
    all.sort_by(|(_, a), (_, b)| harm_per_weight(b).total_cmp(&harm_per_weight(a)));
    let count = |element| {
        all.iter()
            .filter(|(_, rounded)| rounded.element == element)
            .map(|(_, rounded)| rounded.weights.len())
            .sum::<usize>()
    };
    let (wide, narrow) = (count(ElementType::I8), count(ElementType::I4));
    let mut spare = (((wide + narrow) as f64 * INT8_SHARE) as usize).saturating_sub(wide);
    for (patches, rounded) in all.iter_mut().filter(|(_, rounded)| rounded.element == ElementType::I4) {
        if let Some(left) = spare.checked_sub(rounded.weights.len()) {
            (*rounded, spare) = (round(patches, ElementType::I8), left);
        }
    }
    all.into_iter().map(|(patches, rounded)| (patches.layer.id, rounded)).collect()
}

impl Rounded {
    /// `step` is that of the layer's input.
    fn round(mut self, patches: &Patches, step: f32, choices: &QuantizeOptions) -> Self {
        let (layer, mut variances) = (&patches.layer, patches.variances());
        // In steps, and with the noise of the input's own rounding, so that none is zero.
        variances.iter_mut().flatten().for_each(|variance| *variance = *variance / step / step + 1.0 / 12.0);
        let mut signal = 0.0;
        for (channel, row) in self.weights.chunks(layer.depth()).enumerate() {
            let variances = &variances[layer.group_of(channel)];
            let least = (self.bias[channel].abs() / step / MOST_BIAS_STEPS).max(1e-20);
            self.scales.push(self.scale_for(row, variances, choices.uses(Method::Ranges)).max(least));
            signal += row
                .iter()
                .zip(variances)
                .map(|(&weight, &variance)| f64::from(weight).powi(2) * f64::from(variance))
                .sum::<f64>();
        }
        let noise: f64 = patches
            .blocks
            .iter()
            .map(|block| self.round_block(patches, block, &variances[block.group], step, choices))
            .sum();
        Self { error: if signal > 0.0 { (noise / signal).sqrt() } else { 0.0 }, ..self }
    }

    fn limits(&self) -> Range {
        if self.element == ElementType::I4 {
            Range { low: -8.0, high: 7.0 }
        } else {
            Range { low: -127.0, high: 127.0 }
        }
    }

    fn nearest(&self, weight: f32, scale: f32) -> f32 {
        let Range { low, high } = self.limits();
        // Adding zero turns -0 into 0.
        ((weight / scale).round_ties_even().clamp(low, high) + 0.0) * scale
    }

    /// With 16 levels, it pays to clip the largest weights.
    fn scale_for(&self, row: &[f32], variances: &[f32], may_clip: bool) -> f32 {
        let (range, limits) = (Range::of(row.iter().copied()), self.limits());
        let whole = (range.high / limits.high).max(range.low / limits.low);
        if self.element == ElementType::I8 || !may_clip || whole == 0.0 {
            return whole;
        }
        let cost = |scale: f32| -> f32 {
            row.iter()
                .zip(variances)
                .map(|(&weight, variance)| ((weight - self.nearest(weight, scale)) / whole).powi(2) * variance)
                .sum()
        };
        let candidates = (0..16u8).map(|less| whole * (1.0 - 0.04 * f32::from(less))).map(|scale| (scale, cost(scale)));
        candidates.min_by(|(_, a), (_, b)| a.total_cmp(b)).map_or(whole, |(scale, _)| scale)
    }

    /// Gives the variance that it adds to the outputs.
    fn round_block(
        &mut self,
        patches: &Patches,
        block: &Block,
        variances: &[f32],
        step: f32,
        choices: &QuantizeOptions,
    ) -> f64 {
        let (layer, len) = (&patches.layer, block.columns.len());
        let variance = |index: usize| variances[block.columns[index]];
        // The weights that matter most are rounded first, while there are many left to make up for them.
        let mut order: Vec<usize> = (0..len).collect();
        order.sort_by(|&a, &b| variance(a).total_cmp(&variance(b)));
        let diagonal = DVector::from_iterator(len, order.iter().map(|&index| variance(index)));
        let compensating = choices.uses(Method::Compensation).then(|| {
            let scarcity = if self.element == ElementType::I4 { INT4_SCARCITY_DAMPING } else { INT8_SCARCITY_DAMPING };
            let damping = 1.0 + DAMPING + scarcity * len as f32 / patches.count as f32;
            let mut covariance =
                patches.covariance(block).select_rows(&order).select_columns(&order) / step / (step * damping);
            covariance.set_diagonal(&diagonal);
            covariance.cholesky()
        });
        let factor = compensating
            .flatten()
            .map_or_else(|| DMatrix::from_diagonal(&diagonal.map(f32::sqrt)), |factors| factors.unpack());

        let channels = layer.channels / layer.groups;
        let (mut errors, mut noise) = (DMatrix::zeros(channels, len), 0.0);
        for position in (0..len).rev() {
            let (index, own) = (order[position], factor[(position, position)]);
            let owed = errors.columns_range(position + 1..) * factor.view_range(position + 1.., position) / own;
            for (row, channel) in (block.group * channels..).take(channels).enumerate() {
                let place = channel * layer.depth() + block.columns[index];
                let weight = self.weights[place];
                self.weights[place] = self.nearest(weight + owed[row], self.scales[channel]);
                let error = weight - self.weights[place];
                errors[(row, position)] = error;
                noise += f64::from((error + owed[row]) * own).powi(2);
                if choices.uses(Method::BiasCorrection) {
                    self.bias[channel] += error * block.mean[index];
                }
            }
        }
        noise
    }
}
