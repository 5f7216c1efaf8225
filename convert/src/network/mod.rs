//! Converts a source that has a graph: import to one IR, improve it by passes, then pack, plan and write it.

#[macro_use]
mod problem;

mod budget;
mod emit;
mod inputs;
mod ir;
mod memory;
mod names;
mod non_finite;
mod onnx;
mod passes;
mod quant;
pub(crate) mod quantize;
#[cfg(test)]
mod random_cnn;
mod remedies;
mod self_test;
mod sets;
#[cfg(test)]
mod tests;
pub(crate) mod tflite;

use std::path::Path;

use bytes::Bytes;
use cbm_runtime::{HeapArena, Model, Session};
use cbm_writer::{AlignedBytes, Builder, Handle};

pub(crate) use self::ir::Work;
use crate::{Cost, Error, Options};

/// The formats that hold a graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Onnx,
    Tflite,
}

/// What an importer gives.
struct Imported {
    graph: ir::Graph,
    metadata: Vec<(String, Bytes)>,
    producer: String,
}

/// A graph in its final form, not yet laid out in a file.
pub(crate) struct Network {
    imported: Imported,
    format: Format,
}

/// `path` is where the source lies, and so where its side files must.
pub(crate) fn import(format: Format, source: Bytes, path: Option<&Path>, options: &Options) -> Result<Network, Error> {
    let source_len = source.len();
    let mut graph = ir::Graph::new(budget::for_import(source_len, options));
    graph.allow_for_source(source_len);
    let mut imported = match format {
        Format::Onnx => onnx::import(source, path, graph, options)?,
        Format::Tflite => tflite::import(&source, graph, options)?,
    };
    require!(!imported.graph.outputs.is_empty(), "the model has no outputs; export it again");
    // A model that is yet to be quantised gets its edges then.
    if options.int8_edges && options.quantize.is_none() {
        imported.graph = passes::edges::make_int8(&imported.graph)?;
    }
    imported.graph = passes::run(imported.graph)?;
    non_finite::check_weights(&imported.graph)?;
    budget::check(&imported.graph, source_len, options)?;
    Ok(Network { imported, format })
}

impl Network {
    /// ONNX's `metadata_props`, or TFLite's metadata buffers, by name.
    pub(crate) fn source_metadata(&self) -> &[(String, Bytes)] {
        &self.imported.metadata
    }

    /// A whole file, which fits the target and has passed its self-test. `annotate` gets the inputs and outputs.
    ///
    /// The expected results come from the reference kernels on the bare graph. So the self-test, run here on the
    /// file, checks the packing, the plan and the fast kernels against something that shares none of them.
    pub(crate) fn build(
        &self,
        options: &Options,
        annotate: impl FnOnce(&mut Builder<'_>, &[Handle], &[Handle]) -> Result<(), Error>,
    ) -> Result<AlignedBytes, Error> {
        let unsplit = &self.imported.graph;
        let split = if options.target.family.is_microcontroller() { passes::groups::split(unsplit)? } else { None };
        let lay_out = |graph| emit::lay_out(graph, options);
        // Split layers are faster, but may need far more RAM: strips cannot pass the node that interleaves the parts.
        let layout = split.as_ref().and_then(|split| lay_out(split).ok()).map_or_else(|| lay_out(unsplit), Ok)?;
        let graph = layout.program.graph;
        let mut builder = Builder::new();
        if options.target.family == crate::Family::X86_64 {
            // AVX-512 reads weights a cache line at a time.
            builder.set_alignment(64)?;
        }
        let emitted = emit::write(layout, &mut builder)?;
        annotate(&mut builder, &emitted.inputs, &emitted.outputs)?;
        builder.set_provenance("converter", concat!("cbm ", env!("CARGO_PKG_VERSION")));
        builder.set_provenance(
            "source",
            format!("{:?} {:.80}", self.format, self.imported.producer).trim().to_lowercase(),
        );
        builder.set_provenance("target", options.target.name);
        self_test::record(graph, &mut builder, &emitted)?;

        let file = builder.encode()?.to_bytes();
        options.target.check_fit(file.len() as u64, emitted.arena_len.into())?;
        let model = Model::open(&file)?;
        if !options.allow_costly {
            // Quantising shrinks a file and strips add work, and the other commands judge the result.
            Cost::of(model.graphs()).check(file.len() as u64)?;
        }
        if let Err(cause) = run_self_test(&model) {
            refuse!("the converted model does not work ({cause}), which is a bug in CBM; please report it");
        }
        Ok(file)
    }
}

fn run_self_test(model: &Model<'_>) -> Result<(), Box<dyn std::error::Error>> {
    for graph in model.graphs() {
        Session::new(graph, &mut HeapArena::new(graph.arena_len())?)?.self_test()?;
    }
    Ok(())
}
