//! Pooling, and the reductions that leave the last axis alone, which are pooling with one tall window.

use core::mem::transmute_copy;
use core::ops::Range;

use super::activation::max;
use super::elementwise::{centered, rescale};
use super::isa::{Isa, LANES, enter, inlined, keep_as_written, load, store};
use super::node::{Node, Tensor};
use super::softmax::reduce_rows;
use super::tasks::share_stretches;
use crate::fast::axis::Axis;
use crate::format::ElementType;
use crate::format::op::{Axes, Clamp, Op, ReduceFn};
use crate::kernels::pool::rounded_mean;

/// More terms than this are left to the reference kernel, which adds floats in blocks.
const LONGEST_SUM: usize = 1 << 16;

pub(super) fn run<V: Isa>(v: V, node: &Node<'_>) -> Option<()> {
    let x = node.input(0)?;
    let is_float = x.operand.ty.element == ElementType::F32;
    let sweep = match node.op {
        Op::Reduce(reduce) if is_float && reduce.axes.range().end == x.dims().len() => return reduce_rows(v, node),
        Op::Reduce(reduce) if is_float => Sweep::over(node, x, reduce.axes)?,
        Op::QSum(sum) => Sweep::over(node, x, sum.axes)?,
        Op::MaxPool(pool) | Op::AveragePool(pool) | Op::QMaxPool(pool) | Op::QAveragePool(pool) => {
            let (&[_, height, width, _], &[_, lines, columns, _]) = (x.dims(), node.output.dims()) else { return None };
            let down = Axis::new(&pool.window, false, height, lines, pool.size[0].into());
            Sweep {
                x,
                output: node.output,
                axes: [down, Axis::new(&pool.window, true, width, columns, pool.size[1].into())],
            }
        }
        _ => return None,
    };
    let [down, across] = &sweep.axes;
    let work = (sweep.output.rows * x.operand.row_len().div_ceil(LANES)).saturating_mul(down.taps * across.taps);
    let workers = if node.overwrites(&x) { 1 } else { node.workers(work) };
    let (input_zero, zero_point) = (x.operand.zero_point(), node.output.operand.zero_point() as i8);
    macro_rules! fold {
        ($start:expr, |$summary:ident, $x:ident: $ty:ty| $add:expr, |$count:pat_param| $finish:expr) => {
            share_stretches(workers, sweep.output.rows, &|pixels| {
                // SAFETY: the types are those that the operator's rules fix, and each task has its own pixels.
                enter!(v, unsafe {
                    sweep.fold(
                        v,
                        pixels,
                        $start,
                        inlined!(|$summary, $x: $ty| $add),
                        inlined!(|$summary, $count| $finish),
                    );
                })
            })
        };
    }
    let function = match node.op {
        Op::Reduce(reduce) => reduce.function,
        Op::MaxPool(_) | Op::QMaxPool(_) => ReduceFn::MAX,
        Op::QSum(_) => ReduceFn::SUM,
        _ => ReduceFn::MEAN,
    };
    match (node.op, function) {
        (Op::QMaxPool(_), _) => fold!(v.splat_byte(i8::MIN), |most, x: V::Bytes| v.max_bytes(most, x), |_| most),
        (Op::QAveragePool(_), _) => {
            fold!(v.splat_integer(0), |sum, x: V::Bytes| v.wrapping_add(sum, v.extend(x)), |count| means(
                v, sum, count
            ));
        }
        (Op::QSum(op), _) => fold!(
            v.splat_integer(0),
            |sum, x: V::Bytes| v.wrapping_add(sum, centered(v, x, input_zero)),
            |_| v.narrow(rescale(v, sum, op.output), zero_point, Clamp::default())
        ),
        (_, ReduceFn::MAX) => fold!(v.splat(f32::NEG_INFINITY), |most, x: V::Floats| max(v, most, x), |_| most),
        (_, ReduceFn::SUM | ReduceFn::MEAN) if down.taps * across.taps <= LONGEST_SUM => {
            fold!(v.splat(0.0), |sum, x: V::Floats| v.add(sum, x), |count| if function == ReduceFn::MEAN {
                v.div(sum, v.splat(count as f32))
            } else {
                sum
            })
        }
        _ => return None,
    }
    Some(())
}

/// Below this count, a float quotient is near enough to truncate as the exact one does.
const MOST_EXACT_COUNT: i32 = 1 << 15;

#[inline(always)]
fn means<V: Isa>(v: V, sums: V::Integers, count: i32) -> V::Bytes {
    if count < MOST_EXACT_COUNT {
        let (sums, half) = (v.to_floats(sums), (count / 2) as f32);
        let moved = v.add(sums, v.if_less(sums, v.splat(0.0), v.splat(-half), v.splat(half)));
        return v.narrow(v.truncate(v.div(moved, v.splat(count as f32))), 0, Clamp::default());
    }
    // SAFETY: each vector is sixteen of these integers.
    unsafe { load(load::<[i32; LANES]>((&raw const sums).cast()).map(|sum| rounded_mean(sum, count)).as_ptr().cast()) }
}

struct Sweep<'s> {
    x: Tensor<'s>,
    output: Tensor<'s>,
    /// Down and across.
    axes: [Axis; 2],
}

impl<'s> Sweep<'s> {
    fn over(node: &Node<'s>, x: Tensor<'s>, axes: Axes) -> Option<Self> {
        let product = |dims: &[u32]| dims.iter().product::<u32>();
        let (height, width) =
            (product(x.dims().get(axes.range())?), product(x.dims().get(axes.range().end..x.dims().len() - 1)?));
        Some(Self {
            x,
            output: node.output,
            axes: [Axis::new(&Default::default(), false, height, 1, height), Axis::pointwise(width as usize)],
        })
    }

    /// Folds the windows of some output pixels. `finish` is also given the number of elements, or 1 if there are none.
    ///
    /// # Safety
    /// `T` must be a vector of the elements. No other thread may write the pixels, nor their windows.
    #[inline(always)]
    unsafe fn fold<V: Isa, T: Copy, Summary: Copy>(
        &self,
        v: V,
        pixels: Range<usize>,
        start: Summary,
        add: impl Fn(Summary, T) -> Summary,
        finish: impl Fn(Summary, i32) -> T,
    ) {
        let ([down, across], len) = (&self.axes, self.x.row_bytes());
        let (steps, vector) =
            ([down.dilation * across.inputs * self.x.pitch, across.dilation * self.x.pitch], size_of::<T>());
        for row in pixels.start / across.outputs..pixels.end.div_ceil(across.outputs) {
            let (image, line, first) = (row / down.outputs, row % down.outputs, row * across.outputs);
            let tap_lines = down.taps_inside(line);
            let y = (image * down.inputs).wrapping_add(down.input(line, tap_lines.start));
            for column in pixels.start.saturating_sub(first)..across.outputs.min(pixels.end - first) {
                let tap_columns =
                    if across.interior.contains(&column) { 0..across.taps } else { across.taps_inside(column) };
                let pixel = y.wrapping_mul(across.inputs).wrapping_add(across.input(column, tap_columns.start));
                let (corner, to) = (self.x.start.at(pixel.wrapping_mul(self.x.pitch)), self.output.row(first + column));
                let count = (tap_lines.len() * tap_columns.len()).max(1) as i32;
                for at in (0..len.div_ceil(vector)).map(|index| index * vector) {
                    let left = (len - at).min(vector);
                    macro_rules! fold {
                        (|$from:ident| $vector:expr) => {{
                            let mut summary = start;
                            for tap_line in 0..tap_lines.len() {
                                for tap in 0..tap_columns.len() {
                                    let $from = corner.add(tap_line * steps[0] + tap * steps[1] + at);
                                    summary = add(summary, $vector);
                                    keep_as_written();
                                }
                            }
                            finish(summary, count)
                        }};
                    }
                    // SAFETY: the taps are on the image, and each access ends with its pixel. Only floats have pieces.
                    unsafe {
                        if left == vector {
                            store(to.add(at), fold!(|from| load(from)));
                        } else if const { V::HAS_HALF_TILES && size_of::<T>() == size_of::<V::Floats>() }
                            && left == size_of::<V::Piece>()
                        {
                            let result = fold!(|from| transmute_copy(&v.of_piece(load(from))));
                            store(to.add(at), v.piece(transmute_copy(&result)));
                        } else {
                            v.store_part(to.add(at), fold!(|from| v.load_first(from, left)), 0..left);
                        }
                    }
                }
            }
        }
    }
}
