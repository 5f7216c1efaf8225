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
    let folder = path.parent().unwrap_or(&path);
    let fill = |file: &mut File| {
        existing.map_or(Ok(()), |existing| file.set_permissions(existing.permissions()))?;
        write(file)?;
        file.sync_all()
    };
    filled_temporary(folder, fill)?.persist(&path)?;
    // This makes the new name outlast a power cut. Some systems cannot do it, and the file is whole either way.
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
    Ok(())
}

fn filled_temporary(folder: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<tempfile::TempPath> {
    let mut names = tempfile::Builder::new();
    names.prefix(".cbm-");
    #[cfg(target_os = "linux")]
    if let Some((mut file, handle)) = nameless_file(folder) {
        use rustix::fs::{AtFlags, CWD, linkat};
        fill(&mut file)?;
        let named = names.make_in(folder, |name| Ok(linkat(CWD, &handle, CWD, name, AtFlags::SYMLINK_FOLLOW)?));
        return Ok(named?.into_temp_path());
    }
    // Opened by us, so that it gets the permissions of any new file rather than a temporary file's.
    let mut temporary = names.make_in(folder, |name| File::create_new(name))?;
    fill(temporary.as_file_mut())?;
    Ok(temporary.into_temp_path())
}

/// A file that vanishes if the process is killed, and the path by which it can be given a name.
#[cfg(target_os = "linux")]
fn nameless_file(folder: &Path) -> Option<(File, String)> {
    use rustix::fs::{Mode, OFlags, open};
    use std::os::fd::AsRawFd;
    let file = open(folder, OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC, Mode::from(0o666)).ok()?;
    let handle = format!("/proc/self/fd/{}", file.as_raw_fd());
    Path::new(&handle).exists().then(|| (file.into(), handle))
}
