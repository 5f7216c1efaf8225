//! Holds the reader to the writer.

use std::collections::BTreeSet;
use std::hint::black_box;

use cbm_format::{Packing, RecordFlags};
use cbm_reader::{Container, Graph, Model, TensorId, validate_metadata};
use cbm_writer::{Builder, Goal, Plan};

use crate::RawFile;
use crate::recipe::{ConstantRecipe, GraphRecipe, NodeRecipe, Planning, Recipe, Source};

const PLANNING: Planning<'static> = Planning::Planner(Goal::Speed);

/// The reader gives back all that the writer was given, and equal data is stored once.
pub fn reads_back(recipe: &Recipe) {
    let (builder, plans) = recipe.build(PLANNING).expect("the recipe is valid");
    let encoded = builder.encode().expect("the recipe is valid");
    let (bytes, mut streamed) = (encoded.to_bytes(), Vec::new());
    encoded.write_to(&mut streamed).expect("a vector takes everything");
    assert!(streamed == *bytes && encoded.file_len() == bytes.len() as u64);

    let model = Model::open(&bytes).expect("the writer's files open");
    assert_eq!((model.verify_data(), model.alignment()), (Ok(()), recipe.alignment));
    assert_eq!(model.constants().count(), recipe.constants.len());
    recipe.constants.iter().zip(0..).for_each(|(constant, id)| compare_constant(&model, TensorId(id), constant));
    let distinct: BTreeSet<_> = model.constants().map(|tensor| tensor.bytes().expect("it is a constant")).collect();
    assert_eq!(model.blobs().len(), distinct.len());

    assert_eq!(model.graphs().count(), recipe.graphs.len());
    for (graph, plan) in recipe.graphs.iter().zip(&plans) {
        compare_graph(model.graph_named(&graph.name).expect("the graph is there"), graph, plan);
    }
    for (stored, given) in [(model.provenance(), &recipe.provenance), (model.metadata(), &recipe.metadata)] {
        assert!(stored.iter().eq(given.iter().map(|(key, value)| (&**key, &**value))));
        assert!(given.iter().all(|(key, value)| stored.get(key) == Some(value)) && stored.get("absent").is_none());
    }
    assert!(model.self_test().is_none_or(|test| test.seed() == recipe.seed));
    let custom = model.records().filter(|record| !record.kind().is_known());
    let custom: Vec<_> = custom.map(|record| (record.kind(), record.flags(), record.payload().to_vec())).collect();
    assert_eq!(custom, recipe.records);
}

fn compare_name(model: &Model<'_>, id: TensorId, name: &str) {
    assert_eq!(model.tensor(id).and_then(|tensor| tensor.name()), Some(name).filter(|name| !name.is_empty()));
    assert_eq!(model.tensor_named(name).map(|tensor| tensor.id()), (!name.is_empty()).then_some(id));
}

fn compare_constant(model: &Model<'_>, id: TensorId, recipe: &ConstantRecipe) {
    let ConstantRecipe { name, ty, per_channel, packing, bytes } = recipe;
    let tensor = model.tensor(id).expect("the constant is there");
    compare_name(model, id, name);
    assert_eq!((tensor.ty(), tensor.packing()), (*ty, *packing));
    assert_eq!(tensor.channel_quantization(), per_channel.as_ref().map(|(axis, channels)| (*axis, &channels[..])));
    assert!(*packing != Packing::PLAIN || tensor.bytes() == Ok(bytes));
    let given = (0..ty.shape.elements() as usize).filter_map(|index| ty.element.number_at(bytes, index));
    assert!(tensor.numbers().expect("the data is sound").map(f64::to_bits).eq(given.map(f64::to_bits)));
}

fn compare_graph(graph: Graph<'_>, recipe: &GraphRecipe, plan: &Plan) {
    let model = graph.model();
    let ids: Vec<TensorId> = graph.activations().map(|tensor| tensor.id()).collect();
    assert_eq!((ids.len(), graph.inputs().count()), (recipe.activations.len(), recipe.input_count()));
    assert!(graph.outputs().map(|tensor| tensor.id()).eq(recipe.outputs.iter().map(|&position| ids[position])));
    assert_eq!(graph.arena_len(), plan.arena_len as usize);
    for ((&id, activation), entry) in ids.iter().zip(&recipe.activations).zip(&plan.entries) {
        let (placed, notes) = (model.placed(id).expect("it is an activation"), &activation.notes);
        assert_eq!((placed.ty, placed.region), (activation.ty, entry.region()));
        compare_name(model, id, &notes.name);
        assert_eq!(model.labels(id).map(|labels| labels.iter().map(String::from).collect()), notes.labels);
        assert_eq!(model.contract(id), notes.contract());
        assert_eq!(model.self_test().and_then(|test| test.expected(id)), notes.expected());
    }
    let source = |id: TensorId| ids.binary_search(&id).map_or(Source::Constant(id.0 as usize), Source::Activation);
    let nodes = graph.nodes().map(|node| NodeRecipe {
        op: (*node.op()).into(),
        inputs: node.inputs().map(source).collect(),
        scratch: node.plan().scratch_len.get().into(),
    });
    let planned = recipe.activations.iter().zip(&plan.entries).filter_map(|(activation, entry)| {
        Some(NodeRecipe { scratch: entry.scratch_len.get().into(), ..activation.node.clone()? })
    });
    assert!(nodes.eq(planned));
}

/// Building twice gives the same bytes, and so does a rewrite, but for the records that are not safe to copy.
pub fn rewrites_to_the_same_bytes(recipe: &Recipe) {
    let file = recipe.file(PLANNING);
    assert!(file == recipe.file(PLANNING), "the writer is not deterministic");
    let bytes = file.aligned();
    let model = Model::open(&bytes).expect("the writer's files open");
    let mut kept = recipe.clone();
    kept.records.retain(|&(_, flags, _)| flags == RecordFlags::SAFE_TO_COPY);
    assert!(RawFile::of(&Builder::from_model(&model).expect("the model is valid")) == kept.file(PLANNING));
}

/// Any bytes are refused at an offset within them, or give a model that has all it counts and can be rewritten.
///
/// Tells whether they were accepted.
pub fn reads_without_panic(file: &RawFile) -> bool {
    let bytes = file.aligned();
    black_box(Container::new(&bytes).map(|container| (container.data_offset(), container.records().count())).ok());
    let model = match Model::open(&bytes) {
        Ok(model) => model,
        Err(error) => {
            assert!(error.offset() <= bytes.len() as u64, "{error}");
            return false;
        }
    };
    assert_eq!(validate_metadata(&bytes), Ok(()));
    assert_eq!(model.tensors().count(), model.tensor_count() as usize);
    assert_eq!(model.graphs().count(), model.graph_count() as usize);
    for tensor in model.tensors() {
        compare_name(&model, tensor.id(), tensor.name().unwrap_or_default());
        assert!(tensor.numbers().ok().is_none_or(|numbers| numbers.count() as u64 == tensor.shape().elements()));
        assert_ne!(tensor.blob().is_some(), model.placed(tensor.id()).is_some());
    }
    for graph in model.graphs() {
        assert_eq!((graph.nodes().count(), graph.outputs().count()), (graph.node_count(), graph.output_count()));
        black_box(graph.macs());
    }
    if model.verify_data().is_ok() {
        assert_eq!(RawFile::of(&Builder::from_model(&model).expect("what opens can be copied")).verify(), Ok(()));
    }
    true
}
