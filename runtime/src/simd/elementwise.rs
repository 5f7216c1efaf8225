//! Operators whose every output element depends on one element of each input.

use super::activation::{activate, max, min, split};
use super::isa::{Isa, enter, inlined};
use super::node::Node;
use super::plane::{Plane, Walk};
use super::quantized_add::Addition;
use crate::call::Operand;
use crate::format::ElementType;
use crate::format::op::{Activation, Binary, BinaryFn, Op, QMul, Rescale, Rounding};

/// An elementwise operator, with all that it needs of its operands but their places.
#[derive(Clone, Copy)]
pub(super) enum Function<'f> {
    Unary(Activation),
    Binary(Binary),
    Lookup(&'f [u8; 256]),
    Quantize(Grid, Rounding),
    Dequantize(Grid),
    Add(Addition),
    /// With the zero points of the inputs and of the output.
    Multiply(QMul, [i32; 3]),
}

/// A tensor's quantisation, as that of `i8`.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    scale: f32,
    zero_point: i32,
    /// What turns a stored byte into an `i8` and back.
    flip: i8,
}

impl Grid {
    fn of(operand: &Operand<'_>) -> Option<Self> {
        let flip = if operand.ty.element == ElementType::U8 { i8::MIN } else { 0 };
        let zero_point = operand.zero_point() + i32::from(flip);
        Some(Self { scale: operand.ty.quantization?.scale.get(), zero_point, flip })
    }
}

pub(super) fn run<V: Isa>(v: V, node: &Node<'_>) -> Option<()> {
    let a = node.input(0)?;
    let b = node.operand(1).unwrap_or(a.operand);
    let function = Function::new(&node.op, &[a.operand, b], &node.output.operand)?;
    let b = if function.is_binary() { node.locate(b)? } else { a };
    // SAFETY: the walk keeps to the operands, and the plan's rules let the output lie on an input only exactly.
    Walk::broadcast(&node.output, &a, &b).planes(node, function.cost(), &|plane| unsafe { function.apply(v, plane) });
    Some(())
}

impl<'f> Function<'f> {
    /// Whether [`new`](Self::new) is worth a try.
    pub(super) fn may_be(op: &Op<'_>) -> bool {
        use Op::*;
        matches!(op, Unary(_) | Binary(_) | Lookup | Quantize(_) | Dequantize | QAdd(_) | QMul(_))
    }

    pub(super) fn new(op: &Op<'_>, [a, b]: &[Operand<'f>; 2], output: &Operand<'_>) -> Option<Self> {
        let zero_points = [a.zero_point(), b.zero_point(), output.zero_point()];
        Some(match *op {
            Op::Unary(activation) => Self::Unary(activation),
            Op::Binary(Binary { function: BinaryFn::POW | BinaryFn::REM | BinaryFn::MOD, .. }) => return None,
            Op::Binary(binary) if output.ty.element == ElementType::F32 => Self::Binary(binary),
            Op::Lookup => Self::Lookup(b.constant?.first_chunk()?),
            Op::Quantize(quantize) => Self::Quantize(Grid::of(output)?, quantize.rounding),
            Op::Dequantize => Self::Dequantize(Grid::of(a)?),
            Op::QAdd(add) => Self::Add(Addition::new(add, zero_points)),
            Op::QMul(mul) => Self::Multiply(mul, zero_points),
            _ => return None,
        })
    }

    /// Whether it reads an element of its second input for each of the first.
    pub(super) fn is_binary(&self) -> bool {
        matches!(self, Self::Binary(_) | Self::Add(_) | Self::Multiply(..))
    }

    /// In vector operations.
    fn cost(&self) -> usize {
        match self {
            Self::Lookup(_) => 2,
            Self::Binary(_) | Self::Dequantize(_) => 5,
            _ => 12,
        }
    }

    /// # Safety
    /// As for [`Plane::map`], with the operands that it was made for.
    pub(super) unsafe fn apply<V: Isa>(&self, v: V, plane: &Plane) {
        /// The largest float below a half. A half itself would carry this very number over.
        const ALMOST_HALF: f32 = 0.5 - f32::EPSILON / 4.0;
        macro_rules! map {
            (|$a:ident: $input:ty, $b:pat_param| -> $output:ty $value:block) => {
                // SAFETY: the caller's promise. The operator's rules fix the element types.
                unsafe { plane.map::<_, $input, $output>(v, inlined!(move |$a, $b| $value)) }
            };
        }
        match *self {
            // SAFETY: the caller's promise.
            Self::Unary(activation) => unsafe { activate(v, &activation, plane) },
            Self::Binary(Binary { function, activation }) => {
                let ([lowest, highest], mut rest) = split(activation);
                let clipped = inlined!(move |x| v.clip(x, v.splat(lowest), v.splat(highest)));
                // The common ones have loops of their own.
                match function {
                    BinaryFn::ADD => map!(|a: V::Floats, b| -> V::Floats { clipped(v.add(a, b)) }),
                    BinaryFn::MUL => map!(|a: V::Floats, b| -> V::Floats { clipped(v.mul(a, b)) }),
                    BinaryFn::PRELU => {
                        map!(|a: V::Floats, b| -> V::Floats { v.if_less(a, v.splat(0.0), v.mul(a, b), a) });
                        rest = activation;
                    }
                    _ => map!(|a: V::Floats, b| -> V::Floats {
                        clipped(match function {
                            BinaryFn::SUB => v.sub(a, b),
                            BinaryFn::DIV => v.div(a, b),
                            BinaryFn::MIN => min(v, a, b),
                            _ => max(v, a, b),
                        })
                    }),
                }
                if !rest.is_none() {
                    let Plane { starts: [start, ..], rows, columns } = *plane;
                    // SAFETY: these are the floats that were just written.
                    unsafe {
                        activate(v, &rest, &Plane::in_place(start, rows.len, rows.steps[0] as usize, columns.len))
                    };
                }
            }
            Self::Lookup(table) => {
                let Plane { starts: [to, from, _], rows, columns } = *plane;
                let (from, to) = ((from.cast_const(), rows.steps[1]), (to, rows.steps[0]));
                // SAFETY: the caller's promise. The input has the output's shape, so it never repeats.
                enter!(v, unsafe { v.look_up(table, from, to, rows.len, columns.len) });
            }
            Self::Quantize(Grid { scale, zero_point, flip }, rounding) => map!(|x: V::Floats, _| -> V::Bytes {
                let steps = v.clip(v.div(x, v.splat(scale)), v.splat(-512.0), v.splat(512.0));
                let steps = v.if_less(steps, v.splat(f32::INFINITY), steps, v.splat(0.0));
                let steps = if rounding == Rounding::TO_EVEN {
                    v.round(steps)
                } else {
                    let half = v.if_less(steps, v.splat(0.0), v.splat(-ALMOST_HALF), v.splat(ALMOST_HALF));
                    v.truncate(v.add(steps, half))
                };
                v.xor_bytes(v.saturate(steps, zero_point as i8), v.splat_byte(flip))
            }),
            Self::Dequantize(Grid { scale, zero_point, flip }) => map!(|x: V::Bytes, _| -> V::Floats {
                v.mul(v.splat(scale), v.to_floats(centered(v, v.xor_bytes(x, v.splat_byte(flip)), zero_point)))
            }),
            Self::Add(ref addition) => {
                let estimate = addition.estimate;
                map!(|a: V::Bytes, b| -> V::Bytes {
                    match estimate.sum(v, a, b) {
                        Some(sum) => sum,
                        None => addition.exact_sum(v, a, b),
                    }
                })
            }
            Self::Multiply(mul, [a_zero, b_zero, zero_point]) => map!(|a: V::Bytes, b| -> V::Bytes {
                let product = v.wrapping_mul(centered(v, a, a_zero), centered(v, b, b_zero));
                v.narrow(rescale(v, product, mul.output), zero_point as i8, mul.clamp)
            }),
        }
    }
}

#[inline(always)]
pub(super) fn centered<V: Isa>(v: V, x: V::Bytes, zero_point: i32) -> V::Integers {
    v.wrapping_sub(v.extend(x), v.splat_integer(zero_point))
}

/// [`fixed::rescale`](crate::fixed::rescale).
#[inline(always)]
pub(super) fn rescale<V: Isa>(v: V, x: V::Integers, by: Rescale) -> V::Integers {
    shrink(v, v.shift_left(x, v.splat_integer(by.shift.max(0).into())), by)
}

/// A rescale without its shift to the left.
#[inline(always)]
pub(super) fn shrink<V: Isa>(v: V, x: V::Integers, by: Rescale) -> V::Integers {
    v.shift_right(v.multiply(x, v.splat_integer(by.multiplier.get())), v.splat_integer(-i32::from(by.shift.min(0))))
}
