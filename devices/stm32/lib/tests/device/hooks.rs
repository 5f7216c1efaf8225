//! The CRC unit, and the Cortex-M7's cache.

use std::cell::RefCell;
use std::ops::Range;

use cbm_runtime::Arena;
use cbm_runtime::format::Checksum;
use cbm_stm32::{Error, ExternalFlash, Hooks, ReadFlash, Region, Slots, Trust, checksum_by_words, is_whole, stage};
use embedded_storage::nor_flash::NorFlashErrorKind;

use crate::device::{ARENA_LEN, requirements};
use crate::models::Recipe;
use crate::nor::H7;

/// An STM32F4's unit: a shift register that starts as all ones, and takes each word from its top bit down.
#[derive(Default)]
struct CrcUnit {
    words: usize,
}

impl Hooks for CrcUnit {
    fn checksum(&mut self, bytes: &[u8]) -> u32 {
        assert!(bytes.len().is_multiple_of(4) && bytes.as_ptr().addr().is_multiple_of(4));
        let shift = |register: u32, _| (register << 1) ^ if register >> 31 == 1 { 0x04C1_1DB7 } else { 0 };
        checksum_by_words(bytes, |words| {
            words.inspect(|_| self.words += 1).fold(u32::MAX, |register, word| (0..32).fold(register ^ word, shift))
        })
    }
}

#[test]
fn a_unit_that_does_not_reflect_gives_the_usual_crc_and_sees_every_byte() {
    let (file, mut unit, mut region) = (Recipe::gain(2.0).file(), CrcUnit::default(), Region::<1024>::new());
    assert_eq!(unit.checksum(&file), Checksum::of(&file));
    let model = stage(&file[..], &mut region, &mut unit).unwrap();
    unit.words = 0;
    assert!(is_whole(&model, &mut unit));
    assert_eq!(4 * unit.words, file.len() - 12);
}

#[derive(Clone, Debug, PartialEq)]
enum Event {
    Flush(Range<usize>),
    Dma(Range<usize>),
}

#[derive(Clone, Copy)]
struct Bus<'a> {
    external: &'a [u8],
    events: &'a RefCell<Vec<Event>>,
}

impl Hooks for Bus<'_> {
    fn flush_cache(&mut self, address: usize, len: usize) {
        assert!(address.is_multiple_of(32) && len.is_multiple_of(32), "part of a line is flushed");
        self.events.borrow_mut().push(Event::Flush(address..address + len));
    }
}

impl ReadFlash for Bus<'_> {
    fn read_size(&self) -> usize {
        4
    }

    fn read_at(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), NorFlashErrorKind> {
        assert!(bytes.len().is_multiple_of(4));
        self.events.borrow_mut().push(Event::Dma(bytes.as_ptr().addr()..bytes.as_ptr().addr() + bytes.len()));
        bytes.copy_from_slice(
            self.external[offset as usize..].get(..bytes.len()).ok_or(NorFlashErrorKind::OutOfBounds)?,
        );
        Ok(())
    }
}

#[test]
fn the_cache_is_flushed_around_dma_and_not_for_a_copy_by_the_processor() {
    let (file, events, mut region) = (Recipe::gain(2.0).file(), RefCell::default(), Region::<1024>::new());
    let external = [&[0xFF; 20], &file[..]].concat();
    let (mut driver, whole) = (Bus { external: &external, events: &events }, region.as_ptr_range());
    let mut hooks = driver;
    stage(&file[..], &mut region, &mut hooks).unwrap();
    assert_eq!(events.take(), []);

    region.fill(0);
    let model = stage(ExternalFlash { flash: &mut driver, offset: 20 }, &mut region, &mut hooks).unwrap();
    assert_eq!(model.bytes(), &file[..]);
    assert_eq!(events.borrow().len(), 6);
    for transfer in events.take().chunks(3) {
        let [Event::Flush(before), Event::Dma(written), Event::Flush(after)] = transfer else { panic!("{transfer:?}") };
        assert!(before == after && before.start == written.start && written.end <= before.end);
        assert!(whole.start.addr() <= before.start && before.end <= whole.end.addr());
    }

    let shares_a_line = stage(ExternalFlash { flash: &mut driver, offset: 20 }, &mut region[16..], &mut hooks);
    assert_eq!(shares_a_line.err(), Some(Error::RegionMisaligned(32)));
    let past_the_end = stage(ExternalFlash { flash: &mut driver, offset: file.len() as u32 }, &mut region, &mut hooks);
    assert_eq!(past_the_end.err(), Some(Error::Flash(NorFlashErrorKind::OutOfBounds)));
}

#[test]
fn the_cache_is_flushed_for_each_change_to_the_flash() {
    let (flash, events) = (H7::new(2), RefCell::default());
    let hooks = Bus { external: &[], events: &events };
    let (mut slots, _) = Slots::boot(&flash, &flash, hooks, flash.slots(), requirements(Trust::anyone())).unwrap();
    slots.begin().unwrap();
    slots.write(&Recipe::gain(2.0).file()).unwrap();
    slots.finish(&mut Arena::<ARENA_LEN>::new()).unwrap();
    let changed = flash.changes().into_iter().map(|range| Event::Flush(H7::BASE + range.start..H7::BASE + range.end));
    assert_eq!(events.take(), changed.collect::<Vec<_>>());
}
