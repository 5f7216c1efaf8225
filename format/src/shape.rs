//! Tensor shapes, without a heap.

use core::fmt;
use core::hash::{Hash, Hasher};
use core::ops::{Deref, DerefMut};

use crate::ErrorKind;
use crate::limits::MAX_RANK;
use crate::wire::U32;

/// The size of each axis, slowest first. It dereferences to a slice.
#[derive(Clone, Copy)]
pub struct Shape {
    dims: [u32; MAX_RANK],
    rank: Rank,
}

/// A number that the compiler knows to be at most [`MAX_RANK`], so that slicing by it needs no check.
/// It fills a word, so that an `Option` or a `Result` around a shape is still copied by words.
#[derive(Clone, Copy)]
#[repr(u32)]
#[rustfmt::skip]
enum Rank { R0, R1, R2, R3, R4, R5, R6, R7, R8 }

impl Rank {
    #[inline]
    fn new(rank: usize) -> Option<Self> {
        use Rank::*;
        Some(match rank {
            0 => R0,
            1 => R1,
            2 => R2,
            3 => R3,
            4 => R4,
            5 => R5,
            6 => R6,
            7 => R7,
            MAX_RANK => R8,
            _ => return None,
        })
    }
}

impl Shape {
    /// A shape of the given sizes, unless there are too many.
    #[inline]
    pub fn new(dims: impl IntoIterator<Item = u32>) -> Result<Self, ErrorKind> {
        let (mut shape, mut rank) = (Self::default(), 0);
        for dim in dims {
            *shape.dims.get_mut(rank).ok_or(ErrorKind::RankTooHigh)? = dim;
            rank += 1;
        }
        Ok(Self { rank: Rank::new(rank).ok_or(ErrorKind::RankTooHigh)?, ..shape })
    }

    /// Becomes the shape that a file stores as `dims`.
    #[inline]
    pub fn assign(&mut self, dims: &[U32]) -> Result<(), ErrorKind> {
        self.rank = Rank::new(dims.len()).ok_or(ErrorKind::RankTooHigh)?;
        for (dim, stored) in self.iter_mut().zip(dims) {
            *dim = stored.get();
            // Keeps the loop from becoming `memcpy`, which is large in firmware and slow for so few words.
            core::hint::black_box(());
        }
        Ok(())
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

    /// Like [`elements`](Self::elements), saturating at 32 bits, which hold every tensor that a graph uses.
    #[cfg_attr(target_os = "none", inline(never))]
    pub fn elements_u32(&self) -> u32 {
        self.elements_times(1)
    }

    /// The saturating product of `factor` and the number of elements.
    #[inline(always)]
    pub(crate) fn elements_times(&self, factor: u32) -> u32 {
        self.iter().fold(factor, |product, &dim| u32::try_from(u64::from(product) * u64::from(dim)).unwrap_or(u32::MAX))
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
        self.dims.get(..self.rank as usize).unwrap_or_default()
    }
}

impl DerefMut for Shape {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u32] {
        self.dims.get_mut(..self.rank as usize).unwrap_or_default()
    }
}

/// A scalar.
impl Default for Shape {
    #[inline]
    fn default() -> Self {
        // Entries past the rank mean nothing. Equal ones would cost firmware a loop or a call to `memset`.
        Self { dims: [0, 1, 2, 3, 4, 5, 6, 7], rank: Rank::R0 }
    }
}

impl PartialEq for Shape {
    #[cfg_attr(target_os = "none", inline(never))]
    fn eq(&self, other: &Self) -> bool {
        self.len() == other.len() && self.iter().zip(other.iter()).all(|(a, b)| a == b)
    }
}

impl Eq for Shape {}

impl Hash for Shape {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (**self).hash(state);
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
