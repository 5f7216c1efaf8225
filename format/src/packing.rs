//! The order in which a constant's elements are stored.

use crate::shape::product;
use crate::{ErrorKind, Shape};

codes! {
    /// A family of storage orders.
    pub struct PackingKind {
        /// Row-major.
        PLAIN = 0 "plain",
        /// Row-major tiles of a matrix whose rows are the first axis and whose columns are all the others.
        BLOCKED = 1 "blocked",
    }
}

wire_structs! {
    /// A storage order, with its parameters.
    #[derive(Default, Eq, Hash)]
    pub struct Packing {
        /// The family.
        pub kind: PackingKind,
        /// Output channels in one tile; zero when plain.
        pub output_block: u8,
        /// Consecutive weights of each channel in one tile; zero when plain.
        pub reduction_block: u8,
    }
}

impl Packing {
    /// Row-major order.
    pub const PLAIN: Self = Self { kind: PackingKind::PLAIN, output_block: 0, reduction_block: 0 };

    /// Tiles of `output_block` channels by `reduction_block` weights, filled out with zeros at the edges.
    pub const fn blocked(output_block: u8, reduction_block: u8) -> Self {
        Self { kind: PackingKind::BLOCKED, output_block, reduction_block }
    }

    /// How many elements a tensor with these axes stores, filler included. It saturates.
    #[inline]
    pub fn stored_elements(self, mut dims: impl ExactSizeIterator<Item = u32>) -> Result<u64, ErrorKind> {
        if self == Self::PLAIN {
            return Ok(product(dims));
        }
        if !self.kind.is_known() {
            return Err(ErrorKind::UnknownPacking);
        }
        if self.kind != PackingKind::BLOCKED || dims.len() < 2 {
            return Err(ErrorKind::BadPacking);
        }
        let padded = |len: u64, block: u8| u32::try_from(len).ok()?.checked_next_multiple_of(block.into());
        let channels = dims.next().and_then(|channels| padded(channels.into(), self.output_block));
        let (channels, depth) =
            channels.zip(padded(product(dims), self.reduction_block)).ok_or(ErrorKind::BadPacking)?;
        Ok(u64::from(channels) * u64::from(depth))
    }

    /// Where weight `index` of `channel` is stored, when each channel has `depth` weights.
    #[inline]
    pub fn position(self, channel: usize, index: usize, depth: usize) -> usize {
        let (rows, columns) = (usize::from(self.output_block.max(1)), usize::from(self.reduction_block.max(1)));
        let tile = channel / rows * depth.div_ceil(columns) + index / columns;
        (tile * rows + channel % rows) * columns + index % columns
    }

    /// Where each element of a tensor of `shape` is stored, in row-major order.
    pub fn positions(self, shape: &Shape) -> impl ExactSizeIterator<Item = usize> + use<> {
        let depth = (product(shape.iter().skip(1).copied()) as usize).max(1);
        (0..shape.elements() as usize).map(move |element| match self {
            Self::PLAIN => element,
            _ => self.position(element / depth, element % depth, depth),
        })
    }
}
