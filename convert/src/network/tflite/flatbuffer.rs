//! Reads FlatBuffers tables by slot number, with every offset checked.

use planus::table_reader::Table as RawTable;
use planus::{SliceWithStartOffset, TableRead, Vector, VectorRead, errors::ErrorKind};

use crate::network::problem::{Problem, Result};

/// A table whose fields are numbered in the order of its schema, from 0. A union takes two slots.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Table<'b>(RawTable<'b>);

impl<'b> Table<'b> {
    pub(crate) fn root(buffer: &'b [u8]) -> Result<Self> {
        RawTable::from_buffer(SliceWithStartOffset { buffer, offset_from_start: 0 }, 0).map(Self).map_err(damaged)
    }

    /// A number or a boolean, or `default` if it is absent.
    pub(crate) fn scalar<T: TableRead<'b>>(&self, slot: usize, default: T) -> Result<T> {
        Ok(self.field(slot)?.unwrap_or(default))
    }

    pub(crate) fn string(&self, slot: usize) -> Result<&'b str> {
        self.scalar(slot, "")
    }

    pub(crate) fn bytes(&self, slot: usize) -> Result<&'b [u8]> {
        self.scalar(slot, &[][..])
    }

    pub(crate) fn table(&self, slot: usize) -> Result<Option<Self>> {
        self.field(slot)
    }

    pub(crate) fn tables(&self, slot: usize) -> Result<Vec<Self>> {
        Ok(self.field::<Tables<'b>>(slot)?.map_or(Vec::new(), |tables| tables.0))
    }

    pub(crate) fn numbers<T: VectorRead<'b>>(&self, slot: usize) -> Result<planus::vectors::Iter<'b, T>> {
        Ok(self.scalar(slot, Vector::new_empty())?.iter())
    }

    /// Whether the field is present, whatever its type.
    pub(crate) fn has(&self, slot: usize) -> bool {
        !matches!(self.field::<u8>(slot), Ok(None))
    }

    fn field<T: TableRead<'b>>(&self, slot: usize) -> Result<Option<T>> {
        self.0.access(slot, "", "").map_err(|error| damaged(error.error_kind))
    }
}

fn damaged(cause: impl std::fmt::Display) -> Problem {
    Problem(format!("the TFLite file is cut short or damaged ({cause}); download or export it again"))
}

impl<'b> TableRead<'b> for Table<'b> {
    fn from_buffer(buffer: SliceWithStartOffset<'b>, offset: usize) -> Result<Self, ErrorKind> {
        RawTable::from_buffer(buffer, offset).map(Self)
    }
}

struct Tables<'b>(Vec<Table<'b>>);

impl<'b> TableRead<'b> for Tables<'b> {
    fn from_buffer(buffer: SliceWithStartOffset<'b>, offset: usize) -> Result<Self, ErrorKind> {
        // This checks that the vector of offsets lies within the buffer.
        let len = <Vector<'b, u32>>::from_buffer(buffer, offset)?.len();
        let first = offset + <u32 as TableRead>::from_buffer(buffer, offset)? as usize + size_of::<u32>();
        (0..len)
            .map(|index| Table::from_buffer(buffer, first + index * size_of::<u32>()))
            .collect::<Result<_, _>>()
            .map(Self)
    }
}
