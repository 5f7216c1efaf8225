//! Holds the runtime to the validator's promise, and whole graphs to their nodes evaluated one by one.

use cbm_format::{Checksum, TensorType};
use cbm_reader::{Graph, Model, Node};
use cbm_runtime::{Error, HeapArena, InstructionSet, Session, evaluate};

use crate::generate::random_elements;
use crate::recipe::{GraphRecipe, Recipe, Source};
use crate::{RawFile, plans};

/// A mutated graph is run only if its arena has fewer bytes than this, and its nodes take fewer steps.
const MOST_WORK: u64 = 1 << 20;

/// Under every plan, with packed weights and a dirty arena, each node gives what it gives alone on plain weights.
pub fn results_ignore_plan_and_packing(recipe: &Recipe) {
    let mut recipe = recipe.clone();
    let expected: Vec<_> = recipe.graphs.iter().map(|graph| evaluate_nodes(&recipe, graph, random_input)).collect();
    for graph in 0..recipe.graphs.len() {
        let values = evaluate_nodes(&recipe, &recipe.graphs[graph], self_test_input(recipe.seed));
        for (activation, value) in recipe.graphs[graph].activations.iter_mut().zip(values) {
            let is_exact = !activation.ty.element.is_float();
            activation.notes.check = is_exact.then(|| (Checksum::of(&value), Vec::new()));
        }
    }

    for (planning, poison) in plans::ALL.into_iter().zip([0x00, 0xFF, 0x7F, 0xA5].into_iter().cycle()) {
        let bytes = recipe.file(planning).aligned();
        let model = Model::open(&bytes).expect("the writer's files open");
        for (source, expected) in recipe.graphs.iter().zip(&expected) {
            let graph = model.graph_named(&source.name).expect("the graph is there");
            let mut arena = HeapArena::new(graph.arena_len()).expect("the arena is small");
            arena.fill(poison);
            let mut session = Session::new(graph, &mut arena).expect("the model is valid");
            // The vector kernels add floats in another order. They are compared node by node in the runtime's tests.
            session.set_instruction_set(InstructionSet::PORTABLE);
            compare_run(&mut session, source, expected);
            let has_checks = source.activations.iter().any(|activation| activation.notes.check.is_some());
            assert_eq!(session.self_test(), if has_checks { Ok(()) } else { Err(Error::NoSelfTest) }, "{planning:?}");
        }
    }
}

fn random_input(index: usize, ty: &TensorType) -> Vec<u8> {
    random_elements(ty, index as u64)
}

fn self_test_input(seed: u32) -> impl Fn(usize, &TensorType) -> Vec<u8> {
    move |index, ty| {
        let mut bytes = vec![0; ty.bytes() as usize];
        cbm_runtime::generate_input(seed, index, ty.element, &mut bytes);
        bytes
    }
}

/// The contents of every activation, computed with no arena.
fn evaluate_nodes(recipe: &Recipe, graph: &GraphRecipe, input: impl Fn(usize, &TensorType) -> Vec<u8>) -> Vec<Vec<u8>> {
    let mut values: Vec<Vec<u8>> = Vec::new();
    for (position, activation) in graph.activations.iter().enumerate() {
        let mut value = input(position, &activation.ty);
        if let Some(node) = &activation.node {
            let operands = node.inputs.iter().map(|&source| match source {
                Source::Constant(number) => (recipe.constants[number].ty, &recipe.constants[number].bytes[..]),
                Source::Activation(position) => (graph.activations[position].ty, &values[position][..]),
            });
            let outcome = evaluate(node.op.get(), &operands.collect::<Vec<_>>(), (activation.ty, &mut value));
            assert_eq!(outcome, Ok(()), "{node:?}");
        }
        values.push(value);
    }
    values
}

fn compare_run(session: &mut Session<'_>, graph: &GraphRecipe, expected: &[Vec<u8>]) {
    let compare = |position: usize, found: &[u8]| {
        let (activation, wanted) = (&graph.activations[position], &expected[position]);
        assert!(is_same(&activation.ty, found, wanted), "{activation:?}\nfound {found:?}\nwanted {wanted:?}");
    };
    for (index, input) in expected.iter().enumerate().take(graph.input_count()) {
        session.input_bytes_mut(index).expect("the input is there").copy_from_slice(input);
    }
    let mut position = graph.input_count();
    while let Some(node) = session.step().expect("a valid model runs") {
        let value = session.value(node.output()).expect("the last output is held");
        compare(position, &value.rows().collect::<Vec<_>>().concat());
        position += 1;
    }
    assert_eq!(position, graph.activations.len());
    for (index, &position) in graph.outputs.iter().enumerate() {
        compare(position, session.output_bytes(index).expect("the run has finished"));
    }
}

/// Equal to the bit, except that the spec lets any NaN stand for any other.
fn is_same(ty: &TensorType, found: &[u8], wanted: &[u8]) -> bool {
    let is_nan = |bytes| ty.element.number_at(bytes, 0).is_some_and(f64::is_nan);
    let size = ty.element.size() as usize;
    found.len() == wanted.len()
        && found.chunks(size).zip(wanted.chunks(size)).all(|(a, b)| a == b || (is_nan(a) && is_nan(b)))
}

/// If the file opens, each of its graphs that is not huge runs on each instruction set. Gives how many ran.
pub fn runs_if_accepted(file: &RawFile) -> usize {
    let bytes = file.aligned();
    let Ok(model) = Model::open(&bytes) else { return 0 };
    let run_on = |graph: Graph<'_>, set: InstructionSet| {
        const GUARD: [u8; 256] = [0x5B; 256];
        let mut arena = HeapArena::new(graph.arena_len() + GUARD.len()).expect("the arena is small");
        let (inside, guard) = arena.split_at_mut(graph.arena_len());
        guard.copy_from_slice(&GUARD);
        let session = Session::skipping_weight_checksums(graph, inside, cbm_runtime::kernels::ALL);
        let mut session = session.expect("the arena fits");
        session.set_instruction_set(set);
        assert_eq!(session.generate_inputs(0).and_then(|()| session.run()), Ok(()));
        assert!((0..graph.output_count()).all(|index| session.output_bytes(index).is_ok()));
        let verdict = session.self_test();
        assert!(matches!(verdict, Ok(()) | Err(Error::NoSelfTest | Error::SelfTestFailed(_))), "{verdict:?}");
        assert_eq!(guard, GUARD, "{set} wrote past the arena");
    };
    let run = |graph| InstructionSet::detected().for_each(|set| run_on(graph, set));
    let is_small = |graph: &Graph<'_>| {
        graph.arena_len() < MOST_WORK as usize && graph.nodes().all(|node| work(&model, &node) < MOST_WORK)
    };
    model.graphs().filter(is_small).map(run).count()
}

/// The steps that a node takes beyond one for each element.
fn work(model: &Model<'_>, node: &Node<'_>) -> u64 {
    use cbm_format::op::Op::*;
    let taps = match node.op() {
        MaxPool(pool) | AveragePool(pool) | QMaxPool(pool) | QAveragePool(pool) => {
            pool.size.map(u64::from).iter().product()
        }
        _ => 0,
    };
    node.macs().saturating_add(taps * model.placed(node.output()).map_or(0, |output| output.ty.shape.elements()))
}
