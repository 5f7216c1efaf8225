//! Lists of the taps of a depthwise filter that lie on the image.

use core::ops::Range;

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// The offsets of one tap's inputs, which may wrap, and of its weights.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(in crate::fast) struct Tap {
    pub(super) x: u32,
    pub(super) weight: u32,
}

/// Some lines of a filter, column by column, so that any range of columns is a slice.
pub(in crate::fast) struct TapList<'a> {
    /// As long as the whole filter.
    room: &'a mut [Tap],
    width: usize,
    /// The bytes between the inputs of two taps, down and across.
    steps: [usize; 2],
    lines: Range<usize>,
}

/// A rectangle of taps. Only [`TapList::columns`] makes one, so the inner loops can trust its fields.
pub(in crate::fast) struct Taps<'a> {
    pub(in crate::fast) list: &'a [Tap],
    /// The bytes of a group's weights. Each tap's word lies within them.
    pub(super) group_len: usize,
    /// How many bytes before the first pixel's weights those of any other lie.
    pub(super) second_weights: usize,
    #[cfg_attr(not(dsp), expect(dead_code))]
    counts: [usize; 2],
    #[cfg_attr(not(dsp), expect(dead_code))]
    steps: [usize; 2],
}

impl<'a> TapList<'a> {
    pub(in crate::fast) fn new(room: &'a mut [Tap], width: usize, steps: [usize; 2]) -> Self {
        Self { room, width, steps, lines: 0..0 }
    }

    #[inline(always)]
    pub(in crate::fast) fn set_lines(&mut self, lines: Range<usize>) -> Option<()> {
        if lines == self.lines {
            return Some(());
        }
        self.lines = 0..0;
        let mut slots = self.room.get_mut(..lines.end.checked_mul(self.width)?)?.iter_mut();
        for column in 0..self.width {
            let mut x = column.wrapping_mul(self.steps[1]);
            for line in lines.clone() {
                *slots.next()? = Tap { x: x as u32, weight: 4 * (line * self.width + column) as u32 };
                x = x.wrapping_add(self.steps[0]);
            }
        }
        self.lines = lines;
        Some(())
    }

    /// The taps of these columns. A second pixel has as many from `second_start` on, which is not later.
    #[inline(always)]
    pub(in crate::fast) fn columns(&self, columns: Range<usize>, second_start: usize) -> Option<Taps<'_>> {
        let height = self.lines.len();
        let list = self.room.get(columns.start.min(self.width) * height..columns.end.min(self.width) * height)?;
        Some(Taps {
            list,
            group_len: 4 * self.room.len(),
            second_weights: 4 * columns.start.checked_sub(second_start)?,
            counts: [height, columns.len()],
            steps: self.steps,
        })
    }
}

impl Taps<'_> {
    /// The bytes from the first tap's inputs to this one's.
    #[cfg(not(dsp))]
    #[inline(always)]
    pub(super) fn distance(&self, tap: &Tap) -> usize {
        self.list.first().map_or(0, |first| tap.x.wrapping_sub(first.x) as usize)
    }

    /// The bytes from the first tap's inputs to the furthest's.
    #[cfg(dsp)]
    #[inline(always)]
    pub(super) fn reach(&self) -> u64 {
        let along = |count: usize, step: usize| (count - 1) as u64 * step as u64;
        if self.list.is_empty() {
            0
        } else {
            along(self.counts[0], self.steps[0]) + along(self.counts[1], self.steps[1])
        }
    }

    /// The steps down and across, if these are three taps by three.
    #[cfg(dsp)]
    #[inline(always)]
    pub(super) fn three_by_three(&self) -> Option<[usize; 2]> {
        matches!(self.counts, [3, 3]).then_some(self.steps)
    }
}
