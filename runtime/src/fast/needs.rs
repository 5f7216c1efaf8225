//! What a converter asks before it packs a node's weights and plans its scratch.

use super::filter::{Driver, Geometry};
use super::inner::{LANES, Native};
use super::{depthwise, elementwise, tiles, vector};
use crate::format::op::Op;
use crate::format::{Packing, TensorType};

/// What a node needs to run on the kernels that are tuned for microcontrollers. It runs without, but slowly.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Needs {
    /// The order of its weights, which are its second input.
    pub packing: Packing,
    /// Whether a filter must have this parameter set, and the products that it adds taken off its bias.
    pub adds_pairs: bool,
    /// With less scratch than this, a filter runs on a fallback that is many times slower.
    pub least_scratch: u32,
    /// More scratch than this makes it no faster.
    pub ideal_scratch: u32,
}

/// The needs of a node with these inputs and this output. They are the same on every Cortex-M core.
pub fn needs(op: &Op<'_>, inputs: &[TensorType], output: &TensorType) -> Needs {
    match (op, inputs) {
        (Op::QConv(..) | Op::QDense(..), [x, weights, ..]) => filter_needs(op, x, weights, output).unwrap_or_default(),
        (Op::QAdd(_), _) => Needs {
            ideal_scratch: elementwise::add_scratch(output.shape.elements() as usize) as u32,
            ..Needs::default()
        },
        _ => Needs::default(),
    }
}

fn filter_needs(op: &Op<'_>, x: &TensorType, weights: &TensorType, output: &TensorType) -> Option<Needs> {
    op.quantized_filter().filter(|(filter, _)| filter.weight_zero_point == 0)?;
    let geometry = Geometry::new(op, x, weights, output)?;
    let of = |driver: Driver, ideal_scratch: fn(&Geometry) -> Option<usize>| {
        let bytes = |len: Option<usize>| u32::try_from(len?).ok();
        let (least_scratch, ideal_scratch) =
            (bytes((driver.least_scratch)(&geometry))?, bytes(ideal_scratch(&geometry))?);
        Some(Needs { packing: driver.packing, adds_pairs: driver.adds_pairs != 0, least_scratch, ideal_scratch })
    };
    let as_vector = of(vector::driver::<Native>(), vector::scratch);
    let as_depthwise = of(depthwise::driver::<Native>(), depthwise::ideal_scratch);
    (as_vector.filter(|_| geometry.pixels() < LANES))
        .or(of(tiles::driver::<Native>(), tiles::ideal_scratch))
        .or(as_depthwise)
        .or(as_vector)
}
