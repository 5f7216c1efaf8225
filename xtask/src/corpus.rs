//! The microcontroller models of the test corpus, which is kept outside the repository.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use cbm_convert::{Options, convert};
use cbm_writer::AlignedBytes;

/// The int8 models that are small enough for a microcontroller.
pub(crate) const MODELS: &[&str] = &["kws", "vww", "resnet8", "ad", "person_detect", "mcunet-vww", "micro_speech"];

#[derive(clap::Args)]
pub(crate) struct Corpus {
    /// A folder that holds NAME/model.tflite for each model [default: ../shared/corpus]
    #[arg(long = "corpus", value_name = "DIR")]
    folder: Option<PathBuf>,
}

impl Corpus {
    /// Converts a model for `target`, with int8 inputs and outputs.
    pub(crate) fn convert(&self, name: &str, target: &str) -> Result<AlignedBytes> {
        let folder = self.folder.clone().unwrap_or_else(|| crate::root().join("../shared/corpus"));
        let target = target.parse().map_err(|problem: String| anyhow!(problem))?;
        let options = Options { target, int8_edges: true, ..Options::default() };
        Ok(convert(folder.join(name).join("model.tflite"), &options)?.into_bytes()?)
    }
}
