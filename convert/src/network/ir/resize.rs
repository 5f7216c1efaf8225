//! Resizing, one axis at a time. Importers say where each output comes from, so the runtime needs no modes.

use cbm_writer::format::op::{Along, Op};

use super::{Graph, Id};
use crate::network::problem::Result;

/// An input index, which may lie outside the axis, and its weight.
pub(crate) type Tap = (i64, f64);

impl Graph {
    /// Makes `len` outputs along `axis`, each a copy of the input at `source(output)`, or of the nearest one.
    pub(crate) fn resize_nearest(&mut self, x: Id, axis: usize, len: u32, source: impl Fn(u32) -> i64) -> Result<Id> {
        self.spend_bytes(u64::from(len) * 4)?;
        let last = (i64::from(self.shape(x)[axis]) - 1).max(0);
        self.take(x, axis, &(0..len).map(|output| source(output).clamp(0, last) as i32).collect::<Vec<_>>())
    }

    /// Makes `len` outputs along `axis`, each the weighted sum of the `taps` inputs that `source(output)` gives.
    pub(crate) fn resize_weighted(
        &mut self,
        x: Id,
        axis: usize,
        [len, taps]: [u32; 2],
        source: impl Fn(u32) -> Vec<Tap>,
    ) -> Result<Id> {
        self.spend_bytes((u64::from(len) * u64::from(taps)).saturating_mul(size_of::<Tap>() as u64))?;
        let table: Vec<Tap> = (0..len).flat_map(source).collect();
        let last = (i64::from(self.shape(x)[axis]) - 1).max(0);
        let indices = self.collect([len, taps], table.iter().map(|&(index, _)| index.clamp(0, last) as i32))?;
        let weights = self.collect([len, taps], table.iter().map(|&(_, weight)| weight as f32))?;
        self.node(Op::Interpolate(Along { axis: axis as u8 }), &[x, indices, weights])
    }
}
