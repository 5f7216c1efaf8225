//! Drivers and hooks that are written in C.

use core::ffi::{c_int, c_void};
use core::ops::Range;

use cbm_stm32::{Flash, Hooks, NoHooks, ReadFlash};
use embedded_storage::nor_flash::NorFlashErrorKind;

use crate::arguments::input;
use crate::status::Outcome;

/// A NOR flash driver. Each function returns 0 for success. Staging needs only `read` and `read_size`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct cbm_flash {
    /// Passed to each function.
    pub context: *mut c_void,
    /// Where the processor sees offset 0. Slots need it, since their models run in place.
    pub base: *const c_void,
    /// The size of the flash.
    pub total_size: usize,
    /// What the offset and length of a read must be multiples of.
    pub read_size: usize,
    /// Likewise for a write.
    pub write_size: usize,
    /// The size of each sector in the slots.
    pub erase_size: usize,
    /// On flash with ECC, a half-written word must give an error or any bytes, but not a fault.
    pub read: Option<unsafe extern "C" fn(context: *mut c_void, offset: u32, bytes: *mut u8, length: usize) -> c_int>,
    /// Gets 32 bytes, aligned to 4, for a place that has not been written since it was erased.
    pub write:
        Option<unsafe extern "C" fn(context: *mut c_void, offset: u32, bytes: *const u8, length: usize) -> c_int>,
    /// Gets one sector.
    pub erase: Option<unsafe extern "C" fn(context: *mut c_void, offset: u32, length: usize) -> c_int>,
}

/// A chip's CRC unit and data cache. Either function may be null, and so may a pointer to this struct.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct cbm_hooks {
    /// Passed to each function.
    pub context: *mut c_void,
    /// Gives zlib's CRC-32 of the words' bytes.
    pub checksum: Option<unsafe extern "C" fn(context: *mut c_void, words: *const u32, count: usize) -> u32>,
    /// Cleans, then invalidates, whole 32-byte lines of the data cache.
    pub flush_cache: Option<unsafe extern "C" fn(context: *mut c_void, address: usize, length: usize)>,
}

impl cbm_hooks {
    pub(crate) unsafe fn or_none(hooks: *const Self) -> Outcome<Self> {
        if hooks.is_null() {
            return Ok(Self { context: core::ptr::null_mut(), checksum: None, flush_cache: None });
        }
        // SAFETY: the crate's contract.
        unsafe { input(hooks) }.copied()
    }
}

impl Hooks for cbm_hooks {
    fn checksum(&mut self, bytes: &[u8]) -> u32 {
        match self.checksum {
            // SAFETY: the caller of the library gave this function, and `Hooks` is given only whole, aligned words.
            Some(checksum) => unsafe { checksum(self.context, bytes.as_ptr().cast(), bytes.len() / 4) },
            None => NoHooks.checksum(bytes),
        }
    }

    fn flush_cache(&mut self, address: usize, len: usize) {
        if let Some(flush_cache) = self.flush_cache {
            // SAFETY: the caller of the library gave this function.
            unsafe { flush_cache(self.context, address, len) }
        }
    }
}

fn succeeded(returned: Option<c_int>) -> Result<(), NorFlashErrorKind> {
    if returned == Some(0) { Ok(()) } else { Err(NorFlashErrorKind::Other) }
}

impl ReadFlash for cbm_flash {
    fn read_size(&self) -> usize {
        self.read_size
    }

    fn read_at(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), NorFlashErrorKind> {
        // SAFETY: the caller of the library gave this function, and it gets a whole slice.
        succeeded(self.read.map(|read| unsafe { read(self.context, offset, bytes.as_mut_ptr(), bytes.len()) }))
    }
}

impl Flash for cbm_flash {
    fn total_size(&self) -> usize {
        self.total_size
    }

    fn write_size(&self) -> usize {
        self.write_size
    }

    fn erase_size(&self) -> usize {
        self.erase_size
    }

    fn write_at(&mut self, offset: u32, bytes: &[u8]) -> Result<(), NorFlashErrorKind> {
        // SAFETY: the caller of the library gave this function, and it gets a whole slice.
        succeeded(self.write.map(|write| unsafe { write(self.context, offset, bytes.as_ptr(), bytes.len()) }))
    }

    fn erase_range(&mut self, range: Range<u32>) -> Result<(), NorFlashErrorKind> {
        // SAFETY: the caller of the library gave this function.
        succeeded(self.erase.map(|erase| unsafe { erase(self.context, range.start, range.len()) }))
    }
}
