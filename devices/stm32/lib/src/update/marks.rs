//! The three words at the end of a slot, which say how far its model has come.

use core::ops::Range;

use cbm_runtime::format::Checksum;
use cbm_runtime::format::wire::U32;

use super::medium::{Medium, WORD, Word};
use crate::{Error, Flash, FlashMap, Hooks};

/// The bytes that the marks take.
pub(super) const LEN: u32 = 3 * WORD;

/// The bytes of a slot that a model may take.
pub(super) fn capacity(slot: &Range<u32>) -> u32 {
    slot.end - slot.start - LEN
}

/// What every mark of a slot says about its model.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Entry {
    /// Higher in the slot that was committed later.
    pub(super) sequence: u32,
    pub(super) len: u32,
    /// The rollback counter.
    pub(super) counter: u32,
}

/// Numbered in words from the slot's end.
///
/// The others lie between the model and `Committed`. An erase that stops part-way, from either end, so cannot clear
/// `Tried` alone and give a rejected model another trial.
#[derive(Clone, Copy)]
pub(super) enum Mark {
    Committed = 1,
    Confirmed = 2,
    Tried = 3,
}

impl Mark {
    pub(super) fn write<'f>(
        self,
        medium: &mut Medium<impl Flash, impl FlashMap<'f>, impl Hooks>,
        slot: &Range<u32>,
        entry: Entry,
    ) -> Result<(), Error> {
        let offset = self.offset_in(slot);
        match medium.read(offset)? {
            Word::BLANK => medium.write(offset, &self.encode(entry)),
            // An earlier attempt has reached this word, which must not be written twice.
            found if found == self.encode(entry) => Ok(()),
            _ => Err(Error::ReadBack(offset)),
        }
    }

    fn offset_in(self, slot: &Range<u32>) -> u32 {
        slot.end - self as u32 * WORD
    }

    fn encode(self, Entry { sequence, len, counter }: Entry) -> Word {
        let head = [u32::from_le_bytes(*b"CBMS"), self as u32, sequence, len, counter, 0, 0].map(U32::new);
        let [a, b, c, d, e, f, g] = head;
        let checksum = Checksum::of(zerocopy::IntoBytes::as_bytes(&head));
        Word(zerocopy::transmute!([a, b, c, d, e, f, g, U32::new(checksum)]))
    }

    fn decode(self, word: Word) -> Option<Entry> {
        let [_, _, sequence, len, counter, ..]: [U32; 8] = zerocopy::transmute!(word.0);
        let entry = Entry { sequence: sequence.get(), len: len.get(), counter: counter.get() };
        (self.encode(entry) == word).then_some(entry)
    }
}

/// A slot as it was found.
pub(super) struct SlotState {
    pub(super) range: Range<u32>,
    /// Its model, if one is committed.
    pub(super) entry: Option<Entry>,
    pub(super) is_tried: bool,
    pub(super) is_confirmed: bool,
}

impl SlotState {
    /// A torn mark counts against the model: as not committed, as tried, and as not confirmed.
    pub(super) fn read<'f>(medium: &mut Medium<impl Flash, impl FlashMap<'f>, impl Hooks>, range: Range<u32>) -> Self {
        let mut word = |mark: Mark| medium.read(mark.offset_in(&range)).ok();
        let is_tried = word(Mark::Tried) != Some(Word::BLANK);
        let mut entry = |mark: Mark| mark.decode(word(mark)?).filter(|entry| entry.len <= capacity(&range));
        let (committed, confirmed) = (entry(Mark::Committed), entry(Mark::Confirmed));
        // A confirmation stands alone, in case power failed late in the commit and left its bits weak.
        Self { entry: confirmed.or(committed), is_tried, is_confirmed: confirmed.is_some(), range }
    }

    pub(super) fn sequence(&self) -> Option<u32> {
        self.entry.map(|entry| entry.sequence)
    }
}
