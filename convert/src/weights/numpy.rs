//! `.npy` and `.npz` files of weights.

use std::io::{self, Write};

use bytes::Bytes;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::Weights;
use super::export::Plain;
use crate::archive::Archive;
use crate::{Error, Limits, npy};

impl Weights {
    /// The array has no name of its own, so it takes the one that `numpy.savez` would give it.
    pub(crate) fn from_npy(file: Bytes) -> Result<Self, Error> {
        Ok(Self { tensors: vec![("arr_0".into(), npy::parse(file)?)], ..Self::default() })
    }

    pub(crate) fn from_npz(file: Bytes, limits: &Limits) -> Result<Self, Error> {
        let most_bytes = limits.folded_bytes.saturating_add(8 * file.len() as u64);
        let mut archive = Archive::open(file)?;
        let names = archive.names()?;
        let total =
            names.iter().try_fold(0u64, |total, name| Ok::<_, Error>(total.saturating_add(archive.size_of(name)?)))?;
        if total > most_bytes {
            return Err(Error::Invalid(format!(
                "the archive unpacks to {total} bytes, over the limit of {most_bytes} for its size; save it \
                 uncompressed, with numpy.savez"
            )));
        }
        let mut headers = npy::Headers::default();
        let read = |name: &String| {
            let array = archive.read(name).and_then(|file| npy::parse_with(&mut headers, file));
            let array = array.map_err(|error| error.within(format_args!("`{name}`")))?;
            Ok((name.strip_suffix(".npy").unwrap_or(name).to_owned(), array))
        };
        Ok(Self { tensors: names.iter().map(read).collect::<Result<_, Error>>()?, ..Self::default() })
    }
}

pub(super) fn write_npz(out: impl Write, tensors: &[Plain<'_>]) -> io::Result<()> {
    let mut zip = ZipWriter::new_stream(out);
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
    for Plain { name, ty, data } in tensors {
        zip.start_file(format!("{name}.npy"), options)?;
        npy::write(&mut zip, ty, data)?;
    }
    zip.finish()?;
    Ok(())
}
