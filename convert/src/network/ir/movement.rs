//! NumPy's ways of rearranging a tensor, in the format's operators.

use bytes::Bytes;
use cbm_writer::format::op::{Along, Margin, Op, Pad, PadMode, Span};
use cbm_writer::format::wire::U32;
use cbm_writer::format::{ElementType, Shape};

use super::{Graph, Id, Origin};
use crate::network::problem::Result;

/// An axis that may be counted from the end.
pub(crate) fn axis_index(axis: i64, rank: usize) -> Result<usize> {
    let index = usize::try_from(if axis < 0 { axis + rank as i64 } else { axis }).ok().filter(|&index| index < rank);
    index.ok_or_else(|| format!("axis {axis} does not exist in a tensor with {rank} axes").into())
}

/// A shape from a source's numbers.
pub(crate) fn sizes<T: Copy + std::fmt::Display + TryInto<u32>>(dims: &[T]) -> Result<Shape> {
    require!(dims.len() <= 8, "a tensor has {} axes, and the limit is 8", dims.len());
    let size = |&dim: &T| dim.try_into().map_err(|_| format!("{dim} cannot be the size of an axis"));
    let dims = dims.iter().map(size).collect::<Result<Vec<u32>, _>>()?;
    Ok(Shape::new(dims).unwrap_or_default())
}

/// The side of the blocks that move between depth and space. Its square cannot overflow.
pub(crate) fn block_size(size: i64) -> Result<u32> {
    require!((1..1 << 15).contains(&size), "its block size is {size}");
    Ok(size as u32)
}

/// Python's `start:end:step` on an axis of `len`.
pub(crate) fn span(start: i64, end: i64, step: i64, len: u32) -> Result<Span> {
    require!(step != 0, "a slice has a step of zero");
    let (len, step) = (i64::from(len), step.clamp(-i64::from(i32::MAX), i32::MAX.into()));
    let (lowest, highest) = if step > 0 { (0, len) } else { (-1, len - 1) };
    let index = |index: i64| if index < 0 { index + len } else { index }.clamp(lowest, highest);
    let (start, end) = (index(start), index(end));
    let count = (((end - start) * step.signum()).max(0) as u64).div_ceil(step.unsigned_abs());
    Ok(Span::new(start.max(0) as u32, if count > 1 { step as i32 } else { 1 }, count as u32))
}

impl Graph {
    pub(crate) fn reshape(&mut self, x: Id, dims: &[u32]) -> Result<Id> {
        let (from, to) = (self.shape(x), sizes(dims)?);
        require!(from.elements() == to.elements(), "{from} cannot be reshaped to {to}");
        if let Origin::Constant { data, scales } = self.values[x.0].origin.clone() {
            let reshaped = self.constant(self.ty(x).with_shape(to), data.clone())?;
            self.values[reshaped.0].origin = Origin::Constant { data, scales };
            return Ok(reshaped);
        }
        let x = if let Some((Op::Reshape(_), &[original])) = self.producer(x) { original } else { x };
        self.node(Op::Reshape(&dims.iter().copied().map(U32::new).collect::<Vec<_>>()), &[x])
    }

    /// Like [`reshape`](Self::reshape), where one size may be -1, for whatever is left.
    pub(crate) fn reshape_inferring(&mut self, x: Id, dims: &[i64]) -> Result<Id> {
        let known = sizes(&dims.iter().map(|&dim| if dim == -1 { 1 } else { dim }).collect::<Vec<_>>())?;
        let rest = self.len(x).checked_div(known.elements()).unwrap_or(0) as u32;
        let inferred = dims.iter().position(|&dim| dim == -1).and_then(|axis| known.with(axis, rest));
        self.reshape(x, &inferred.unwrap_or(known))
    }

    /// Adds leading axes of size 1.
    pub(crate) fn with_rank(&mut self, x: Id, rank: usize) -> Result<Id> {
        match rank.saturating_sub(self.rank(x)) {
            0 => Ok(x),
            missing => self.reshape(x, &[&vec![1; missing], &*self.shape(x)].concat()),
        }
    }

    /// Adds axes of size 1, at these positions of the result.
    pub(crate) fn unsqueeze(&mut self, x: Id, axes: &[i64]) -> Result<Id> {
        let (shape, rank) = (self.shape(x), self.rank(x) + axes.len());
        let is_new = axis_set(axes, rank)?;
        let mut old = shape.iter().copied();
        let dims: Vec<u32> = is_new.iter().filter_map(|&is_new| if is_new { Some(1) } else { old.next() }).collect();
        self.reshape(x, &dims)
    }

    /// Removes these axes of size 1, or all such axes if none is listed.
    pub(crate) fn squeeze(&mut self, x: Id, axes: &[i64]) -> Result<Id> {
        let shape = self.shape(x);
        let is_listed = axis_set(axes, shape.rank())?;
        let kept = shape.iter().zip(is_listed).filter(|&(&dim, listed)| !(listed || (axes.is_empty() && dim == 1)));
        self.reshape(x, &kept.map(|(&dim, _)| dim).collect::<Vec<_>>())
    }

    pub(crate) fn transpose(&mut self, x: Id, order: &[u8]) -> Result<Id> {
        self.node(Op::Transpose(order), &[x])
    }

    /// Like [`transpose`](Self::transpose), with a source's numbers.
    pub(crate) fn permute(&mut self, x: Id, order: &[i64]) -> Result<Id> {
        let order = order.iter().map(|&axis| Ok(axis_index(axis, self.rank(x))? as u8));
        self.transpose(x, &order.collect::<Result<Vec<_>>>()?)
    }

    /// Swaps the last two axes.
    pub(crate) fn transpose_matrices(&mut self, x: Id) -> Result<Id> {
        let mut order: Vec<u8> = (0..self.rank(x) as u8).collect();
        let [.., rows, columns] = &mut order[..] else { refuse!("{} is not a matrix", self.ty(x)) };
        std::mem::swap(rows, columns);
        self.transpose(x, &order)
    }

    /// Splits into `split` axes, reorders those, and merges them into `merged`: depth-to-space and all its kin.
    pub(crate) fn regroup(&mut self, x: Id, split: &[u32], order: &[u8], merged: &[u32]) -> Result<Id> {
        let split = self.reshape(x, split)?;
        let reordered = self.transpose(split, order)?;
        self.reshape(reordered, merged)
    }

    /// The spans that take all of `x`.
    pub(crate) fn whole(&self, x: Id) -> Vec<Span> {
        self.shape(x).iter().map(|&dim| Span::new(0, 1, dim)).collect()
    }

    pub(crate) fn slice(&mut self, x: Id, spans: &[Span]) -> Result<Id> {
        let shape = sizes(&spans.iter().map(|span| span.len.get()).collect::<Vec<_>>())?;
        if shape.elements() == 0 {
            return self.constant(self.ty(x).with_shape(shape), Bytes::new());
        }
        self.node(Op::Slice(spans), &[x])
    }

    pub(crate) fn slice_axis(&mut self, x: Id, axis: usize, start: u32, len: u32) -> Result<Id> {
        let mut spans = self.whole(x);
        *spans.get_mut(axis).ok_or("a slice is on an axis that does not exist")? = Span::new(start, 1, len);
        self.slice(x, &spans)
    }

    pub(crate) fn split(&mut self, x: Id, axis: usize, lens: &[i64]) -> Result<Vec<Id>> {
        let size = self.shape(x)[axis];
        let total = lens.iter().try_fold(0u32, |total, &len| total.checked_add(len.try_into().ok()?));
        require!(total == Some(size), "the parts of a split do not add up to {size}");
        let starts = lens.iter().scan(0, |next, &len| Some(std::mem::replace(next, *next + len as u32)));
        starts.zip(lens).map(|(start, &len)| self.slice_axis(x, axis, start, len as u32)).collect()
    }

    pub(crate) fn concat(&mut self, parts: &[Id], axis: i64) -> Result<Id> {
        let filled: Vec<Id> = parts.iter().copied().filter(|&part| self.len(part) > 0).collect();
        match (parts.first(), filled.first()) {
            (_, Some(&first)) => {
                self.node(Op::Concat(Along { axis: axis_index(axis, self.rank(first))? as u8 }), &filled)
            }
            (Some(&empty), None) if self.rank(empty) == 1 => Ok(empty),
            _ => refuse!("there is nothing to concatenate"),
        }
    }

    /// Broadcasts `x` with a tensor of shape `dims`.
    pub(crate) fn expand(&mut self, x: Id, dims: &[u32]) -> Result<Id> {
        let x = self.with_rank(x, dims.len())?;
        let mut spans = self.whole(x);
        for (span, &dim) in spans.iter_mut().rev().zip(dims.iter().rev()).filter(|(_, dim)| **dim != 1) {
            require!(span.len == 1 || span.len == dim, "{} cannot be broadcast to {dims:?}", self.shape(x));
            *span = Span::new(0, (span.len == dim).into(), dim);
        }
        self.slice(x, &spans)
    }

    pub(crate) fn tile(&mut self, mut x: Id, repeats: &[i64]) -> Result<Id> {
        let repeats = sizes(repeats)?;
        require!(repeats.rank() == self.rank(x), "{} cannot be tiled {repeats} times", self.shape(x));
        for (axis, &times) in repeats.iter().enumerate().filter(|(_, times)| **times != 1) {
            let mut shape = self.shape(x);
            let (outer, inner) = (shape[..axis].iter().product(), shape[axis..].iter().product());
            let grouped = self.reshape(x, &[outer, 1, inner])?;
            let repeated = self.expand(grouped, &[outer, times, inner])?;
            shape[axis] = shape[axis].saturating_mul(times);
            x = self.reshape(repeated, &shape)?;
        }
        Ok(x)
    }

    /// Adds `[before, after]` to each axis; a negative margin crops. `fill` is a constant scalar, by default zero.
    pub(crate) fn pad(&mut self, x: Id, margins: &[[i64; 2]], mode: PadMode, fill: Option<Id>) -> Result<Id> {
        require!(margins.len() == self.rank(x), "{} margins do not suit {}", margins.len(), self.ty(x));
        let crops = self
            .shape(x)
            .iter()
            .zip(margins)
            .map(|(&dim, &[before, after])| {
                span(before.min(0).saturating_neg(), i64::from(dim).saturating_add(after.min(0)).max(0), 1, dim)
            })
            .collect::<Result<Vec<_>>>()?;
        let x = self.slice(x, &crops)?;

        let mut pad = Pad { mode, value: [0; 8] };
        if mode == PadMode::CONSTANT {
            let zero = self.ty(x).quantization.map_or(0, |quantization| quantization.zero_point.get());
            let fill = fill.map_or_else(|| self.scalar_like(x, zero.into()), Ok)?;
            let value = self.data(fill).filter(|_| self.len(fill) == 1 && self.element(fill) == self.element(x));
            let value = value.ok_or("the padding value must be one constant of the input's type")?;
            pad.value[..value.len()].copy_from_slice(value);
        }
        let size = |margin: i64| margin.clamp(0, u32::MAX.into()) as u32;
        let margins: Vec<_> = margins.iter().map(|&[before, after]| Margin::new(size(before), size(after))).collect();
        self.node(Op::Pad(pad, &margins), &[x])
    }

    /// NumPy's `take`: the axes of `indices` replace `axis`.
    pub(crate) fn gather(&mut self, x: Id, axis: usize, indices: Id) -> Result<Id> {
        let (shape, size) = (self.shape(x), i64::from(self.shape(x)[axis]));
        let dims = [&shape[..axis], &self.shape(indices), &shape[axis + 1..]].concat();
        let taken = if self.is_constant(indices) {
            let mut indices = self.integers(indices, "the indices")?;
            if let Some(index) = indices.iter().find(|index| !(-size..size).contains(index)) {
                refuse!("index {index} is outside an axis of size {size}");
            }
            indices.iter_mut().for_each(|index| *index = index.rem_euclid(size));
            self.take(x, axis, &indices.iter().map(|&index| index as i32).collect::<Vec<_>>())?
        } else {
            let is_wide = self.element(indices) == ElementType::I64;
            let indices = if is_wide { indices } else { self.cast(indices, ElementType::I32)? };
            let flat = self.reshape_inferring(indices, &[-1])?;
            self.node(Op::Gather(Along { axis: axis as u8 }), &[x, flat])?
        };
        self.reshape(taken, &dims)
    }

    /// The listed entries of one axis: a slice if they are evenly spaced, since that can be a view.
    pub(crate) fn take(&mut self, x: Id, axis: usize, indices: &[i32]) -> Result<Id> {
        let step = if let [first, second, ..] = indices { second - first } else { 1 };
        if indices.windows(2).all(|pair| pair[1] - pair[0] == step) {
            let mut spans = self.whole(x);
            spans[axis] = Span::new(indices.first().map_or(0, |&first| first as u32), step, indices.len() as u32);
            return self.slice(x, &spans);
        }
        let indices = self.vector(indices)?;
        self.node(Op::Gather(Along { axis: axis as u8 }), &[x, indices])
    }
}

/// For each of `rank` axes, whether it is listed.
pub(super) fn axis_set(axes: &[i64], rank: usize) -> Result<Vec<bool>> {
    let mut is_listed = vec![false; rank];
    for &axis in axes {
        is_listed[axis_index(axis, rank)?] = true;
    }
    Ok(is_listed)
}
