//! Gathers and scatters whose indices name several axes at once. Each becomes a gather from the flattened tensor.

use cbm_writer::format::ElementType;
use cbm_writer::format::op::{BinaryFn, ReduceFn};

use super::{Graph, Id};
use crate::network::problem::Result;

impl Graph {
    /// Each row of `indices` gives a position on the leading axes of `x`.
    pub(crate) fn gather_nd(&mut self, x: Id, indices: Id) -> Result<Id> {
        let (flat, rows) = self.flattened_nd(x, indices)?;
        self.gather(flat, 0, rows)
    }

    /// NumPy's `take_along_axis`, without broadcasting.
    pub(crate) fn gather_elements(&mut self, x: Id, axis: usize, indices: Id) -> Result<Id> {
        let (flat, rows) = self.flattened_elements(x, axis, indices)?;
        self.gather(flat, 0, rows)
    }

    /// `x` with `updates` in place of what [`gather_nd`](Self::gather_nd) would take.
    pub(crate) fn scatter_nd(&mut self, x: Id, indices: Id, updates: Id) -> Result<Id> {
        let flattened = self.flattened_nd(x, indices)?;
        self.scatter(x, flattened, updates)
    }

    /// `x` with `updates` in place of what [`gather_elements`](Self::gather_elements) would take.
    pub(crate) fn scatter_elements(&mut self, x: Id, axis: usize, indices: Id, updates: Id) -> Result<Id> {
        let flattened = self.flattened_elements(x, axis, indices)?;
        self.scatter(x, flattened, updates)
    }

    /// Appends the updates, and gathers each row from where its last value lies.
    fn scatter(&mut self, x: Id, (flat, rows): (Id, Id), updates: Id) -> Result<Id> {
        let (rows, mut shape) = (self.integers(rows, "the indices")?, self.shape(flat));
        let kept = std::mem::replace(&mut shape[0], rows.len() as u32);
        let updates = self.reshape(updates, &shape)?;
        let both = self.concat(&[flat, updates], 0)?;
        self.spend_bytes(u64::from(kept) * 4)?;
        let mut sources: Vec<i32> = (0..kept).map(u32::cast_signed).collect();
        for (source, row) in (kept..).zip(rows) {
            *sources.get_mut(row as usize).ok_or("an index is outside the tensor")? = source.cast_signed();
        }
        let (result, shape) = (self.take(both, 0, &sources)?, self.shape(x));
        self.reshape(result, &shape)
    }

    /// `x` with the indexed axes merged into one, and the indices into that.
    fn flattened_nd(&mut self, x: Id, indices: Id) -> Result<(Id, Id)> {
        let (shape, count) = (self.shape(x), self.shape(indices).row_len() as usize);
        require!((1..=shape.rank()).contains(&count), "indices of shape {} do not suit {shape}", self.shape(indices));
        let (indexed, rest) = shape.split_at(count);
        let indices = self.counted_from_start(indices, indexed)?;
        let strides = self.collect([count as u32], (1..=count).map(|next| product(&indexed[next..])))?;
        let distances = self.binary(BinaryFn::MUL, indices, strides)?;
        let rows = self.reduce(ReduceFn::SUM, distances, &[-1], false)?;
        Ok((self.reshape(x, &[&[product(indexed) as u32], rest].concat())?, rows))
    }

    /// `x` as a vector, and the indices into that.
    fn flattened_elements(&mut self, x: Id, axis: usize, indices: Id) -> Result<(Id, Id)> {
        let (shape, taken) = (self.shape(x), self.shape(indices));
        let fits = |other: usize| other == axis || taken[other] <= shape[other];
        require!(
            taken.rank() == shape.rank() && (0..shape.rank()).all(fits),
            "indices of shape {taken} do not suit {shape}"
        );
        let along = self.counted_from_start(indices, &shape[axis..=axis])?;
        let mut rows = self.binary_scalar(BinaryFn::MUL, along, product(&shape[axis + 1..]) as f64)?;
        for other in (0..shape.rank()).filter(|&other| other != axis && taken[other] > 1) {
            let places = self.positions(shape.rank(), other, taken[other])?;
            let offsets = self.binary_scalar(BinaryFn::MUL, places, product(&shape[other + 1..]) as f64)?;
            rows = self.binary(BinaryFn::ADD, rows, offsets)?;
        }
        Ok((self.reshape_inferring(x, &[-1])?, rows))
    }

    /// `indices` as `i64`, with the negative ones counted back from the end of axes of these sizes.
    fn counted_from_start(&mut self, indices: Id, sizes: &[u32]) -> Result<Id> {
        let wide = self.cast(indices, ElementType::I64)?;
        for (index, &size) in self.elements::<i64>(wide).into_iter().flatten().zip(sizes.iter().cycle()) {
            require!(
                (-i64::from(size)..size.into()).contains(&index),
                "index {index} is outside an axis of size {size}"
            );
        }
        let sizes = self.collect([sizes.len() as u32], sizes.iter().map(|&size| i64::from(size)))?;
        self.binary(BinaryFn::MOD, wide, sizes)
    }
}

fn product(dims: &[u32]) -> i64 {
    dims.iter().map(|&dim| i64::from(dim)).product()
}
