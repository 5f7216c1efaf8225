//! The models that a command reads, with errors that name them.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use cbm_convert::Cost;
use cbm_runtime::reader::{self, ErrorKind, Graph};
use cbm_runtime::{HeapArena, MappedFile, Model, Session};

use crate::flags::CostFlag;
use crate::source::Source;

/// A mapped file that should be a model.
pub(crate) struct ModelFile {
    pub(crate) path: PathBuf,
    pub(crate) bytes: MappedFile,
    source: Source,
}

impl ModelFile {
    pub(crate) fn map(path: &Path) -> Result<Self> {
        let source = Source::new(path);
        let bytes = MappedFile::open(path).with_context(|| format!("{}: cannot be read", path.display()))?;
        Ok(Self { path: path.into(), bytes, source })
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

    /// To be called before a result is shown.
    pub(crate) fn check_unchanged(&self) -> Result<()> {
        self.source.check_unchanged()
    }

    pub(crate) fn check_cost<'m>(&self, graphs: impl IntoIterator<Item = Graph<'m>>, flag: CostFlag) -> Result<()> {
        if flag.allow_costly {
            return Ok(());
        }
        Cost::of(graphs).check(self.bytes.len() as u64).map_err(|error| self.error(error))
    }

    /// Every run needs one, so this is where a costly graph is refused.
    pub(crate) fn arena(&self, graph: Graph<'_>, flag: CostFlag) -> Result<HeapArena> {
        self.check_cost([graph], flag)?;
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
        self.check_unchanged().err().unwrap_or_else(|| self.error(format!("{error}; {}", self.remedy(error))))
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

/// A file's name, less its folder and extension.
pub(crate) fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}
