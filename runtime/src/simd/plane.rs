//! Walks over an output and two inputs together, in planes that are as long as their layouts allow.

use core::mem::MaybeUninit;

use super::isa::{Isa, LANES, copy_short, enter, keep_as_written, load, store};
use super::node::{Address, Node, Tensor};
use super::tasks::{part, share};
use crate::format::limits::MAX_RANK;

/// A value for the output, then for each input. An operator with one input gives it twice.
pub(super) type PerOperand<T> = [T; 3];

#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub(super) len: usize,
    /// In bytes.
    pub(super) steps: PerOperand<isize>,
}

impl Axis {
    pub(super) const SINGLE: Self = Self { len: 1, steps: [0; 3] };
}

/// Two axes of each operand.
#[derive(Clone, Copy)]
pub(super) struct Plane {
    pub(super) starts: PerOperand<*mut u8>,
    pub(super) rows: Axis,
    pub(super) columns: Axis,
}

impl Plane {
    /// `rows` runs of `len` floats, to be changed in place.
    pub(super) fn in_place(start: *mut u8, rows: usize, pitch: usize, len: usize) -> Self {
        let size = size_of::<f32>();
        let (rows, len) = if pitch == len * size { (1, rows * len) } else { (rows, len) };
        let axis = |len, step| Axis { len, steps: [step as isize; 3] };
        Self { starts: [start; 3], rows: axis(rows, pitch), columns: axis(len, size) }
    }

    #[inline(always)]
    pub(super) fn row(&self, row: usize) -> PerOperand<*mut u8> {
        moved(self.starts, &self.rows, row)
    }

    /// A plane of the same size, which starts at this row and column.
    pub(super) fn starting_at(&self, row: usize, column: usize) -> Self {
        Self { starts: moved(self.row(row), &self.columns, column), ..*self }
    }

    /// Sets each vector of the output to `function` of the inputs' vectors.
    ///
    /// # Safety
    /// The plane must lie in its operands. `In` and `Out` must be vectors of their elements, and a column's step must
    /// be an element, or zero for an input. The output must lie on an input exactly, or not at all.
    #[inline(always)]
    pub(super) unsafe fn map<V: Isa, In: Copy, Out: Copy>(&self, v: V, function: impl Fn(In, In) -> Out + Copy) {
        let whole_vectors = |plane: &Plane| {
            // SAFETY: `in_vectors` gives planes whose every vector can be read and written.
            enter!(v, unsafe {
                let (plane, function) = (*plane, function);
                let [_, a_step, b_step] = plane.columns.steps.map(|step| step * LANES as isize);
                for row in 0..plane.rows.len {
                    let [mut to, mut a, mut b] = plane.row(row);
                    for _ in 0..plane.columns.len / LANES {
                        store(to, function(load(a), load(b)));
                        (to, a, b) = (to.add(size_of::<Out>()), a.wrapping_offset(a_step), b.wrapping_offset(b_step));
                        keep_as_written();
                    }
                }
            })
        };
        // SAFETY: the caller's promise.
        unsafe { self.in_long_rows(size_of::<In>() / LANES, size_of::<Out>() / LANES, &whole_vectors) }
    }

    /// Where short rows follow one another, and the second input is the same for each, joins them into whole vectors.
    ///
    /// # Safety
    /// As for [`in_vectors`](Self::in_vectors).
    #[inline(never)]
    unsafe fn in_long_rows(&self, in_size: usize, out_size: usize, map: &dyn Fn(&Plane)) {
        const MOST_LEN: usize = 4 * LANES;
        let Self { starts: [to, a, b], rows, columns } = *self;
        let (len, sizes) = (columns.len, [out_size, in_size, in_size].map(|size| size as isize));
        let may_join = len < MOST_LEN && rows.len >= 2 * LANES && columns.steps == sizes;
        // SAFETY: the caller's promise. The pattern has room for sixteen rows, and they are written before they are read.
        unsafe {
            if !may_join || rows.steps != [sizes[0] * len as isize, sizes[1] * len as isize, 0] {
                return self.in_vectors(in_size, out_size, map);
            }
            let mut pattern = MaybeUninit::<[f32; LANES * MOST_LEN]>::uninit();
            let (pattern, bytes) = (pattern.as_mut_ptr().cast::<u8>(), len * in_size);
            (0..LANES).for_each(|row| pattern.add(row * bytes).copy_from_nonoverlapping(b, bytes));
            let long_rows = Axis { len: rows.len / LANES, steps: rows.steps.map(|step| step * LANES as isize) };
            let joined =
                Plane { starts: [to, a, pattern], rows: long_rows, columns: Axis { len: len * LANES, ..columns } };
            map(&joined);
            let rest = Axis { len: rows.len % LANES * len, ..columns };
            Plane { starts: joined.row(long_rows.len), rows: Axis::SINGLE, columns: rest }
                .in_vectors(in_size, out_size, map);
        }
    }

    /// Has `map` visit the whole vectors of each row, and then a copy of what the rows have left over.
    /// An input whose step is zero is given as a vector of repeats.
    ///
    /// # Safety
    /// As for [`map`](Self::map), with elements of these sizes.
    #[inline(never)]
    unsafe fn in_vectors(&self, in_size: usize, out_size: usize, map: &dyn Fn(&Plane)) {
        const MOST_LEFT_OVER: usize = 16 * LANES;
        let (whole, left) = (self.columns.len / LANES * LANES, self.columns.len % LANES);
        let repeats = matches!(self.columns.steps, [_, 0, _] | [_, _, 0]);
        if !repeats {
            map(self);
            if left == 0 {
                return;
            }
        }
        let mut buffers = [[0f32; MOST_LEFT_OVER]; 3];
        let buffers = buffers.each_mut().map(|buffer| buffer.as_mut_ptr().cast::<u8>());
        // SAFETY: each copy is of columns of a row, and each buffer has room for so many of the largest elements.
        unsafe {
            let gather = |from: *mut u8, step: isize, to: *mut u8, count: usize| match step {
                0 if in_size == 1 => to.write_bytes(*from, count),
                0 => (0..count).for_each(|index| store(to.add(index * in_size), load::<f32>(from))),
                _ => copy_short(from, to, count * in_size),
            };
            for row in (0..self.rows.len).take_while(|_| repeats && whole > 0) {
                let mut starts = self.row(row);
                for ((start, step), buffer) in starts.iter_mut().zip(self.columns.steps).zip(buffers).skip(1) {
                    if step == 0 {
                        gather(core::mem::replace(start, buffer), 0, buffer, LANES);
                    }
                }
                map(&Plane { starts, rows: Axis::SINGLE, columns: self.columns });
            }
            let Some(at_once) = MOST_LEFT_OVER.checked_div(left) else { return };
            let (rest, [_, a_step, b_step]) = (self.starting_at(0, whole), self.columns.steps);
            for first in (0..self.rows.len).step_by(at_once) {
                let rows = (first..self.rows.len.min(first + at_once)).map(|row| rest.row(row)).enumerate();
                for (index, [_, a, b]) in rows.clone() {
                    gather(a, a_step, buffers[1].add(index * left * in_size), left);
                    gather(b, b_step, buffers[2].add(index * left * in_size), left);
                }
                let steps = [out_size, in_size, in_size].map(|size| size as isize);
                let columns = Axis { len: (rows.len() * left).next_multiple_of(LANES), steps };
                map(&Plane { starts: buffers, rows: Axis::SINGLE, columns });
                for (index, [to, ..]) in rows {
                    copy_short(buffers[0].add(index * left * out_size), to, left * out_size);
                }
            }
        }
    }
}

#[inline(always)]
fn moved(mut starts: PerOperand<*mut u8>, axis: &Axis, by: usize) -> PerOperand<*mut u8> {
    for (start, step) in starts.iter_mut().zip(axis.steps) {
        *start = start.wrapping_offset(by as isize * step);
    }
    starts
}

/// Some axes of each operand, the fastest first.
pub(super) struct Walk {
    starts: PerOperand<Address>,
    pub(super) axes: [Axis; MAX_RANK + 1],
}

impl Walk {
    /// Takes the axes slowest first. It drops those of one element, and joins those that continue one another.
    pub(super) fn new(starts: PerOperand<Address>, dims: &[u32], steps: PerOperand<[isize; MAX_RANK]>) -> Self {
        let (mut axes, mut count) = ([Axis::SINGLE; MAX_RANK + 1], 0usize);
        let [output, a, b] = steps;
        for (&dim, ((output, a), b)) in dims.iter().zip(output.into_iter().zip(a).zip(b)).rev() {
            let axis = Axis { len: dim as usize, steps: [output, a, b] };
            match axes.get_mut(count.saturating_sub(1)..=count) {
                _ if dim == 1 => {}
                Some([last, _]) if last.steps.map(|step| step * last.len as isize) == axis.steps => {
                    last.len *= axis.len
                }
                Some([.., next]) => (*next, count) = (axis, count + 1),
                _ => {}
            }
        }
        Self { starts, axes }
    }

    /// The output of an elementwise operator with its broadcast inputs, in planes that [`Plane::map`] takes.
    pub(super) fn broadcast(output: &Tensor<'_>, a: &Tensor<'_>, b: &Tensor<'_>) -> Self {
        let tensors = [output, a, b];
        let mut walk = Self::new(tensors.map(|tensor| tensor.start), output.dims(), tensors.map(Tensor::steps));
        let sizes = tensors.map(|tensor| tensor.element_size() as isize);
        if walk.axes[0].steps.iter().zip(sizes).any(|(&step, size)| step != 0 && step != size) {
            walk.add_columns(sizes);
        }
        walk
    }

    /// Makes each element a row of its own.
    pub(super) fn add_columns(&mut self, steps: PerOperand<isize>) {
        self.axes.rotate_right(1);
        self.axes[0] = Axis { len: 1, steps };
    }

    /// Visits each plane, or each piece of one, with `cost` vector operations for each vector.
    pub(super) fn planes(&self, node: &Node<'_>, cost: usize, visit: &(dyn Fn(&Plane) + Sync)) {
        let [columns, rows, outer @ ..] = &self.axes;
        let planes: usize = outer.iter().map(|axis| axis.len).product();
        let workers = node.workers(planes * rows.len * columns.len.div_ceil(LANES) * cost);
        let pieces = if workers == 1 { 1 } else { (4 * workers).div_ceil(planes) };
        let cuts_rows = rows.len >= pieces * LANES || rows.len >= columns.len;
        share(workers, planes * pieces, &|_, tasks| {
            for task in tasks {
                let mut plane = Plane { starts: self.starts.map(|start| start.0), rows: *rows, columns: *columns };
                let mut index = task / pieces;
                for axis in outer.iter().take_while(|axis| axis.len > 1) {
                    (plane.starts, index) = (moved(plane.starts, axis, index % axis.len), index / axis.len);
                }
                let (cut, unit) = if cuts_rows { (&mut plane.rows, 1) } else { (&mut plane.columns, LANES) };
                let piece = part(cut.len.div_ceil(unit), pieces, task % pieces);
                cut.len = (piece.end * unit).min(cut.len).saturating_sub(piece.start * unit);
                plane.starts = moved(plane.starts, cut, piece.start * unit);
                visit(&plane);
            }
        });
    }
}
