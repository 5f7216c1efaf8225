//! What a chip can do better than portable code, or must do besides.

use cbm_runtime::format::Checksum;

/// A chip's CRC unit and data cache. The defaults suit a chip with neither.
pub trait Hooks {
    /// The usual CRC-32 of `bytes`, whose address and length are multiples of 4.
    fn checksum(&mut self, bytes: &[u8]) -> u32 {
        Checksum::of(bytes)
    }

    /// Cleans, then invalidates, the data cache for these addresses. Both numbers are multiples of 32, a Cortex-M7's
    /// line, and no line is shared with other data.
    ///
    /// It is called around reads from external flash, which may use DMA, and after the flash has been changed.
    ///
    /// An F4's flash accelerator has a data cache of its own, which an erase leaves stale. ST's HAL resets it; with a
    /// driver that does not, reset it here, by `DCRST` in `FLASH_ACR` while `DCEN` is clear.
    fn flush_cache(&mut self, address: usize, len: usize) {
        let _ = (address, len);
    }
}

/// The length of a Cortex-M7's cache line.
pub(crate) const CACHE_LINE: usize = 32;

/// CRC-32 in software, and no cache.
#[derive(Clone, Copy, Debug, Default)]
pub struct NoHooks;

impl Hooks for NoHooks {}

/// The usual CRC-32 from a unit like the STM32F1's and F4's, which takes whole words and does not reflect them.
///
/// `unit` must reset the peripheral, write each word to its data register, and then read that.
pub fn checksum_by_words(bytes: &[u8], unit: impl FnOnce(Words<'_>) -> u32) -> u32 {
    !unit(Words(bytes.as_chunks().0.iter())).reverse_bits()
}

/// The words to feed a CRC unit with.
#[derive(Clone, Debug)]
pub struct Words<'a>(core::slice::Iter<'a, [u8; 4]>);

impl Iterator for Words<'_> {
    type Item = u32;

    #[inline]
    fn next(&mut self) -> Option<u32> {
        self.0.next().map(|word| u32::from_le_bytes(*word).reverse_bits())
    }
}
