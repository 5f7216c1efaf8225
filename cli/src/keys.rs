//! Key files.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use cbm_signature::{KeyFileError, PublicKey, SigningKey};

/// Far more than any key file has, so that a wrong path is not read to its end.
const MOST_BYTES: u64 = 1 << 16;

pub(crate) fn read_private(path: &Path) -> Result<SigningKey> {
    read(path, SigningKey::from_pem)
}

pub(crate) fn read_public(paths: &[PathBuf]) -> Result<Vec<PublicKey>> {
    paths.iter().map(|path| read(path, PublicKey::from_pem)).collect()
}

fn read<K>(path: &Path, parse: fn(&str) -> Result<K, KeyFileError>) -> Result<K> {
    let mut bytes = Vec::new();
    let outcome = File::open(path).and_then(|file| file.take(MOST_BYTES).read_to_end(&mut bytes));
    outcome.with_context(|| format!("{}: cannot be read", path.display()))?;
    parse(&String::from_utf8_lossy(&bytes)).with_context(|| path.display().to_string())
}

/// Guards against swapped arguments: a lost key cannot be made again.
pub(crate) fn check_is_no_key(output: &Path) -> Result<()> {
    if output.is_file() && (read_private(output).is_ok() || read(output, PublicKey::from_pem).is_ok()) {
        bail!("{} is a key, and a key is never overwritten; choose another output", output.display());
    }
    Ok(())
}

/// Writes both files or neither, and replaces nothing.
pub(crate) fn create(key: &SigningKey, private: &Path, public: &Path) -> Result<()> {
    create_file(private, &key.to_pem(), 0o600)?;
    create_file(public, &key.public_key().to_pem(), 0o644).inspect_err(|_| drop(fs::remove_file(private)))
}

fn create_file(path: &Path, text: &str, #[cfg_attr(not(unix), allow(unused_variables))] mode: u32) -> Result<()> {
    let write = || {
        let mut builder = tempfile::Builder::new();
        builder.prefix(".cbm-");
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(mode));
        let absolute = std::path::absolute(path)?;
        let mut temporary = builder.tempfile_in(absolute.parent().unwrap_or(&absolute))?;
        temporary.write_all(text.as_bytes())?;
        temporary.as_file().sync_all()?;
        temporary.persist_noclobber(path).map(drop).map_err(|failure| failure.error)
    };
    match write() {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            bail!("{} exists, and a key is never overwritten; choose another name", path.display())
        }
        outcome => outcome.with_context(|| format!("{}: cannot be written", path.display())),
    }
}
