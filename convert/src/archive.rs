//! Zip archives: `.npz` files, and the files appended to a TFLite model.

use std::fmt::Display;
use std::io::{Cursor, Read};

use bytes::Bytes;
use cbm_runtime::format::Checksum;
use zip::{CompressionMethod, ZipArchive};

use crate::Error;

pub(crate) struct Archive {
    file: Bytes,
    zip: ZipArchive<Cursor<Bytes>>,
}

impl Archive {
    pub(crate) fn open(file: Bytes) -> Result<Self, Error> {
        Ok(Self { zip: ZipArchive::new(Cursor::new(file.clone())).map_err(damaged)?, file })
    }

    /// The archive at the end of another file, if there is one.
    pub(crate) fn appended_to(file: &Bytes) -> Result<Option<Self>, Error> {
        let has_end_record = file.last_chunk::<22>().is_some_and(|record| record.starts_with(b"PK\x05\x06"));
        has_end_record.then(|| Self::open(file.clone())).transpose()
    }

    /// The entries' names, in their order.
    pub(crate) fn names(&self) -> Result<Vec<String>, Error> {
        self.zip.file_names().map(|name| Ok(name.map_err(damaged)?.into_owned())).collect()
    }

    /// The size that an entry claims to have. [`read`](Self::read) never gives more.
    pub(crate) fn size_of(&mut self, name: &str) -> Result<u64, Error> {
        let index = self.index_of(name)?;
        Ok(self.zip.by_index_raw(index).map_err(damaged)?.size())
    }

    /// An entry's checked content. One that is not compressed is not copied.
    pub(crate) fn read(&mut self, name: &str) -> Result<Bytes, Error> {
        let index = self.index_of(name)?;
        let entry = self.zip.by_index(index).map_err(damaged)?;
        let (size, checksum) = (entry.size(), entry.crc32());
        let content = match entry.data_start() {
            Some(start) if entry.compression() == CompressionMethod::Stored => {
                let within_file = |offset: u64| offset.min(self.file.len() as u64) as usize;
                self.file.slice(within_file(start)..within_file(start.saturating_add(size)))
            }
            _ => {
                let mut content = Vec::new();
                entry.take(size).read_to_end(&mut content).map_err(damaged)?;
                content.into()
            }
        };
        if Checksum::of(&content) == checksum { Ok(content) } else { Err(damaged("an entry fails its checksum")) }
    }

    fn index_of(&self, name: &str) -> Result<usize, Error> {
        self.zip.index_for_name(name).ok_or_else(|| Error::Invalid(format!("the archive has no `{name}`")))
    }
}

pub(crate) fn damaged(cause: impl Display) -> Error {
    Error::Invalid(format!("the zip archive is damaged or cut short ({cause}); download or save it again"))
}
