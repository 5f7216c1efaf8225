//! `cbm inspect`.

mod details;
mod memory;
mod report;
mod salvage;
mod tensor;
mod text;

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use cbm_runtime::Model;
use clap::error::ErrorKind::MissingRequiredArgument;

use self::report::Report;
pub(crate) use self::text::edge_rows;
use crate::files::ModelFile;
use crate::output::Output;
use crate::terminal::{Safe, Stdout, safe_json};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The .cbm file
    #[arg(required_unless_present = "html")]
    file: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Write one self-contained web page, to this file or else to standard output
    #[arg(long, value_name = "PAGE.html", conflicts_with_all = ["json", "tensor"])]
    html: Option<Option<PathBuf>>,
    /// Show only this graph
    #[arg(long, value_name = "NAME")]
    graph: Option<String>,
    /// Show one tensor's values and statistics, by name or number
    #[arg(long, value_name = "NAME|NUMBER", conflicts_with = "graph")]
    tensor: Option<String>,
    /// How many of that tensor's values to show
    #[arg(long, value_name = "N", default_value_t = 64, requires = "tensor")]
    values: usize,
}

pub(crate) fn main(mut args: Args, out: &mut Stdout) -> Result<()> {
    // In `inspect --html model.cbm`, the flag has taken the model's name.
    let path = args.file.take().or_else(|| args.html.as_mut()?.take());
    let Some(path) = path else { clap::Error::raw(MissingRequiredArgument, "give the .cbm file\n").exit() };
    let file = ModelFile::map(&path)?;
    if let Some(name) = &args.tensor {
        return tensor::show(out, &file, name, args.values, args.json);
    }

    let opened = Model::open(&file.bytes);
    let copy = opened.is_err().then(|| salvage::repaired_metadata(&file.bytes)).flatten();
    let (model, fault) = match opened {
        Ok(model) => (Some(model), None),
        Err(fault) => (copy.as_ref().and_then(|copy| Model::open(copy).ok()), Some(fault)),
    };
    let graphs = match (&model, &args.graph) {
        (Some(model), Some(name)) => vec![file.graph(model, Some(name))?],
        _ => model.iter().flat_map(Model::graphs).collect(),
    };
    let report = Report::new(&file, model.as_ref(), &graphs, fault);
    file.check_unchanged()?;

    match &args.html {
        Some(Some(path)) => {
            out.make_way_for(path);
            let page = page(&report)?;
            Output::for_text(path, [&file.path])?.save(|file| file.write_all(page.as_bytes()))?;
            writeln!(out, "Wrote {}", Safe(path.display()))?;
        }
        Some(None) => out.write_all(page(&report)?.as_bytes())?,
        None if args.json => out.json(&report)?,
        None => text::show(out, &report, &graphs)?,
    }
    report.error.map_or(Ok(()), |fault| Err(file.refusal(fault.error)))
}

/// The page's script draws everything from the report, and treats its strings only as text.
fn page(report: &Report<'_>) -> Result<String> {
    Ok(format!(
        include_str!("page/page.html"),
        style = include_str!("page/page.css"),
        script = concat!(include_str!("page/draw.js"), include_str!("page/graph.js"), include_str!("page/page.js")),
        report = safe_json(&serde_json::to_string(report)?),
    ))
}
