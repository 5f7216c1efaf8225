//! The files that a command reads and writes, with errors that name them.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use cbm_runtime::reader::{self, ErrorKind, Graph};
use cbm_runtime::{HeapArena, MappedFile, Model, Session};

/// A mapped file that should be a model.
pub(crate) struct ModelFile {
    pub(crate) path: PathBuf,
    pub(crate) bytes: MappedFile,
}

impl ModelFile {
    pub(crate) fn map(path: &Path) -> Result<Self> {
        let bytes = MappedFile::open(path).with_context(|| format!("{}: cannot be read", path.display()))?;
        Ok(Self { path: path.into(), bytes })
    }

    pub(crate) fn open(&self) -> Result<Model<'_>> {
        Model::open(&self.bytes).map_err(|error| self.refusal(error))
    }

    /// The graph with this name, or else the only one.
    pub(crate) fn graph<'m>(&self, model: &'m Model<'_>, name: Option<&str>) -> Result<Graph<'m>> {
        name.map_or(model.only_graph(), |name| model.graph_named(name)).ok_or_else(|| {
            let names: Vec<_> = model.graphs().map(|graph| graph.name()).collect();
            self.error(match name {
                _ if names.is_empty() => "the file holds weights but no graph; convert an ONNX or TFLite model".into(),
                Some(name) => format!("no graph is called `{name}`; there is `{}`", names.join("`, `")),
                None => format!("there are several graphs; choose one with --graph: `{}`", names.join("`, `")),
            })
        })
    }

    pub(crate) fn arena(&self, graph: Graph<'_>) -> Result<HeapArena> {
        let len = graph.arena_len();
        HeapArena::new(len).map_err(|cause| self.error(format!("its arena of {len} bytes cannot be had: {cause}")))
    }

    pub(crate) fn session<'m>(&self, graph: Graph<'m>, arena: &'m mut HeapArena) -> Result<Session<'m>> {
        Session::new(graph, arena).map_err(|error| match error {
            cbm_runtime::Error::Model(error) => self.refusal(error),
            error => self.error(error),
        })
    }

    /// The reader's cause and offset, with a remedy.
    pub(crate) fn refusal(&self, error: reader::Error) -> anyhow::Error {
        self.error(format!("{error}; {}", self.remedy(error)))
    }

    pub(crate) fn remedy(&self, error: reader::Error) -> &'static str {
        let mishap = cbm_convert::download_mishap(&self.bytes);
        mishap
            .filter(|_| matches!(error.kind(), ErrorKind::NotCbm | ErrorKind::Truncated))
            .unwrap_or(error.kind().remedy())
    }

    pub(crate) fn error(&self, message: impl std::fmt::Display) -> anyhow::Error {
        anyhow!("{}: {message}", self.path.display())
    }
}

/// Finds what would go wrong with writing `output` before the work is done, and protects the files being read.
pub(crate) fn check_output<'a>(output: &Path, sources: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
    let name = output.display();
    ensure!(!output.is_dir(), "{name} is a folder; give the name of a file to write");
    if let Some(folder) = output.parent().filter(|folder| !folder.as_os_str().is_empty() && !folder.is_dir()) {
        bail!("{name}: the folder {} does not exist; create it first", folder.display());
    }
    if let Ok(output) = fs::canonicalize(output) {
        let is_source = sources.into_iter().any(|source| fs::canonicalize(source).is_ok_and(|source| source == output));
        ensure!(!is_source, "{name} is being read, and writing it would destroy it; choose another output");
    }
    crate::keys::check_is_no_key(output)
}

/// A file's name, less its folder and extension.
pub(crate) fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

/// Writes a file whole or not at all.
pub(crate) fn save(path: &Path, write: impl FnOnce(&mut File) -> io::Result<()>) -> Result<()> {
    cbm_writer::save_with(path, write).with_context(|| format!("{}: cannot be written", path.display()))
}
