//! Operators that make each output row from input rows which a table names: gathering and resizing.

use super::isa::{Isa, LANES, copy, enter, inlined, keep_as_written, load, store};
use super::node::{Node, Tensor};
use super::tasks::share_stretches;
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
        visit: impl Fn(usize, usize, usize) -> Option<()> + Copy + Sync,
    ) {
        let workers = node.workers(self.output.rows * self.output.row_bytes().div_ceil(4 * LANES) * cost);
        share_stretches(workers, self.output.rows / self.inner, &|slabs| {
            enter!(v, {
                // Copies, since the compiler cannot tell that no output lies on the originals.
                let (visit, Self { lens, inner, .. }) = (visit, *self);
                let (mut outer, mut index) = (slabs.start / lens[1], slabs.start % lens[1]);
                for slab in slabs {
                    visit(index, outer * lens[0] * inner, slab * inner);
                    (outer, index) = if index + 1 == lens[1] { (outer + 1, 0) } else { (outer, index + 1) };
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
    let (indices, weights) = (node.constant(1)?.as_chunks().0, node.constant(2)?.as_chunks().0);
    let Along { x, output, lens: [len, _], inner } = along;
    let (rows, bytes) =
        if x.is_dense() && output.is_dense() { (1, inner * x.row_bytes()) } else { (inner, x.row_bytes()) };
    // Each use is compiled on its own, knowing what it can of the rows and the taps.
    macro_rules! blend_each {
        ($rows:expr, $taps:expr) => {
            along.each(
                v,
                node,
                4 * taps,
                #[inline(always)]
                move |index, from, to| {
                    let (indices, weights) =
                        (indices.get(index * $taps..)?.get(..$taps)?, weights.get(index * $taps..)?.get(..$taps)?);
                    for row in 0..$rows {
                        let tap = inlined!(|tap: usize| {
                            let source =
                                x.row(from + clamped(i32::from_le_bytes(*indices.get(tap)?), len) * inner + row);
                            Some((source.cast_const(), f32::from_le_bytes(*weights.get(tap)?)))
                        });
                        // SAFETY: indices are clamped to the axis, and the row is this task's.
                        unsafe { blend(v, tap, $taps, output.row(to + row), bytes)? };
                    }
                    Some(())
                },
            )
        };
    }
    if [rows, taps] == [1, 2] {
        blend_each!(1, 2)
    } else {
        blend_each!(rows, taps)
    }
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
    let (piece, vector) = (size_of::<V::Piece>(), size_of::<V::Floats>());
    macro_rules! sum {
        (|$source:ident| $value:expr) => {{
            let mut sum = v.splat(0.0);
            for index in 0..taps {
                let ($source, weight) = tap(index)?;
                sum = v.mul_add(v.splat(weight), $value, sum);
            }
            sum
        }};
    }
    // SAFETY: each access ends with its run.
    unsafe {
        let mut at = 0;
        while at + vector <= bytes {
            store(to.add(at), sum!(|source| load(source.add(at))));
            at += vector;
            keep_as_written();
        }
        if at + piece == bytes {
            store(to.add(at), v.piece(sum!(|source| v.of_piece(load(source.add(at))))));
        } else if at < bytes {
            v.store_part(to.add(at), sum!(|source| v.load_first(source.add(at), bytes - at)), 0..bytes - at);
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
