//! The flash in words of 32 bytes, with the cache kept in step and every write read back.

use core::ops::Range;

use crate::hooks::CACHE_LINE;
use crate::{Error, Flash, FlashMap, Hooks};

/// The bytes that are written at once: the STM32H7's ECC word, which every other STM32's write size divides.
pub(super) const WORD: u32 = 32;

const _: () = assert!(WORD as usize == CACHE_LINE);

/// Aligned for drivers that copy whole words.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C, align(4))]
pub(super) struct Word(pub(super) [u8; WORD as usize]);

impl Word {
    pub(super) const BLANK: Self = Self([0xFF; WORD as usize]);

    /// Sets the byte that lies at `position` in a run of words.
    pub(super) fn set(&mut self, position: u32, byte: u8) {
        if let Some(place) = self.0.get_mut((position % WORD) as usize) {
            *place = byte;
        }
    }
}

pub(super) struct Medium<F, M, H> {
    flash: F,
    map: M,
    hooks: H,
}

impl<'f, F: Flash, M: FlashMap<'f>, H: Hooks> Medium<F, M, H> {
    pub(super) fn new(flash: F, map: M, hooks: H, slots: &[Range<u32>; 2]) -> Result<Self, Error> {
        let (word, unit) = (WORD as usize, flash.erase_size());
        let sizes_suit = word.is_multiple_of(flash.read_size())
            && word.is_multiple_of(flash.write_size())
            && unit.is_multiple_of(word)
            && unit > super::marks::LEN as usize
            && map.base_address().is_multiple_of(CACHE_LINE);
        let is_whole_units = |slot: &Range<u32>| {
            let (start, end) = (slot.start as usize, slot.end as usize);
            start < end && end <= flash.total_size() && start.is_multiple_of(unit) && end.is_multiple_of(unit)
        };
        let [a, b] = slots;
        let is_sound = sizes_suit && slots.iter().all(is_whole_units) && (a.end <= b.start || b.end <= a.start);
        if is_sound { Ok(Self { flash, map, hooks }) } else { Err(Error::BadLayout) }
    }

    pub(super) fn erase_size(&self) -> u32 {
        self.flash.erase_size() as u32
    }

    pub(super) fn read(&mut self, offset: u32) -> Result<Word, Error> {
        let mut word = Word::BLANK;
        self.flash.read_at(offset, &mut word.0)?;
        Ok(word)
    }

    pub(super) fn write(&mut self, offset: u32, word: &Word) -> Result<(), Error> {
        let outcome = self.flash.write_at(offset, &word.0);
        self.flush_cache(offset, WORD);
        outcome?;
        if self.read(offset)? == *word { Ok(()) } else { Err(Error::ReadBack(offset)) }
    }

    /// A unit that looks blank is erased too: an erase that was cut short can leave one so.
    pub(super) fn erase_unit(&mut self, offset: u32) -> Result<(), Error> {
        let outcome = self.flash.erase_range(offset..offset + self.erase_size());
        self.flush_cache(offset, self.erase_size());
        Ok(outcome?)
    }

    /// The bytes in place, once the driver has read them all: it can report a torn word where a load would fault.
    ///
    /// # Safety
    ///
    /// They must lie in a slot, and not be written or erased while the result is in use.
    #[allow(unsafe_code)]
    pub(super) unsafe fn mapped(&mut self, start: u32, len: u32) -> Result<&'f [u8], Error> {
        (start..start + len).step_by(WORD as usize).try_for_each(|offset| self.read(offset).map(drop))?;
        // SAFETY: `new` checked that the slots lie in the flash, and the caller promises the rest.
        Ok(unsafe { self.map.bytes(start..start + len) })
    }

    fn flush_cache(&mut self, offset: u32, len: u32) {
        self.hooks.flush_cache(self.map.base_address().wrapping_add(offset as usize), len as usize);
    }
}
