//! Fully-connected layers with too few rows to fill a tile. Each weight is used once, so they are read as they lie.

use zerocopy::FromBytes;

use super::filter::{Driver, Filter, Geometry};
use super::inner::{Inner, Quad, VectorProduct};
use super::memory::Cells;
use crate::format::Packing;

/// How many sums are kept at a time, where the inner kernel cannot finish them.
const CHUNK: usize = 16;

pub(super) const fn driver<I: Inner>() -> Driver {
    Driver { packing: Packing::blocked(4, 4), least_scratch: scratch, run: run::<I> }
}

pub(super) fn scratch(geometry: &Geometry) -> Option<usize> {
    let suits = geometry.groups == 1 && geometry.is_pointwise;
    geometry.inputs.div_ceil(4).checked_mul(size_of::<Quad>()).filter(|_| suits)
}

fn run<I: Inner>(filter: &Filter<'_>, scratch: &mut [u8]) -> Option<()> {
    let (depth, channels) = (filter.geometry.inputs, filter.geometry.channels);
    let (x, _) = <[Quad]>::mut_from_prefix_with_elems(scratch, depth.div_ceil(4)).ok()?;
    let scale = filter.common_scale();
    for row in 0..filter.geometry.pixels() {
        widen::<I>(filter.x.from(row, 0)?.cells.get(..depth)?, x);
        let product = |first: usize| Some(VectorProduct { x, weights: filter.weights.get(first * x.len() * 4..)? });
        let (output, mut first) = (filter.output.from(row, 0)?, 0);
        if let Some(scale) = scale {
            let (bias, _) = filter.bias.as_chunks();
            I::multiply_vector(&product(0)?, bias, scale, filter.output_zero, output.cells)?;
            first = 4 * bias.len();
        }
        while first < channels {
            let (mut sums, count) = ([[0; 4]; CHUNK / 4], CHUNK.min(channels - first));
            I::sum_vector(&product(first)?, sums.get_mut(..count.div_ceil(4))?)?;
            for (sum, &bias) in sums.as_flattened().iter().zip(filter.bias.get(first..)?) {
                filter.finish(row, first, sum.wrapping_add(i32::from_le_bytes(bias)))?;
                first += 1;
            }
        }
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
