//! Opens the files that a user names.

use std::path::Path;

use bytes::Bytes;
use cbm_runtime::MappedFile;

use crate::Error;

/// The file's bytes, mapped and not copied.
pub(crate) fn map(path: &Path) -> Result<Bytes, Error> {
    let file =
        MappedFile::open(path).map_err(|error| Error::Invalid(format!("cannot be read: {error}")).in_file(path))?;
    Ok(Bytes::from_owner(Mapped(file)))
}

struct Mapped(MappedFile);

impl AsRef<[u8]> for Mapped {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}
