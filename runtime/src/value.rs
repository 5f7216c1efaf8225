//! The contents of an activation, between two nodes.

use crate::call::Operand;
use crate::format::{Checksum, TensorType};

/// An activation as it lies in the arena, perhaps with gaps between its rows.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    operand: Operand<'a>,
    arena: &'a [u8],
}

impl<'a> Value<'a> {
    pub(crate) fn new(operand: Operand<'a>, arena: &'a [u8]) -> Self {
        Self { operand, arena }
    }

    /// Its type.
    pub fn ty(&self) -> TensorType {
        self.operand.ty
    }

    /// The little-endian bytes of each run along the last axis.
    pub fn rows(self) -> impl Iterator<Item = &'a [u8]> {
        let row_len = self.operand.row_len();
        (0..).map_while(move |row| self.run(row * row_len, row_len))
    }

    /// The bytes of element `index`, counted in row-major order.
    pub fn element(&self, index: usize) -> Option<&'a [u8]> {
        self.run(index, 1)
    }

    #[cfg_attr(target_os = "none", inline(never))]
    fn run(&self, first: usize, count: usize) -> Option<&'a [u8]> {
        (first < self.operand.len()).then(|| self.operand.read(self.arena, first, count))?
    }

    /// Each stored value, as the nearest `f64`.
    pub fn numbers(self) -> impl Iterator<Item = f64> + 'a {
        (0..).map_while(move |index| self.operand.ty.element.number_at(self.element(index)?, 0))
    }

    /// The CRC-32 of its elements.
    pub fn checksum(&self) -> u32 {
        let mut checksum = Checksum::default();
        let mut first = 0;
        while let Some(row) = self.run(first, self.operand.row_len()) {
            checksum.update(row);
            first += self.operand.row_len();
        }
        checksum.finish()
    }
}
