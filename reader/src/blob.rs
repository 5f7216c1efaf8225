//! Runs of bytes in the data section.

use cbm_format::wire::BlobEntry;
use cbm_format::{Checksum, ErrorKind};

use crate::Error;
use crate::container::check_padding;

/// The data of one constant, or of several that hold the same bytes.
#[derive(Clone, Copy)]
pub struct Blob<'a> {
    pub(crate) file: &'a [u8],
    pub(crate) entry: &'a BlobEntry,
    pub(crate) alignment: u32,
}

impl<'a> Blob<'a> {
    /// Where the blob starts in the file.
    pub fn offset(&self) -> u64 {
        self.entry.offset.get()
    }

    /// The bytes, once they have matched their checksum. Each call checks them again.
    pub fn bytes(&self) -> Result<&'a [u8], Error> {
        let bytes = self.bytes_skipping_checksum();
        let padded = self.first(bytes.len() + (bytes.len().wrapping_neg() & (self.alignment as usize - 1)));
        if Checksum::of(padded) != self.entry.checksum.get() {
            return Err(Error::new(ErrorKind::DataChecksum, self.offset(), 0));
        }
        check_padding(padded.get(bytes.len()..).unwrap_or_default()).map_err(|fault| fault.locate(self.file))?;
        Ok(bytes)
    }

    /// The bytes, damaged or not.
    #[inline]
    pub fn bytes_skipping_checksum(&self) -> &'a [u8] {
        self.first(self.entry.len.get() as usize)
    }

    /// Validation put the blob and its padding inside the file, so its offset and length fit in `usize`.
    #[inline]
    fn first(&self, len: usize) -> &'a [u8] {
        self.file.get(self.offset() as usize..).and_then(|rest| rest.get(..len)).unwrap_or_default()
    }
}
