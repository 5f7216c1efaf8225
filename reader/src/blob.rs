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
        let (bytes, padded) = (self.bytes_skipping_checksum(), self.padded_bytes_skipping_checksum());
        if Checksum::of(padded) != self.checksum() {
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

    /// The bytes and their padding, damaged or not, for a program that computes checksums its own way.
    #[inline]
    pub fn padded_bytes_skipping_checksum(&self) -> &'a [u8] {
        let len = self.bytes_skipping_checksum().len();
        self.first(len + (len.wrapping_neg() & (self.alignment as usize - 1)))
    }

    /// The CRC-32 that the bytes and their padding must have.
    pub fn checksum(&self) -> u32 {
        self.entry.checksum.get()
    }

    /// Validation put the blob and its padding inside the file, so its offset and length fit in `usize`.
    #[inline]
    fn first(&self, len: usize) -> &'a [u8] {
        self.file.get(self.offset() as usize..).and_then(|rest| rest.get(..len)).unwrap_or_default()
    }
}
