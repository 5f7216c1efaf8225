//! Where frames come from.

use std::io::{self, Read};
#[cfg(feature = "images")]
use std::path::{Path, PathBuf};

#[cfg(feature = "images")]
use cbm_runtime::MappedFile;
#[cfg(feature = "images")]
use cbm_vision::Photo;
use cbm_vision::{Frame, FrameFormat};

use crate::Result;

pub(crate) enum Source {
    /// Frames of this format on standard input.
    Raw(FrameFormat),
    #[cfg(feature = "images")]
    ImageFiles(Vec<PathBuf>),
    /// Image files, one after another, on standard input.
    #[cfg(feature = "images")]
    ImageStream,
}

/// A frame that owns its pixels.
pub(crate) enum Picture {
    Raw(FrameFormat, Vec<u8>),
    #[cfg(feature = "images")]
    Decoded(Photo),
}

impl Picture {
    pub(crate) fn frame(&self) -> Result<Frame<'_>> {
        match self {
            Self::Raw(format, bytes) => Ok(Frame::new(*format, bytes)?),
            #[cfg(feature = "images")]
            Self::Decoded(photo) => Ok(photo.frame()),
        }
    }
}

impl Source {
    /// Frame number `index`, unless the last has been read. A raw frame takes over the memory of a `spent` one.
    pub(crate) fn read(&self, index: usize, spent: Option<Picture>) -> Result<Option<Picture>> {
        let from_stdin = match self {
            Self::Raw(format) => read_raw(*format, spent),
            #[cfg(feature = "images")]
            Self::ImageFiles(paths) => {
                let Some(path) = paths.get(index) else { return Ok(None) };
                return read_image(path).map(Some).map_err(|error| format!("{}: {error}", path.display()).into());
            }
            #[cfg(feature = "images")]
            Self::ImageStream => {
                Photo::read(io::stdin().lock()).map(|photo| photo.map(Picture::Decoded)).map_err(Into::into)
            }
        };
        match from_stdin {
            Ok(None) if index == 0 => Err("standard input is empty; check the program that feeds it".into()),
            result => result.map_err(|error| format!("standard input, frame {index}: {error}").into()),
        }
    }
}

#[cfg(feature = "images")]
fn read_image(path: &Path) -> Result<Picture> {
    Ok(Picture::Decoded(Photo::decode(&MappedFile::open(path)?)?))
}

fn read_raw(format: FrameFormat, spent: Option<Picture>) -> Result<Option<Picture>> {
    let mut bytes = if let Some(Picture::Raw(_, bytes)) = spent { bytes } else { Vec::new() };
    let needed = format.frame_len();
    bytes.clear();
    bytes.try_reserve_exact(needed)?;
    match io::stdin().lock().take(needed as u64).read_to_end(&mut bytes)? {
        0 => Ok(None),
        given if given == needed => Ok(Some(Picture::Raw(format, bytes))),
        given => {
            Err(format!("it ends after {given} of {needed} bytes; check --raw, --size, --stride and --rows").into())
        }
    }
}
