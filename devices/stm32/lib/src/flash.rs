//! Flash, through its driver and through the address space.
//!
//! Every `embedded-storage` NOR driver is a [`ReadFlash`] or a [`Flash`]. The traits exist because a driver written in
//! C tells its sizes only at run time.

use core::ops::Range;

use embedded_storage::nor_flash::{NorFlash, NorFlashError, NorFlashErrorKind, ReadNorFlash};

/// [`ReadNorFlash`], with sizes that need not be constants.
pub trait ReadFlash {
    /// What the offset and length of a read must be multiples of.
    fn read_size(&self) -> usize;

    /// Fills `bytes`. On flash with ECC, a half-written word must give an error or any bytes, but not a fault.
    fn read_at(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), NorFlashErrorKind>;
}

/// [`NorFlash`], with sizes that need not be constants. No word is written twice between erases.
pub trait Flash: ReadFlash {
    /// The size of the flash.
    fn total_size(&self) -> usize;

    /// What the offset and length of a write must be multiples of.
    fn write_size(&self) -> usize;

    /// What the ends of an erased range must be multiples of.
    fn erase_size(&self) -> usize;

    /// Programs erased words.
    fn write_at(&mut self, offset: u32, bytes: &[u8]) -> Result<(), NorFlashErrorKind>;

    /// Sets every bit of a range. An STM32L0 or L1 clears them instead, so its own flash cannot hold slots.
    fn erase_range(&mut self, range: Range<u32>) -> Result<(), NorFlashErrorKind>;
}

impl<F: ReadNorFlash> ReadFlash for F {
    fn read_size(&self) -> usize {
        F::READ_SIZE
    }

    fn read_at(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), NorFlashErrorKind> {
        self.read(offset, bytes).map_err(|error| error.kind())
    }
}

impl<F: NorFlash> Flash for F {
    fn total_size(&self) -> usize {
        self.capacity()
    }

    fn write_size(&self) -> usize {
        F::WRITE_SIZE
    }

    fn erase_size(&self) -> usize {
        F::ERASE_SIZE
    }

    fn write_at(&mut self, offset: u32, bytes: &[u8]) -> Result<(), NorFlashErrorKind> {
        self.write(offset, bytes).map_err(|error| error.kind())
    }

    fn erase_range(&mut self, range: Range<u32>) -> Result<(), NorFlashErrorKind> {
        self.erase(range.start, range.end).map_err(|error| error.kind())
    }
}

/// Where a flash lies in the address space, so that a model can run in place.
pub trait FlashMap<'f> {
    /// The address of the driver's offset 0.
    fn base_address(&self) -> usize;

    /// The bytes at these offsets.
    ///
    /// # Safety
    ///
    /// The range must lie in the flash, and must not be written or erased while the result is in use.
    #[allow(unsafe_code)]
    unsafe fn bytes(&self, range: Range<u32>) -> &'f [u8];
}

/// Flash that the processor reads like any memory.
#[derive(Clone, Copy, Debug)]
pub struct MemoryMap(*const u8);

#[allow(unsafe_code)]
impl MemoryMap {
    /// The flash whose offset 0 lies at `base`: `0x0800_0000` for a driver of all an STM32's flash.
    ///
    /// # Safety
    ///
    /// The flash that this is used with must be readable there. While a model from [`Slots::boot`](crate::Slots::boot)
    /// is in use, nothing but the `Slots` that came with it may change the slots.
    pub const unsafe fn new(base: *const u8) -> Self {
        Self(base)
    }
}

// SAFETY: it is only an address, of memory that belongs to no thread.
#[allow(unsafe_code)]
unsafe impl Send for MemoryMap {}

#[allow(unsafe_code)]
impl FlashMap<'static> for MemoryMap {
    fn base_address(&self) -> usize {
        self.0.addr()
    }

    unsafe fn bytes(&self, range: Range<u32>) -> &'static [u8] {
        // SAFETY: `new` was promised that the flash is readable, and the caller promises the range.
        unsafe { core::slice::from_raw_parts(self.0.add(range.start as usize), range.len()) }
    }
}
