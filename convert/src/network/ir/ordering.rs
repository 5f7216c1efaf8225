//! Operators that depend on the order of the elements along an axis.

use cbm_writer::format::op::{ArgMax, BinaryFn, Comparison, PadMode};
use cbm_writer::format::{Element, ElementType};

use super::{Graph, Id};
use crate::network::problem::Result;

/// Each element that [`Graph::top_k`] picks takes three nodes.
const MOST_PICKS: i64 = 4096;

impl Graph {
    /// Running sums. Each round adds the tensor to itself, shifted twice as far as before.
    pub(crate) fn running_sum(&mut self, x: Id, axis: usize, is_exclusive: bool, is_reversed: bool) -> Result<Id> {
        let (len, rank) = (i64::from(self.shape(x)[axis]), self.rank(x));
        let shifted = |graph: &mut Self, x: Id, distance: i64| {
            let mut margins = vec![[0, 0]; rank];
            margins[axis] = if is_reversed { [0, distance] } else { [distance, 0] };
            let padded = graph.pad(x, &margins, PadMode::CONSTANT, None)?;
            graph.slice_axis(padded, axis, if is_reversed { distance as u32 } else { 0 }, len as u32)
        };
        let mut sums = if is_exclusive { shifted(self, x, 1)? } else { x };
        for distance in (0..).map(|round| 1 << round).take_while(|&distance| distance < len) {
            let earlier = shifted(self, sums, distance)?;
            sums = self.binary(BinaryFn::ADD, sums, earlier)?;
        }
        Ok(sums)
    }

    /// The `count` largest or smallest elements in order, and their indices. Of equal ones, the first comes first.
    pub(crate) fn top_k(&mut self, x: Id, axis: usize, count: i64, smallest: bool) -> Result<[Id; 2]> {
        let len = self.shape(x)[axis];
        require!((1..=len.into()).contains(&count), "it picks {count} of {len} elements");
        require!(count <= MOST_PICKS, "it picks {count} elements, and the limit is {MOST_PICKS}");
        // What has been picked is struck out with a value that no key has.
        let element = self.element(x);
        let (mut keys, struck) = if element.is_float() || element.size() <= 2 {
            let ends = if smallest { [f32::MAX, f32::INFINITY] } else { [f32::MIN, f32::NEG_INFINITY] };
            self.keys(x, ends, smallest)?
        } else {
            require!(element != ElementType::U64, "it is not supported for {element}");
            self.keys(x, if smallest { [i64::MAX - 1, i64::MAX] } else { [i64::MIN + 1, i64::MIN] }, smallest)?
        };
        let search = ArgMax { axis: axis as u8, smallest: smallest.into(), last: 0 };
        let (places, mut picks) = (self.positions(self.rank(x), axis, len)?, Vec::new());
        for _ in 0..count {
            let pick = self.arg_max(keys, search, true)?;
            let is_picked = self.compare(Comparison::EQUAL, places, pick)?;
            keys = self.select(is_picked, struck, keys)?;
            picks.push(pick);
        }
        let indices = self.concat(&picks, axis as i64)?;
        Ok([self.gather_elements(x, axis, indices)?, indices])
    }

    /// `x` as `T`, kept from going past `worst`, and `beyond` as a scalar.
    fn keys<T: Element>(&mut self, x: Id, [worst, beyond]: [T; 2], smallest: bool) -> Result<(Id, Id)> {
        let (keys, worst) = (self.cast(x, T::TYPE)?, self.collect([], [worst])?);
        let keys = self.binary(if smallest { BinaryFn::MIN } else { BinaryFn::MAX }, keys, worst)?;
        Ok((keys, self.collect([], [beyond])?))
    }

    /// A new axis of size `depth`, which is true at each index.
    pub(crate) fn one_hot(&mut self, indices: Id, axis: i64, depth: i64) -> Result<Id> {
        let (rank, depth) = (self.rank(indices) + 1, super::sizes(&[depth])?[0]);
        let (indices, axis) = (self.cast(indices, ElementType::I64)?, super::axis_index(axis, rank)?);
        let (indices, places) = (self.unsqueeze(indices, &[axis as i64])?, self.positions(rank, axis, depth)?);
        self.compare(Comparison::EQUAL, indices, places)
    }

    /// The numbers from 0 up to `len` as `i64`, along one of `rank` axes.
    pub(crate) fn positions(&mut self, rank: usize, axis: usize, len: u32) -> Result<Id> {
        let dims: Vec<u32> = (0..rank).map(|other| if other == axis { len } else { 1 }).collect();
        self.collect(super::sizes(&dims)?, 0i64..)
    }
}
