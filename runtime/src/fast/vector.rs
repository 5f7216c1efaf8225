//! Fully-connected layers with too few rows to fill a tile. Each weight is used once, so they are read as they lie.

use zerocopy::FromBytes;

use super::filter::{Driver, Filter, Geometry};
use super::inner::{Inner, Quad, VectorProduct};
use super::memory::Cells;
use crate::format::Packing;

pub(super) const fn driver<I: Inner>() -> Driver {
    Driver { packing: Packing::blocked(4, 4), least_scratch: scratch, run: run::<I> }
}

pub(super) fn scratch(geometry: &Geometry) -> Option<usize> {
    let suits = geometry.groups == 1 && geometry.is_pointwise && !geometry.has_nibbles;
    geometry.inputs.div_ceil(4).checked_mul(size_of::<Quad>()).filter(|_| suits)
}

fn run<I: Inner>(filter: &Filter<'_>, scratch: &mut [u8]) -> Option<()> {
    let (depth, channels) = (filter.geometry.inputs, filter.geometry.channels);
    let (x, _) = <[Quad]>::mut_from_prefix_with_elems(scratch, depth.div_ceil(4)).ok()?;
    let scale = filter.common_scale();
    for row in 0..filter.geometry.pixels() {
        widen::<I>(filter.x.from(row, 0)?.cells.get(..depth)?, x);
        let mut first = 0;
        if let Some(scale) = scale {
            let (product, (bias, _)) = (VectorProduct { x, weights: filter.weights }, filter.bias.as_chunks());
            I::multiply_vector(&product, bias, scale, filter.output_zero, filter.output.from(row, 0)?.cells)?;
            first = 4 * bias.len();
        }
        while first < channels {
            finish_group::<I>(filter, x, row, first)?;
            first += 4;
        }
    }
    Some(())
}

/// Computes the channels from `first` on that the inner loop cannot finish: up to four, each with its own rescale.
#[inline(never)]
fn finish_group<I: Inner>(filter: &Filter<'_>, x: &[Quad], row: usize, first: usize) -> Option<()> {
    let mut sums = [0; 4];
    I::sum_vector(&VectorProduct { x, weights: filter.weights.get(first * x.len() * 4..)? }, &mut sums)?;
    for (channel, sum) in (first..).zip(&sums) {
        let Some(&bias) = filter.bias.get(channel) else { break };
        filter.finish(row, channel, sum.wrapping_add(i32::from_le_bytes(bias)))?;
    }
    Some(())
}

#[inline(never)]
fn widen<I: Inner>(row: &Cells, x: &mut [Quad]) {
    let (words, rest) = row.as_chunks();
    if let Some(last) = x.get_mut(words.len()) {
        // Zeros cancel the filler after each channel's weights, whatever it holds.
        *last = I::widen_word(rest.iter().rfold(0u32, |word, cell| word << 8 | u32::from(cell.get())).to_le_bytes());
    }
    for (quad, [a, b, c, d]) in x.iter_mut().zip(words) {
        *quad = I::widen_word([a.get(), b.get(), c.get(), d.get()]);
    }
}
