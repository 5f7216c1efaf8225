//! The results that a graph must give on generated inputs.

use cbm_format::wire::{CheckHead, F32, U32};

use crate::TensorId;
use crate::error::Checked;
use crate::table::{Fields, Table};

/// A seed for the spec's input generator, and what the graphs must then compute.
#[derive(Clone, Copy, Debug)]
pub struct SelfTest<'a> {
    seed: u32,
    pub(crate) checks: Table<'a>,
}

impl<'a> SelfTest<'a> {
    pub(crate) fn parse(payload: &'a [u8]) -> Checked<Self> {
        let mut fields = Fields(payload);
        Ok(Self { seed: fields.one::<U32>()?.get(), checks: Table::parse(fields.0)? })
    }

    /// The generator's seed.
    pub fn seed(&self) -> u32 {
        self.seed
    }

    /// What `tensor` must hold, if the test checks it.
    pub fn expected(&self, tensor: TensorId) -> Option<Expected<'a>> {
        Some(Check::parse(self.checks.row_with_key(tensor.0)?).ok()?.expected)
    }

    /// The checks of all graphs, in order of tensor.
    pub fn checks(self) -> impl Iterator<Item = Check<'a>> {
        self.checks.rows().map_while(|row| Check::parse(row).ok())
    }
}

/// What one activation must hold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Check<'a> {
    /// The activation.
    pub tensor: TensorId,
    /// Its contents.
    pub expected: Expected<'a>,
}

/// The contents of an activation, in brief.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Expected<'a> {
    /// The CRC-32 of all its elements, where the arithmetic is exact.
    Checksum(u32),
    /// Some evenly spaced elements, where it is not.
    Samples {
        /// Of `n` elements, `values[i]` stands for element `i * (n / values.len())`.
        values: &'a [F32],
        /// How far each may be off.
        tolerance: f32,
    },
}

impl<'a> Check<'a> {
    pub(crate) fn parse(row: &'a [u8]) -> Checked<Self> {
        let mut fields = Fields(row);
        let head: &CheckHead = fields.one()?;
        let expected = match fields.rest()? {
            [] => Expected::Checksum(head.checksum.get()),
            values => Expected::Samples { values, tolerance: head.tolerance.get() },
        };
        Ok(Self { tensor: TensorId(head.tensor.get()), expected })
    }
}
