//! Float softmax and the reductions along the last axis, which work on each row by itself.

use super::activation::{exp_minus, max};
use super::isa::{Isa, LANES, enter, load, store};
use super::node::{Node, Tensor};
use super::tasks::share_stretches;
use crate::format::op::{Op, ReduceFn};

const VECTOR: usize = LANES * size_of::<f32>();
/// Longer rows are left to the reference kernel, which adds floats in blocks.
const LONGEST_ROW: usize = 1 << 20;
/// Rows that go through each pass together, since one short row is a single chain of slow instructions.
const BATCH: usize = 8;

/// One row of floats.
#[derive(Clone, Copy)]
struct Row {
    start: *mut u8,
    bytes: usize,
}

impl Row {
    #[inline(always)]
    fn of(tensor: &Tensor<'_>, row: usize) -> Self {
        Self { start: tensor.row(row), bytes: tensor.row_bytes() }
    }

    /// Combines all elements, first in lanes and then across them. `neutral` changes nothing.
    ///
    /// # Safety
    /// The row must be readable.
    #[inline(always)]
    unsafe fn fold<V: Isa>(self, v: V, neutral: f32, combine: impl Fn(V::Floats, V::Floats) -> V::Floats) -> f32 {
        const LANE_OFFSETS: [f32; LANES] =
            [0., 4., 8., 12., 16., 20., 24., 28., 32., 36., 40., 44., 48., 52., 56., 60.];
        let (mut lanes, whole) = (v.splat(neutral), self.bytes / VECTOR * VECTOR);
        // SAFETY: each access ends with the row.
        unsafe {
            for at in (0..whole).step_by(VECTOR) {
                lanes = combine(lanes, load(self.start.add(at)));
            }
            if whole < self.bytes {
                let (left, offsets) = (self.bytes - whole, load(LANE_OFFSETS.as_ptr().cast()));
                let last = v.load_first(self.start.add(whole), left);
                lanes = combine(lanes, v.if_less(offsets, v.splat(left as f32), last, v.splat(neutral)));
            }
            lanes = combine(lanes, swapped::<V, 8>(lanes));
            lanes = combine(lanes, swapped::<V, 4>(lanes));
            lanes = combine(lanes, swapped::<V, 2>(lanes));
            lanes = combine(lanes, swapped::<V, 1>(lanes));
            load((&raw const lanes).cast())
        }
    }

    /// # Safety
    /// This row must be writable, and `from` readable and as long.
    #[inline(always)]
    unsafe fn set<V: Isa>(self, v: V, from: Self, function: impl Fn(V::Floats) -> V::Floats) {
        let (whole, left) = (self.bytes / VECTOR * VECTOR, self.bytes % VECTOR);
        // SAFETY: each access ends with its row.
        unsafe {
            for at in (0..whole).step_by(VECTOR) {
                store(self.start.add(at), function(load(from.start.add(at))));
            }
            if left > 0 {
                v.store_part(self.start.add(whole), function(v.load_first(from.start.add(whole), left)), 0..left);
            }
        }
    }
}

/// Exchanges the lanes that are `DISTANCE` apart.
#[inline(always)]
fn swapped<V: Isa, const DISTANCE: usize>(x: V::Floats) -> V::Floats {
    // SAFETY: the vector is sixteen floats.
    let lanes: [f32; LANES] = unsafe { load((&raw const x).cast()) };
    let mut swapped = lanes;
    for (lane, value) in swapped.iter_mut().enumerate() {
        *value = *lanes.get(lane ^ DISTANCE).unwrap_or(value);
    }
    // SAFETY: as above.
    unsafe { load(swapped.as_ptr().cast()) }
}

pub(super) fn reduce_rows<V: Isa>(v: V, node: &Node<'_>) -> Option<()> {
    let (Op::Reduce(reduce), x, output) = (node.op, node.input(0)?, node.output) else { return None };
    let (function, len) = (reduce.function, x.operand.row_len());
    if x.rows != output.rows || len > LONGEST_ROW || !matches!(function, ReduceFn::SUM | ReduceFn::MEAN | ReduceFn::MAX)
    {
        return None;
    }
    share_stretches(node.workers(x.rows * (len / LANES + 8)), x.rows, &|rows| {
        // SAFETY: the caller found floats, and each task has its own rows.
        enter!(v, unsafe {
            for row in rows {
                let result = match function {
                    ReduceFn::MAX => Row::of(&x, row).fold(
                        v,
                        f32::NEG_INFINITY,
                        #[inline(always)]
                        |a, b| max(v, a, b),
                    ),
                    _ => Row::of(&x, row).fold(
                        v,
                        0.0,
                        #[inline(always)]
                        |a, b| v.add(a, b),
                    ),
                };
                store(output.row(row), if function == ReduceFn::MEAN { result / len as f32 } else { result });
            }
        });
    });
    Some(())
}

pub(super) fn float<V: Isa>(v: V, node: &Node<'_>) -> Option<()> {
    let (Op::Softmax(softmax), x, output) = (node.op, node.input(0)?, node.output) else { return None };
    if usize::from(softmax.axis) + 1 != x.dims().len() || x.operand.row_len() > LONGEST_ROW {
        return None;
    }
    share_stretches(node.workers(x.rows * (x.row_bytes() / VECTOR + 1) * 24), x.rows, &|rows| {
        // SAFETY: the operator's rules make both tensors floats of one shape, and each task has its own rows.
        enter!(v, unsafe {
            for first in rows.clone().step_by(BATCH) {
                let (batch, mut largest) = (first..rows.end.min(first + BATCH), [0.0; BATCH]);
                // A NaN may be lost here, but it makes the total one.
                for (row, largest) in batch.clone().zip(&mut largest) {
                    *largest = Row::of(&x, row).fold(
                        v,
                        f32::NEG_INFINITY,
                        #[inline(always)]
                        |a, b| v.if_less(a, b, b, a),
                    );
                }
                for (row, &largest) in batch.clone().zip(&largest) {
                    Row::of(&output, row).set(
                        v,
                        Row::of(&x, row),
                        #[inline(always)]
                        |x| exp_minus(v, v.sub(v.splat(largest), x)),
                    );
                }
                for (row, &largest) in batch.zip(&largest) {
                    let to = Row::of(&output, row);
                    let total = to.fold(
                        v,
                        0.0,
                        #[inline(always)]
                        |a, b| v.add(a, b),
                    );
                    if softmax.log == 1 {
                        let log_total = v.splat(libm::logf(total));
                        to.set(
                            v,
                            Row::of(&x, row),
                            #[inline(always)]
                            |x| v.sub(v.sub(x, v.splat(largest)), log_total),
                        );
                    } else {
                        to.set(
                            v,
                            to,
                            #[inline(always)]
                            |exp| v.mul(exp, v.splat(1.0 / total)),
                        );
                    }
                }
            }
        });
    });
    Some(())
}
