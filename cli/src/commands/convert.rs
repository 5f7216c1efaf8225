//! `cbm convert`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use cbm_convert::{Converted, InputShape, Labels, Options, Target};
use cbm_runtime::Model;

use crate::fit;
use crate::flags::{CostFlag, ImageFlags, TargetName, byte_count};
use crate::inspect::edge_rows;
use crate::output::Output;
use crate::progress::with_bar;
use crate::quantize::{self, QuantizeFlags};
use crate::terminal::{Safe, Stdout, note, row};
use crate::wording::{count, grouped, size};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The file to convert. Its content decides its format
    source: PathBuf,
    /// The file to write
    #[arg(short, long, value_name = "OUT.cbm")]
    output: PathBuf,
    /// A processor to pack for, or a chip to fit
    #[arg(long, value_name = "NAME", default_value_t, value_parser = TargetName)]
    target: Target,
    /// Sizes for an input that the source leaves open; once for each such input
    #[arg(long, value_name = "[NAME=]1x3x224x224")]
    input_shape: Vec<InputShape>,
    /// Give a quantised model int8 inputs and outputs, by dropping the conversions at its edges
    #[arg(long, value_name = "TYPE", value_parser = ["int8"])]
    io: Option<String>,
    /// The most RAM that the model may need, as in 47000 or 46K
    #[arg(long, value_name = "BYTES", value_parser = byte_count)]
    ram: Option<u64>,
    /// Class names: a text file with one to a line, or a JSON list
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,
    #[command(flatten)]
    cost: CostFlag,
    #[command(flatten)]
    quantize: QuantizeFlags,
    #[command(flatten)]
    image: ImageFlags,
}

pub(crate) fn main(args: Args, out: &mut Stdout) -> Result<()> {
    let sources = [&args.source].into_iter().chain(&args.labels).chain(&args.quantize.calibrate);
    let output = Output::for_model(&args.output, sources)?;
    out.make_way_for(&output.path);
    let options = Options {
        target: args.target,
        input_shapes: args.input_shape,
        int8_edges: args.io.is_some(),
        ram: args.ram,
        labels: args.labels.as_deref().map(Labels::read).transpose()?,
        image: args.image.options()?,
        allow_costly: args.cost.allow_costly,
        ..Options::default()
    };
    let converted = with_bar(|progress| {
        cbm_convert::convert(&args.source, &Options { quantize: args.quantize.options(progress), ..options })
    })?;
    let mut file_bytes = 0;
    output.save(|file| converted.write_to(file).map(|written| file_bytes = written))?;

    let mut rows = Vec::new();
    match &converted {
        Converted::Weights(weights) => {
            let elements = weights.tensors.iter().map(|(_, array)| array.ty.shape.elements()).sum();
            rows.push(row![
                "weights",
                format!("{}, {} values", count(weights.tensors.len(), "tensor"), grouped(elements))
            ]);
            rows.push(row!["file", size(file_bytes)]);
        }
        Converted::Network { file, notes, .. } => {
            notes.iter().for_each(note);
            fit::note_if_no_room_for_code(&args.output, args.target, file_bytes);
            let (model, chip) = (Model::open(file)?, args.target.chip);
            for graph in model.graphs() {
                rows.extend(edge_rows(graph));
                rows.push(row!["target", args.target]);
                rows.push(row!["flash", share(file_bytes, chip.map(|chip| chip.flash))]);
                rows.push(row!["RAM", share(graph.arena_len() as u64, args.ram.or(chip.map(|chip| chip.ram)))]);
                rows.push(row!["MACs", format!("{} in {}", grouped(graph.macs()), count(graph.node_count(), "layer"))]);
            }
            rows.push(row!["self-test", "passed"]);
        }
    }
    writeln!(out, "Wrote {}", Safe(args.output.display()))?;
    out.table("<<", rows)?;
    if let Converted::Network { file, report: Some(report), .. } = &converted {
        quantize::show(out, report, &Model::open(file)?)?;
    }
    Ok(())
}

fn share(bytes: u64, budget: Option<u64>) -> String {
    let share = budget.map(|budget| format!(", {:.0}% of {budget}", 100.0 * bytes as f64 / budget as f64));
    size(bytes) + &share.unwrap_or_default()
}
