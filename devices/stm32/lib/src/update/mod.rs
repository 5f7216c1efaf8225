//! Two slots of flash, one running and one spare, and the update of the spare one.
//!
//! ```text
//! | the model, read in place ... | tried | confirmed | committed |
//! ```
//!
//! Each of the three marks has its own 32-byte word and is written once, so a power cut can tear only the mark that
//! was being written. Nothing in the running slot is ever erased, and a slot counts only once it is committed.

mod marks;
mod medium;
mod requirements;

use core::ops::Range;

use cbm_runtime::Model;
use marks::{Entry, Mark, SlotState};
use medium::{Medium, WORD, Word};
pub use requirements::{Requirements, Trust};

use crate::{Error, Flash, FlashMap, Hooks};

/// The two slots, from one start of the firmware to the next.
///
/// ```no_run
/// # use cbm_runtime::Model;
/// # use cbm_stm32::*;
/// # fn f(flash: impl Flash, requirements: Requirements, built_in: Model<'static>, arena: &mut [u8]) -> Result<(), Error> {
/// # let chunks: [&[u8]; 0] = [];
/// // SAFETY: this is the address of the driver's flash, and only `slots` changes these two sectors.
/// let map = unsafe { MemoryMap::new(0x0800_0000 as *const u8) };
/// let (mut slots, boot) = Slots::boot(flash, map, NoHooks, [0xC0000..0xE0000, 0xE0000..0x100000], requirements)?;
/// let model = boot.model.unwrap_or(built_in);
/// // Run the model. Once the application is content with it:
/// slots.confirm()?;
///
/// slots.begin()?;
/// for chunk in chunks {
///     slots.write(chunk)?;
/// }
/// slots.finish(arena)?; // the next boot tries it
/// # Ok(())
/// # }
/// ```
pub struct Slots<'r, F, M, H> {
    medium: Medium<F, M, H>,
    requirements: Requirements<'r>,
    spare: Range<u32>,
    /// The running slot, until it is confirmed.
    trial: Option<(Range<u32>, Entry)>,
    next_sequence: u32,
    receiving: Option<Receiving>,
}

struct Receiving {
    len: u32,
    /// The bytes after the last whole word.
    tail: Word,
}

/// What [`Slots::boot`] chose.
#[derive(Clone, Debug)]
pub struct Boot<'f> {
    /// The model to run, with every byte checked. With none, the firmware runs the one that it was built with.
    pub model: Option<Model<'f>>,
    /// Whether that model still has to be confirmed.
    pub standing: Standing,
    /// Why the newest model in the slots was not chosen, if it was not.
    pub passed_over: Option<Error>,
}

/// How far the chosen model is trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// Neither slot holds a model that can run.
    Empty,
    /// This is the model's first boot. Unless it is [confirmed](Slots::confirm), the next goes back to the one before.
    OnTrial,
    /// The application has confirmed it.
    Confirmed,
}

impl<'r, 'f, F: Flash, M: FlashMap<'f>, H: Hooks> Slots<'r, F, M, H> {
    /// Chooses the newest model that is confirmed or not yet tried, and that meets the requirements.
    ///
    /// `ranges` are the driver's offsets. Call it once for each start: a call uses up a new model's trial.
    /// Its only error is [`Error::BadLayout`]; a slot that fails is passed over.
    pub fn boot(
        flash: F,
        map: M,
        hooks: H,
        ranges: [Range<u32>; 2],
        mut requirements: Requirements<'r>,
    ) -> Result<(Self, Boot<'f>), Error> {
        let mut medium = Medium::new(flash, map, hooks, &ranges)?;
        let [mut newer, mut older] = ranges.map(|range| SlotState::read(&mut medium, range));
        if newer.sequence() < older.sequence() {
            (newer, older) = (older, newer);
        }

        let mut boot = Boot { model: None, standing: Standing::Empty, passed_over: None };
        let (mut spare, mut trial) = (&older, None);
        for (slot, other) in [(&newer, &older), (&older, &newer)] {
            let Some(entry) = slot.entry else { continue };
            match start(&mut medium, slot, entry, &requirements) {
                Ok(model) => {
                    boot.model = Some(model);
                    boot.standing = if slot.is_confirmed { Standing::Confirmed } else { Standing::OnTrial };
                    (spare, trial) = (other, (!slot.is_confirmed).then(|| (slot.range.clone(), entry)));
                    break;
                }
                Err(error) => boot.passed_over = boot.passed_over.or(Some(error)),
            }
        }

        // Damage to the newer slot brings the older model back, but does not let older updates in.
        for entry in [&newer, &older].into_iter().filter(|slot| slot.is_confirmed).filter_map(|slot| slot.entry) {
            requirements.least_counter = requirements.least_counter.max(entry.counter);
        }
        let next_sequence = newer.sequence().map_or(0, |sequence| sequence.saturating_add(1));
        Ok((Self { medium, requirements, spare: spare.range.clone(), trial, next_sequence, receiving: None }, boot))
    }

    /// Keeps the model that is on trial, for good. With none on trial, it does nothing.
    ///
    /// After an error the model stays on trial, and the next boot may go back to the one before.
    pub fn confirm(&mut self) -> Result<(), Error> {
        if let Some((range, entry)) = &self.trial {
            Mark::Confirmed.write(&mut self.medium, range, *entry)?;
            self.requirements.least_counter = self.requirements.least_counter.max(entry.counter);
            self.trial = None;
        }
        Ok(())
    }

    /// The size of the largest update.
    pub fn capacity(&self) -> u32 {
        marks::capacity(&self.spare)
    }

    /// Starts an update, or starts it again. What the spare slot held is lost; the running model is not touched.
    pub fn begin(&mut self) -> Result<(), Error> {
        if self.trial.is_some() {
            return Err(Error::OnTrial);
        }
        self.receiving = None;
        // The marks go first, so that the slot stops counting before its model changes.
        self.medium.erase_unit(self.last_unit())?;
        self.receiving = Some(Receiving { len: 0, tail: Word::BLANK });
        Ok(())
    }

    /// Appends a chunk of any size, erasing as it goes and reading back what it writes. An error ends the update.
    pub fn write(&mut self, chunk: &[u8]) -> Result<(), Error> {
        let mut receiving = self.receiving.take().ok_or(Error::NotReceiving)?;
        if chunk.len() > (self.capacity() - receiving.len) as usize {
            return Err(Error::SlotTooSmall(self.capacity()));
        }
        for &byte in chunk {
            receiving.tail.set(receiving.len, byte);
            receiving.len += 1;
            if receiving.len.is_multiple_of(WORD) {
                self.append(receiving.len - WORD, &core::mem::replace(&mut receiving.tail, Word::BLANK))?;
            }
        }
        self.receiving = Some(receiving);
        Ok(())
    }

    /// Checks the update where it lies, runs its self-test in `arena`, and only then commits it.
    ///
    /// The next boot tries it. After an error, the next boot is as if the update had not come.
    pub fn finish(&mut self, arena: &mut [u8]) -> Result<(), Error> {
        let Receiving { len, tail } = self.receiving.take().ok_or(Error::NotReceiving)?;
        if !len.is_multiple_of(WORD) {
            self.append(len - len % WORD, &tail)?;
        }
        // SAFETY: the model is dropped at the end of this function, which writes only a mark, beyond `len`.
        #[allow(unsafe_code)]
        let model = Model::open(unsafe { self.medium.mapped(self.spare.start, len) }?)?;
        let counter = self.requirements.check(&model)?;
        self.requirements.run_self_tests(&model, arena)?;
        Mark::Committed.write(&mut self.medium, &self.spare, Entry { sequence: self.next_sequence, len, counter })
    }

    fn append(&mut self, position: u32, word: &Word) -> Result<(), Error> {
        let offset = self.spare.start + position;
        if offset.is_multiple_of(self.medium.erase_size()) && offset != self.last_unit() {
            self.medium.erase_unit(offset)?;
        }
        self.medium.write(offset, word)
    }

    fn last_unit(&self) -> u32 {
        self.spare.end - self.medium.erase_size()
    }
}

/// The slot's model, if it may run.
fn start<'f>(
    medium: &mut Medium<impl Flash, impl FlashMap<'f>, impl Hooks>,
    slot: &SlotState,
    entry: Entry,
    requirements: &Requirements<'_>,
) -> Result<Model<'f>, Error> {
    match (slot.is_confirmed, slot.is_tried) {
        (true, _) => {}
        (false, true) => return Err(Error::NotConfirmed),
        // Marked before it is read, so that even a crash in the checks is not repeated.
        (false, false) => Mark::Tried.write(medium, &slot.range, entry)?,
    }
    // SAFETY: if the model is returned, its slot is not the spare one, and only its marks are written.
    #[allow(unsafe_code)]
    let model = Model::open(unsafe { medium.mapped(slot.range.start, entry.len) }?)?;
    // The firmware, and with it the keys and kernels, may have changed since the commit.
    requirements.check(&model)?;
    Ok(model)
}
