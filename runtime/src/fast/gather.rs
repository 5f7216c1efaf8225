//! Copies the windows of four pixels at a time into a tile, widened to 16 bits, with padding filled in.

use core::ops::Range;

use super::filter::Filter;
use super::inner::{Inner, LANES, Step, Widening};

/// Walks over a filter's output pixels in order.
pub(super) struct Gatherer<'f> {
    filter: &'f Filter<'f>,
    /// The next pixel's image, line and column.
    next: [usize; 3],
    interior: [Range<usize>; 2],
    /// The bytes from one line of taps to the next.
    line_step: usize,
    /// Whether a line of taps is one run of bytes.
    has_runs: bool,
    /// Where the windows start in the tile: one for an odd depth, so that they end with a whole step.
    first_slot: usize,
}

/// Where one pixel's window lies.
#[derive(Clone, Default)]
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
            interior: [lines.interior(), columns.interior()],
            line_step: lines.dilation.wrapping_mul(columns.inputs).wrapping_mul(pitch),
            has_runs: columns.taps == 1 || (columns.dilation == 1 && pitch == geometry.inputs),
            first_slot: geometry.depth() % 2,
        }
    }

    /// Fills the first `count` lanes of `tile` with the windows of the next pixels.
    #[inline(always)]
    pub(super) fn next<I: Inner>(&mut self, tile: &mut [Step], count: usize) -> Option<()> {
        let (geometry, x) = (&self.filter.geometry, self.filter.x);
        let ([_, line, column], [lines, columns]) = (self.next, &self.interior);
        if self.has_runs && lines.contains(&line) && column >= columns.start && column + LANES <= columns.end {
            let (origin, step) = (self.origin(), geometry.columns.stride * x.pitch);
            let widening = Widening {
                x: x.cells,
                origins: [origin, origin + step, origin + 2 * step, origin + 3 * step],
                len: geometry.columns.taps * geometry.inputs,
                runs: geometry.lines.taps,
                run_step: self.line_step,
                slot: self.first_slot,
            };
            I::widen(&widening, tile)?;
            self.advance(LANES);
        } else {
            self.next_at_border::<I>(tile, count)?;
        }
        if self.first_slot == 1 {
            tile.first_mut()?.0.iter_mut().for_each(|pair| *pair = [pair[1], 0]);
        }
        Some(())
    }

    #[inline(never)]
    fn next_at_border<I: Inner>(&mut self, tile: &mut [Step], count: usize) -> Option<()> {
        let geometry = &self.filter.geometry;
        let mut lanes = [const { Lane { origin: 0, lines: 0..0, columns: 0..0 } }; LANES];
        let lanes = lanes.get_mut(..count)?;
        for lane in lanes.iter_mut() {
            let [_, line, column] = self.next;
            let (lines, columns) = (geometry.lines.taps_inside(line), geometry.columns.taps_inside(column));
            *lane = Lane { origin: self.origin(), lines, columns };
            self.advance(1);
        }
        for line in 0..geometry.lines.taps {
            if !self.has_runs || self.run::<I>(tile, lanes, line, 0..geometry.columns.taps).is_none() {
                (0..geometry.columns.taps).try_for_each(|tap| self.run::<I>(tile, lanes, line, tap..tap + 1))?;
            }
        }
        Some(())
    }

    /// Widens some taps of one line as a run, padding and all, and then writes the zero point over the padding.
    /// It fails if a run would leave the memory that can be read, which a single tap never does.
    #[inline(never)]
    fn run<I: Inner>(&self, tile: &mut [Step], lanes: &[Lane], line: usize, taps: Range<usize>) -> Option<()> {
        let (geometry, x) = (&self.filter.geometry, self.filter.x);
        let slot = |tap: usize| self.first_slot + (line * geometry.columns.taps + tap) * geometry.inputs;
        let inside = |lane: &Lane| match lane.lines.contains(&line) {
            true => lane.columns.start.max(taps.start).min(taps.end)..lane.columns.end.max(taps.start).min(taps.end),
            false => taps.end..taps.end,
        };
        let tap_offset = (taps.start * geometry.columns.dilation).wrapping_mul(x.pitch);
        let offset = line.wrapping_mul(self.line_step).wrapping_add(tap_offset);
        let mut origins = [0; LANES];
        for (origin, lane) in origins.iter_mut().zip(lanes).filter(|(_, lane)| !inside(lane).is_empty()) {
            *origin = lane.origin.wrapping_add(offset);
        }
        let len = taps.len() * geometry.inputs;
        I::widen(&Widening { x: x.cells, origins, len, runs: 1, run_step: 0, slot: slot(taps.start) }, tile)?;
        for (index, lane) in lanes.iter().enumerate() {
            let inside = inside(lane);
            if inside.start > taps.start {
                fill(tile, index, slot(taps.start)..slot(inside.start), self.filter.input_zero)?;
            }
            if inside.end < taps.end {
                fill(tile, index, slot(inside.end)..slot(taps.end), self.filter.input_zero)?;
            }
        }
        Some(())
    }

    #[inline(always)]
    fn origin(&self) -> usize {
        let (geometry, [image, line, column]) = (&self.filter.geometry, self.next);
        let line = (image * geometry.lines.inputs).wrapping_add(geometry.lines.input(line, 0));
        let pixel = line.wrapping_mul(geometry.columns.inputs).wrapping_add(geometry.columns.input(column, 0));
        pixel.wrapping_mul(self.filter.x.pitch)
    }

    /// Moves on by `count` pixels, at most to the end of the line.
    #[inline(always)]
    fn advance(&mut self, count: usize) {
        let (geometry, [image, line, column]) = (&self.filter.geometry, &mut self.next);
        *column += count;
        if *column == geometry.columns.outputs {
            (*line, *column) = (*line + 1, 0);
            if *line == geometry.lines.outputs {
                (*image, *line) = (*image + 1, 0);
            }
        }
    }
}

/// Sets one lane's `slots`, of which there is at least one.
#[inline(never)]
fn fill(tile: &mut [Step], lane: usize, slots: Range<usize>, value: i8) -> Option<()> {
    let value = i16::from(value);
    for step in tile.get_mut(slots.start.div_ceil(2)..slots.end / 2)? {
        *step.0.get_mut(lane)? = [value; 2];
    }
    // Either end may be half a step.
    *Step::slot(tile, lane, slots.start)? = value;
    *Step::slot(tile, lane, slots.end - 1)? = value;
    Some(())
}
