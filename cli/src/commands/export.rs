//! `cbm export`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use cbm_convert::{Export, ExportFormat};
use clap::builder::{PathBufValueParser, TypedValueParser};

use crate::files::ModelFile;
use crate::output::Output;
use crate::terminal::{Safe, Stdout, note};
use crate::wording::count;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The .cbm file
    file: PathBuf,
    /// The file to write. Its extension decides its format: .safetensors, .npz or .npy
    #[arg(short, long, value_name = "OUT.safetensors", value_parser = PathBufValueParser::new().try_map(with_format))]
    output: (PathBuf, ExportFormat),
}

fn with_format(path: PathBuf) -> Result<(PathBuf, ExportFormat), &'static str> {
    let format = ExportFormat::of_path(&path).ok_or("the name must end in .safetensors, .npz or .npy")?;
    Ok((path, format))
}

pub(crate) fn main(Args { file, output: (output, format) }: Args, out: &mut Stdout) -> Result<()> {
    let output = Output::new(&output, [&file])?;
    let file = ModelFile::map(&file)?;
    let model = file.open()?;
    let export = Export::new(&model, format).map_err(|error| file.error(error))?;
    output.save(|file| export.write_to(file))?;
    if model.graph_count() > 0 {
        note("only the weights are exported, as the graph stores them: after folding, and channels-last");
    }
    if export.drops_metadata() {
        note("NumPy's formats have no place for the metadata; export to .safetensors to keep it");
    }
    Ok(writeln!(out, "Wrote {} to {}", count(export.tensor_count(), "tensor"), Safe(output.path.display()))?)
}
