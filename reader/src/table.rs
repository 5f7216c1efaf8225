//! The one structure inside records: rows of any length, each found without a scan.

use core::cmp::Ordering;
use core::ops::Range;

use cbm_format::ErrorKind::{BadRow, BadTable};
use cbm_format::wire::U32;
use zerocopy::{FromBytes, Immutable, KnownLayout, Unaligned};

use crate::error::{Checked, Fault, ensure};

/// A struct that can be viewed in place at any address.
pub(crate) trait Wire: FromBytes + KnownLayout + Immutable + Unaligned {}

impl<T: FromBytes + KnownLayout + Immutable + Unaligned> Wire for T {}

/// The unread part of a row or payload.
pub(crate) struct Fields<'a>(pub(crate) &'a [u8]);

impl<'a> Fields<'a> {
    #[inline]
    pub(crate) fn one<T: Wire>(&mut self) -> Checked<&'a T> {
        let (value, rest) = T::ref_from_prefix(self.0).map_err(|_| Fault::new(BadRow, self.0))?;
        self.0 = rest;
        Ok(value)
    }

    #[inline]
    pub(crate) fn many<T: Wire>(&mut self, count: u32) -> Checked<&'a [T]> {
        let split = <[T]>::ref_from_prefix_with_elems(self.0, count as usize);
        let (values, rest) = split.map_err(|_| Fault::new(BadRow, self.0))?;
        self.0 = rest;
        Ok(values)
    }

    /// All that is left, which must be a whole number of values.
    #[inline]
    pub(crate) fn rest<T: Wire>(self) -> Checked<&'a [T]> {
        <[T]>::ref_from_bytes(self.0).map_err(|_| Fault::new(BadRow, self.0))
    }

    /// A `u32` count, then that many `u32`s.
    pub(crate) fn counted(&mut self) -> Checked<&'a [U32]> {
        let start = self.0;
        self.one::<U32>().and_then(|count| self.many(count.get())).map_err(|_| Fault::new(BadTable, start))
    }
}

/// A count, the offset at which each row ends, and the rows.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Table<'a> {
    pub(crate) ends: &'a [U32],
    pub(crate) bytes: &'a [u8],
}

impl<'a> Table<'a> {
    /// Checks that the rows cover the payload with no hole and no overlap.
    pub(crate) fn parse(payload: &'a [u8]) -> Checked<Self> {
        let mut fields = Fields(payload);
        let table = Self { ends: fields.counted()?, bytes: fields.0 };
        let mut previous = 0;
        for end in table.ends {
            ensure(end.get() >= previous, BadTable, end)?;
            previous = end.get();
        }
        ensure(previous as usize == table.bytes.len(), BadTable, payload).map(|()| table)
    }

    #[inline]
    pub(crate) fn len(&self) -> u32 {
        self.ends.len() as u32
    }

    #[inline]
    pub(crate) fn row(&self, index: u32) -> Option<&'a [u8]> {
        self.bytes.get(row_range(self.ends, index)?)
    }

    #[inline]
    pub(crate) fn rows(self) -> impl Iterator<Item = &'a [u8]> {
        let mut start = 0;
        self.ends.iter().map_while(move |end| {
            let end = end.get() as usize;
            self.bytes.get(core::mem::replace(&mut start, end)..end)
        })
    }

    /// In a table whose rows start with ascending `u32` keys, the row with this key.
    pub(crate) fn row_with_key(&self, key: u32) -> Option<&'a [u8]> {
        let key_of = |index| Some(Fields(self.row(index)?).one::<U32>().ok()?.get());
        self.row(search(self.len(), |index| Some(key_of(index)?.cmp(&key)))?)
    }
}

#[inline]
pub(crate) fn row_range(ends: &[U32], index: u32) -> Option<Range<usize>> {
    let end = ends.get(index as usize)?.get();
    let start = ends.get((index as usize).wrapping_sub(1)).map_or(0, |start| start.get());
    Some(start as usize..end as usize)
}

/// Binary search among `len` sorted items, where `compare` orders an item against the one wanted.
pub(crate) fn search(len: u32, compare: impl Fn(u32) -> Option<Ordering>) -> Option<u32> {
    let (mut low, mut high) = (0, len);
    while low < high {
        let middle = low.midpoint(high);
        match compare(middle)? {
            Ordering::Less => low = middle + 1,
            Ordering::Equal => return Some(middle),
            Ordering::Greater => high = middle,
        }
    }
    None
}
