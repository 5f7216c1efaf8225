//! A NOR flash that holds its user to the rules, and whose power can be cut in the middle of any operation.

use std::cell::RefCell;
use std::ops::Range;

use cbm_stm32::FlashMap;
use cbm_writer::AlignedBytes;
use embedded_storage::nor_flash::{
    ErrorType, NorFlash, NorFlashErrorKind, ReadNorFlash, check_erase, check_read, check_write,
};

/// The 128 KiB sectors of an STM32F4, programmed 32 bits at a time.
pub(crate) type F4 = Nor<4, { 128 * 1024 }, false>;
/// Its first four sectors.
pub(crate) type F4Small = Nor<4, { 16 * 1024 }, false>;
/// An STM32H7, whose torn words fail their ECC.
pub(crate) type H7 = Nor<32, { 128 * 1024 }, true>;

/// How much of an operation has happened when the power goes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Tear {
    Nothing,
    /// No bit reads differently, but the cells are no longer fit to be programmed.
    Invisible,
    /// All but this many bytes at the end.
    AllBut(usize),
    /// Only this many bytes at the end.
    OnlyLast(usize),
    /// Some of the bits, everywhere.
    SomeBits,
    /// Every bit reads as it should, but an erase is too shallow to program on.
    Shallow,
    Everything,
}

impl Tear {
    /// The lengths fall inside a word, and between the marks at the end of a slot.
    pub(crate) const ALL: [Self; 11] = [
        Self::Nothing,
        Self::Invisible,
        Self::AllBut(2),
        Self::AllBut(16),
        Self::AllBut(64),
        Self::OnlyLast(16),
        Self::OnlyLast(32),
        Self::OnlyLast(64),
        Self::SomeBits,
        Self::Shallow,
        Self::Everything,
    ];
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Cell {
    Erased,
    Programmed,
    /// It reads as it did before a cut, but programming it gives noise.
    Weak,
    Torn,
}

#[derive(Clone)]
struct State {
    bytes: Vec<u8>,
    cells: Vec<Cell>,
    /// How many more writes and erases succeed, and what becomes of the next.
    cut: Option<(usize, Tear)>,
    is_off: bool,
    /// A byte whose lowest bit cannot be programmed.
    worn: Option<usize>,
    /// What has been written or erased, in order.
    changes: Vec<Range<usize>>,
    noise: u32,
}

/// A shared reference to it is both the driver and the memory map.
pub(crate) struct Nor<const WRITE: usize, const ERASE: usize, const HAS_ECC: bool> {
    state: RefCell<State>,
    /// Keeps alive what has been mapped.
    views: RefCell<Vec<AlignedBytes>>,
}

impl<const WRITE: usize, const ERASE: usize, const HAS_ECC: bool> Nor<WRITE, ERASE, HAS_ECC> {
    pub(crate) const BASE: usize = 0x0800_0000;

    /// Sectors full of something else, so that no erase can be left out.
    pub(crate) fn new(sectors: usize) -> Self {
        let (bytes, cells) = (vec![0x5A; sectors * ERASE], vec![Cell::Programmed; sectors * ERASE / WRITE]);
        Self::with(State { bytes, cells, cut: None, is_off: false, worn: None, changes: Vec::new(), noise: 1 })
    }

    fn with(state: State) -> Self {
        Self { state: RefCell::new(state), views: RefCell::default() }
    }

    /// A copy with the power on.
    pub(crate) fn restarted(&self) -> Self {
        Self::with(State { cut: None, is_off: false, changes: Vec::new(), ..self.state.borrow().clone() })
    }

    pub(crate) fn cut_after(self, operations: usize, tear: Tear) -> Self {
        self.state.borrow_mut().cut = Some((operations, tear));
        self
    }

    pub(crate) fn is_off(&self) -> bool {
        self.state.borrow().is_off
    }

    pub(crate) fn changes(&self) -> Vec<Range<usize>> {
        self.state.borrow().changes.clone()
    }

    pub(crate) fn wear_out(&self, offset: usize) {
        self.state.borrow_mut().worn = Some(offset);
    }

    pub(crate) fn flip_bit(&self, offset: usize) {
        self.state.borrow_mut().bytes[offset] ^= 1;
    }

    /// Its two halves.
    pub(crate) fn slots(&self) -> [Range<u32>; 2] {
        let len = self.state.borrow().bytes.len() as u32;
        [0..len / 2, len / 2..len]
    }

    /// Programs `data`, or erases if there is none.
    fn operate(&self, range: Range<usize>, data: Option<&[u8]>) -> Result<(), NorFlashErrorKind> {
        let state = &mut *self.state.borrow_mut();
        if state.is_off {
            return Err(NorFlashErrorKind::Other);
        }
        let tear = state.cut.filter(|cut| cut.0 == state.changes.len()).map(|cut| cut.1);
        state.is_off = tear.is_some();
        state.changes.push(range.clone());

        let len = range.len();
        let done = match tear {
            None | Some(Tear::Everything | Tear::Shallow) => 0..len,
            Some(Tear::AllBut(rest)) => 0..len.saturating_sub(rest),
            Some(Tear::OnlyLast(last)) => len.saturating_sub(last)..len,
            Some(Tear::Nothing | Tear::Invisible | Tear::SomeBits) => 0..0,
        };
        if data.is_none() && tear.is_none() {
            state.bytes[range.clone()].fill(0xFF);
            state.cells[range.start / WRITE..range.end / WRITE].fill(Cell::Erased);
            return Ok(());
        }
        for start in (0..len).step_by(WRITE) {
            let cell = &mut state.cells[(range.start + start) / WRITE];
            let word = &mut state.bytes[range.start + start..][..WRITE];
            let may_be_programmed = *cell == Cell::Erased || (*cell != Cell::Programmed && *word == [0xFF; WRITE]);
            assert!(data.is_none() || may_be_programmed, "{:#x} is written twice", range.start + start);

            let is_noisy = tear == Some(Tear::SomeBits) || (data.is_some() && *cell != Cell::Erased);
            let mut reached = 0;
            for (at, byte) in (start..).zip(word) {
                state.noise = state.noise.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
                let bits = if is_noisy { (state.noise >> 24) as u8 } else { 0xFF * u8::from(done.contains(&at)) };
                let stuck = u8::from(state.worn == Some(range.start + at));
                *byte = data.map_or(*byte | bits, |data| *byte & (data[at] | !bits | stuck));
                reached += usize::from(done.contains(&at));
            }
            *cell = match (reached, data) {
                _ if is_noisy || (1..WRITE).contains(&reached) => Cell::Torn,
                (0, _) if tear == Some(Tear::Invisible) && *cell == Cell::Erased => Cell::Weak,
                (0, _) => *cell,
                (_, Some(_)) => Cell::Programmed,
                (_, None) if tear == Some(Tear::Shallow) => Cell::Weak,
                (_, None) => Cell::Erased,
            };
        }
        if state.is_off { Err(NorFlashErrorKind::Other) } else { Ok(()) }
    }

    /// Nothing, where the ECC fails.
    fn contents(&self, range: Range<usize>) -> Option<Vec<u8>> {
        let state = self.state.borrow();
        let is_torn = state.cells[range.start / WRITE..range.end.div_ceil(WRITE)].contains(&Cell::Torn);
        (!(HAS_ECC && is_torn)).then(|| state.bytes[range].to_vec())
    }
}

impl<const WRITE: usize, const ERASE: usize, const HAS_ECC: bool> ErrorType for &Nor<WRITE, ERASE, HAS_ECC> {
    type Error = NorFlashErrorKind;
}

impl<const WRITE: usize, const ERASE: usize, const HAS_ECC: bool> ReadNorFlash for &Nor<WRITE, ERASE, HAS_ECC> {
    const READ_SIZE: usize = 1;

    fn read(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), Self::Error> {
        check_read(self, offset, bytes.len())?;
        let contents = self.contents(offset as usize..offset as usize + bytes.len()).filter(|_| !self.is_off());
        bytes.copy_from_slice(&contents.ok_or(NorFlashErrorKind::Other)?);
        Ok(())
    }

    fn capacity(&self) -> usize {
        self.state.borrow().bytes.len()
    }
}

impl<const WRITE: usize, const ERASE: usize, const HAS_ECC: bool> NorFlash for &Nor<WRITE, ERASE, HAS_ECC> {
    const WRITE_SIZE: usize = WRITE;
    const ERASE_SIZE: usize = ERASE;

    fn erase(&mut self, from: u32, to: u32) -> Result<(), Self::Error> {
        check_erase(self, from, to).expect("an erase is of whole sectors");
        self.operate(from as usize..to as usize, None)
    }

    fn write(&mut self, offset: u32, bytes: &[u8]) -> Result<(), Self::Error> {
        check_write(self, offset, bytes.len()).expect("a write is of whole words");
        self.operate(offset as usize..offset as usize + bytes.len(), Some(bytes))
    }
}

#[allow(unsafe_code)]
impl<'f, const WRITE: usize, const ERASE: usize, const HAS_ECC: bool> FlashMap<'f> for &'f Nor<WRITE, ERASE, HAS_ECC> {
    fn base_address(&self) -> usize {
        Nor::<WRITE, ERASE, HAS_ECC>::BASE
    }

    unsafe fn bytes(&self, range: Range<u32>) -> &'f [u8] {
        let contents =
            self.contents(range.start as usize..range.end as usize).expect("a bus fault: a torn word is loaded");
        let view = AlignedBytes::from_slice(4096, &contents);
        // SAFETY: the heap block does not move or change, and `views` keeps it for as long as the flash lives.
        let bytes = unsafe { std::slice::from_raw_parts(view.as_ptr(), view.len()) };
        self.views.borrow_mut().push(view);
        bytes
    }
}
