//! The mean and the covariance of what a layer's weights are multiplied by.

use nalgebra::{DMatrix, DVector};

use super::layer::Layer;

/// The most weights of a channel whose inputs are related to each other. Memory grows with this, and time faster.
const MOST_COLUMNS: usize = 1024;
/// How many patches are taken in all, for each weight of a block.
const PATCHES_PER_COLUMN: usize = 16;
const LEAST_PATCHES: usize = 2048;
/// How many patches are held at once.
const BATCH: usize = 512;

/// Some of the weights of each channel in one group.
pub(super) struct Block {
    pub(super) group: usize,
    /// Their positions among a channel's weights.
    pub(super) columns: Vec<usize>,
    pub(super) mean: DVector<f32>,
    /// The covariance, times the number of patches.
    scatter: DMatrix<f32>,
}

pub(super) struct Patches {
    pub(super) layer: Layer,
    pub(super) blocks: Vec<Block>,
    pub(super) count: usize,
    per_sample: usize,
}

impl Patches {
    pub(super) fn new(layer: Layer, samples: usize) -> Self {
        // Neighbouring taps of one input are the most alike, so they go into the same block.
        let (depth, taps) = (layer.depth(), layer.depth() / layer.inputs);
        let columns: Vec<usize> = (0..depth).map(|index| index % taps * layer.inputs + index / taps).collect();
        let len = depth.div_ceil(depth.div_ceil(MOST_COLUMNS));
        let block = |group: usize, columns: &[usize]| Block {
            group,
            columns: columns.to_vec(),
            mean: DVector::zeros(columns.len()),
            scatter: DMatrix::zeros(columns.len(), columns.len()),
        };
        let blocks = (0..layer.groups).flat_map(|group| columns.chunks(len).map(move |columns| block(group, columns)));
        let wanted = (len * PATCHES_PER_COLUMN).max(LEAST_PATCHES).div_ceil(samples);
        Self { blocks: blocks.collect(), count: 0, per_sample: wanted.min(layer.pixels[1].iter().product()), layer }
    }

    /// Takes patches from one sample's input.
    pub(super) fn add(&mut self, x: &[f32]) {
        let Layer { inputs, pixels: [_, output], .. } = self.layer;
        let (pixels, taps) = (output.iter().product::<usize>(), self.layer.depth() / inputs);
        for first in (0..self.per_sample).step_by(BATCH) {
            let taken = BATCH.min(self.per_sample - first);
            let pixel = |patch: usize| {
                if self.per_sample == pixels { first + patch } else { spread(self.count + patch, pixels) }
            };
            let starts: Vec<Option<usize>> = (0..taken).flat_map(|patch| self.tap_starts(pixel(patch))).collect();
            for block in &mut self.blocks {
                let places: Vec<_> = block
                    .columns
                    .iter()
                    .map(|column| (column / inputs, block.group * inputs + column % inputs))
                    .collect();
                let value = |starts: &[Option<usize>], &(tap, channel): &(usize, usize)| {
                    starts[tap].map_or(0.0, |start| x[start + channel])
                };
                let mut values = Vec::with_capacity(places.len() * (taken + 1));
                starts.chunks(taps).for_each(|starts| values.extend(places.iter().map(|place| value(starts, place))));
                block.merge(DMatrix::from_vec(places.len(), taken, values), self.count);
            }
            self.count += taken;
        }
    }

    /// Where the input pixel under each tap starts, unless it is padding.
    fn tap_starts(&self, pixel: usize) -> impl Iterator<Item = Option<usize>> {
        let Layer { window, pixels: [[_, height, width], [_, lines, columns]], taps, inputs, groups, .. } = self.layer;
        let (image, position) = (pixel / (lines * columns), [pixel / columns % lines, pixel % columns]);
        let along = move |axis: usize, tap: usize, size: usize| {
            let [stride, dilation, padding] =
                [window.stride, window.dilation, window.pad_before].map(|pair| usize::from(pair[axis].get()));
            (position[axis] * stride + tap * dilation).checked_sub(padding).filter(|&index| index < size)
        };
        (0..taps[0] * taps[1]).map(move |tap| {
            let (line, column) = (along(0, tap / taps[1], height)?, along(1, tap % taps[1], width)?);
            Some(((image * height + line) * width + column) * inputs * groups)
        })
    }

    pub(super) fn covariance(&self, block: &Block) -> DMatrix<f32> {
        &block.scatter / self.count as f32
    }

    /// For each group, the variance of what each of a channel's weights is multiplied by.
    pub(super) fn variances(&self) -> Vec<Vec<f32>> {
        let mut variances = vec![vec![0.0; self.layer.depth()]; self.layer.groups];
        for block in &self.blocks {
            for (index, &column) in block.columns.iter().enumerate() {
                variances[block.group][column] = block.scatter[(index, index)] / self.count as f32;
            }
        }
        variances
    }
}

impl Block {
    /// Adds a patch for each column of `patches` to the `known` ones. Centring first keeps the sums accurate in `f32`.
    fn merge(&mut self, mut patches: DMatrix<f32>, known: usize) {
        let (added, mean) = (patches.ncols(), patches.column_mean());
        patches.column_iter_mut().for_each(|mut patch| patch -= &mean);
        let (shift, share) = (mean - &self.mean, added as f32 / (known + added) as f32);
        let mut patches = patches.insert_column(added, 0.0);
        patches.set_column(added, &(&shift * (known as f32 * share).sqrt()));
        self.scatter.gemm(1.0, &patches, &patches.transpose(), 1.0);
        self.mean += shift * share;
    }
}

/// Indices below `len` that fill it evenly however many are taken: multiples of the golden ratio.
fn spread(index: usize, len: usize) -> usize {
    ((u128::from((index as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15)) * len as u128) >> 64) as usize
}
