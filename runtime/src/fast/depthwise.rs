//! Depthwise convolutions, four channels to a word, one line of pixels after another.
//!
//! The general kernel follows a list of the taps that lie on the image, and so spends nothing on padding.
//! Inside the image, 3×3 filters have a kernel of their own, with weights widened beforehand.

use core::ops::Range;

use zerocopy::FromBytes;

use super::fallback;
use super::filter::{Driver, Filter, Geometry};
use super::inner::{Group, Inner, NineTaps, PixelRun, Tap, TapList, WIDE_RECORD};
use crate::format::Packing;

pub(super) const fn driver<I: Inner>() -> Driver {
    Driver { packing: Packing::blocked(4, 1), least_scratch, run: run::<I> }
}

fn least_scratch(geometry: &Geometry) -> Option<usize> {
    let suits = geometry.inputs == 1 && geometry.groups == geometry.channels && !geometry.is_pointwise;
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
    let lines_per_record = if room / WIDE_RECORD >= channels.div_ceil(4) { lines.interior.len() } else { 1 };
    let pays = lines_per_record * columns.interior.len() >= BREAK_EVEN;
    if lines.taps == 3 && columns.taps == 3 && room >= WIDE_RECORD && pays { WIDE_RECORD } else { size_of::<Group>() }
}

#[inline(never)]
fn run<I: Inner>(filter: &Filter<'_>, scratch: &mut [u8]) -> Option<()> {
    let geometry @ Geometry { lines, columns, channels, .. } = &filter.geometry;
    let (taps, table) = <[Tap]>::mut_from_prefix_with_elems(scratch, geometry.taps()).ok()?;
    let (record_len, pitch) = (record_len(geometry, table.len()), filter.x.pitch);
    let steps = [lines.dilation.wrapping_mul(columns.inputs).wrapping_mul(pitch), columns.dilation.wrapping_mul(pitch)];
    let (mut taps, capacity) = (TapList::new(taps, columns.taps, steps), table.len() / record_len * 4);
    let (mut in_table, mut has_unusual) = (usize::MAX, false);

    // Lines come in order, and none is written over inputs that it reads, so outputs may trail inputs.
    for row in 0..geometry.images * lines.outputs {
        let (image, line) = (row.checked_div(lines.outputs)?, row.checked_rem(lines.outputs)?);
        let (tap_lines, mut first) = (lines.taps_inside(line), 0);
        let source_line = (image * lines.inputs).wrapping_add(lines.input(line, tap_lines.start));
        taps.set_lines(tap_lines)?;
        while first < *channels {
            let count = capacity.min(channels - first);
            if in_table != first {
                (in_table, has_unusual) = (first, describe(filter, first..first + count, table, record_len)?);
            }
            let mut run = PixelRun {
                x: &[],
                x_step: columns.stride.wrapping_mul(pitch),
                pixels: 0,
                channels: count,
                table,
                record_len,
                weights: filter.weights.get(first * geometry.taps()..)?,
                output: filter.output,
                input_zero: filter.input_zero,
                output_zero: filter.output_zero,
            };
            let line = Line {
                source: source_line.wrapping_mul(columns.inputs),
                pixel: row * columns.outputs,
                first,
                has_unusual,
            };
            line.run::<I>(filter, &mut run, &taps)?;
            first += count;
        }
    }
    Some(())
}

/// Fills the table with the records of `channels`. Gives whether one is unusual.
#[inline(never)]
fn describe(filter: &Filter<'_>, channels: Range<usize>, mut table: &mut [u8], record_len: usize) -> Option<bool> {
    let (taps, mut first, mut has_unusual) = (filter.geometry.taps(), channels.start, false);
    while first < channels.end {
        let (record, later) = table.split_at_mut_checked(record_len)?;
        let (group, rest) = Group::mut_from_prefix(record).ok()?;
        has_unusual |= filter.fill_table(first, group)?;
        let (weights, _) = filter.weights.get(first * taps..)?.get(..4 * taps)?.as_chunks();
        if let Ok(nine) = NineTaps::mut_from_bytes(rest) {
            nine.fill(group, weights.first_chunk()?);
        }
        // The general kernel skips padding, so it takes the zero point off each input, and wants it out of the bias.
        let [mut a, mut b, mut c, mut d] = [group[0].bias, group[1].bias, group[2].bias, group[3].bias];
        let add =
            |sum: i32, weight: u8| sum.wrapping_add(i32::from(weight.cast_signed()) * i32::from(filter.input_zero));
        for word in weights {
            [a, b, c, d] = [add(a, word[0]), add(b, word[1]), add(c, word[2]), add(d, word[3])];
        }
        [group[0].bias, group[1].bias, group[2].bias, group[3].bias] = [a, b, c, d];
        (table, first) = (later, first + 4);
    }
    Some(has_unusual)
}

/// The channels in the table, of one line of the output.
struct Line {
    /// The first pixel of the first input line that it reads.
    source: usize,
    /// Its first pixel, and its first channel.
    pixel: usize,
    first: usize,
    has_unusual: bool,
}

impl Line {
    /// Cuts the line into runs of pixels whose windows have the same taps on the image.
    #[inline(never)]
    fn run<'f, I: Inner>(&self, filter: &Filter<'f>, run: &mut PixelRun<'f>, taps: &TapList<'_>) -> Option<()> {
        let (columns, channels) = (&filter.geometry.columns, run.channels);
        let (mut column, mut end) = (0, columns.outputs);
        while column < end {
            // The run's pixels, the columns between them, and the input columns between their windows.
            let (mut pixels, mut apart, mut windows_apart) =
                (columns.interior.end.wrapping_sub(column), 1, columns.stride);
            let is_interior = columns.interior.contains(&column);
            let near = if is_interior { 0..columns.taps } else { columns.taps_inside(column) };
            let (source, mut second_start) = (columns.input(column, near.start), near.start);
            if !is_interior {
                // A pixel at the far border that has as many taps makes a run of two with this one.
                let far = columns.taps_inside(end - 1);
                let far_source = columns.input(end - 1, far.start);
                pixels = 1;
                if far.len() == near.len() && far_source > source && channels % 4 == 0 && !self.has_unusual {
                    end -= 1;
                    (pixels, apart, windows_apart, second_start) = (2, end - column, far_source - source, far.start);
                }
            }
            let taps = taps.columns(near, second_start)?;
            let pitch = if taps.list.is_empty() { 0 } else { filter.x.pitch };
            run.x = filter.x.cells.get(self.source.wrapping_add(source).wrapping_mul(pitch) + self.first..)?;
            (run.pixels, run.x_step) = (pixels, windows_apart.wrapping_mul(pitch));
            run.output = filter.output.from(self.pixel + column, self.first)?;
            run.output.pitch *= apart;
            // It fails only if a last, partial word of channels would reach past the memory that can be read.
            while I::depthwise(run, &taps).is_none() {
                run.channels = Some(run.channels / 4 * 4).filter(|&whole| whole < run.channels)?;
            }
            if self.has_unusual || run.channels < channels {
                self.remaining_channels(filter, run, self.pixel + column, channels)?;
                run.channels = channels;
            }
            column += if is_interior { pixels } else { 1 };
        }
        Some(())
    }

    /// Computes the run's unusual channels, and those that it left out of `channels`.
    #[inline(never)]
    fn remaining_channels(&self, filter: &Filter<'_>, run: &PixelRun<'_>, pixel: usize, channels: usize) -> Option<()> {
        for index in 0..channels {
            if index >= run.channels || filter.is_unusual(self.first + index) {
                for pixel in pixel..pixel + run.pixels {
                    fallback::compute(filter, pixel, self.first + index)?;
                }
            }
        }
        Some(())
    }
}
