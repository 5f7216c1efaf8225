//! Encodes the format's tables.

use cbm_format::wire::U32;
use zerocopy::IntoBytes;

/// Rows of any length. Counts and offsets may wrap here: a table that large exceeds the limit on metadata.
#[derive(Default)]
pub(crate) struct Table {
    ends: Vec<U32>,
    rows: Vec<u8>,
}

impl Table {
    pub(crate) fn of_texts(texts: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let mut table = Self::default();
        texts.into_iter().for_each(|text| table.push(&[text.as_ref().as_bytes()]));
        table
    }

    /// Adds one row, made of `parts`.
    #[inline]
    pub(crate) fn push(&mut self, parts: &[&[u8]]) {
        parts.iter().for_each(|part| self.rows.extend_from_slice(part));
        self.ends.push(word(self.rows.len()));
    }

    pub(crate) fn len(&self) -> usize {
        self.ends.len()
    }

    pub(crate) fn into_bytes(self) -> Vec<u8> {
        [word(self.len()).as_bytes(), self.ends.as_bytes(), &self.rows].concat()
    }

    /// The payload of a record, or nothing if it would have no rows.
    pub(crate) fn into_payload(self) -> Vec<u8> {
        if self.ends.is_empty() { Vec::new() } else { self.into_bytes() }
    }
}

pub(crate) fn word(value: usize) -> U32 {
    U32::new(value as u32)
}
