//! Passes that make a graph cheaper. Each keeps its results: to the bit for integers, except where `integers`
//! replaces the float arithmetic of a QDQ model, and to rounding for floats.

mod activations;
mod affine;
pub(super) mod channels;
pub(super) mod edges;
mod flatten;
mod fuse;
pub(super) mod groups;
mod integers;
mod layout;
mod lookups;
mod padding;
#[cfg(test)]
mod tests;
mod upsampling;
mod views;

use super::ir::Graph;
use super::problem::Result;

type Pass = fn(&Graph) -> Result<Graph>;

const PASSES: &[Pass] = &[
    lookups::merge,
    layout::sink_transposes,
    activations::recognize,
    affine::fold,
    fuse::activations,
    integers::lower,
    lookups::merge,
    padding::fold,
    upsampling::convolve_first,
    flatten::reorder_weights,
    views::simplify,
    channels::prune,
];

pub(super) fn run(graph: Graph) -> Result<Graph> {
    PASSES.iter().try_fold(graph, |graph, pass| pass(&graph))
}
