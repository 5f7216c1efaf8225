//! Convolutions as matrix products: the windows of four pixels, widened once, by two output channels at a time.

use core::ops::Range;

use zerocopy::FromBytes;

use super::filter::{Driver, Filter, Geometry};
use super::gather::Gatherer;
use super::inner::{Inner, LANES, Step, TileProduct};
use super::scale::Channel;
use crate::format::Packing;

/// Each word of weights holds two steps of depth for two channels, in the order in which `sxtb16` parts them.
pub(super) const fn driver<I: Inner>() -> Driver {
    Driver { packing: Packing::blocked(2, 1), least_scratch, run: run::<I> }
}

fn least_scratch(geometry: &Geometry) -> Option<usize> {
    let depth = Some(geometry.depth()).filter(|&depth| depth >= 2 && geometry.groups == 1)?;
    depth.div_ceil(2).checked_mul(size_of::<Step>())?.checked_add(size_of::<[Channel; 2]>())
}

/// Room for the whole table, which is otherwise filled again for each tile.
pub(super) fn ideal_scratch(geometry: &Geometry) -> Option<usize> {
    least_scratch(geometry)?.checked_add((geometry.channels.div_ceil(2) - 1).checked_mul(size_of::<[Channel; 2]>())?)
}

fn run<I: Inner>(filter: &Filter<'_>, scratch: &mut [u8]) -> Option<()> {
    let (depth, channels, pixels) = (filter.geometry.depth(), filter.geometry.channels, filter.geometry.pixels());
    let (tile, rest) = <[Step]>::mut_from_prefix_with_elems(scratch, depth.div_ceil(2)).ok()?;
    let (table, _) = <[[Channel; 2]]>::mut_from_prefix(rest).ok()?;
    let capacity = 2 * table.len();
    let (mut gatherer, mut in_table, mut has_unusual) = (Gatherer::new(filter), usize::MAX, false);

    // A tile is read whole before its results are written, and tiles come in order, so outputs may trail inputs.
    let mut pixel = 0;
    while pixel < pixels {
        let lanes = LANES.min(pixels - pixel);
        gatherer.next::<I>(tile, lanes)?;
        let mut first = 0;
        while first < channels {
            let count = capacity.min(channels - first);
            if in_table != first {
                (in_table, has_unusual) = (first, filter.fill_table(first, table.as_flattened_mut())?);
            }
            if lanes == LANES {
                let (weights, output) = (filter.weights.get(first * depth..)?, filter.output.from(pixel, first)?);
                let zero_point = filter.output_zero;
                I::multiply_tile(&TileProduct { tile, depth, weights, table, channels: count, output, zero_point })?;
            }
            if lanes < LANES || has_unusual {
                multiply_lanes::<I>(filter, tile, table, pixel..pixel + lanes, first..first + count)?;
            }
            first += count;
        }
        pixel += lanes;
    }
    Some(())
}

/// Computes what [`Inner::multiply_tile`] does not: all of a partial tile, or the unusual channels of a whole one.
#[inline(never)]
fn multiply_lanes<I: Inner>(
    filter: &Filter<'_>,
    tile: &[Step],
    table: &[[Channel; 2]],
    pixels: Range<usize>,
    channels: Range<usize>,
) -> Option<()> {
    let depth = filter.geometry.depth();
    for (first, [a, b]) in channels.clone().step_by(2).zip(table) {
        if pixels.len() == LANES && !filter.is_unusual(first) && !filter.is_unusual(first + 1) {
            continue;
        }
        let weights = filter.weights.get(first * depth..)?.get(..2 * depth)?;
        for (lane, pixel) in pixels.clone().enumerate() {
            let [sum_a, sum_b] = multiply_lane::<I>([a.bias, b.bias], weights, tile, lane)?;
            filter.output.set(pixel, first, filter.finish(first, sum_a)?)?;
            if first + 1 < channels.end {
                filter.output.set(pixel, first + 1, filter.finish(first + 1, sum_b)?)?;
            }
        }
    }
    Some(())
}

#[inline(never)]
fn multiply_lane<I: Inner>(bias: [i32; 2], weights: &[u8], tile: &[Step], lane: usize) -> Option<[i32; 2]> {
    let add = |sums, word: &[u8; 4], step: &Step| Some(I::multiply_step(sums, *word, *step.0.get(lane)?));
    let (first, steps) = tile.split_first()?;
    let mut sums = add(bias, weights.first_chunk()?, first)?;
    // At an odd depth the first step holds one input, and so uses only half of its word.
    let (words, last_words) = weights.get(weights.len() - 4 * steps.len()..)?.as_chunks().0.as_chunks();
    let (steps, last_steps) = steps.as_chunks();
    for ([w0, w1, w2, w3], [s0, s1, s2, s3]) in words.iter().zip(steps) {
        sums = add(add(add(add(sums, w0, s0)?, w1, s1)?, w2, s2)?, w3, s3)?;
    }
    last_words.iter().zip(last_steps).try_fold(sums, |sums, (word, step)| add(sums, word, step))
}
