//! Fully-connected layers with too few rows to fill a tile. Each weight is used once, so they are read as they lie.
//!
//! Winograd's inner product halves the multiplications: `(w0 + x1) (w1 + x0) = w0 x0 + w1 x1 + w0 w1 + x0 x1`. The
//! node's `adds_pairs` makes the third term part of its sum, and the fourth is the same for every channel.

use zerocopy::FromBytes;

use super::filter::{Driver, Filter, Geometry};
use super::inner::{Inner, Quad, VectorProduct};
use super::memory::Cells;
use crate::format::Packing;

pub(super) const fn driver<I: Inner>() -> Driver {
    Driver { packing: Packing::blocked(4, 4), adds_pairs: 1, least_scratch: scratch, run: run::<I> }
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
        let excess = widen::<I>(filter.x.from(row, 0)?.cells.get(..depth)?, x);
        let product = VectorProduct { x, excess, weights: filter.weights };
        let mut first = 0;
        if let Some(scale) = scale {
            let (bias, _) = filter.bias.as_chunks();
            I::multiply_vector(&product, bias, scale, filter.output_zero, filter.output.from(row, 0)?.cells)?;
            first = 4 * bias.len();
        }
        while first < channels {
            finish_group::<I>(filter, &product, row, first)?;
            first += 4;
        }
    }
    Some(())
}

/// Computes the channels from `first` on that the inner loop cannot finish: up to four, each with its own rescale.
#[inline(never)]
fn finish_group<I: Inner>(filter: &Filter<'_>, product: &VectorProduct<'_>, row: usize, first: usize) -> Option<()> {
    let mut sums = [0; 4];
    let weights = product.weights.get(first * product.x.len() * 4..)?;
    I::sum_vector(&VectorProduct { weights, ..*product }, &mut sums)?;
    for (channel, sum) in (first..).zip(&sums) {
        let Some(&bias) = filter.bias.get(channel) else { break };
        filter.finish(row, channel, sum.wrapping_add(i32::from_le_bytes(bias)))?;
    }
    Some(())
}

/// Gives the sum of the inputs' products, two by two.
#[inline(never)]
fn widen<I: Inner>(row: &Cells, x: &mut [Quad]) -> i32 {
    let (words, rest) = row.as_chunks();
    if let Some(last) = x.get_mut(words.len()) {
        *last = I::widen_word(rest.iter().rfold(0u32, |word, cell| word << 8 | u32::from(cell.get())).to_le_bytes());
    }
    for (quad, [a, b, c, d]) in x.iter_mut().zip(words) {
        *quad = I::widen_word([a.get(), b.get(), c.get(), d.get()]);
    }
    let product = |a: i16, b: i16| i32::from(a) * i32::from(b);
    x.iter().fold(0, |sum, &Quad([x0, x2, x1, x3])| sum.wrapping_add(product(x0, x1)).wrapping_add(product(x2, x3)))
}
