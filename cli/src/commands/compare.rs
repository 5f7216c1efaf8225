//! `cbm compare`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use cbm_convert::compare::{self, Difference, LayerDifference, Reference};
use cbm_convert::{Array, Converted, Options, Sample, npy};
use cbm_runtime::Session;
use cbm_runtime::reader::Graph;
use serde::Serialize;

use crate::files::ModelFile;
use crate::flags::CostFlag;
use crate::inputs::InputFlags;
use crate::terminal::{Safe, Stdout, row};
use crate::wording::{count, grouped, number};

/// Above what reordering float arithmetic does, and below what quantising does.
const DEFAULT_TOLERANCE: f64 = 1e-3;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The .cbm file to judge
    file: PathBuf,
    /// Another .cbm file; or a .npy file for each output; or a .npz file of outputs and layers by name
    #[arg(required = true, value_name = "REFERENCE")]
    references: Vec<PathBuf>,
    /// The relative L2 error above which a result departs [default: 0.001]. If given, a departing output is a failure
    #[arg(long, value_name = "ERROR", value_parser = tolerance)]
    tolerance: Option<f64>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    cost: CostFlag,
    #[command(flatten)]
    inputs: InputFlags,
}

fn tolerance(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|&tolerance| tolerance >= 0.0).ok_or("give a fraction, as in 0.01")
}

#[derive(Serialize)]
struct Comparison {
    tolerance: f64,
    outputs: Vec<OutputDifference>,
    layers: Vec<LayerDifference>,
    first_departure: Option<String>,
}

#[derive(Serialize)]
struct OutputDifference {
    index: usize,
    name: Option<String>,
    #[serde(flatten)]
    difference: Difference,
}

/// The layers' differences, and the reference for each output that has one.
type Findings = (Vec<LayerDifference>, Vec<Option<Array>>);

pub(crate) fn main(args: Args, out: &mut Stdout) -> Result<()> {
    let file = ModelFile::map(&args.file)?;
    let model = file.open()?;
    let graph = file.graph(&model, args.inputs.graph.as_deref())?;
    let mut arena = file.arena(graph, args.cost)?;
    let mut session = file.session(graph, &mut arena)?;

    let reference = ModelFile::map(&args.references[0])?;
    let (layers, references) = match *reference.bytes {
        [0x93, ..] => against_outputs(&args, &mut session)?,
        _ if args.references.len() > 1 => {
            bail!("give one reference model or .npz file, or a .npy file for each output")
        }
        [b'P', b'K', ..] => against_named_arrays(&args, &mut session)?,
        _ => against_model(&args, &reference, &mut session)?,
    };

    file.check_unchanged().and(reference.check_unchanged())?;

    let mut outputs = Vec::new();
    for (index, (found, reference)) in compare::outputs(&session)?.iter().zip(references).enumerate() {
        let Some(reference) = reference else { continue };
        let difference =
            Difference::between(found, &reference).with_context(|| format!("the reference for output {index}"))?;
        let name = graph.output(index).and_then(|output| output.name()).map(str::to_owned);
        outputs.push(OutputDifference { index, name, difference });
    }
    ensure!(
        !outputs.is_empty() || !layers.is_empty(),
        "nothing has a reference; name the arrays as `cbm inspect` names the layers"
    );

    let tolerance = args.tolerance.unwrap_or(DEFAULT_TOLERANCE);
    let first_departure =
        layers.iter().find(|layer| layer.difference.exceeds(tolerance)).map(|layer| layer.name.clone());
    let comparison = Comparison { tolerance, outputs, layers, first_departure };
    if args.json { out.json(&comparison) } else { comparison.show(out) }?;
    if args.tolerance.is_some() {
        ensure!(!comparison.outputs.is_empty(), "no output has a reference, so --tolerance cannot be checked");
        if let Some(output) = comparison.outputs.iter().find(|output| output.difference.exceeds(tolerance)) {
            bail!("output {} departs from its reference by more than {tolerance}", output.index);
        }
    }
    Ok(())
}

fn against_outputs(args: &Args, session: &mut Session<'_>) -> Result<Findings> {
    check_output_count(session.graph(), args.references.len())?;
    let references = args.references.iter().map(|path| npy::read(path).map(Some)).collect::<Result<_, _>>()?;
    args.inputs.set(&args.inputs.read()?, session, None)?;
    session.run()?;
    Ok((Vec::new(), references))
}

fn against_named_arrays(args: &Args, session: &mut Session<'_>) -> Result<Findings> {
    let Converted::Weights(arrays) = cbm_convert::convert(&args.references[0], &Options::default())? else {
        bail!("convert the reference model to a .cbm file first");
    };
    args.inputs.set(&args.inputs.read()?, session, None)?;
    let layers = compare::layers(session, Reference::Arrays(&arrays))?;
    let named = |name: &str| arrays.tensors.iter().find(|(other, _)| other == name).map(|(_, array)| array.clone());
    let outputs = session.graph().outputs().enumerate();
    Ok((
        layers,
        outputs.map(|(index, output)| output.name().and_then(named).or(named(&format!("output{index}")))).collect(),
    ))
}

fn against_model(args: &Args, file: &ModelFile, session: &mut Session<'_>) -> Result<Findings> {
    let model = file.open()?;
    let graphs = [session.graph(), file.graph(&model, args.inputs.graph.as_deref())?];
    check_output_count(graphs[0], graphs[1].output_count())?;
    let mut arena = file.arena(graphs[1], args.cost)?;
    let mut reference = file.session(graphs[1], &mut arena)?;

    let mut samples = args.inputs.read()?;
    for (index, sample) in samples.iter_mut().enumerate() {
        // Values stored for one model's quantised input must mean the same to the other.
        if let Sample::Array(array) = sample {
            let mut types = graphs.iter().filter_map(|graph| graph.input(index)).map(|input| input.ty());
            array.ty.quantization = types.find_map(|ty| ty.quantization.filter(|_| ty.element == array.ty.element));
        }
    }
    args.inputs.set(&samples, session, Some(graphs[1])).with_context(|| args.file.display().to_string())?;
    args.inputs.set(&samples, &mut reference, Some(graphs[0])).with_context(|| file.path.display().to_string())?;
    let layers = compare::layers(session, Reference::Model(&mut reference))?;
    Ok((layers, compare::outputs(&reference)?.into_iter().map(Some).collect()))
}

fn check_output_count(graph: Graph<'_>, references: usize) -> Result<()> {
    let outputs = graph.output_count();
    ensure!(outputs == references, "the model has {}, but the reference has {references}", count(outputs, "output"));
    Ok(())
}

impl Comparison {
    fn show(&self, out: &mut Stdout) -> io::Result<()> {
        let heading = |first: &str| row![first, "relative error", "max error", "differing", "name"];
        let row = |index: usize, difference: &Difference, name: &str| {
            let differing = format!("{} of {}", grouped(difference.differing), grouped(difference.elements));
            row![index, number(difference.relative_error), number(difference.max_error), differing, name]
        };
        if !self.layers.is_empty() {
            let layers = self.layers.iter().map(|layer| row(layer.index, &layer.difference, &layer.name));
            out.table("><<><", [heading("layer")].into_iter().chain(layers))?;
            writeln!(out)?;
        }
        let outputs = self.outputs.iter().map(|o| row(o.index, &o.difference, o.name.as_deref().unwrap_or_default()));
        out.table("><<><", [heading("output")].into_iter().chain(outputs))?;

        let (tolerance, compared) = (self.tolerance, count(self.layers.len(), "layer"));
        let departing = self.outputs.iter().filter(|output| output.difference.exceeds(tolerance)).count();
        writeln!(out, "\nOutputs with a relative error above {tolerance}: {departing} of {}.", self.outputs.len())?;
        match self.layers.iter().find(|layer| layer.difference.exceeds(tolerance)) {
            Some(LayerDifference { index, operator, name, .. }) => {
                writeln!(
                    out,
                    "Of the {compared} compared, the first to depart is {index}, {operator} `{}`.",
                    Safe(name)
                )
            }
            None if self.layers.is_empty() => writeln!(out, "No layer has a reference with its name and shape."),
            None => writeln!(out, "None of the {compared} compared departs."),
        }
    }
}
