//! Convolutions as matrix products: the windows of four pixels, widened once, by two output channels at a time.

use zerocopy::FromBytes;

use super::filter::{Driver, Filter, Geometry};
use super::gather::Gatherer;
use super::inner::{Inner, LANES, LEAST_NIBBLE_BYTES, Step, TileProduct};
use super::scale::Channel;
use crate::format::Packing;

/// Each word of weights holds two steps of depth for two channels, in the order in which `sxtb16` parts them.
pub(super) const fn driver<I: Inner>() -> Driver {
    Driver { packing: Packing::blocked(2, 1), adds_pairs: 0, least_scratch, run: run::<I> }
}

fn least_scratch(geometry: &Geometry) -> Option<usize> {
    // Nothing that a device can hold is deeper, and below this no size overflows.
    let depths = if geometry.has_nibbles { LEAST_NIBBLE_BYTES } else { 2 }..1 << 27;
    let depth = Some(geometry.depth()).filter(|depth| depths.contains(depth) && geometry.groups == 1)?;
    Some(depth.div_ceil(2) * size_of::<Step>() + fewest_pairs(geometry) * pair_len(geometry, depth))
}

/// Four-bit weights are slow to make ready, so a second pair repays its room.
#[inline(always)]
fn fewest_pairs(geometry: &Geometry) -> usize {
    1 + usize::from(geometry.has_nibbles)
}

/// The scratch for each pair of channels that is ready at once: its entries in the table, and its unpacked weights.
#[inline(always)]
fn pair_len(geometry: &Geometry, depth: usize) -> usize {
    size_of::<[Channel; 2]>() + 2 * depth * usize::from(geometry.has_nibbles)
}

/// Room for all the channels, which are otherwise made ready again for each tile.
pub(super) fn ideal_scratch(geometry: &Geometry) -> Option<usize> {
    let (least, is_reused) = (least_scratch(geometry)?, geometry.pixels() > LANES || !geometry.has_nibbles);
    let pairs = geometry.channels.div_ceil(2).min(if is_reused { usize::MAX } else { 4 });
    let more = pairs.saturating_sub(fewest_pairs(geometry));
    least.checked_add(more.checked_mul(pair_len(geometry, geometry.depth()))?)
}

#[inline(never)]
fn run<I: Inner>(filter: &Filter<'_>, scratch: &mut [u8]) -> Option<()> {
    let (depth, channels, pixels) = (filter.geometry.depth(), filter.geometry.channels, filter.geometry.pixels());
    let (tile, rest) = <[Step]>::mut_from_prefix_with_elems(scratch, depth.div_ceil(2)).ok()?;
    let pairs = rest.len().checked_div(pair_len(&filter.geometry, depth))?;
    let (table, unpacked) = <[[Channel; 2]]>::mut_from_prefix_with_elems(rest, pairs).ok()?;
    let capacity = 2 * pairs;
    let (mut gatherer, mut in_table) = (Gatherer::new(filter), 0);
    let mut has_unusual = make_ready::<I>(filter, 0, table, unpacked)?;
    let most_tiles = if capacity >= channels && !has_unusual { usize::MAX } else { 1 };

    // A tile is read whole before its results are written, and tiles come in order, so outputs may trail inputs.
    let mut pixel = 0;
    while pixel < pixels {
        let interior = gatherer.interior(most_tiles);
        let mut widening = interior.as_ref();
        let count = widening.map_or(LANES.min(pixels - pixel), |widening| LANES * widening.tiles);
        if widening.is_none() {
            gatherer.border::<I>(tile, count)?;
        }
        // Each tile starts with the channels that the last one left ready.
        let (mut first, mut left) = (in_table, channels);
        while left > 0 {
            if in_table != first {
                (in_table, has_unusual) = (first, make_ready::<I>(filter, first, table, unpacked)?);
            }
            let product = TileProduct {
                depth,
                weights: if filter.geometry.has_nibbles { unpacked } else { filter.weights.get(first * depth..)? },
                table,
                channels: capacity.min(channels - first),
                output: filter.output.from(pixel, first)?,
                zero_point: filter.output_zero,
            };
            if count >= LANES {
                I::multiply_tiles(&product, tile, widening.take())?;
            }
            for lane in (0..count).take_while(|_| count < LANES || has_unusual) {
                multiply_lane::<I>(filter, &product, tile, [pixel, lane, first], count < LANES)?;
            }
            left -= product.channels;
            first = if first + capacity < channels { first + capacity } else { 0 };
        }
        pixel += count;
    }
    Some(())
}

/// Prepares as many channels from `first` on as there is room for. Gives whether one of them is unusual.
#[inline(never)]
fn make_ready<I: Inner>(
    filter: &Filter<'_>,
    first: usize,
    table: &mut [[Channel; 2]],
    unpacked: &mut [u8],
) -> Option<bool> {
    if filter.geometry.has_nibbles {
        let depth = filter.geometry.depth();
        I::unpack_nibbles(filter.weights.get(first / 2 * depth..)?, unpacked.get_mut(..2 * depth * table.len())?)?;
    }
    filter.fill_table(first, table.as_flattened_mut())
}

/// Computes what [`Inner::multiply_tiles`] does not: a lane of a partial tile, or else a lane's unusual channels.
#[inline(never)]
fn multiply_lane<I: Inner>(
    filter: &Filter<'_>,
    product: &TileProduct<'_>,
    tile: &[Step],
    [pixel, lane, first]: [usize; 3],
    is_partial: bool,
) -> Option<()> {
    let (pair_len, zero_point) = (2 * product.depth, product.zero_point);
    let cells = product.output.from(lane, 0)?.cells.get(..product.channels)?;
    for (number, [a, b]) in product.table.get(..cells.len().div_ceil(2))?.iter().enumerate() {
        let has_unusual = a.scale.is_blank() || b.scale.is_blank();
        if !is_partial && !has_unusual {
            continue;
        }
        let weights = product.weights.get(number * pair_len..)?.get(..pair_len)?;
        let sums = I::multiply_lane([a.bias, b.bias], weights, tile, lane)?;
        match cells.as_chunks().0.get(number) {
            Some([a_cell, b_cell]) if !has_unusual => {
                a_cell.set(a.scale.apply(sums[0], zero_point) as u8);
                b_cell.set(b.scale.apply(sums[1], zero_point) as u8);
            }
            _ => finish_pair(filter, pixel + lane, first + 2 * number, sums)?,
        }
    }
    Some(())
}

#[inline(never)]
fn finish_pair(filter: &Filter<'_>, pixel: usize, first: usize, [a, b]: [i32; 2]) -> Option<()> {
    filter.finish(pixel, first, a)?;
    if first + 1 < filter.geometry.channels { filter.finish(pixel, first + 1, b) } else { Some(()) }
}
