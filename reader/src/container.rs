//! The outer layer of a file: its header and its records.

use core::mem::offset_of;

use cbm_format::limits::{MAX_ALIGNMENT, MAX_METADATA_BYTES, MIN_ALIGNMENT};
use cbm_format::wire::{Header, RecordHead};
use cbm_format::{Checksum, ErrorKind, MAGIC, RecordFlags, RecordKind, VERSION, Version};
use zerocopy::FromBytes;

use crate::Error;
use crate::error::{Checked, Fault, ensure, offset_in};

/// Bytes that start with a header of a known major version. Nothing else about them has been checked.
#[derive(Clone, Copy)]
pub struct Container<'a> {
    pub(crate) bytes: &'a [u8],
    header: &'a Header,
}

impl<'a> Container<'a> {
    /// Reads the header.
    pub fn new(bytes: &'a [u8]) -> Result<Self, Error> {
        if let Some(wrong) = bytes.iter().zip(MAGIC).position(|(&found, magic)| found != magic) {
            let was_cbm = matches!(bytes, [_, b'C', b'B', b'M', ..]);
            let kind = if was_cbm { ErrorKind::TextModeDamage } else { ErrorKind::NotCbm };
            return Err(Error::new(kind, wrong as u64, 0));
        }
        let (header, _) = Header::ref_from_prefix(bytes).map_err(|_| truncated(bytes, size_of::<Header>() as u64))?;
        let container = Self { bytes, header };
        if header.major.get() != VERSION.major {
            return Err(Error::version(offset_of!(Header, major) as u64, container.version()));
        }
        Ok(container)
    }

    /// The header, as stored.
    pub fn header(&self) -> &'a Header {
        self.header
    }

    /// The format version.
    pub fn version(&self) -> Version {
        Version { major: self.header.major.get(), minor: self.header.minor.get() }
    }

    /// Where the header says that the data section starts, if its lengths and alignment make sense.
    pub fn data_offset(&self) -> Result<u32, Error> {
        self.check_lengths().map_err(|fault| fault.locate(self.bytes))
    }

    /// The records in order. An error is the last item.
    pub fn records(&self) -> Records<'a> {
        let end = usize::try_from(self.header.metadata_len.get()).unwrap_or(usize::MAX).min(self.bytes.len());
        let start = (self.header.header_len.get() as usize).max(size_of::<Header>());
        Records { file: self.bytes, rest: self.bytes.get(start..end).unwrap_or_default() }
    }

    /// Checks the header's lengths, its checksum and the padding after the records. Gives where that ends.
    pub(crate) fn check_frame(&self) -> Checked<u32> {
        let data_offset = self.check_lengths()?;
        let end = self.bytes.get(self.bytes.len()..).unwrap_or_default();
        let metadata = self.bytes.get(..data_offset as usize).ok_or(Fault::new(ErrorKind::Truncated, end))?;
        let checksum = Checksum::of(metadata.get(Header::CHECKED_FROM..).unwrap_or_default());
        ensure(checksum == self.header.checksum.get(), ErrorKind::MetadataChecksum, &self.header.checksum)?;
        check_padding(metadata.get(self.header.metadata_len.get() as usize..).unwrap_or_default())?;
        Ok(data_offset)
    }

    /// Turns a fault in this file into an error.
    pub(crate) fn locate(&self, fault: Fault) -> Error {
        match fault.kind {
            ErrorKind::Truncated => truncated(self.bytes, self.header.file_len.get()),
            _ => fault.locate(self.bytes),
        }
    }

    fn check_lengths(&self) -> Checked<u32> {
        use ErrorKind::{BadHeader, MetadataTooLarge};
        let Header { header_len, alignment, metadata_len, file_len, .. } = self.header;
        let is_allowed =
            alignment.get().is_power_of_two() && (MIN_ALIGNMENT..=MAX_ALIGNMENT).contains(&alignment.get());
        ensure(is_allowed, BadHeader, alignment)?;
        ensure(header_len.get() as usize >= size_of::<Header>(), BadHeader, header_len)?;
        ensure((header_len.get().into()..=file_len.get()).contains(&metadata_len.get()), BadHeader, metadata_len)?;
        ensure(metadata_len.get() <= MAX_METADATA_BYTES.into(), MetadataTooLarge, metadata_len)?;
        let mask = alignment.get() - 1;
        ensure(file_len.get() & u64::from(mask) == 0, BadHeader, file_len)?;
        Ok((metadata_len.get() as u32 + mask) & !mask)
    }
}

pub(crate) fn truncated(bytes: &[u8], needed: u64) -> Error {
    Error::new(ErrorKind::Truncated, bytes.len() as u64, needed)
}

pub(crate) fn check_padding(padding: &[u8]) -> Checked {
    padding.iter().try_for_each(|byte| ensure(*byte == 0, ErrorKind::NonZeroPadding, byte))
}

/// One record, of a known kind or not.
#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    pub(crate) head: &'a RecordHead,
    offset: usize,
    payload: &'a [u8],
}

impl<'a> Record<'a> {
    /// What the payload holds.
    pub fn kind(&self) -> RecordKind {
        self.head.kind
    }

    /// What to do with it if the kind is unknown.
    pub fn flags(&self) -> RecordFlags {
        self.head.flags
    }

    /// Where its head starts in the file.
    pub fn offset(&self) -> u64 {
        self.offset as u64
    }

    /// The bytes after its head.
    pub fn payload(&self) -> &'a [u8] {
        self.payload
    }
}

/// Walks the records of a [`Container`].
#[derive(Clone)]
pub struct Records<'a> {
    file: &'a [u8],
    rest: &'a [u8],
}

impl<'a> Records<'a> {
    pub(crate) fn try_next(&mut self) -> Checked<Option<Record<'a>>> {
        let bytes = core::mem::take(&mut self.rest);
        if bytes.is_empty() {
            return Ok(None);
        }
        let overrun = Fault::new(ErrorKind::RecordOverrun, bytes);
        let (head, body) = RecordHead::ref_from_prefix(bytes).map_err(|_| overrun)?;
        let len = usize::try_from(head.len.get()).map_err(|_| overrun)?;
        let (payload, rest) = body.split_at_checked(len).ok_or(overrun)?;
        self.rest = rest;
        Ok(Some(Record { head, offset: offset_in(self.file, head), payload }))
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Result<Record<'a>, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        self.try_next().map_err(|fault| fault.locate(self.file)).transpose()
    }
}
