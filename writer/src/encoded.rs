//! A file that is laid out and validated, but not yet written.

use std::borrow::Cow;
use std::io::{self, IoSlice, Write};
use std::mem::offset_of;
use std::path::Path;

use aligned_vec::{AVec, RuntimeAlign};
use cbm_format::limits::MAX_METADATA_BYTES;
use cbm_format::wire::{BlobEntry, Header, RecordHead, Signature};
use cbm_format::{Checksum, ErrorKind, MAGIC, RecordFlags, RecordKind, VERSION};
use zerocopy::IntoBytes;

use crate::blobs::Blobs;
use crate::{Error, save_with};

/// Bytes at an address that [`cbm_reader::Model::open`] accepts. They dereference to a slice.
pub type AlignedBytes = AVec<u8, RuntimeAlign>;

pub(crate) type Record<'a> = (RecordKind, RecordFlags, Cow<'a, [u8]>);

/// A valid file, ready to write. It holds the metadata and borrows the data.
pub struct Encoded<'a> {
    /// Everything before the data section.
    metadata: Vec<u8>,
    blobs: Blobs<'a>,
    file_len: u64,
    signature_offset: usize,
}

impl<'a> Encoded<'a> {
    /// Every offset is known before the first byte is written, so the output needs no `Seek`.
    pub(crate) fn new(records: Vec<Record<'_>>, blobs: Blobs<'a>) -> Result<Self, Error> {
        let record_len = |payload_len: usize| (size_of::<RecordHead>() + payload_len) as u64;
        let blob_record_len = match blobs.in_order.len() {
            0 => 0,
            count => record_len(count * size_of::<BlobEntry>()),
        };
        let other_records_len: u64 = records.iter().map(|(_, _, payload)| record_len(payload.len())).sum();
        let metadata_len = size_of::<Header>() as u64 + blob_record_len + other_records_len;
        if metadata_len > MAX_METADATA_BYTES.into() {
            return Err(ErrorKind::MetadataTooLarge.into());
        }

        let aligned = |len: u64| len.next_multiple_of(blobs.alignment.into());
        let (mut entries, mut file_len) = (Vec::with_capacity(blobs.in_order.len()), aligned(metadata_len));
        for &(data, checksum) in &blobs.in_order {
            let len = data.len() as u64;
            entries.push(BlobEntry { offset: file_len.into(), len: len.into(), checksum: checksum.into() });
            file_len += aligned(len);
        }
        let blob_record = (RecordKind::BLOBS, RecordFlags::MUST_UNDERSTAND, Cow::from(entries.as_bytes()));
        let blob_record = (!entries.is_empty()).then_some(blob_record);

        let header = Header {
            magic: MAGIC,
            checksum: 0.into(),
            major: VERSION.major.into(),
            minor: VERSION.minor.into(),
            header_len: (size_of::<Header>() as u32).into(),
            alignment: blobs.alignment.into(),
            metadata_len: metadata_len.into(),
            file_len: file_len.into(),
        };
        let (mut metadata, mut signature_offset) = (Vec::with_capacity(aligned(metadata_len) as usize), 0);
        metadata.extend_from_slice(header.as_bytes());
        for (kind, flags, payload) in blob_record.into_iter().chain(records) {
            metadata.extend_from_slice(RecordHead { kind, flags, len: (payload.len() as u64).into() }.as_bytes());
            if kind == RecordKind::SIGNATURE {
                signature_offset = metadata.len() + offset_of!(Signature, value);
            }
            metadata.extend_from_slice(&payload);
        }
        metadata.extend_from_slice(blobs.padding(metadata.len()));

        let mut encoded = Self { metadata, blobs, file_len, signature_offset };
        encoded.seal();
        cbm_reader::validate_metadata(&encoded.metadata)?;
        Ok(encoded)
    }

    /// The size of the file.
    pub fn file_len(&self) -> u64 {
        self.file_len
    }

    /// Streams the file to `output`, which needs no buffer of its own.
    pub fn write_to(&self, mut output: impl Write) -> io::Result<()> {
        let pieces = [&self.metadata[..]].into_iter().chain(self.data()).filter(|piece| !piece.is_empty());
        let mut pieces: Vec<IoSlice<'_>> = pieces.map(IoSlice::new).collect();
        let mut unwritten = &mut pieces[..];
        while !unwritten.is_empty() {
            // The most that one system call takes. Some writers walk all that they are given.
            match output.write_vectored(&unwritten[..unwritten.len().min(1024)]) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(written) => IoSlice::advance_slices(&mut unwritten, written),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        output.flush()
    }

    /// Writes the file to `path`, whole or not at all: see [`save_with`].
    pub fn save(&self, path: impl AsRef<Path>) -> io::Result<()> {
        save_with(path.as_ref(), |file| self.write_to(file))
    }

    /// The file, in memory.
    pub fn to_bytes(&self) -> AlignedBytes {
        let mut bytes = AlignedBytes::with_capacity(self.blobs.alignment as usize, self.file_len as usize);
        bytes.extend_from_slice(&self.metadata);
        self.data().for_each(|piece| bytes.extend_from_slice(piece));
        bytes
    }

    pub(crate) fn sign(&mut self, sign: impl FnOnce(&mut dyn Iterator<Item = &[u8]>) -> [u8; 64]) {
        let (value, metadata) = (self.signature_offset..self.signature_offset + 64, &self.metadata);
        let around = [&metadata[..MAGIC.len()], &metadata[Header::CHECKED_FROM..value.start], &metadata[value.end..]];
        let signature = sign(&mut around.into_iter().chain(self.data()));
        self.metadata[value].copy_from_slice(&signature);
        self.seal();
    }

    fn data(&self) -> impl Iterator<Item = &[u8]> {
        self.blobs.in_order.iter().flat_map(|&(data, _)| [data, self.blobs.padding(data.len())])
    }

    fn seal(&mut self) {
        let checksum = Checksum::of(&self.metadata[Header::CHECKED_FROM..]);
        self.metadata[offset_of!(Header, checksum)..Header::CHECKED_FROM].copy_from_slice(&checksum.to_le_bytes());
    }
}
