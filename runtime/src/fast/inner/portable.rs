//! The inner loops in plain Rust, for cores without DSP instructions.

use core::cell::Cell;

use zerocopy::FromBytes;

use super::{Group, Inner, LANES, PixelRun, Quad, Step, Taps, TileProduct, VectorProduct, Widening};
use crate::fast::memory::Cells;
use crate::fast::scale::Scale;

pub(crate) struct Portable;

impl Inner for Portable {
    const HAS_NINE_TAPS: bool = false;

    fn widen(&Widening { x, origins, len, runs, run_step, slot, .. }: &Widening<'_>, tile: &mut [Step]) -> Option<()> {
        for run in 0..runs {
            for (lane, origin) in origins.into_iter().enumerate() {
                let (mut cells, slot) = (x.get(origin + run * run_step..)?.get(..len)?, slot + run * len);
                if let (1, [first, rest @ ..]) = (slot % 2, cells) {
                    (*Step::slot(tile, lane, slot)?, cells) = (read(first) as i16, rest);
                }
                let (pairs, last) = cells.as_chunks();
                for (step, [a, b]) in tile.get_mut(slot.div_ceil(2)..)?.iter_mut().zip(pairs) {
                    *step.0.get_mut(lane)? = [read(a) as i16, read(b) as i16];
                }
                if let [last] = last {
                    *Step::slot(tile, lane, slot + len - 1)? = read(last) as i16;
                }
            }
        }
        Some(())
    }

    #[inline(never)]
    fn multiply_tiles(product: &TileProduct<'_>, tile: &mut [Step], widening: Option<&Widening<'_>>) -> Option<()> {
        let &TileProduct { depth, weights, table, channels, output, zero_point } = product;
        for number in 0..widening.map_or(1, |widening| widening.tiles) {
            if let Some(widening) = widening {
                Self::widen(&Widening { x: widening.x.get(number * widening.tile_step..)?, ..*widening }, tile)?;
                Step::align_odd_depth(tile, depth);
            }
            let output = output.from(number * LANES, 0)?;
            for (first, pair) in (0..channels).step_by(2).zip(table) {
                let weights = weights.get(first * depth..)?.get(..2 * depth)?;
                for half in 0..LANES / 2 {
                    let mut sums = [[pair[0].bias; 2], [pair[1].bias; 2]];
                    multiply_half(&mut sums, weights, tile, half)?;
                    for ((column, channel), [near, far]) in (first..channels).zip(pair).zip(sums) {
                        output.set(2 * half, column, channel.scale.apply(near, zero_point))?;
                        output.set(2 * half + 1, column, channel.scale.apply(far, zero_point))?;
                    }
                }
            }
        }
        Some(())
    }

    fn multiply_lane(sums: [i32; 2], weights: &[u8], tile: &[Step], lane: usize) -> Option<[i32; 2]> {
        let step = |[a, b]: [i32; 2], (step, &[a0, b0, a1, b1]): (&Step, &[u8; 4])| {
            let [x0, x1] = *step.0.get(lane)?;
            Some([add(add(a, x0, wide(a0)), x1, wide(a1)), add(add(b, x0, wide(b0)), x1, wide(b1))])
        };
        let (first, steps) = tile.split_first()?;
        let (words, _) = weights.get(weights.len().checked_sub(4 * steps.len())?..)?.as_chunks();
        steps.iter().zip(words).try_fold(step(sums, (first, weights.first_chunk()?))?, step)
    }

    fn unpack_nibbles(nibbles: &[u8], bytes: &mut [u8]) -> Option<()> {
        for (pair, &both) in bytes.as_chunks_mut().0.iter_mut().zip(nibbles) {
            *pair = [(wide(both << 4) >> 4) as u8, (wide(both) >> 4) as u8];
        }
        Some(())
    }

    #[inline(always)]
    fn widen_word([a, b, c, d]: [u8; 4]) -> Quad {
        Quad([wide(a) as i16, wide(c) as i16, wide(b) as i16, wide(d) as i16])
    }

    fn multiply_vector(
        product: &VectorProduct<'_>,
        bias: &[[[u8; 4]; 4]],
        scale: Scale,
        zero_point: i32,
        output: &Cells,
    ) -> Option<()> {
        for (group, (bias, cells)) in bias.iter().zip(output.get(..4 * bias.len())?.chunks(4)).enumerate() {
            let mut sums = bias.map(i32::from_le_bytes);
            sum_group(product, group, &mut sums)?;
            cells.iter().zip(sums).for_each(|(cell, sum)| cell.set(scale.apply(sum, zero_point) as u8));
        }
        Some(())
    }

    fn sum_vector(product: &VectorProduct<'_>, sums: &mut [i32; 4]) -> Option<()> {
        sum_group(product, 0, sums)
    }

    fn depthwise(run: &PixelRun<'_>, taps: &Taps<'_>) -> Option<()> {
        for pixel in 0..run.pixels {
            let (x, output) = (run.x.get(pixel * run.x_step..)?, run.output.from(pixel, 0)?.cells.get(..run.channels)?);
            for (number, cells) in output.chunks(4).enumerate() {
                let (group, _) = Group::ref_from_prefix(run.table.get(number * run.record_len..)?).ok()?;
                let weights = run.weights.get(number * taps.group_len..)?;
                let back = pixel.min(1) * taps.second_weights;
                let mut sums = [group[0].bias, group[1].bias, group[2].bias, group[3].bias];
                sum_taps(&mut sums, x.get(4 * number..)?, run.input_zero.into(), weights, back, taps)?;
                for ((cell, channel), &sum) in cells.iter().zip(group).zip(&sums) {
                    cell.set(channel.scale.apply(sum, run.output_zero) as u8);
                }
            }
        }
        Some(())
    }

    fn add_words(sums: &mut [i32; 4], bytes: &[u8], count: usize, step: usize) -> Option<()> {
        *sums = (0..count).try_fold(*sums, |[a, b, c, d], index| {
            let &[p, q, r, s] = bytes.get(index * step..)?.first_chunk()?;
            Some([add(a, 1, wide(p)), add(b, 1, wide(q)), add(c, 1, wide(r)), add(d, 1, wide(s))])
        })?;
        Some(())
    }

    #[inline(always)]
    fn max(a: [u8; 4], b: [u8; 4]) -> [u8; 4] {
        let max = |a, b| wide(a).max(wide(b)) as u8;
        [max(a[0], b[0]), max(a[1], b[1]), max(a[2], b[2]), max(a[3], b[3])]
    }

    #[inline(always)]
    fn min(a: [u8; 4], b: [u8; 4]) -> [u8; 4] {
        let min = |a, b| wide(a).min(wide(b)) as u8;
        [min(a[0], b[0]), min(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])]
    }
}

// The loops below are spelled out, because firmware is built for size and the compiler would then not unroll them.

/// Two channels by two lanes: more sums than that do not stay in a Cortex-M3's registers.
#[inline(never)]
fn multiply_half(sums: &mut [[i32; 2]; 2], weights: &[u8], tile: &[Step], half: usize) -> Option<()> {
    let both = |[near, far]: [i32; 2], p: i16, q: i16, weight| [add(near, p, wide(weight)), add(far, q, wide(weight))];
    let ([mut a, mut b], mut tile, mut weights) = (*sums, tile, weights);
    if !weights.len().is_multiple_of(4) {
        let ((first, steps), (&[a0, b0], rest)) = (tile.split_first()?, weights.split_first_chunk()?);
        let &[[p, _], [q, _]] = first.0.as_chunks::<2>().0.get(half % 2)?;
        (a, b, tile, weights) = (both(a, p, q, a0), both(b, p, q, b0), steps, rest);
    }
    for (step, weights) in tile.iter().zip(weights.as_chunks::<4>().0) {
        let [p, q] = step.0.as_chunks::<2>().0.get(half % 2)?;
        (a, b) = (both(a, p[0], q[0], weights[0]), both(b, p[0], q[0], weights[1]));
        (a, b) = (both(a, p[1], q[1], weights[2]), both(b, p[1], q[1], weights[3]));
    }
    *sums = [a, b];
    Some(())
}

#[inline(never)]
fn sum_group(
    &VectorProduct { x, excess, weights }: &VectorProduct<'_>,
    group: usize,
    sums: &mut [i32; 4],
) -> Option<()> {
    #[inline(always)]
    fn dot(sum: i32, &Quad([x0, x2, x1, x3]): &Quad, &[w0, w1, w2, w3]: &[u8; 4]) -> i32 {
        let plus = |weight, x: i16| wide(weight) + i32::from(x);
        add(add(sum, plus(w0, x1), plus(w1, x0)), plus(w2, x3), plus(w3, x2))
    }
    let blocks = weights.as_chunks().0.as_chunks().0.get(group * x.len()..)?.get(..x.len())?;
    sums.iter_mut().for_each(|sum| *sum = sum.wrapping_sub(excess));
    *sums = x.iter().zip(blocks).fold(*sums, |[a, b, c, d], (x, [wa, wb, wc, wd])| {
        [dot(a, x, wa), dot(b, x, wb), dot(c, x, wc), dot(d, x, wd)]
    });
    Some(())
}

/// Each tap's weights lie `back` bytes before its listed offset.
#[inline(never)]
fn sum_taps(sums: &mut [i32; 4], x: &Cells, zero: i32, weights: &[u8], back: usize, taps: &Taps<'_>) -> Option<()> {
    let [mut a, mut b, mut c, mut d] = *sums;
    for tap in taps.list {
        let (x, w) = (word(x, taps.distance(tap))?, weights.get(tap.weight as usize - back..)?.first_chunk::<4>()?);
        let term = |sum, x: i32, weight| add(sum, x - zero, wide(weight));
        [a, b, c, d] = [term(a, x[0], w[0]), term(b, x[1], w[1]), term(c, x[2], w[2]), term(d, x[3], w[3])];
    }
    *sums = [a, b, c, d];
    Some(())
}

#[inline(always)]
fn word(x: &Cells, offset: usize) -> Option<[i32; 4]> {
    let [a, b, c, d] = x.get(offset..)?.first_chunk()?;
    Some([read(a), read(b), read(c), read(d)])
}

#[inline(always)]
fn read(cell: &Cell<u8>) -> i32 {
    wide(cell.get())
}

#[inline(always)]
fn wide(byte: u8) -> i32 {
    byte.cast_signed().into()
}

#[inline(always)]
fn add(sum: i32, x: impl Into<i32>, weight: i32) -> i32 {
    sum.wrapping_add(x.into() * weight)
}
