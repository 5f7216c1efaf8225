//! `cbm run`.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use cbm_convert::{Array, compare, npy};
use cbm_runtime::reader::Texts;
use itertools::Itertools;

use crate::boxes::BoxFlags;
use crate::engine::EngineFlags;
use crate::files::ModelFile;
use crate::flags::CostFlag;
use crate::inputs::InputFlags;
use crate::output::Output;
use crate::statistics::Statistics;
use crate::terminal::{Safe, Stdout, row};
use crate::wording::number;

const VALUES_SHOWN: usize = 12;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The .cbm file
    file: PathBuf,
    /// A folder for output0.npy, output1.npy and so on; it is created if need be
    #[arg(long, value_name = "DIR")]
    output_dir: Option<PathBuf>,
    /// Print the accuracy, given each sample's true class. Each --input is then a stack or a folder of samples
    #[arg(long, alias = "labels", value_name = "CLASSES.npy", conflicts_with_all = ["output_dir", "BoxFlags"])]
    classes: Option<PathBuf>,
    /// How many of the highest scores to show
    #[arg(long, value_name = "N", default_value_t = 5)]
    top: usize,
    #[command(flatten)]
    cost: CostFlag,
    #[command(flatten)]
    inputs: InputFlags,
    #[command(flatten)]
    engine: EngineFlags,
    #[command(flatten)]
    boxes: BoxFlags,
}

pub(crate) fn main(args: Args, out: &mut Stdout) -> Result<()> {
    let file = ModelFile::map(&args.file)?;
    let model = file.open()?;
    let graph = file.graph(&model, args.inputs.graph.as_deref())?;
    let mut arena = file.arena(graph, args.cost)?;
    let threads = args.engine.threads();
    let mut session = file.session(graph, &mut arena)?;
    args.engine.apply(&mut session, &threads);
    if let Some(classes) = &args.classes {
        return crate::accuracy::show(out, &file, &mut session, &args.inputs, classes);
    }
    let samples = args.inputs.read()?;
    args.inputs.set(&samples, &mut session, None)?;
    let mut boxes = args.boxes.prepare(&args.file, graph, &args.inputs, &samples)?;
    let mut saves = Vec::new();
    if let Some(folder) = &args.output_dir {
        fs::create_dir_all(folder).with_context(|| format!("{}: cannot be made a folder", folder.display()))?;
        for index in 0..graph.output_count() {
            let sources = args.inputs.input.iter().chain([&args.file]);
            saves.push(Output::new(&folder.join(format!("output{index}.npy")), sources)?);
        }
    }
    session.run()?;
    file.check_unchanged()?;

    for (index, (tensor, array)) in graph.outputs().zip(compare::outputs(&session)?).enumerate() {
        let name = tensor.name().map(|name| format!(" `{}`", Safe(name))).unwrap_or_default();
        let mut saved = String::new();
        if let Some(output) = saves.get(index) {
            output.save(|file| npy::write(file, &array.ty, &array.data))?;
            saved = format!(", saved as {}", Safe(output.path.display()));
        }
        writeln!(out, "output {index}{name}: {}{saved}", array.ty)?;
        if !boxes.as_mut().map_or(Ok(false), |boxes| boxes.show(out, &array.data))? {
            show(out, &array, model.labels(tensor.id()), args.top)?;
        }
    }
    Ok(())
}

fn show(out: &mut Stdout, array: &Array, labels: Option<Texts<'_>>, top: usize) -> io::Result<()> {
    let (ty, len) = (array.ty, array.ty.shape.elements());
    let are_scores = ty.element.is_float() || ty.quantization.is_some();
    let is_vector = len > 1 && ty.shape.iter().any(|&dim| u64::from(dim) == len);
    let classes = labels.filter(|labels| u64::from(labels.len()) == len && is_vector);
    if classes.is_none() {
        let value = |value: f64| match labels.filter(|_| !are_scores && value >= 0.0).and_then(|l| l.get(value as u32))
        {
            Some(label) => format!("{value} ({label})"),
            None => number(value),
        };
        let values: Vec<_> = array.reals().take(VALUES_SHOWN).map(value).collect();
        writeln!(out, "  {}{}", Safe(values.join(", ")), if len > VALUES_SHOWN as u64 { ", …" } else { "" })?;
        if len > VALUES_SHOWN as u64 {
            writeln!(out, "  {}", Statistics::of(array.reals()))?;
        }
    }
    if top == 0 || !(classes.is_some() || (is_vector && are_scores)) {
        return Ok(());
    }
    let scores = array.reals().enumerate().k_smallest_by(top, |(i, a), (j, b)| b.total_cmp(a).then(i.cmp(j)));
    let rows = scores.map(|(index, score)| {
        let label = classes.and_then(|labels| labels.get(index as u32));
        row![index, number(score)].into_iter().chain(label.map(str::to_owned)).collect()
    });
    let heading = if classes.is_some() { row!["class", "score", "label"] } else { row!["index", "highest"] };
    out.table("><<", [heading].into_iter().chain(rows))
}
