//! Operators that make each output row from input rows which a table names: gathering and resizing.

use super::isa::{Isa, LANES, copy, enter, inlined, load, store};
use super::node::{Node, Tensor};
use super::tasks::share_stretches;
use crate::format::Element;
use crate::format::op::{Clamp, Op};
use crate::kernels::movement::gathered_index;
use crate::kernels::resample::{clamped, neighbours};

/// A tensor and its output, seen as `[outer, len, inner]` rows, where `len` is the axis that changes.
#[derive(Clone, Copy)]
struct Along<'a> {
    x: Tensor<'a>,
    output: Tensor<'a>,
    /// In the input, and in the output.
    lens: [usize; 2],
    inner: usize,
}

impl<'a> Along<'a> {
    /// `None` for the last axis.
    fn new(node: &Node<'a>, axis: u8) -> Option<Self> {
        let (x, output, axis) = (node.input(0)?, node.output, usize::from(axis));
        let inner = x.dims().get(axis + 1..x.dims().len() - 1)?.iter().map(|&dim| dim as usize).product();
        Some(Self { x, output, lens: [*x.dims().get(axis)? as usize, *output.dims().get(axis)? as usize], inner })
    }

    /// Visits each index on the output's axis, with the first input row of its outer index, and its first output row.
    fn each<V: Isa>(
        &self,
        v: V,
        node: &Node<'_>,
        cost: usize,
        visit: impl Fn(usize, usize, usize) -> Option<()> + Sync,
    ) {
        let workers = node.workers(self.output.rows * self.output.row_bytes().div_ceil(4 * LANES) * cost);
        share_stretches(workers, self.output.rows / self.inner, &|slabs| {
            enter!(v, {
                let (mut outer, mut index) = (slabs.start / self.lens[1], slabs.start % self.lens[1]);
                for slab in slabs {
                    visit(index, outer * self.lens[0] * self.inner, slab * self.inner);
                    (outer, index) = if index + 1 == self.lens[1] { (outer + 1, 0) } else { (outer, index + 1) };
                }
            });
        });
    }
}

pub(super) fn gather<V: Isa>(v: V, node: &Node<'_>) -> Option<()> {
    let Op::Gather(along) = node.op else { return None };
    let (along, element, indices) = (Along::new(node, along.axis)?, node.operand(1)?.ty.element, node.constant(1)?);
    let Along { x, output, lens: [len, _], inner } = along;
    let (rows, bytes) =
        if x.is_dense() && output.is_dense() { (1, inner * x.row_bytes()) } else { (inner, x.row_bytes()) };
    along.each(
        v,
        node,
        4,
        #[inline(always)]
        |index, from, to| {
            let from = from + gathered_index(element.integer_at(indices, index)?, len as i64) * inner;
            for row in 0..rows {
                // SAFETY: the index is clamped, the output is apart from the input, and these rows are this task's.
                unsafe { copy::<V>(x.row(from + row), output.row(to + row), bytes) };
            }
            Some(())
        },
    );
    Some(())
}

pub(super) fn interpolate<V: Isa>(v: V, node: &Node<'_>) -> Option<()> {
    let Op::Interpolate(along) = node.op else { return None };
    let (along, taps) = (Along::new(node, along.axis)?, node.operand(1)?.row_len());
    let (indices, weights) = (node.constant(1)?, node.constant(2)?);
    let Along { x, output, lens: [len, _], inner } = along;
    let (rows, bytes) =
        if x.is_dense() && output.is_dense() { (1, inner * x.row_bytes()) } else { (inner, x.row_bytes()) };
    along.each(
        v,
        node,
        4 * taps,
        #[inline(always)]
        |index, from, to| {
            for row in 0..rows {
                let tap = inlined!(|tap: usize| {
                    let source = x.row(from + clamped(i32::at(indices, index * taps + tap)?, len) * inner + row);
                    Some((source.cast_const(), f32::at(weights, index * taps + tap)?))
                });
                // SAFETY: indices are clamped to the axis, and the row is this task's.
                unsafe {
                    if taps == 2 {
                        let both = [tap(0)?, tap(1)?];
                        blend(v, inlined!(|tap: usize| both.get(tap).copied()), 2, output.row(to + row), bytes)?;
                    } else {
                        blend(v, tap, taps, output.row(to + row), bytes)?;
                    }
                }
            }
            Some(())
        },
    );
    Some(())
}

/// Writes the weighted sum of some runs of floats. `tap` gives each one's start and weight.
///
/// # Safety
/// Each run must have `bytes` to read, and `to` as many to write.
#[inline(always)]
unsafe fn blend<V: Isa>(
    v: V,
    tap: impl Fn(usize) -> Option<(*const u8, f32)>,
    taps: usize,
    to: *mut u8,
    bytes: usize,
) -> Option<()> {
    let vector = size_of::<V::Floats>();
    for at in (0..bytes.div_ceil(vector)).map(|index| index * vector) {
        let (mut sum, left) = (v.splat(0.0), (bytes - at).min(vector));
        // SAFETY: each access ends with its run.
        unsafe {
            for index in 0..taps {
                let (source, weight) = tap(index)?;
                let value = if left == vector { load(source.add(at)) } else { v.load_first(source.add(at), left) };
                sum = v.mul_add(v.splat(weight), value, sum);
            }
            if left == vector { store(to.add(at), sum) } else { v.store_part(to.add(at), sum, 0..left) }
        }
    }
    Some(())
}

pub(super) fn quantized_bilinear<V: Isa>(v: V, node: &Node<'_>) -> Option<()> {
    let (x, output, line_table, column_table) = (node.input(0)?, node.output, node.constant(1)?, node.constant(2)?);
    let ([_, height, width, channels], [_, lines, columns, _]) = (x.operand.dims()?, output.operand.dims()?);
    let along = Along { x, output, lens: [height, lines], inner: columns };
    along.each(
        v,
        node,
        64,
        #[inline(always)]
        |line, _, to| {
            let (top, above_and_below) = (to / columns / lines * height, neighbours(line_table, line, height)?);
            for column in 0..columns {
                let left_and_right = neighbours(column_table, column, width)?;
                for at in (0..channels).step_by(LANES) {
                    let (mut sum, left) = (v.splat_integer(0), (channels - at).min(LANES));
                    // SAFETY: neighbours are clamped, and each access ends with its pixel, which is this task's.
                    unsafe {
                        for (y, y_weight) in above_and_below {
                            for (x_index, x_weight) in left_and_right {
                                let source = x.row((top + y) * width + x_index).add(at);
                                let value =
                                    v.extend(if left == LANES { load(source) } else { v.load_first(source, left) });
                                sum = v.wrapping_add(sum, v.wrapping_mul(value, v.splat_integer(y_weight * x_weight)));
                            }
                        }
                        let result = v.narrow(v.shift_right(sum, v.splat_integer(20)), 0, Clamp::default());
                        v.store_part(output.row(to + column).add(at), result, 0..left);
                    }
                }
            }
            Some(())
        },
    );
    Some(())
}
