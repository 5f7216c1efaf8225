//! Gathers whose indices name several axes at once. Each becomes a gather from the flattened tensor.

use cbm_writer::format::ElementType;
use cbm_writer::format::op::{BinaryFn, ReduceFn};

use super::{Graph, Id};
use crate::network::problem::Result;

impl Graph {
    /// Each row of `indices` gives a position on the leading axes of `x`.
    pub(crate) fn gather_nd(&mut self, x: Id, indices: Id) -> Result<Id> {
        let (shape, count) = (self.shape(x), self.shape(indices).row_len() as usize);
        require!((1..=shape.rank()).contains(&count), "indices of shape {} do not suit {shape}", self.shape(indices));
        let (indexed, rest) = shape.split_at(count);
        let indices = self.counted_from_start(indices, indexed)?;
        let strides = self.collect([count as u32], (1..=count).map(|next| product(&indexed[next..])))?;
        let distances = self.binary(BinaryFn::MUL, indices, strides)?;
        let rows = self.reduce(ReduceFn::SUM, distances, &[-1], false)?;
        let flat = self.reshape(x, &[&[product(indexed) as u32], rest].concat())?;
        self.gather(flat, 0, rows)
    }

    /// NumPy's `take_along_axis`, without broadcasting.
    pub(crate) fn gather_elements(&mut self, x: Id, axis: usize, indices: Id) -> Result<Id> {
        let (shape, taken) = (self.shape(x), self.shape(indices));
        let fits = |other: usize| other == axis || taken[other] <= shape[other];
        require!(
            taken.rank() == shape.rank() && (0..shape.rank()).all(fits),
            "indices of shape {taken} do not suit {shape}"
        );
        let along = self.counted_from_start(indices, &shape[axis..=axis])?;
        let mut positions = self.binary_scalar(BinaryFn::MUL, along, product(&shape[axis + 1..]) as f64)?;
        for other in (0..shape.rank()).filter(|&other| other != axis && taken[other] > 1) {
            let (mut dims, stride) = (taken, product(&shape[other + 1..]));
            dims.iter_mut().enumerate().filter(|(at, _)| *at != other).for_each(|(_, dim)| *dim = 1);
            let offsets = self.collect(dims, (0..).map(|index: i64| index * stride))?;
            positions = self.binary(BinaryFn::ADD, positions, offsets)?;
        }
        let flat = self.reshape_inferring(x, &[-1])?;
        self.gather(flat, 0, positions)
    }

    /// `indices` as `i64`, with the negative ones counted back from the end of axes of these sizes.
    fn counted_from_start(&mut self, indices: Id, sizes: &[u32]) -> Result<Id> {
        let wide = self.cast(indices, ElementType::I64)?;
        let sizes = self.collect([sizes.len() as u32], sizes.iter().map(|&size| i64::from(size)))?;
        self.binary(BinaryFn::MOD, wide, sizes)
    }
}

fn product(dims: &[u32]) -> i64 {
    dims.iter().map(|&dim| i64::from(dim)).product()
}
