//! Edits a file's bytes, to make what the writer will not: damaged files, and those of other versions.

use std::mem::offset_of;

use cbm_format::limits::MAX_ALIGNMENT;
use cbm_format::wire::{BlobEntry, Header, RecordHead, U32};
use cbm_format::{Checksum, RecordFlags, RecordKind};
use cbm_reader::{Container, Error, Model};
use cbm_writer::{AlignedBytes, Builder};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The bytes of a file, valid or not.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RawFile(pub Vec<u8>);

impl RawFile {
    /// The file that `builder` writes.
    pub fn of(builder: &Builder<'_>) -> Self {
        Self(builder.encode().expect("the model is valid").to_bytes().to_vec())
    }

    /// A copy at an address that suits any alignment.
    pub fn aligned(&self) -> AlignedBytes {
        AlignedBytes::from_slice(MAX_ALIGNMENT as usize, &self.0)
    }

    /// Opens the file and checks its data.
    pub fn verify(&self) -> Result<(), Error> {
        Model::open(&self.aligned())?.verify_data()
    }

    /// The value stored at `offset`.
    pub fn get<T: FromBytes>(&self, offset: usize) -> T {
        T::read_from_prefix(&self.0[offset..]).expect("the value lies in the file").0
    }

    /// Stores `value` at `offset`.
    pub fn set(&mut self, offset: usize, value: impl IntoBytes + Immutable) {
        value.write_to_prefix(&mut self.0[offset..]).map_err(drop).expect("the value lies in the file");
    }

    /// The header.
    pub fn header(&self) -> Header {
        self.get(0)
    }

    /// Where the head of the first record of this kind lies.
    pub fn record(&self, kind: RecordKind) -> usize {
        self.find(kind).expect("the file has such a record").0
    }

    /// Where that record's payload lies.
    pub fn payload(&self, kind: RecordKind) -> usize {
        self.record(kind) + size_of::<RecordHead>()
    }

    /// Where row `index` of the table at offset `table` lies.
    pub fn row(&self, table: usize, index: usize) -> usize {
        let word = |number: usize| self.get::<U32>(table + 4 * number).get() as usize;
        table + 4 * (1 + word(0)) + if index == 0 { 0 } else { word(index) }
    }

    /// Adds a record after the last, and gives the offset of its head.
    pub(crate) fn push_record(&mut self, kind: RecordKind, flags: RecordFlags, payload: &[u8]) -> usize {
        let head = RecordHead { kind, flags, len: (payload.len() as u64).into() };
        let end = self.header().metadata_len.get() as usize;
        self.insert_metadata(end, &[head.as_bytes(), payload].concat());
        end
    }

    /// Makes the file one of a newer minor version, whose header ends in `fields`.
    pub(crate) fn extend_header(&mut self, minor: u16, fields: &[u8]) {
        let header = self.header();
        self.insert_metadata(header.header_len.get() as usize, fields);
        self.set(
            0,
            Header { minor: minor.into(), header_len: header.header_len + fields.len() as u32, ..self.header() },
        );
        self.move_blobs();
    }

    /// Makes the checksums match the bytes, as far as the lengths still allow.
    pub fn reseal(&mut self) {
        let Ok(data_offset) = Container::new(&self.0).and_then(|container| container.data_offset()) else { return };
        let alignment = self.header().alignment.get().into();
        for at in self.blob_entries() {
            let entry: BlobEntry = self.get(at);
            let padded = || {
                let len = entry.len.get().checked_next_multiple_of(alignment)?;
                self.0.get(usize::try_from(entry.offset.get()).ok()?..)?.get(..usize::try_from(len).ok()?)
            };
            if let Some(checksum) = padded().map(Checksum::of) {
                self.set(at, BlobEntry { checksum: checksum.into(), ..entry });
            }
        }
        if let Some(checksum) = self.0.get(Header::CHECKED_FROM..data_offset as usize).map(Checksum::of) {
            self.set(offset_of!(Header, checksum), U32::new(checksum));
        }
    }

    fn find(&self, kind: RecordKind) -> Option<(usize, usize)> {
        let record = Container::new(&self.0).ok()?.records().flatten().find(|record| record.kind() == kind)?;
        Some((record.offset() as usize, record.payload().len()))
    }

    fn blob_entries(&self) -> impl Iterator<Item = usize> + use<> {
        let (head, len) = self.find(RecordKind::BLOBS).unwrap_or_default();
        let entry = move |index| head + size_of::<RecordHead>() + index * size_of::<BlobEntry>();
        (0..len / size_of::<BlobEntry>()).map(entry)
    }

    fn aligned_len(&self, len: u64) -> u64 {
        len.next_multiple_of(self.header().alignment.get().into())
    }

    fn insert_metadata(&mut self, offset: usize, bytes: &[u8]) {
        let header = self.header();
        let data = self.0.split_off(self.aligned_len(header.metadata_len.get()) as usize);
        self.0.truncate(header.metadata_len.get() as usize);
        self.0.splice(offset..offset, bytes.iter().copied());
        let metadata_len = self.0.len() as u64;
        self.0.resize(self.aligned_len(metadata_len) as usize, 0);
        self.0.extend(data);
        self.set(0, Header { metadata_len: metadata_len.into(), file_len: (self.0.len() as u64).into(), ..header });
        self.move_blobs();
    }

    fn move_blobs(&mut self) {
        let mut next = self.aligned_len(self.header().metadata_len.get());
        for at in self.blob_entries() {
            let entry = BlobEntry { offset: next.into(), ..self.get(at) };
            self.set(at, entry);
            next += self.aligned_len(entry.len.get());
        }
        self.reseal();
    }
}
