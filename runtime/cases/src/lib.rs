//! Seeded graphs that try the tuned kernels: awkward shapes, extreme values, every way of rounding, any amount of
//! scratch, rows with gaps, and outputs that overlap inputs.
//!
//! `cargo test` runs them on the portable inner loops, and `cargo xtask mcu-test` on each emulated core's.

mod layout;
mod subject;
mod values;
mod wide;

use cbm_runtime::reader::Graph;
use cbm_runtime::{Error, HeapArena, InstructionSet, Kernel, Observation, Observer, Session};
use cbm_writer::{AlignedBytes, Builder};
use fastrand::Rng;

/// A model of `count` graphs, each around one node. They run on the self-test's inputs.
pub fn model(seed: u64, count: usize) -> AlignedBytes {
    model_of(seed, count, subject::random, cbm_runtime::needs, 0)
}

/// Like [`model`], for the vector kernels: with more operators and more channels, and nodes to fuse with filters.
pub fn wide_model(seed: u64, count: usize) -> AlignedBytes {
    model_of(seed, count, wide::random, cbm_runtime::vector_needs, 3)
}

fn model_of(
    seed: u64,
    count: usize,
    random: fn(&mut Rng) -> subject::Subject,
    needs: layout::NeedsOf,
    most_followers: usize,
) -> AlignedBytes {
    let (mut rng, mut builder) = (Rng::with_seed(seed), Builder::new());
    for number in 0..count {
        let subject = random(&mut rng);
        let built = layout::build(&mut rng, builder.graph(format!("case{number:04}")), &subject, needs, most_followers);
        built.unwrap_or_else(|error| panic!("case {number} of seed {seed} is invalid: {error}"));
    }
    builder.encode().expect("the cases are valid").to_bytes()
}

/// What an [`Observer`] saw of one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Trace {
    /// Of the node's output.
    pub checksum: u32,
    /// Whether it left all other bytes alone.
    pub guards_held: bool,
}

/// Runs a graph with these kernels in a dirty arena, on `inputs` or else the self-test's, and traces each node.
pub fn trace(graph: Graph<'_>, kernels: &[Kernel], inputs: Option<&[Vec<u8>]>) -> Result<Vec<Trace>, Error> {
    struct Tracer(Vec<Trace>);

    impl Observer for Tracer {
        fn observe(&mut self, seen: &Observation<'_>) {
            self.0.push(Trace { checksum: seen.output.checksum(), guards_held: seen.guards_held });
        }
    }

    let mut arena = HeapArena::new(graph.arena_len() + 64).expect("the arena fits in memory");
    arena.fill(0x5B);
    let (mut session, mut tracer) =
        (Session::skipping_weight_checksums(graph, &mut arena, kernels)?, Tracer(Vec::new()));
    // The vector kernels would stand in for these.
    session.set_instruction_set(InstructionSet::PORTABLE);
    session.generate_inputs(graph.model().self_test().map_or(0, |test| test.seed()))?;
    for (index, input) in inputs.into_iter().flatten().enumerate() {
        session.input_bytes_mut(index)?.copy_from_slice(input);
    }
    session.run_observed(&mut tracer).map(|()| tracer.0)
}

/// Each node of a graph with its operands and its plan, for the report of a failure.
pub fn describe(graph: Graph<'_>) -> String {
    let mut text = format!("{} in {} bytes", graph.name().escape_debug(), graph.arena_len());
    for node in graph.nodes() {
        text += &format!("\n  {:?}", node.op());
        for tensor in node.inputs().chain([node.output()]).filter_map(|id| graph.model().tensor(id)) {
            let place = graph.model().plan_entry(tensor.id()).map(|entry| format!("{:?}", entry.region()));
            text += &format!(
                "\n    {} {} {}",
                tensor.id(),
                tensor.ty(),
                place.unwrap_or_else(|| format!("{:?}", tensor.packing()))
            );
        }
        text += &format!("\n    scratch {:?}", node.plan().scratch());
    }
    text
}
