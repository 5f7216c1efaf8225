//! Resizes one plane, a row at a time, with the antialiased bilinear filter of Pillow and torchvision.
//!
//! Rows are blended first: that pass reads bytes side by side, so it is the cheap one, and it leaves the other only as
//! many rows as the input has. The loops are shaped for the compiler to vectorise with SSE2 and NEON.

use std::ops::Range;

use crate::Placement;

/// The sum of one result's weights.
const WHOLE: u16 = 1 << 15;

/// Bytes whose sums stay in registers while the rows go by.
const BLOCK: usize = 32;

/// One vector of floats: four samples of one channel, two of two, or one of three with a lane to spare.
type Quad = [f32; 4];

/// The weights of a run of samples that make one result.
struct Taps {
    first: usize,
    weights: Vec<u16>,
}

/// The taps of `results` that span `source`, in a plane with a sample for each `subsampling` pixels.
fn taps(source: &Range<usize>, subsampling: usize, results: usize) -> Vec<Taps> {
    let (lowest, end) = (source.start / subsampling, source.end.div_ceil(subsampling));
    let step = source.len() as f64 / (subsampling * results) as f64;
    let radius = step.max(1.0);
    let taps_of = |result: usize| {
        let center = source.start as f64 / subsampling as f64 + (result as f64 + 0.5) * step;
        let samples =
            ((center - radius + 0.5) as usize).max(lowest)..((center + radius - 0.5).ceil() as usize).min(end);
        let weight = |sample: usize| radius - (sample as f64 + 0.5 - center).abs();
        let total: f64 = samples.clone().map(weight).sum();
        // Rounding the running sum keeps the weights' total exact, so that flat areas keep their level.
        let (first, mut sum, mut given) = (samples.start, 0.0, 0);
        let share = |sample| {
            sum += weight(sample);
            let due = (sum / total * f64::from(WHOLE) + 0.5) as u16;
            due - std::mem::replace(&mut given, due)
        };
        Taps { first, weights: samples.map(share).collect() }
    };
    (0..results).map(taps_of).collect()
}

/// Resizes planes of one size, whose pixels have `CHANNELS` bytes.
pub(crate) struct Resampler<const CHANNELS: usize> {
    rows: Vec<Taps>,
    /// The bytes of a row that matter.
    span: Range<usize>,
    /// For each result, where its quads start in `blended`.
    starts: Vec<u32>,
    /// For each result, the same number of quads, padded with zeros.
    weights: Vec<Quad>,
    blended: Vec<f32>,
    sums: Vec<Quad>,
}

impl<const CHANNELS: usize> Resampler<CHANNELS> {
    const SAMPLES_PER_QUAD: usize = 4 / CHANNELS;
    const QUAD_STEP: usize = Self::SAMPLES_PER_QUAD * CHANNELS;

    pub(crate) fn new(placement: &Placement, subsampling: usize) -> Self {
        let [columns, rows] =
            [0, 1].map(|axis| taps(&placement.source[axis], subsampling, placement.target[axis].len()));
        let (left, right) = (placement.source[0].start / subsampling, placement.source[0].end.div_ceil(subsampling));
        let quads = columns.iter().map(|taps| taps.weights.len()).max().unwrap_or(1).div_ceil(Self::SAMPLES_PER_QUAD);
        let quad = |taps: &Taps, index: usize| {
            std::array::from_fn(|lane| {
                let weight = taps.weights.get(index * Self::SAMPLES_PER_QUAD + lane % Self::QUAD_STEP / CHANNELS);
                weight.map_or(0.0, |&weight| f32::from(weight) / f32::from(WHOLE) / f32::from(WHOLE))
            })
        };
        Self {
            rows,
            span: left * CHANNELS..right * CHANNELS,
            starts: columns.iter().map(|taps| ((taps.first - left) * CHANNELS) as u32).collect(),
            weights: columns.iter().flat_map(|taps| (0..quads).map(|index| quad(taps, index))).collect(),
            blended: vec![0.0; (right - left) * CHANNELS + 4 * quads],
            sums: vec![[0.0; 4]; columns.len()],
        }
    }

    /// Computes row `row` of the result, with each channel in a line of its own, in levels from 0 to 255.
    pub(crate) fn row(&mut self, plane: &[u8], stride: usize, row: usize, lines: [&mut [f32]; CHANNELS]) {
        let Taps { first, weights } = &self.rows[row];
        let top_left = &plane[first * stride + self.span.start..];
        blend_rows(top_left, stride, weights, &mut self.blended[..self.span.len()]);
        // A count that the compiler knows lets it unroll the sum, and check its bounds once.
        match self.weights.len() / self.starts.len() {
            1 => self.blend_columns(1),
            2 => self.blend_columns(2),
            3 => self.blend_columns(3),
            4 => self.blend_columns(4),
            5 => self.blend_columns(5),
            6 => self.blend_columns(6),
            quads => self.blend_columns(quads),
        }
        for (channel, line) in lines.into_iter().enumerate() {
            for (level, sum) in line.iter_mut().zip(&self.sums) {
                *level = (0..Self::SAMPLES_PER_QUAD).map(|sample| sum[sample * CHANNELS + channel]).sum();
            }
        }
    }

    #[inline(always)]
    fn blend_columns(&mut self, quads: usize) {
        let blended = &self.blended[..];
        for ((result, &start), weights) in self.sums.iter_mut().zip(&self.starts).zip(self.weights.chunks_exact(quads))
        {
            let samples = &blended[start as usize..start as usize + 4 + (quads - 1) * Self::QUAD_STEP];
            let mut sum = [-0.0; 4];
            for (index, weights) in weights.iter().enumerate() {
                let samples = &samples[index * Self::QUAD_STEP..][..4];
                sum = std::array::from_fn(|lane| sum[lane] + samples[lane] * weights[lane]);
            }
            *result = sum;
        }
    }
}

fn blend_rows(top_left: &[u8], stride: usize, weights: &[u16], blended: &mut [f32]) {
    let (blocks, rest) = blended.as_chunks_mut::<BLOCK>();
    for (index, block) in blocks.iter_mut().enumerate() {
        *block = blend_block(&top_left[index * BLOCK..], stride, weights);
    }
    for (index, single) in rest.iter_mut().enumerate() {
        [*single] = blend_block(&top_left[blocks.len() * BLOCK + index..], stride, weights);
    }
}

#[inline(always)]
fn blend_block<const LEN: usize>(top_left: &[u8], stride: usize, weights: &[u16]) -> [f32; LEN] {
    let mut sums = [0i32; LEN];
    for (row, &weight) in weights.iter().enumerate() {
        for (sum, &byte) in sums.iter_mut().zip(&top_left[row * stride..][..LEN]) {
            *sum += i32::from(byte) * i32::from(weight);
        }
    }
    sums.map(|sum| sum as f32)
}
