//! The flags and the report of `cbm convert --quantize`.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;

use cbm_convert::{Method, Precision, Progress, QuantizeOptions, Report};
use cbm_runtime::Model;

use crate::flags::code;
use crate::terminal::{Stdout, row};
use crate::wording::{count, grouped, number};

const LAYERS_SHOWN: usize = 5;
const FLOAT_NODES_SHOWN: usize = 16;

#[derive(clap::Args)]
#[command(next_help_heading = "Quantising a float model")]
pub(crate) struct QuantizeFlags {
    /// Make the weights this type. With int8 and int4, activations become int8
    #[arg(long, alias = "quantise", value_name = "TYPE", ignore_case = true)]
    #[arg(value_parser = code(Precision::ALL, |precision| Some(precision.name())))]
    quantize: Option<Precision>,
    /// Typical inputs: a folder of images, or a .npy or .npz stack. Once for each input, or one .npz for all
    #[arg(long, value_name = "FOLDER|SAMPLES.npy", requires = "quantize")]
    pub(crate) calibrate: Vec<PathBuf>,
    /// Leave a layer in floats; once for each
    #[arg(long, value_name = "LAYER", requires = "quantize")]
    keep_float: Vec<String>,
    /// Switch methods off
    #[arg(long, value_name = "METHOD,...", value_delimiter = ',', requires = "quantize")]
    #[arg(value_parser = code(Method::ALL, |method| Some(method.name())))]
    without: Vec<Method>,
    /// Write the file even if an output has collapsed
    #[arg(long, requires = "quantize")]
    allow_collapse: bool,
}

impl QuantizeFlags {
    pub(crate) fn options(self, progress: Progress) -> Option<QuantizeOptions> {
        let Self { quantize, calibrate: samples, keep_float, without, allow_collapse } = self;
        Some(QuantizeOptions { precision: quantize?, samples, keep_float, without, allow_collapse, progress })
    }
}

pub(crate) fn show(out: &mut Stdout, report: &Report, model: &Model<'_>) -> io::Result<()> {
    let Report { precision, float, weight_bytes, compared, .. } = *report;
    let mut kinds = BTreeMap::new();
    report.layers.iter().for_each(|layer| *kinds.entry(layer.element.to_string()).or_insert(0) += 1);
    let kinds: Vec<_> =
        kinds.iter().map(|(element, &layers)| format!("{} with {element} weights", count(layers, "layer"))).collect();
    writeln!(
        out,
        "\nQuantised to {precision}: {}",
        if kinds.is_empty() { "no layer".into() } else { kinds.join(", ") }
    )?;
    let sizes = [
        ("file", float.file_bytes, model.bytes().len() as u64),
        ("weights", float.weight_bytes, weight_bytes),
        ("RAM", float.arena_bytes, model.only_graph().map_or(0, |graph| graph.arena_len() as u64)),
    ];
    let sizes = sizes.map(|(what, float, now)| {
        row![what, grouped(float), grouped(now), format!("{:.2}", float as f64 / now as f64)]
    });
    out.table("<>>>", [row!["bytes", "float", precision, "ratio"]].into_iter().chain(sizes))?;

    let samples = match report.samples {
        0 => "random inputs; give --calibrate to use real ones".into(),
        all if all == compared => format!("the {}", count(all, "calibration sample")),
        all => format!("{compared} of the {}", count(all, "calibration sample")),
    };
    writeln!(out, "\nError against the float model, on {samples}")?;
    let outputs = report.outputs.iter().map(|output| {
        let remark = match output.same_best {
            _ if output.has_collapsed => "collapsed".into(),
            Some(same) => format!("same top class on {same} of {compared}"),
            None => String::new(),
        };
        let name = format!("{}{}", output.name, output.part.as_deref().unwrap_or(""));
        row![name, format!("{:.4}", output.relative_error), number(output.max_error), remark]
    });
    out.table("<>><", [row!["output", "relative L2", "largest", ""]].into_iter().chain(outputs))?;

    if !report.layers.is_empty() {
        writeln!(out, "\nWorst layers, by the relative error that each adds")?;
        let layers = report.layers.iter().take(LAYERS_SHOWN);
        let layers = layers.map(|layer| {
            row![format!("{:.4}", layer.weights), format!("{:.4}", layer.activations), layer.element, layer.name]
        });
        out.table(">><<", [row!["weights", "activations", "type", "layer"]].into_iter().chain(layers))?;
    }
    if !report.float_nodes.is_empty() {
        writeln!(out, "\nStayed float: {}", count(report.float_nodes.len(), "node"))?;
        let nodes = report.float_nodes.iter().take(FLOAT_NODES_SHOWN).map(|node| row![node.operator, node.name]);
        let more = (report.float_nodes.len() > FLOAT_NODES_SHOWN).then(|| row!["…", "`cbm inspect` lists them all"]);
        out.table("<<", nodes.chain(more))?;
    }
    Ok(())
}
