//! Depthwise convolutions, four channels to a word, one line of pixels after another.
//!
//! The general kernel follows a list of the taps that lie on the image, and so spends nothing on padding.
//! Inside the image, 3×3 filters may have a kernel of their own, with weights widened beforehand.

use core::ops::Range;

use zerocopy::FromBytes;

use super::fallback;
use super::filter::{Driver, Filter, Geometry};
use super::inner::{Group, Inner, NineTaps, PixelRun, Tap, TapList, WIDE_RECORD};
use crate::format::Packing;

pub(super) const fn driver<I: Inner>() -> Driver {
    Driver { packing: Packing::blocked(4, 1), adds_pairs: 0, least_scratch, run: run::<I> }
}

fn least_scratch(geometry: &Geometry) -> Option<usize> {
    let &Geometry { inputs, groups, channels, is_pointwise, has_nibbles, .. } = geometry;
    let suits = inputs == 1 && groups == channels && !is_pointwise && !has_nibbles;
    geometry.taps().checked_mul(size_of::<Tap>())?.checked_add(size_of::<Group>()).filter(|_| suits)
}

/// Room for a record of every group of channels. With less, the channels are taken a tableful at a time.
pub(super) fn ideal_scratch(geometry: &Geometry) -> Option<usize> {
    let table = geometry.channels.div_ceil(4).checked_mul(record_len(geometry, usize::MAX, true))?;
    (least_scratch(geometry)? - size_of::<Group>()).checked_add(table)
}

/// The size of each group's record, in a table of `room` bytes that serves the whole image or else one line.
fn record_len(Geometry { lines, columns, .. }: &Geometry, room: usize, serves_image: bool) -> usize {
    /// About how many pixels it takes for the 3×3 kernel to win back the making of a wide record.
    const BREAK_EVEN: usize = 8;
    let pays = if serves_image { lines.interior.len() } else { 1 } * columns.interior.len() >= BREAK_EVEN;
    if lines.taps == 3 && columns.taps == 3 && room >= WIDE_RECORD && pays { WIDE_RECORD } else { size_of::<Group>() }
}

#[inline(never)]
fn run<I: Inner>(filter: &Filter<'_>, scratch: &mut [u8]) -> Option<()> {
    let geometry @ Geometry { lines, columns, channels, .. } = &filter.geometry;
    let (taps, table) = <[Tap]>::mut_from_prefix_with_elems(scratch, geometry.taps()).ok()?;
    let (pitch, rows) = (filter.x.pitch, geometry.images * lines.outputs);
    let steps = [lines.dilation.wrapping_mul(columns.inputs).wrapping_mul(pitch), columns.dilation.wrapping_mul(pitch)];
    let mut taps = TapList::new(taps, columns.taps, steps);

    // Outputs may trail inputs, so lines come in order. One tableful of channels may run ahead of the next only if
    // the output is whole pixels behind, so that each channel overwrites only its own inputs.
    let head_start = filter.x.cells.as_ptr().addr().wrapping_sub(filter.output.cells.as_ptr().addr());
    let is_channelwise = filter.output.pitch == pitch && head_start.checked_rem(pitch)? == 0;
    let serves_image = is_channelwise || table.len() / WIDE_RECORD * 4 >= *channels;
    let record_len = record_len(geometry, if I::HAS_NINE_TAPS { table.len() } else { 0 }, serves_image);
    let capacity = table.len() / record_len * 4;
    let band_len = if is_channelwise || capacity >= *channels { rows } else { 1 };

    let (mut band, mut first) = (0, 0);
    while band < rows {
        let count = capacity.min(channels - first);
        let has_unusual = describe(filter, first..first + count, table, record_len)?;
        let run = PixelRun {
            x: &[],
            x_step: 0,
            pixels: 0,
            channels: count,
            table,
            record_len,
            weights: filter.weights.get(first * geometry.taps()..)?,
            output: filter.output,
            input_zero: filter.input_zero,
            output_zero: filter.output_zero,
        };
        let (tableful, mut row) = (Tableful { filter, run, first, has_unusual }, band);
        while row < band + band_len {
            row += tableful.lines::<I>(&mut taps, row, band + band_len - row)?;
        }
        (band, first) = if first + count < *channels { (band, first + count) } else { (row, 0) };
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

/// The channels that are in the table.
struct Tableful<'f> {
    filter: &'f Filter<'f>,
    /// All but the pixels.
    run: PixelRun<'f>,
    first: usize,
    has_unusual: bool,
}

impl Tableful<'_> {
    /// Computes line `row` of all the images, and perhaps more, up to `most` in all. Gives how many.
    ///
    /// It cuts the line into runs of pixels whose windows have as many taps on the image. Most filters make two runs,
    /// which then serve every line that has no padding.
    #[inline(never)]
    fn lines<I: Inner>(&self, taps: &mut TapList<'_>, row: usize, most: usize) -> Option<usize> {
        let (filter, channels) = (self.filter, self.run.channels);
        let Geometry { lines, columns, .. } = &filter.geometry;
        let (image, line) = (row.checked_div(lines.outputs)?, row.checked_rem(lines.outputs)?);
        let tap_lines = lines.taps_inside(line);
        let source_line = (image * lines.inputs).wrapping_add(lines.input(line, tap_lines.start));
        taps.set_lines(tap_lines)?;

        let is_regular = channels.is_multiple_of(4) && !self.has_unusual;
        let (mut runs, mut count) = ([None, None], 0);
        let (mut column, mut end) = (0, columns.outputs);
        while column < end {
            let (is_interior, near) = (columns.interior.contains(&column), columns.taps_inside(column));
            let (source, mut second_start) = (columns.input(column, near.start), near.start);
            // The run's pixels, the columns between them, and the input columns between their windows.
            let (mut pixels, mut apart, mut windows_apart) = (1, 1, columns.stride);
            if is_interior {
                pixels = columns.interior.end - column;
            } else if is_regular {
                // A pixel at the far border that has as many taps makes a run of two with this one.
                let far = columns.taps_inside(end - 1);
                let far_source = columns.input(end - 1, far.start);
                if far.len() == near.len() && far_source > source {
                    end -= 1;
                    (pixels, apart, windows_apart, second_start) = (2, end - column, far_source - source, far.start);
                }
            }
            let (run, taps) = runs.get_mut(count % 2)?.insert((self.run, taps.columns(near, second_start)?));
            let pitch = if taps.list.is_empty() { 0 } else { filter.x.pitch };
            let source = source_line.wrapping_mul(columns.inputs).wrapping_add(source);
            run.x = filter.x.cells.get(source.wrapping_mul(pitch) + self.first..)?;
            (run.pixels, run.x_step) = (pixels, windows_apart.wrapping_mul(pitch));
            run.output = filter.output.from(row * columns.outputs + column, self.first)?;
            run.output.pitch *= apart;
            // It fails only if a last, partial word of channels would reach past the memory that can be read.
            while I::depthwise(run, taps).is_none() {
                run.channels = Some(run.channels / 4 * 4).filter(|&whole| whole < run.channels)?;
            }
            if !is_regular {
                self.remaining_channels(run, row * columns.outputs + column)?;
            }
            (column, count) = (column + if is_interior { pixels } else { 1 }, count + 1);
        }

        if !is_regular || count > 2 || !lines.interior.contains(&line) {
            return Some(1);
        }
        let alike = most.min(lines.interior.end - line);
        for index in 2..2 * alike {
            if let Some((run, taps)) = runs.get_mut(index % 2)? {
                run.x = run.x.get(lines.stride * columns.inputs * filter.x.pitch..)?;
                run.output.cells = run.output.cells.get(columns.outputs * filter.output.pitch..)?;
                I::depthwise(run, taps)?;
            }
        }
        Some(alike)
    }

    /// Computes the unusual channels of a run that starts at `pixel`, and those that it left out.
    #[inline(never)]
    fn remaining_channels(&self, run: &PixelRun<'_>, pixel: usize) -> Option<()> {
        for index in if self.has_unusual { 0 } else { run.channels }..self.run.channels {
            if index >= run.channels || self.filter.is_unusual(self.first + index) {
                for pixel in pixel..pixel + run.pixels {
                    fallback::compute(self.filter, pixel, self.first + index)?;
                }
            }
        }
        Some(())
    }
}
