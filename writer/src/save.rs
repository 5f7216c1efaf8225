//! Replaces a file in one step.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::path::Path;

/// Lets `write` fill a temporary file, syncs it, and renames it to `path`.
///
/// A failure or a crash leaves the old file as it was, and a program that has the old one mapped keeps running.
/// A link is followed, and a device or pipe is written to directly.
pub fn save_with(path: &Path, write: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
    let existing = fs::metadata(path).ok();
    if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
        return write(&mut OpenOptions::new().write(true).open(path)?);
    }
    let path = if existing.is_some() { fs::canonicalize(path)? } else { std::path::absolute(path)? };
    // Opened by us, so that it gets the permissions of any new file rather than a temporary file's.
    let mut temporary = tempfile::Builder::new()
        .prefix(".cbm-")
        .make_in(path.parent().unwrap_or(&path), |temporary| File::create_new(temporary))?;
    if let Some(existing) = existing {
        temporary.as_file().set_permissions(existing.permissions())?;
    }
    write(temporary.as_file_mut())?;
    temporary.as_file().sync_all()?;
    temporary.persist(&path).map(drop).map_err(|failure| failure.error)
}
