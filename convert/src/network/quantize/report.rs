//! What quantising saved, and what it cost.

use std::collections::BTreeSet;

use cbm_writer::Builder;
use cbm_writer::format::ElementType;
use cbm_writer::format::op::Op;

use super::Precision;
use super::layer::name_of;
use crate::network::emit::emit;
use crate::network::ir::{Graph, Id, moves_elements};
use crate::{Error, Options, Target};

/// What quantising saved, and what it cost.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// What was asked for.
    pub precision: Precision,
    /// How many samples the user gave. With none, the outputs were compared on random inputs.
    pub samples: usize,
    /// On how many the outputs were compared.
    pub compared: usize,
    /// The float model, for the same target.
    pub float: Footprint,
    /// What its weights take now.
    pub weight_bytes: u64,
    /// Each output, or each part of one whose ranges are far apart.
    pub outputs: Vec<OutputError>,
    /// The layers that were quantised, the worst first.
    pub layers: Vec<LayerError>,
    /// The nodes of an integer model that still compute in floats, conversions apart.
    pub float_nodes: Vec<FloatNode>,
}

/// The memory that a model takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Footprint {
    /// The file, less its labels, metadata and self-test.
    pub file_bytes: u64,
    /// The weights of convolutions and dense layers, less their biases and scales.
    pub weight_bytes: u64,
    /// All RAM but the stack.
    pub arena_bytes: u64,
}

/// How far an output, or a part of one, is from the float model's.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OutputError {
    /// The output's name.
    pub name: String,
    /// The part, as in `[:, 0:4]`.
    pub part: Option<String>,
    /// The L2 norm of the errors over that of the values; for indices and booleans, the share that differ.
    pub relative_error: f64,
    /// The largest absolute difference.
    pub max_error: f64,
    /// For a vector of scores: on how many samples the highest is still the same one.
    pub same_best: Option<usize>,
    /// Whether the error is nearly as large as all that the float values vary by.
    pub has_collapsed: bool,
}

/// The relative error that one layer adds to its own output, as estimated from the samples' statistics.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LayerError {
    /// The name of its result in the float model.
    pub name: String,
    /// The type of its weights.
    pub element: ElementType,
    /// By rounding its weights.
    pub weights: f64,
    /// By rounding and clipping its result.
    pub activations: f64,
}

/// A node that stayed in floats.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FloatNode {
    /// The name of its result, or of the next one that has a name.
    pub name: String,
    /// Its operator, or the function that the operator applies.
    pub operator: String,
}

impl Report {
    /// Which outputs have collapsed and what may help, if any has.
    pub(super) fn collapse(&self, int8_edges: bool) -> Option<String> {
        let collapsed: Vec<_> = self.outputs.iter().filter(|output| output.has_collapsed).collect();
        let remedy = match (int8_edges && collapsed.iter().any(|output| output.part.is_some()), self.precision) {
            (true, _) => "Its parts cannot share the one scale of an int8 output; leave out --io int8",
            (false, Precision::Int4) => "Use --quantize int8, or give --keep-float for the worst layers",
            (false, _) => {
                "Check that the samples are preprocessed as in training, or give --keep-float for the worst layers"
            }
        };
        let outputs = collapsed.iter().map(|OutputError { name, part, relative_error, .. }| {
            format!(
                "output `{name}`{} has collapsed: its error of {relative_error:.3} hides what it varies by.\n",
                part.as_deref().unwrap_or("")
            )
        });
        let worst: Vec<_> = self.layers.iter().take(3).map(|layer| format!("`{}`", layer.name)).collect();
        (!collapsed.is_empty())
            .then(|| format!("{}The worst layers are {}.\n{remedy}", outputs.collect::<String>(), worst.join(", ")))
    }
}

impl Footprint {
    /// The graph need not fit the target's chip.
    pub(super) fn of(graph: &Graph, target: Target) -> Result<Self, Error> {
        let (mut builder, target) = (Builder::new(), Target { chip: None, ..target });
        let arena_bytes = emit(graph, &mut builder, &Options { target, ..Options::default() })?.arena_len.into();
        Ok(Self { file_bytes: builder.encode()?.file_len(), weight_bytes: weight_bytes(graph), arena_bytes })
    }
}

pub(super) fn weight_bytes(graph: &Graph) -> u64 {
    let is_layer = |op: &Op<'_>| matches!(op, Op::Conv(_) | Op::Dense(_) | Op::QConv(..) | Op::QDense(..));
    let weights: BTreeSet<Id> = nodes(graph).filter(|(_, op, _)| is_layer(op)).map(|(.., inputs)| inputs[1]).collect();
    weights.iter().map(|&id| graph.ty(id).bytes()).sum()
}

impl FloatNode {
    pub(super) fn all(graph: &Graph) -> Vec<Self> {
        let computes =
            |op: &Op<'_>| !matches!(op, Op::Quantize(_) | Op::Dequantize | Op::Concat(_)) && !moves_elements(op);
        let has_floats =
            |id: Id, inputs: &[Id]| inputs.iter().chain([&id]).any(|&id| graph.element(id) == ElementType::F32);
        let node = |(id, op, _): (Id, Op<'_>, _)| Self {
            name: name_of(graph, id),
            operator: match op {
                Op::Unary(activation) => activation.function.to_string(),
                Op::Binary(binary) => binary.function.to_string(),
                _ => op.code().to_string(),
            },
        };
        nodes(graph).filter(|(id, op, inputs)| computes(op) && has_floats(*id, inputs)).map(node).collect()
    }
}

pub(super) fn worst_first(mut layers: Vec<LayerError>) -> Vec<LayerError> {
    let total = |layer: &LayerError| layer.weights.hypot(layer.activations);
    layers.sort_by(|a, b| total(b).total_cmp(&total(a)));
    layers
}

/// What a processor without floating point has to emulate, if anything.
pub(super) fn without_fpu(graph: &Graph, target: &str) -> Option<String> {
    let operators: BTreeSet<String> = FloatNode::all(graph).into_iter().map(|node| node.operator).collect();
    let mut edges = graph.inputs.iter().chain(graph.outputs.iter().map(|(id, _)| id));
    let edges = edges
        .any(|&id| graph.element(id) == ElementType::F32)
        .then_some("the float inputs and outputs, which --io int8 avoids");
    let floats: Vec<_> = operators.iter().map(String::as_str).chain(edges).collect();
    (!floats.is_empty())
        .then(|| format!("{target} has no FPU, so what stayed float runs slowly, in software: {}", floats.join("; ")))
}

/// Those that the outputs need.
fn nodes(graph: &Graph) -> impl Iterator<Item = (Id, Op<'_>, &[Id])> {
    graph.used_values().filter_map(|(id, _)| graph.producer(id).map(|(op, inputs)| (id, op, inputs)))
}
