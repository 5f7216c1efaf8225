//! Depthwise convolutions, four channels to a word, one line of pixels after another.
//!
//! The general kernel follows a list of the taps that lie on the image, and so spends nothing on padding.
//! Inside the image, 3×3 filters have a kernel of their own, with weights widened beforehand.

use core::ops::Range;

use zerocopy::FromBytes;

use super::filter::{Driver, Filter, Geometry};
use super::inner::{Group, Inner, NineTaps, PixelRun, Tap, TapList};
use crate::format::Packing;

pub(super) const fn driver<I: Inner>() -> Driver {
    Driver { packing: Packing::blocked(4, 1), least_scratch, run: run::<I> }
}

const WIDE_RECORD: usize = size_of::<Group>() + size_of::<NineTaps>();

fn least_scratch(geometry: &Geometry) -> Option<usize> {
    let suits = geometry.inputs == 1 && geometry.groups == geometry.channels;
    geometry.taps().checked_mul(size_of::<Tap>())?.checked_add(size_of::<Group>()).filter(|_| suits)
}

/// Room for a record of every group of channels, which are otherwise made again for each line.
pub(super) fn ideal_scratch(geometry: &Geometry) -> Option<usize> {
    let table = geometry.channels.div_ceil(4).checked_mul(record_len(geometry, usize::MAX))?;
    (least_scratch(geometry)? - size_of::<Group>()).checked_add(table)
}

/// The size of each group's record, in a table of at most `room` bytes.
fn record_len(geometry: &Geometry, room: usize) -> usize {
    /// About how many pixels it takes for the 3×3 kernel to win back the making of a wide record.
    const BREAK_EVEN: usize = 8;
    let Geometry { lines, columns, channels, .. } = geometry;
    let lines_per_record = if room / WIDE_RECORD >= channels.div_ceil(4) { lines.interior().len() } else { 1 };
    let pays = lines_per_record * columns.interior().len() >= BREAK_EVEN;
    if lines.taps == 3 && columns.taps == 3 && room >= WIDE_RECORD && pays { WIDE_RECORD } else { size_of::<Group>() }
}

struct Depthwise<'f> {
    filter: &'f Filter<'f>,
    taps: TapList<'f>,
    table: &'f mut [u8],
    record_len: usize,
    /// The channels that the table describes.
    channels: Range<usize>,
    has_unusual: bool,
}

fn run<I: Inner>(filter: &Filter<'_>, scratch: &mut [u8]) -> Option<()> {
    let geometry = &filter.geometry;
    let (taps, table) = <[Tap]>::mut_from_prefix_with_elems(scratch, geometry.taps()).ok()?;
    let record_len = record_len(geometry, table.len());
    let (capacity, interior) = (table.len() / record_len * 4, geometry.columns.interior());
    let mut this =
        Depthwise { filter, taps: TapList::new(taps), table, record_len, channels: 0..0, has_unusual: false };

    // Lines come in order, and none is written over inputs that it reads, so outputs may trail inputs.
    for image in 0..geometry.images {
        for line in 0..geometry.lines.outputs {
            let (tap_lines, mut first) = (geometry.lines.taps_inside(line), 0);
            while first < geometry.channels {
                this.describe(first..geometry.channels.min(first + capacity))?;
                let mut column = 0;
                while column < geometry.columns.outputs {
                    let end = if interior.contains(&column) { interior.end } else { column + 1 };
                    this.pixels::<I>([image, line], &tap_lines, column..end)?;
                    column = end;
                }
                first = this.channels.end;
            }
        }
    }
    Some(())
}

impl Depthwise<'_> {
    /// Makes the table describe `channels`.
    #[inline(never)]
    fn describe(&mut self, channels: Range<usize>) -> Option<()> {
        if self.channels == channels {
            return Some(());
        }
        let (filter, taps) = (self.filter, self.filter.geometry.taps());
        (self.channels, self.has_unusual) = (channels.clone(), false);
        for (first, record) in channels.step_by(4).zip(self.table.chunks_exact_mut(self.record_len.max(1))) {
            let (group, rest) = Group::mut_from_prefix(record).ok()?;
            self.has_unusual |= filter.fill_table(first, group)?;
            let (weights, _) = filter.weights.get(first * taps..)?.get(..4 * taps)?.as_chunks();
            if let Ok(nine) = NineTaps::mut_from_bytes(rest) {
                nine.fill(group, weights.first_chunk()?);
            }
            // The general kernel skips padding, so it takes the zero point off each input, and wants it out of the bias.
            let mut sums = [0i32; 4];
            for &[a, b, c, d] in weights {
                let add = |sum: i32, weight: u8| sum.wrapping_add(weight.cast_signed().into());
                sums = [add(sums[0], a), add(sums[1], b), add(sums[2], c), add(sums[3], d)];
            }
            for (channel, sum) in group.iter_mut().zip(sums) {
                channel.bias = channel.bias.wrapping_add(sum.wrapping_mul(filter.input_zero.into()));
            }
        }
        Some(())
    }

    /// Computes the table's channels for some pixels of a line, whose windows have the same taps on the image.
    #[inline(always)]
    fn pixels<I: Inner>(
        &mut self,
        [image, line]: [usize; 2],
        tap_lines: &Range<usize>,
        pixels: Range<usize>,
    ) -> Option<()> {
        let (filter, x, first) = (self.filter, self.filter.x, self.channels.start);
        let Geometry { lines, columns, .. } = &filter.geometry;
        let tap_columns = columns.taps_inside(pixels.start);
        let tap_count = tap_lines.len() * tap_columns.len();
        let source_line = (image * lines.inputs).wrapping_add(lines.input(line, tap_lines.start));
        let source =
            source_line.wrapping_mul(columns.inputs).wrapping_add(columns.input(pixels.start, tap_columns.start));
        let steps =
            [lines.dilation.wrapping_mul(columns.inputs).wrapping_mul(x.pitch), columns.dilation.wrapping_mul(x.pitch)];
        let mut run = PixelRun {
            x: x.from(if tap_count == 0 { 0 } else { source }, first)?.cells,
            x_step: if tap_count == 0 { 0 } else { columns.stride.wrapping_mul(x.pitch) },
            pixels: pixels.len(),
            channels: self.channels.len(),
            table: self.table,
            record_len: self.record_len,
            output: filter.output.from((image * lines.outputs + line) * columns.outputs + pixels.start, first)?,
            output_zero: filter.output_zero,
        };
        let is_done = self.record_len == WIDE_RECORD && tap_count == 9 && I::depthwise_3x3(&run, steps).is_some();
        if is_done && !self.has_unusual {
            return Some(());
        }

        self.taps.set(tap_lines.clone(), tap_columns, steps, columns.taps)?;
        let weights = filter.weights.get(first * filter.geometry.taps()..)?;
        let general =
            |run: &PixelRun<'_>| I::depthwise(run, &self.taps, weights, 4 * filter.geometry.taps(), filter.input_zero);
        let mut done = run.channels;
        if !is_done && general(&run).is_none() {
            // A last, partial word of channels would reach past the memory that can be read.
            done = run.channels / 4 * 4;
            run.channels = done;
            general(&run)?;
        }
        if self.has_unusual || done < self.channels.len() { self.remaining_channels(&run, done) } else { Some(()) }
    }

    /// Computes the unusual channels of a run, and those from `done` on.
    #[inline(never)]
    fn remaining_channels(&self, run: &PixelRun<'_>, done: usize) -> Option<()> {
        let filter = self.filter;
        for (index, channel) in self.channels.clone().enumerate() {
            if index < done && !filter.is_unusual(channel) {
                continue;
            }
            let (group, _) = Group::ref_from_prefix(self.table.get(index / 4 * self.record_len..)?).ok()?;
            let weights = filter.weights.get(channel / 4 * 4 * filter.geometry.taps() + channel % 4..)?;
            for pixel in 0..run.pixels {
                let mut sum = group.get(index % 4)?.bias;
                for tap in self.taps.as_slice() {
                    let x = run.x.get(pixel * run.x_step + tap.x as usize + index)?.get().cast_signed();
                    let weight = weights.get(tap.weight as usize)?.cast_signed();
                    sum = sum.wrapping_add((i32::from(x) - i32::from(filter.input_zero)) * i32::from(weight));
                }
                run.output.set(pixel, index, filter.finish(channel, sum)?)?;
            }
        }
        Some(())
    }
}
