//! What is embedded, in terms of neither language.

use std::collections::BTreeSet;

use cbm_runtime::Model;
use cbm_runtime::reader::{Graph, Tensor};
use cbm_signature::PublicKey;
use cbm_stm32::Interface;

use super::text::identifier;

// `shipped` finds these again.
pub(super) const ARENA_BYTES: &str = "ARENA_BYTES";
pub(super) const INTERFACE_SHAPES: &str = "INTERFACE_SHAPES";
pub(super) const INTERFACE_ENCODING: &str = "INTERFACE_ENCODING";
pub(super) const ROLLBACK_COUNTER: &str = "ROLLBACK_COUNTER";
pub(super) const PUBLIC_KEYS: &str = "PUBLIC_KEYS";

pub(super) const GENERATED: &str =
    "Written by `cbm embed`. Keep it with the firmware's release: `cbm validate --firmware` reads it.";

pub(super) struct Facts<'a> {
    pub(super) model: &'a Model<'a>,
    pub(super) data: Data<'a>,
    /// The names of constants in `cbm_runtime::kernels`.
    pub(super) kernels: Vec<&'static str>,
    pub(super) keys: Vec<PublicKey>,
    pub(super) sections: Vec<Section<'a>>,
}

#[derive(Clone, Copy)]
pub(super) enum Data<'a> {
    Bytes,
    Path(&'a str),
}

/// Constants that belong together.
pub(super) struct Section<'a> {
    /// It holds no text from the model.
    pub(super) heading: String,
    pub(super) constants: Vec<(String, Value<'a>)>,
}

pub(super) enum Value<'a> {
    Size(u64),
    Word(u32),
    Integer(i32),
    Real(f32),
    Text(&'a str),
    Sizes(Vec<u32>),
    Texts(Vec<&'a str>),
}

impl<'a> Facts<'a> {
    pub(super) fn new(
        model: &'a Model<'a>,
        data: Data<'a>,
        arena_bytes: u64,
        kernels: Vec<&'static str>,
        keys: Vec<PublicKey>,
    ) -> Self {
        let Interface { shapes, encoding } = Interface::of(model);
        let counter = model.signature().map_or(0, |(record, _)| record.rollback_counter.get());
        let sizes = [("MODEL_BYTES", Value::Size(model.bytes().len() as u64)), (ARENA_BYTES, Value::Size(arena_bytes))];
        let for_updates = [
            (INTERFACE_SHAPES, Value::Word(shapes)),
            (INTERFACE_ENCODING, Value::Word(encoding.unwrap_or_default())),
            (ROLLBACK_COUNTER, Value::Word(counter)),
        ];
        let mut sections = vec![
            Section::new("The file, and an arena that serves each of its graphs.".into(), "", sizes),
            Section::new("What an update is held to.".into(), "", for_updates),
        ];
        let mut taken = BTreeSet::new();
        for (index, graph) in model.graphs().enumerate() {
            let prefix = if model.graph_count() == 1 { String::new() } else { graph_prefix(graph.name(), &mut taken) };
            add_graph(&mut sections, graph, index, &prefix);
        }
        Self { model, data, kernels, keys, sections }
    }
}

impl<'a> Section<'a> {
    fn new(heading: String, prefix: &str, constants: impl IntoIterator<Item = (&'static str, Value<'a>)>) -> Self {
        Self {
            heading,
            constants: constants.into_iter().map(|(name, value)| (format!("{prefix}{name}"), value)).collect(),
        }
    }
}

/// Different names can have one identifier, so a later one gets a number.
fn graph_prefix(name: &str, taken: &mut BTreeSet<String>) -> String {
    let stem = identifier(name, "graph").to_uppercase();
    let candidates = (1..).map(|number| if number == 1 { format!("{stem}_") } else { format!("{stem}_{number}_") });
    candidates.into_iter().find(|prefix| taken.insert(prefix.clone())).unwrap_or_default()
}

/// No name here ends with another, or with one of the file's own, so prefixes cannot make two equal.
fn add_graph<'a>(sections: &mut Vec<Section<'a>>, graph: Graph<'a>, index: usize, prefix: &str) {
    let constants = [
        ("GRAPH_NAME", Value::Text(graph.name())),
        ("INPUT_COUNT", Value::Size(graph.input_count() as u64)),
        ("OUTPUT_COUNT", Value::Size(graph.output_count() as u64)),
    ];
    sections.push(Section::new(format!("Graph {index}."), prefix, constants));
    let inputs = graph.inputs().enumerate().map(|(index, tensor)| ("Input", index, tensor));
    let outputs = graph.outputs().enumerate().map(|(index, tensor)| ("Output", index, tensor));
    for (role, index, tensor) in inputs.chain(outputs) {
        let prefix = format!("{prefix}{}{index}_", role.to_uppercase());
        sections.push(Section::new(
            format!("{role} {index}: {}.", tensor.ty()),
            &prefix,
            tensor_constants(graph, tensor),
        ));
    }
}

fn tensor_constants<'a>(graph: Graph<'a>, tensor: Tensor<'a>) -> Vec<(&'static str, Value<'a>)> {
    let ty = tensor.ty();
    let mut constants = vec![
        ("NAME", Value::Text(tensor.name().unwrap_or_default())),
        ("TYPE", Value::Text(ty.element.name().unwrap_or_default())),
        ("RANK", Value::Size(ty.shape.rank() as u64)),
        ("SHAPE", Value::Sizes(ty.shape.to_vec())),
        ("ELEMENTS", Value::Size(ty.shape.elements())),
        ("BYTES", Value::Size(ty.bytes())),
    ];
    if let Some(quantization) = ty.quantization {
        constants.push(("SCALE", Value::Real(quantization.scale.get())));
        constants.push(("ZERO_POINT", Value::Integer(quantization.zero_point.get())));
    }
    if let Some(labels) = graph.model().labels(tensor.id()).filter(|labels| !labels.is_empty()) {
        constants.push(("LABELS", Value::Texts(labels.iter().collect())));
    }
    constants
}
