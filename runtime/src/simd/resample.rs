//! Operators that make each output row from input rows which a table names: gathering and resizing.

use super::isa::{Isa, LANES, copy, enter, load, store};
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
                for slab in slabs {
                    visit(slab % self.lens[1], slab / self.lens[1] * self.lens[0] * self.inner, slab * self.inner);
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
    let (Along { x, output, lens: [len, _], inner }, vector) = (along, size_of::<V::Floats>());
    let (rows, bytes) =
        if x.is_dense() && output.is_dense() { (1, inner * x.row_bytes()) } else { (inner, x.row_bytes()) };
    along.each(
        v,
        node,
        4 * taps,
        #[inline(always)]
        |index, from, to| {
            for row in 0..rows {
                for at in (0..bytes).step_by(vector) {
                    let (mut sum, left) = (v.splat(0.0), (bytes - at).min(vector));
                    // SAFETY: indices are clamped to the axis, each access ends with its row, and that is this task's.
                    unsafe {
                        for tap in index * taps..(index + 1) * taps {
                            let source = x.row(from + clamped(i32::at(indices, tap)?, len) * inner + row).add(at);
                            let value = if left == vector { load(source) } else { v.load_first(source, left) };
                            sum = v.mul_add(v.splat(f32::at(weights, tap)?), value, sum);
                        }
                        let target = output.row(to + row).add(at);
                        if left == vector { store(target, sum) } else { v.store_part(target, sum, 0..left) }
                    }
                }
            }
            Some(())
        },
    );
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
