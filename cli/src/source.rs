//! Tells whether a file that is being read is some other path, and whether it has changed.

use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

/// A file as it was when the command first saw it.
pub(crate) struct Source {
    path: PathBuf,
    /// `None` for a pipe, a folder, or a path that leads nowhere.
    seen: Option<Metadata>,
}

impl Source {
    pub(crate) fn new(path: &Path) -> Self {
        Self { path: path.into(), seen: fs::metadata(path).ok().filter(Metadata::is_file) }
    }

    /// Whether `path` leads to this file, by any kind of link.
    pub(crate) fn is_at(&self, path: &Path) -> bool {
        self.seen.is_some() && is_same_file(&self.path, path)
    }

    /// Writing into a mapped file changes what was already checked. Renaming another file over it does not.
    pub(crate) fn check_unchanged(&self) -> Result<()> {
        let state = |file: &Metadata| (file.len(), file.modified().ok());
        let (Some(seen), Ok(now)) = (&self.seen, fs::metadata(&self.path)) else { return Ok(()) };
        ensure!(
            identity(seen) != identity(&now) || state(seen) == state(&now),
            "{} changed while it was being read; try again, and replace a file that is in use by renaming a new one \
             over it",
            self.path.display()
        );
        Ok(())
    }
}

/// It opens neither, since that would wait on a pipe.
pub(crate) fn is_same_file(a: &Path, b: &Path) -> bool {
    let identities = [a, b].map(|path| identity(&fs::metadata(path).ok()?));
    match identities {
        [Some(a), Some(b)] => a == b,
        _ => fs::canonicalize(a).is_ok_and(|a| fs::canonicalize(b).is_ok_and(|b| a == b)),
    }
}

#[cfg(unix)]
fn identity(file: &Metadata) -> Option<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    Some((file.dev(), file.ino()))
}

#[cfg(not(unix))]
fn identity(_: &Metadata) -> Option<(u64, u64)> {
    None
}
