//! Quantises a float graph, and measures what that cost.
//!
//! The float graph is run on the samples twice: once for the range of every channel, from which `equalize` chooses
//! gains, and once for histograms and for the covariance of each layer's input. `clipping` tries narrower ranges on
//! a few samples. `plan` then says which nodes become integer, `rounding` gives their weights, and `rewrite` spells
//! that out with Quantize and Dequantize nodes, which the ordinary passes lower.

mod clipping;
mod equalize;
mod grids;
mod histogram;
mod layer;
mod links;
mod measure;
mod narrow;
mod options;
mod parts;
mod patches;
mod plan;
mod probe;
mod ranges;
mod report;
mod rewrite;
mod rounding;
mod steps;

use std::collections::BTreeMap;

use cbm_writer::format::{ElementType, TensorType};

use self::equalize::Gains;
use self::grids::Grids;
use self::layer::Layer;
use self::measure::Reference;
pub use self::options::{Method, Precision, QuantizeOptions};
use self::parts::Parts;
use self::patches::Patches;
use self::probe::Probe;
use self::ranges::Ranges;
pub use self::report::{FloatNode, Footprint, LayerError, OutputError, Report};
use self::steps::Steps;
use super::ir::{Graph, Id};
use super::{Network, passes};
use crate::preprocess::range_mismatch;
use crate::samples::{Input, Samples};
use crate::{Error, Family, ImageOptions, Options};

/// With fewer samples than this, other inputs are likely to leave the calibrated ranges.
const FEW_SAMPLES: usize = 10;

/// What one of the precisions gives.
struct Outcome {
    graph: Graph,
    /// How many samples `outputs` was measured on.
    compared: usize,
    outputs: Vec<OutputError>,
    layers: Vec<LayerError>,
    /// Each input's type, quantised to the range of its samples.
    inputs: Vec<TensorType>,
}

impl Network {
    /// Replaces the graph by its quantised form. `image` says how a photo becomes the input at a position.
    pub(crate) fn quantize(
        &mut self,
        options: &Options,
        choices: &QuantizeOptions,
        image: impl Fn(usize) -> ImageOptions,
        notes: &mut Vec<String>,
    ) -> Result<Report, Error> {
        let float = &self.imported.graph;
        require!(
            !Layer::all(float).is_empty(),
            "the model has no float convolution or dense layer, so it is quantised already or has no weights to \
             shrink; leave out --quantize"
        );
        let samples = open_samples(float, choices, &image, notes)?;
        let Outcome { graph, compared, outputs, layers, inputs } = match choices.precision {
            Precision::F16 => to_halves(float, &samples, choices, options.int8_edges)?,
            Precision::Int8 | Precision::Int4 => to_integers(float, &samples, choices, options.int8_edges)?,
        };
        // Arrays that are scaled unlike the contract calibrate well, and the model then fails on photos.
        // With int8 edges, writing the contract gives this note.
        for (position, ty) in inputs.iter().enumerate().filter(|_| !options.int8_edges) {
            notes.extend(
                image(position).resolve(ty).ok().and_then(|recipe| range_mismatch(ty, recipe.contract().normalization)),
            );
        }
        let report = Report {
            precision: choices.precision,
            samples: if choices.samples.is_empty() { 0 } else { samples.count() },
            compared,
            float: Footprint::of(float, options.target)?,
            weight_bytes: report::weight_bytes(&graph),
            outputs,
            layers: report::worst_first(layers),
            float_nodes: if choices.precision == Precision::F16 { Vec::new() } else { FloatNode::all(&graph) },
        };
        match report.collapse(options.int8_edges) {
            Some(collapse) if choices.allow_collapse => notes.push(collapse),
            Some(collapse) => refuse!("{collapse}\nNothing was written; --allow-collapse writes it all the same"),
            None => {}
        }
        if options.target.family == Family::CortexM3 {
            notes.extend(report::without_fpu(&graph, options.target.name));
        }
        self.imported.graph = graph;
        Ok(report)
    }
}

fn open_samples(
    graph: &Graph,
    choices: &QuantizeOptions,
    image: impl Fn(usize) -> ImageOptions,
    notes: &mut Vec<String>,
) -> Result<Samples, Error> {
    let input = |(position, &id): (usize, &Id)| Input {
        name: graph.name(id).to_string(),
        ty: graph.ty(id),
        image: image(position),
    };
    let (inputs, precision) = (graph.inputs.iter().enumerate().map(input).collect(), choices.precision);
    if choices.samples.is_empty() {
        require!(
            precision == Precision::F16,
            "--quantize {precision} needs samples of real inputs, to learn each layer's range from; give --calibrate \
             with a folder of images, or with a .npy or .npz file that stacks samples on its first axis"
        );
        return Ok(Samples::noise(inputs, &choices.progress));
    }
    let mut samples = Samples::open(&choices.samples, inputs, &choices.progress)?;
    notes.append(&mut samples.notes);
    if samples.count() < FEW_SAMPLES && precision != Precision::F16 {
        notes.push(format!("there are under {FEW_SAMPLES} samples, so the error on other inputs may be much higher"));
    }
    Ok(samples)
}

fn to_halves(float: &Graph, samples: &Samples, choices: &QuantizeOptions, int8_edges: bool) -> Result<Outcome, Error> {
    require!(!int8_edges, "--io int8 needs integer activations; leave it out, or use --quantize int8");
    let unfused = steps::unfuse(float)?;
    let ranges = Ranges::observe(&unfused, &Probe::new(&unfused)?, samples)?;
    let (graph, layers) = narrow::to_f16(float, &Layer::named(float, &choices.keep_float)?)?;
    let parts = Parts::of_outputs(&unfused, &ranges);
    let reference = Reference::new(float, &parts, samples, &choices.progress)?;
    Ok(Outcome { compared: reference.samples(), outputs: reference.errors(&graph)?, graph, layers, inputs: Vec::new() })
}

fn to_integers(
    float: &Graph,
    samples: &Samples,
    choices: &QuantizeOptions,
    int8_edges: bool,
) -> Result<Outcome, Error> {
    let graph = &steps::unfuse(float)?;
    let (steps, probe, kept) = (Steps::of(graph), Probe::new(graph)?, Layer::named(graph, &choices.keep_float)?);
    let mut ranges = Ranges::observe(graph, &probe, samples)?;
    let gains = if choices.uses(Method::Equalization) {
        Gains::choose(&steps, &ranges, choices.precision)
    } else {
        Gains::default()
    };
    ranges.amplify(&gains);

    let mut histograms = Grids::new(&steps, &ranges);
    let mut readers = BTreeMap::<Id, Vec<Patches>>::new();
    for layer in Layer::all(graph).into_iter().filter(|layer| !kept.contains(&layer.id)) {
        readers.entry(layer.x).or_default().push(Patches::new(layer, samples.count()));
    }
    probe.observe(
        samples,
        "Calibrating",
        |id| steps.is_stored(id),
        |id, values| {
            gains.apply(id, values);
            histograms.add(id, values);
            readers.get_mut(&id).into_iter().flatten().for_each(|patches| patches.add(values));
        },
    )?;
    let parts = Parts::of_outputs(graph, &ranges);
    let reference = Reference::new(float, &parts, samples, &choices.progress)?;
    let choose = |clipping| histograms.choose(&steps, clipping, samples.count());
    let error_of = |grids: &Grids, firsts: &[Id]| {
        let is_rounded = Vec::from_iter(graph.values().map(|(id, _)| firsts.contains(&Id(grids.leader(id)))));
        reference.distance(&rewrite::with_pairs(&steps, &is_rounded, &gains, grids, &BTreeMap::new(), false)?)
    };
    let grids = match choices.uses(Method::Ranges) {
        true => clipping::tighten(|clipping| choose(Some(clipping)), error_of)?,
        false => choose(None)?,
    };

    let mut patches: Vec<Patches> = readers.into_values().flatten().collect();
    let is_integer = plan::choose(
        &plan::Evidence { steps: &steps, ranges: &ranges, gains: &gains, grids: &grids, parts: &parts },
        &patches,
        int8_edges,
    );
    patches.retain(|patches| is_integer[steps.result_of(patches.layer.id).0]);
    let weights = rounding::round_all(graph, &patches, &gains, &grids, choices);
    let layers = weights.iter().map(|(&id, rounded)| LayerError {
        name: layer::name_of(graph, id),
        element: rounded.element,
        weights: rounded.error,
        activations: grids.error(steps.result_of(id)),
    });
    let layers = layers.collect();

    let mut quantized = rewrite::with_pairs(&steps, &is_integer, &gains, &grids, &weights, int8_edges)?;
    if int8_edges {
        quantized = passes::edges::make_int8(&quantized)?;
    }
    quantized = passes::run(quantized)?;
    if weights.values().any(|rounded| rounded.element == ElementType::I4) {
        quantized = narrow::to_i4(&quantized)?;
    }
    let rounded = |&id: &Id| match steps.is_stored(id) {
        true => TensorType { element: ElementType::I8, quantization: Some(ranges.whole(id).mapping()), ..graph.ty(id) },
        false => graph.ty(id),
    };
    let (outputs, inputs) = (reference.errors(&quantized)?, graph.inputs.iter().map(rounded).collect());
    Ok(Outcome { graph: quantized, compared: reference.samples(), outputs, layers, inputs })
}
