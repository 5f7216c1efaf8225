//! The contents of an activation, between two nodes.

use crate::call::Operand;
use crate::format::plan::Placed;
use crate::format::{Checksum, TensorType};

/// An activation as it lies in the arena, perhaps with gaps between its rows.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    operand: Operand<'a>,
    arena: &'a [u8],
}

impl<'a> Value<'a> {
    pub(crate) fn new(placed: Placed, arena: &'a [u8]) -> Self {
        Self { operand: Operand::placed(placed), arena }
    }

    /// Its type.
    pub fn ty(&self) -> TensorType {
        self.operand.ty
    }

    /// The little-endian bytes of each run along the last axis.
    pub fn rows(self) -> impl Iterator<Item = &'a [u8]> {
        let row_len = self.operand.row_len().max(1);
        (0..self.operand.len() / row_len).map_while(move |row| self.operand.read(self.arena, row * row_len, row_len))
    }

    /// The bytes of element `index`, counted in row-major order.
    pub fn element(&self, index: usize) -> Option<&'a [u8]> {
        (index < self.operand.len()).then(|| self.operand.read(self.arena, index, 1))?
    }

    /// Each stored value, as the nearest `f64`.
    pub fn numbers(self) -> impl Iterator<Item = f64> + 'a {
        (0..).map_while(move |index| self.operand.ty.element.number_at(self.element(index)?, 0))
    }

    /// The CRC-32 of its elements.
    pub fn checksum(&self) -> u32 {
        let mut checksum = Checksum::default();
        self.rows().for_each(|row| checksum.update(row));
        checksum.finish()
    }
}
