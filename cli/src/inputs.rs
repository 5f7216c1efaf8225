//! The input files of a run.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use cbm_convert::{ImageOptions, Progress, Sample, Samples};
use cbm_runtime::Session;
use cbm_runtime::reader::Graph;

use crate::flags::ImageFlags;
use crate::terminal::note;
use crate::wording::count;

#[derive(clap::Args)]
pub(crate) struct InputFlags {
    /// A .npy, JPEG, PNG or BMP file; once for each input, in order
    #[arg(long, short, value_name = "FILE")]
    pub(crate) input: Vec<PathBuf>,
    /// The graph to run, in a file with several
    #[arg(long, value_name = "NAME")]
    pub(crate) graph: Option<String>,
    #[command(flatten)]
    image: ImageFlags,
}

impl InputFlags {
    pub(crate) fn read(&self) -> Result<Vec<Sample>> {
        let samples = self.input.iter().map(|path| Sample::read(path)).collect::<Result<Vec<_>, _>>()?;
        if !self.image.options()?.is_empty() && samples.iter().all(|sample| matches!(sample, Sample::Array(_))) {
            bail!("the image flags do not apply to .npy files; leave them out, and preprocess the array in NumPy");
        }
        Ok(samples)
    }

    /// The files as many samples each.
    pub(crate) fn stacks(&self, graph: Graph<'_>, progress: &Progress) -> Result<Samples> {
        Ok(Samples::for_graph(&self.input, graph, &self.image.options()?, progress)?)
    }

    /// Sets every input. Where the flags and the graph say nothing of an image, `twin`'s contract is used.
    pub(crate) fn set(&self, samples: &[Sample], session: &mut Session<'_>, twin: Option<Graph<'_>>) -> Result<()> {
        let graph = session.graph();
        if samples.len() != graph.input_count() {
            let inputs = graph.inputs().map(|input| format!("\n{} {}", input.ty(), input.name().unwrap_or_default()));
            let (needed, inputs) = (count(graph.input_count(), "input"), inputs.collect::<String>());
            bail!("the model has {needed}, not {}; give --input once for each, in this order:{inputs}", samples.len());
        }
        for (index, ((input, sample), path)) in graph.inputs().zip(samples).zip(&self.input).enumerate() {
            let options = self.image_options(graph, index, twin)?;
            let (bytes, notes) = sample.fit(&input.ty(), &options).with_context(|| path.display().to_string())?;
            notes.iter().for_each(note);
            session.input_bytes_mut(index)?.copy_from_slice(&bytes);
        }
        Ok(())
    }

    pub(crate) fn image_options(
        &self,
        graph: Graph<'_>,
        index: usize,
        twin: Option<Graph<'_>>,
    ) -> Result<ImageOptions> {
        let stored = contract(graph, index).or_else(|| Some(ImageOptions { layout: None, ..contract(twin?, index)? }));
        Ok(self.image.options()?.or(stored.unwrap_or_default()))
    }
}

fn contract(graph: Graph<'_>, input: usize) -> Option<ImageOptions> {
    graph.model().contract(graph.input(input)?.id()).map(Into::into)
}
