//! What several commands ask about a file's graphs.

use cbm_runtime::Model;
use cbm_runtime::reader::Graph;

/// The size of an arena that serves each of them.
pub(crate) fn arena_bytes(model: &Model<'_>) -> u64 {
    model.graphs().map(|graph| graph.arena_len() as u64).max().unwrap_or(0)
}

pub(crate) fn has_self_test(graph: Graph<'_>) -> bool {
    graph.model().self_test().is_some_and(|test| graph.activations().any(|tensor| test.expected(tensor.id()).is_some()))
}
