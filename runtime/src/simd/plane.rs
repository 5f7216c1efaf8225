//! Walks over an output and two inputs together, in planes that are as long as their layouts allow.

use super::isa::{Isa, LANES, load, store};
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
    pub(super) unsafe fn map<V: Isa, In: Copy, Out: Copy>(self, v: V, function: impl Fn(In, In) -> Out) {
        let (in_size, out_size, len) = (size_of::<In>() / LANES, size_of::<Out>() / LANES, self.columns.len);
        let [_, a_step, b_step] = self.columns.steps;
        let mut repeated = [[0u8; 4 * LANES]; 2];
        // SAFETY: each access is to the columns that are left in its row, or to a whole vector of repeats.
        unsafe {
            for row in 0..self.rows.len {
                let [mut to, mut a, mut b] = self.row(row);
                for ((from, step), repeated) in [(&mut a, a_step), (&mut b, b_step)].into_iter().zip(&mut repeated) {
                    if step == 0 {
                        repeated.chunks_exact_mut(in_size).for_each(|lane| lane.as_mut_ptr().copy_from(*from, in_size));
                        *from = repeated.as_mut_ptr();
                    }
                }
                for _ in 0..len / LANES {
                    store(to, function(load(a), load(b)));
                    to = to.add(size_of::<Out>());
                    (a, b) = (a.offset(a_step * LANES as isize), b.offset(b_step * LANES as isize));
                }
                let left = len % LANES;
                if left > 0 {
                    let result = function(v.load_first(a, left * in_size), v.load_first(b, left * in_size));
                    v.store_part(to, result, 0..left * out_size);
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
