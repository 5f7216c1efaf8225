//! The lowest and highest value that each channel of each float tensor takes on the samples.

use cbm_writer::format::Quantization;

use super::equalize::Gains;
use super::probe::Probe;
use crate::Error;
use crate::network::ir::{Graph, Id};
use crate::samples::Samples;

/// Tensors whose sizes differ by more than this factor, which is half of a byte's bits, do not share a scale.
pub(super) const MIXED: f32 = 16.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Range {
    pub(super) low: f32,
    pub(super) high: f32,
}

impl Range {
    const EMPTY: Self = Self { low: f32::INFINITY, high: f32::NEG_INFINITY };
    pub(super) const ZERO: Self = Self { low: 0.0, high: 0.0 };

    pub(super) fn of(values: impl Iterator<Item = f32>) -> Self {
        values.map(|value| Self { low: value, high: value }).fold(Self::EMPTY, Self::join)
    }

    pub(super) fn join(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    pub(super) fn times(self, factor: f32) -> Self {
        Self { low: self.low * factor, high: self.high * factor }
    }

    pub(super) fn width(self) -> f32 {
        self.high - self.low
    }

    pub(super) fn magnitude(self) -> f32 {
        self.high.max(-self.low).max(0.0)
    }

    /// The finest mapping to `i8` that covers the range and holds zero exactly.
    pub(super) fn mapping(self) -> Quantization {
        let whole = self.join(Self::ZERO);
        let scale = Some(whole.width() / 255.0).filter(|scale| scale.is_normal()).unwrap_or(1.0);
        Quantization::new(scale, (-128.0 - whole.low / scale).round().clamp(-128.0, 127.0) as i32)
    }
}

/// One tensor, whose channels are its last axis.
#[derive(Clone, Default)]
struct Channels {
    lows: Vec<f32>,
    highs: Vec<f32>,
    has_non_finite: bool,
}

pub(super) struct Ranges {
    tensors: Vec<Channels>,
    pub(super) samples: usize,
}

impl Ranges {
    pub(super) fn observe(graph: &Graph, probe: &Probe, samples: &Samples) -> Result<Self, Error> {
        let mut tensors = vec![Channels::default(); graph.values().len()];
        probe.observe(
            samples,
            "Finding ranges",
            |_| true,
            |id, values| {
                tensors[id.0].add(values, graph.shape(id).row_len() as usize);
            },
        )?;
        Ok(Self { tensors, samples: samples.count() })
    }

    pub(super) fn amplify(&mut self, gains: &Gains) {
        for (position, Channels { lows, highs, .. }) in self.tensors.iter_mut().enumerate() {
            gains.apply(Id(position), lows);
            gains.apply(Id(position), highs);
        }
    }

    pub(super) fn channels(&self, id: Id) -> impl Iterator<Item = Range> {
        let Channels { lows, highs, .. } = &self.tensors[id.0];
        lows.iter().zip(highs).map(|(&low, &high)| Range { low, high })
    }

    pub(super) fn whole(&self, id: Id) -> Range {
        self.channels(id).fold(Range::EMPTY, Range::join)
    }

    pub(super) fn is_finite(&self, id: Id) -> bool {
        !self.tensors[id.0].has_non_finite
    }
}

impl Channels {
    fn add(&mut self, values: &[f32], channels: usize) {
        self.lows.resize(channels, f32::INFINITY);
        self.highs.resize(channels, f32::NEG_INFINITY);
        // Both loops are written without branches or early exits, so that they become vector instructions.
        self.has_non_finite |= values.iter().fold(false, |found, value| found | !value.is_finite());
        for row in values.chunks_exact(channels) {
            for ((&value, low), high) in row.iter().zip(&mut self.lows).zip(&mut self.highs) {
                *low = if value < *low { value } else { *low };
                *high = if value > *high { value } else { *high };
            }
        }
    }
}
