//! Where a model is staged from.

use cbm_runtime::format::limits::MIN_ALIGNMENT;

use super::check_alignment;
use crate::hooks::CACHE_LINE;
use crate::{Error, Hooks, ReadFlash};

/// Something that starts with a model: a slice of memory-mapped flash, or an [`ExternalFlash`].
pub trait Source {
    /// Copies at least the first `len` bytes to the start of `region`, where the processor must then see them.
    fn copy_start(&mut self, len: usize, region: &mut [u8], hooks: &mut impl Hooks) -> Result<(), Error>;
}

/// The processor does the copying, so the cache needs no care.
impl Source for &[u8] {
    fn copy_start(&mut self, len: usize, region: &mut [u8], _: &mut impl Hooks) -> Result<(), Error> {
        check_alignment(region, MIN_ALIGNMENT as usize)?;
        let Some(bytes) = self.get(..len) else {
            // The reader can say what is wrong with a file that ends early.
            return Err(cbm_runtime::Model::open_prefix(self).err().map_or(Error::BadCopy, Error::from));
        };
        start_of(region, len)?.copy_from_slice(bytes);
        Ok(())
    }
}

/// A model in flash that is not memory-mapped.
///
/// The driver may use DMA, so the region must be aligned to 32 bytes and hold the file rounded up to that.
#[derive(Debug)]
pub struct ExternalFlash<'d, F> {
    /// The driver.
    pub flash: &'d mut F,
    /// Where the model starts.
    pub offset: u32,
}

impl<F: ReadFlash> Source for ExternalFlash<'_, F> {
    fn copy_start(&mut self, len: usize, region: &mut [u8], hooks: &mut impl Hooks) -> Result<(), Error> {
        check_alignment(region, CACHE_LINE)?;
        let round_up = |len: usize, unit: usize| len.checked_next_multiple_of(unit.max(1)).unwrap_or(usize::MAX);
        let read_len = round_up(len, self.flash.read_size());
        let lines = start_of(region, round_up(read_len, CACHE_LINE))?;
        // Before, so that no dirty line is evicted over what DMA wrote; after, for lines that were fetched meanwhile.
        hooks.flush_cache(lines.as_ptr().addr(), lines.len());
        let outcome = self.flash.read_at(self.offset, start_of(lines, read_len)?);
        hooks.flush_cache(lines.as_ptr().addr(), lines.len());
        Ok(outcome?)
    }
}

fn start_of(region: &mut [u8], needed: usize) -> Result<&mut [u8], Error> {
    let given = region.len();
    region.get_mut(..needed).ok_or(Error::RegionTooSmall { needed, given })
}
