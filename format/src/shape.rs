//! Tensor shapes, without a heap.

use core::fmt;
use core::ops::{Deref, DerefMut};

use crate::ErrorKind;
use crate::limits::MAX_RANK;

/// The size of each axis, slowest first. It dereferences to a slice.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Shape {
    // Entries past `rank` stay zero, so that the derived comparisons hold.
    dims: [u32; MAX_RANK],
    rank: u8,
}

impl Shape {
    /// A shape of the given sizes, unless there are too many.
    #[inline]
    pub fn new(dims: impl IntoIterator<Item = u32>) -> Result<Self, ErrorKind> {
        let mut shape = Self::default();
        for dim in dims {
            *shape.dims.get_mut(usize::from(shape.rank)).ok_or(ErrorKind::RankTooHigh)? = dim;
            shape.rank += 1;
        }
        Ok(shape)
    }

    /// The number of axes.
    #[inline]
    pub fn rank(&self) -> usize {
        self.len()
    }

    /// The number of elements. It saturates, though never for a tensor of a valid file.
    #[inline]
    pub fn elements(&self) -> u64 {
        product(self.iter().copied())
    }

    /// The size of the last axis. A scalar is one row of one element.
    #[inline]
    pub fn row_len(&self) -> u32 {
        self.last().copied().unwrap_or(1)
    }

    /// This shape with another size on one axis, if it has that axis.
    pub fn with(mut self, axis: usize, size: u32) -> Option<Self> {
        *self.get_mut(axis)? = size;
        Some(self)
    }
}

/// The saturating product of `dims`.
#[inline]
pub(crate) fn product(dims: impl Iterator<Item = u32>) -> u64 {
    dims.fold(1, |product, dim| product.saturating_mul(dim.into()))
}

impl Deref for Shape {
    type Target = [u32];

    #[inline]
    fn deref(&self) -> &[u32] {
        self.dims.get(..usize::from(self.rank)).unwrap_or_default()
    }
}

impl DerefMut for Shape {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u32] {
        self.dims.get_mut(..usize::from(self.rank)).unwrap_or_default()
    }
}

impl<const RANK: usize> From<[u32; RANK]> for Shape {
    fn from(dims: [u32; RANK]) -> Self {
        const { assert!(RANK <= MAX_RANK, "a tensor has at most 8 axes") };
        Self::new(dims).unwrap_or_default()
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", &**self)
    }
}
