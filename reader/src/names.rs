//! Tensor names, by number and by name.

use cbm_format::ErrorKind::{BadIndex, CountMismatch, KeyOrder};
use cbm_format::wire::U32;

use crate::error::{Checked, Fault, ensure};
use crate::table::{Fields, search};
use crate::text::precedes;
use crate::{TensorId, Texts};

#[derive(Clone, Copy, Default)]
pub(crate) struct Names<'a> {
    /// The named tensors, in order of name.
    sorted: &'a [U32],
    /// One row per tensor; empty if it has no name.
    pub(crate) by_tensor: Texts<'a>,
}

impl<'a> Names<'a> {
    pub(crate) fn parse(payload: &'a [u8], tensor_count: u32) -> Checked<Self> {
        let mut fields = Fields(payload);
        let names = Self { sorted: fields.counted()?, by_tensor: Texts::parse(fields.0)? };
        ensure(names.by_tensor.len() == tensor_count, CountMismatch, fields.0)?;
        ensure(names.by_tensor.count_non_empty() == names.sorted.len(), CountMismatch, payload)?;
        // Strictly ascending from the empty name, so the index lists each name once and names are unique.
        let mut previous: &[u8] = &[];
        for tensor in names.sorted {
            let name = names.by_tensor.bytes(tensor.get()).ok_or(Fault::new(BadIndex, tensor))?;
            ensure(precedes(previous, name), KeyOrder, tensor)?;
            previous = name;
        }
        Ok(names)
    }

    pub(crate) fn find(&self, name: &str) -> Option<TensorId> {
        let tensor_at = |position: u32| Some(self.sorted.get(position as usize)?.get());
        let compare = |position| Some(self.by_tensor.bytes(tensor_at(position)?)?.cmp(name.as_bytes()));
        tensor_at(search(self.sorted.len() as u32, compare)?).map(TensorId)
    }
}
