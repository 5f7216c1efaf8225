//! Copies the windows of four pixels at a time into a tile, widened to 16 bits, with padding filled in.

use core::ops::Range;

use super::axis::Axis;
use super::filter::Filter;
use super::inner::{Inner, LANES, Step, Widening};

/// Walks over a filter's output pixels in order.
pub(super) struct Gatherer<'f> {
    filter: &'f Filter<'f>,
    /// The next pixel's image, line and column.
    next: [usize; 3],
    /// The bytes from one line of taps to the next.
    line_step: usize,
    /// The inputs under one line of taps.
    line_len: usize,
    /// Whether those are one run of bytes.
    has_runs: bool,
    /// Where the windows start in the tile: at one for an odd depth, so that they end with a whole step.
    first_slot: usize,
}

/// Where one pixel's window lies.
struct Lane {
    /// The offset of its first tap, which wraps if that is padding.
    origin: usize,
    /// Its taps that lie on the image.
    lines: Range<usize>,
    columns: Range<usize>,
}

impl<'f> Gatherer<'f> {
    pub(super) fn new(filter: &'f Filter<'f>) -> Self {
        let (geometry, pitch) = (&filter.geometry, filter.x.pitch);
        let (lines, columns) = (&geometry.lines, &geometry.columns);
        Self {
            filter,
            next: [0; 3],
            line_step: lines.dilation.wrapping_mul(columns.inputs).wrapping_mul(pitch),
            line_len: columns.taps * geometry.inputs,
            has_runs: columns.taps == 1 || (columns.dilation == 1 && pitch == geometry.inputs),
            first_slot: geometry.depth() % 2,
        }
    }

    /// Moves over up to `most` tiles of one line that have no padding, if one is next, and says how to widen them.
    #[inline(always)]
    pub(super) fn interior(&mut self, most: usize) -> Option<Widening<'f>> {
        let (geometry, x, [_, line, column]) = (&self.filter.geometry, self.filter.x, self.next);
        let tiles = (geometry.columns.interior.end.saturating_sub(column) / LANES).min(most);
        if tiles == 0
            || column < geometry.columns.interior.start
            || !geometry.lines.interior.contains(&line)
            || !self.has_runs
        {
            return None;
        }
        let (origin, step) = (self.advance(tiles * LANES), geometry.columns.stride * x.pitch);
        Some(Widening {
            x: x.cells,
            origins: [origin, origin + step, origin + 2 * step, origin + 3 * step],
            len: self.line_len,
            runs: geometry.lines.taps,
            run_step: self.line_step,
            slot: self.first_slot,
            tiles,
            tile_step: step.wrapping_mul(LANES),
        })
    }

    /// Fills the first `count` lanes of `tile` with the windows of the next pixels, wherever they lie.
    ///
    /// It widens whole lines of taps as if there were no padding, and then writes the zero point over that.
    #[inline(never)]
    pub(super) fn border<I: Inner>(&mut self, tile: &mut [Step], count: usize) -> Option<()> {
        let (geometry, x) = (&self.filter.geometry, self.filter.x.cells);
        // With all zeros, this would link `memclr` and call it.
        let mut lanes = [const { Lane { origin: 1, lines: 0..0, columns: 0..1 } }; LANES];
        let (lanes, mut first, mut end) = (lanes.get_mut(..count)?, geometry.lines.taps, 0);
        let inside =
            |axis: &Axis, output| if axis.interior.contains(&output) { 0..axis.taps } else { axis.taps_inside(output) };
        for lane in lanes.iter_mut() {
            let [_, line, column] = self.next;
            (lane.lines, lane.columns) = (inside(&geometry.lines, line), inside(&geometry.columns, column));
            (lane.origin, first, end) = (self.advance(1), first.min(lane.lines.start), end.max(lane.lines.end));
        }

        // A lane whose lines start at this offset or later, or wrap, would leave the memory that can be read.
        let runs = end.saturating_sub(first);
        let span = runs.checked_sub(1).filter(|_| self.has_runs).and_then(|last| last.checked_mul(self.line_step));
        let limit = span.map_or(0, |span| (x.len() + 1).saturating_sub(span).saturating_sub(self.line_len));
        let start_of = |lane: &Lane| lane.origin.wrapping_add(first.wrapping_mul(self.line_step));
        if limit > 0 {
            let mut origins = [0; LANES];
            origins.iter_mut().zip(&*lanes).for_each(|(origin, lane)| *origin = start_of(lane).min(limit - 1));
            let (len, run_step, slot) = (self.line_len, self.line_step, self.first_slot + first * self.line_len);
            I::widen(&Widening { x, origins, len, runs, run_step, slot, tiles: 1, tile_step: 0 }, tile)?;
        }
        for (index, lane) in lanes.iter().enumerate() {
            let is_widened = start_of(lane) < limit;
            if !is_widened || lane.lines.len() * lane.columns.len() < geometry.taps() {
                self.mend(tile, index, lane, is_widened)?;
            }
        }
        Step::align_odd_depth(tile, self.first_slot);
        Some(())
    }

    /// Writes a lane's padding, and unless it `is_widened` also its inputs.
    #[inline(never)]
    fn mend(&self, tile: &mut [Step], index: usize, lane: &Lane, is_widened: bool) -> Option<()> {
        let (geometry, zero) = (&self.filter.geometry, self.filter.input_zero.into());
        let (len, line_len) = (lane.columns.len() * geometry.inputs, self.line_len);
        let mut start = self.first_slot + lane.lines.start * line_len + lane.columns.start * geometry.inputs;
        if !is_widened {
            self.copy(tile, index, lane, start)?;
        }
        // The padding lies before each line's inputs, and after the last's.
        let (mut padding, mut lines_left) = (self.first_slot, lane.lines.len());
        loop {
            fill(tile, index, padding..if lines_left == 0 { 2 * tile.len() } else { start }, zero)?;
            let Some(fewer) = lines_left.checked_sub(1) else { return Some(()) };
            (padding, start, lines_left) = (start + len, start + line_len, fewer);
        }
    }

    #[inline(never)]
    fn copy(&self, tile: &mut [Step], index: usize, lane: &Lane, mut start: usize) -> Option<()> {
        let (geometry, x) = (&self.filter.geometry, self.filter.x);
        for line in lane.lines.clone() {
            let mut slot = start;
            for column in lane.columns.clone() {
                let across = (column * geometry.columns.dilation).wrapping_mul(x.pitch);
                let tap = lane.origin.wrapping_add(line.wrapping_mul(self.line_step)).wrapping_add(across);
                for cell in x.cells.get(tap..)?.get(..geometry.inputs)? {
                    *Step::slot(tile, index, slot)? = cell.get().cast_signed().into();
                    slot += 1;
                }
            }
            start += self.line_len;
        }
        Some(())
    }

    /// Gives the next pixel's origin, and moves on by `count` pixels, at most to the end of the line.
    #[inline(never)]
    fn advance(&mut self, count: usize) -> usize {
        let (geometry, [image, line, column]) = (&self.filter.geometry, &mut self.next);
        let source_line = (*image * geometry.lines.inputs).wrapping_add(geometry.lines.input(*line, 0));
        let source = source_line.wrapping_mul(geometry.columns.inputs).wrapping_add(geometry.columns.input(*column, 0));
        *column += count;
        if *column == geometry.columns.outputs {
            (*line, *column) = (*line + 1, 0);
            if *line == geometry.lines.outputs {
                (*image, *line) = (*image + 1, 0);
            }
        }
        source.wrapping_mul(self.filter.x.pitch)
    }
}

#[inline(always)]
fn fill(tile: &mut [Step], lane: usize, Range { mut start, end }: Range<usize>, value: i16) -> Option<()> {
    while start < end {
        if start % 2 == 0 && start + 1 < end {
            for step in tile.get_mut(start / 2..end / 2)? {
                let words: &mut [u32; LANES] = zerocopy::transmute_mut!(step);
                *words.get_mut(lane % LANES)? = u32::from(value.cast_unsigned()) * 0x1_0001;
            }
            start = end / 2 * 2;
        } else {
            *Step::slot(tile, lane, start)? = value;
            start += 1;
        }
    }
    Some(())
}
