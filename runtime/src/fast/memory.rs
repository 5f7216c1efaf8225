//! The arena, split into a node's scratch range and all else.

use core::cell::Cell;
use core::ops::Range;

use crate::call::Operand;

/// Bytes that inputs and outputs may share, as they do in overlapping plans.
pub(super) type Cells = [Cell<u8>];

/// The arena without the scratch range, which the validator keeps apart from every operand.
pub(super) struct Memory<'a> {
    before: &'a Cells,
    after: &'a Cells,
    after_offset: usize,
}

impl<'a> Memory<'a> {
    /// Also gives the scratch range.
    pub(super) fn split(arena: &'a mut [u8], scratch: Range<usize>) -> Option<(Self, &'a mut [u8])> {
        let (start, after) = arena.split_at_mut_checked(scratch.end)?;
        let (before, middle) = start.split_at_mut_checked(scratch.start)?;
        let cells = |bytes: &'a mut [u8]| Cell::from_mut(bytes).as_slice_of_cells();
        Some((Self { before: cells(before), after: cells(after), after_offset: scratch.end }, middle))
    }

    /// An activation, and whatever follows it: a word that starts in its last row can then mostly be read whole.
    pub(super) fn rows(&self, operand: &Operand<'_>) -> Option<Rows<'a>> {
        let cells = match operand.offset().checked_sub(self.after_offset) {
            Some(offset) => self.after.get(offset..),
            None => self.before.get(operand.offset()..),
        };
        Some(Rows { cells: cells?, pitch: operand.pitch() })
    }
}

/// Rows of bytes, which for an image are pixels.
#[derive(Clone, Copy)]
pub(super) struct Rows<'a> {
    /// From the start of the first row on.
    pub(super) cells: &'a Cells,
    pub(super) pitch: usize,
}

impl Rows<'_> {
    /// The same rows, from byte `column` of `row` on.
    #[inline(always)]
    pub(super) fn from(self, row: usize, column: usize) -> Option<Self> {
        Some(Self { cells: self.cells.get(row * self.pitch + column..)?, ..self })
    }

    #[inline(always)]
    pub(super) fn set(self, row: usize, column: usize, value: i8) -> Option<()> {
        self.cells.get(row * self.pitch + column).map(|cell| cell.set(value as u8))
    }
}
