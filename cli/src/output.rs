//! A file that a command is to write.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use cbm_runtime::format::MAGIC;

use crate::source::Source;

/// A path that is safe to write, and the files that its content comes from.
pub(crate) struct Output {
    pub(crate) path: PathBuf,
    sources: Vec<Source>,
}

impl Output {
    /// Finds what would go wrong with writing `path` before the work is done, and protects the files being read.
    pub(crate) fn new<'a>(path: &Path, sources: impl IntoIterator<Item = &'a PathBuf>) -> Result<Self> {
        let name = path.display();
        ensure!(!path.is_dir(), "{name} is a folder; give the name of a file to write");
        if let Some(folder) = path.parent().filter(|folder| !folder.as_os_str().is_empty() && !folder.is_dir()) {
            bail!("{name}: the folder {} does not exist; create it first", folder.display());
        }
        let sources: Vec<_> = sources.into_iter().map(|source| Source::new(source)).collect();
        let is_source = sources.iter().any(|source| source.is_at(path));
        ensure!(!is_source, "{name} is being read, and writing it would destroy it; choose another output");
        crate::keys::check_is_no_key(path)?;
        Ok(Self { path: path.into(), sources })
    }

    /// A model replaces only a model. That protects what no argument names, such as an ONNX model's side files.
    pub(crate) fn for_model<'a>(path: &Path, sources: impl IntoIterator<Item = &'a PathBuf>) -> Result<Self> {
        let output = Self::new(path, sources)?;
        if path.is_file() && !is_named_like_a_model(path) {
            let mut start = Vec::new();
            let read = File::open(path).and_then(|file| file.take(MAGIC.len() as u64).read_to_end(&mut start));
            ensure!(
                read.is_ok() && MAGIC.starts_with(&start),
                "{} is not a .cbm file, and writing it would destroy it; choose another output, or delete it first",
                path.display()
            );
        }
        Ok(output)
    }

    /// Source code or a web page never replaces a model, which is what arguments in the wrong order would ask for.
    pub(crate) fn for_text<'a>(path: &Path, sources: impl IntoIterator<Item = &'a PathBuf>) -> Result<Self> {
        let output = Self::new(path, sources)?;
        ensure!(!is_named_like_a_model(path), "{} is named like a model; choose another output", path.display());
        Ok(output)
    }

    /// Writes the file whole, from sources that have not changed, or not at all.
    pub(crate) fn save(&self, write: impl FnOnce(&mut File) -> io::Result<()>) -> Result<()> {
        let saved = cbm_writer::save_with(&self.path, |file| {
            let written = write(file);
            self.sources.iter().try_for_each(Source::check_unchanged).map_err(io::Error::other).and(written)
        });
        saved.with_context(|| format!("{}: cannot be written", self.path.display()))
    }
}

fn is_named_like_a_model(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("cbm"))
}
