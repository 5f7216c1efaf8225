//! A folder with one file for each sample.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use cbm_vision::Photo;
use walkdir::{DirEntry, WalkDir};

use super::{Input, Progress, require_finite};
use crate::{Error, Sample, npy};

pub(super) struct Folder(Vec<PathBuf>);

impl Folder {
    /// Takes the images at any depth, or the `.npy` files if there are none, in the order of their paths.
    pub(super) fn open(
        folder: &Path,
        input: &Input,
        progress: &Progress,
        notes: &mut Vec<String>,
    ) -> Result<Self, Error> {
        let is_visible =
            |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
        let (mut images, mut arrays, mut skipped) = (Vec::new(), Vec::new(), Vec::new());
        for entry in WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_visible) {
            match entry {
                Ok(entry) if entry.file_type().is_file() => match start_of(entry.path()) {
                    start if Photo::is_image(&start) => images.push(entry.into_path()),
                    start if start.starts_with(npy::MAGIC) => arrays.push(entry.into_path()),
                    _ => skipped.push(entry.into_path()),
                },
                Ok(_) => {}
                Err(error) if error.depth() == 0 => return Err(Error::Invalid(error.to_string())),
                Err(error) => skipped.extend(error.path().map(Path::to_owned)),
            }
        }
        let (mut files, damaged): (Vec<_>, Vec<_>) =
            progress.over("Reading images", images.into_iter()).partition(|path| Sample::read(path).is_ok());
        skipped.extend(damaged);
        if files.is_empty() {
            files = arrays;
        } else {
            input.image.resolve(&input.ty).map_err(|error| error.in_file(folder))?;
            skipped.extend(arrays);
        }
        if files.is_empty() {
            let cause = "the folder has no samples; put JPEG, PNG or BMP images in it, or a .npy file for each sample";
            return Err(Error::Invalid(cause.into()).in_file(folder));
        }
        notes.extend(skipping(folder, &skipped));
        Ok(Self(files))
    }

    pub(super) fn count(&self) -> usize {
        self.0.len()
    }

    pub(super) fn read(&self, index: usize, input: &Input) -> Result<Vec<u8>, Error> {
        let path = &self.0[index];
        let fitted = Sample::read(path)?.fit(&input.ty, &input.image);
        fitted.and_then(|(bytes, _)| require_finite(bytes, &input.ty)).map_err(|error| error.in_file(path))
    }
}

/// Enough of a file to tell its kind; nothing if it cannot be read.
fn start_of(path: &Path) -> Vec<u8> {
    let mut start = Vec::new();
    File::open(path).and_then(|file| file.take(32).read_to_end(&mut start)).map(|_| start).unwrap_or_default()
}

fn skipping(folder: &Path, skipped: &[PathBuf]) -> Option<String> {
    const NAMED: usize = 3;
    let name = |path: &PathBuf| path.strip_prefix(folder).unwrap_or(path).display().to_string();
    let mut names = skipped.iter().take(NAMED).map(name).collect::<Vec<_>>().join(", ");
    if skipped.len() > NAMED {
        names += &format!(" and {} more", skipped.len() - NAMED);
    }
    let folder = folder.display();
    (!skipped.is_empty()).then(|| format!("{folder}: skipping what is no readable JPEG, PNG or BMP image: {names}"))
}
