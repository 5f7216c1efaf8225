//! Operators whose every output element depends on one element of each input.

use super::activation::{activate, max, min, split};
use super::isa::{Isa, enter};
use super::node::Node;
use super::plane::{Plane, Walk};
use crate::format::ElementType;
use crate::format::op::{BinaryFn, Clamp, Op, Rescale, Rounding};

/// Maps a plane of [`each_plane`], naming the vectors of the inputs and of the output.
macro_rules! map {
    ($v:ident, $plane:ident, |$a:ident: $input:ty, $b:pat_param| -> $output:ty $value:block) => {
        // SAFETY: the walk keeps to the operands, whose element types the operator's rules fix, and the plan's rules
        // let the output lie on an input only exactly.
        enter!($v, unsafe {
            $plane.map::<_, $input, $output>(
                $v,
                #[inline(always)]
                move |$a, $b| $value,
            )
        })
    };
}

fn each_plane(node: &Node<'_>, inputs: [usize; 2], cost: usize, visit: &(dyn Fn(&Plane) + Sync)) -> Option<()> {
    Walk::broadcast(&node.output, &node.input(inputs[0])?, &node.input(inputs[1])?).planes(node, cost, visit);
    Some(())
}

pub(super) fn unary<V: Isa>(v: V, node: &Node<'_>) -> Option<()> {
    let Op::Unary(activation) = node.op else { return None };
    // SAFETY: as in `map!`.
    each_plane(node, [0, 0], 12, &|plane| unsafe { activate(v, &activation, plane) })
}

pub(super) fn binary<V: Isa>(v: V, node: &Node<'_>) -> Option<()> {
    use BinaryFn as F;
    let (Op::Binary(binary), ElementType::F32) = (node.op, node.output.operand.ty.element) else { return None };
    if matches!(binary.function, F::POW | F::REM | F::MOD) {
        return None;
    }
    let ([lowest, highest], rest) = split(binary.activation);
    each_plane(node, [0, 1], 6, &|plane| {
        macro_rules! clipped {
            (|$a:ident, $b:ident| $value:expr) => {
                map!(v, plane, |$a: V::Floats, $b| -> V::Floats { v.clip($value, v.splat(lowest), v.splat(highest)) })
            };
        }
        match binary.function {
            F::ADD => clipped!(|a, b| v.add(a, b)),
            F::SUB => clipped!(|a, b| v.sub(a, b)),
            F::MUL => clipped!(|a, b| v.mul(a, b)),
            F::DIV => clipped!(|a, b| v.div(a, b)),
            F::MIN => clipped!(|a, b| min(v, a, b)),
            F::MAX => clipped!(|a, b| max(v, a, b)),
            _ => clipped!(|a, b| v.if_less(a, v.splat(0.0), v.mul(a, b), a)),
        }
        if !rest.is_none() {
            let results =
                Plane::in_place(plane.starts[0], plane.rows.len, plane.rows.steps[0] as usize, plane.columns.len);
            // SAFETY: these are the floats that were just written.
            unsafe { activate(v, &rest, &results) };
        }
    })
}

pub(super) fn lookup<V: Isa>(v: V, node: &Node<'_>) -> Option<()> {
    let table = node.constant(1)?.first_chunk()?;
    each_plane(node, [0, 0], 2, &|&Plane { starts: [to, from, _], rows, columns }| {
        let (from, to) = ((from.cast_const(), rows.steps[1]), (to, rows.steps[0]));
        // SAFETY: as in `map!`. The input has the output's shape, so it never repeats.
        enter!(v, unsafe { v.look_up(table, from, to, rows.len, columns.len) });
    })
}

/// What turns a stored byte of this type into an `i8` and back, and what that adds to its value.
fn as_signed(element: ElementType) -> (i8, i32) {
    if element == ElementType::U8 { (i8::MIN, -128) } else { (0, 0) }
}

pub(super) fn quantize<V: Isa>(v: V, node: &Node<'_>) -> Option<()> {
    /// The largest float below a half. A half itself would carry this very number over.
    const ALMOST_HALF: f32 = 0.5 - f32::EPSILON / 4.0;
    let (Op::Quantize(quantize), output) = (node.op, &node.output.operand) else { return None };
    let (scale, (flip, gain)) = (output.ty.quantization?.scale.get(), as_signed(quantize.to));
    let zero_point = (output.zero_point() + gain) as i8;
    each_plane(node, [0, 0], 10, &|plane| {
        map!(v, plane, |x: V::Floats, _| -> V::Bytes {
            let steps = v.clip(v.div(x, v.splat(scale)), v.splat(-512.0), v.splat(512.0));
            let steps = v.if_less(steps, v.splat(f32::INFINITY), steps, v.splat(0.0));
            let steps = if quantize.rounding == Rounding::TO_EVEN {
                v.round(steps)
            } else {
                v.truncate(v.add(steps, v.if_less(steps, v.splat(0.0), v.splat(-ALMOST_HALF), v.splat(ALMOST_HALF))))
            };
            v.xor_bytes(v.narrow(steps, zero_point, Clamp::default()), v.splat_byte(flip))
        });
    })
}

pub(super) fn dequantize<V: Isa>(v: V, node: &Node<'_>) -> Option<()> {
    let x = node.operand(0)?;
    let (scale, (flip, gain)) = (x.ty.quantization?.scale.get(), as_signed(x.ty.element));
    let zero_point = x.zero_point() + gain;
    each_plane(node, [0, 0], 4, &|plane| {
        map!(v, plane, |x: V::Bytes, _| -> V::Floats {
            v.mul(v.splat(scale), v.to_floats(centered(v, v.xor_bytes(x, v.splat_byte(flip)), zero_point)))
        });
    })
}

pub(super) fn quantized_add<V: Isa>(v: V, node: &Node<'_>) -> Option<()> {
    let Op::QAdd(add) = node.op else { return None };
    let (a_zero, b_zero, zero_point) = zero_points(node)?;
    each_plane(node, [0, 1], 30, &|plane| {
        map!(v, plane, |a: V::Bytes, b| -> V::Bytes {
            let a = shrink(v, v.shift_left(centered(v, a, a_zero), v.splat_integer(20)), add.a);
            let b = shrink(v, v.shift_left(centered(v, b, b_zero), v.splat_integer(20)), add.b);
            let sum = if add.subtract == 0 { v.wrapping_add(a, b) } else { v.wrapping_sub(a, b) };
            v.narrow(shrink(v, sum, add.output), zero_point, add.clamp)
        });
    })
}

pub(super) fn quantized_mul<V: Isa>(v: V, node: &Node<'_>) -> Option<()> {
    let Op::QMul(mul) = node.op else { return None };
    let (a_zero, b_zero, zero_point) = zero_points(node)?;
    each_plane(node, [0, 1], 16, &|plane| {
        map!(v, plane, |a: V::Bytes, b| -> V::Bytes {
            let product = v.wrapping_mul(centered(v, a, a_zero), centered(v, b, b_zero));
            v.narrow(rescale(v, product, mul.output), zero_point, mul.clamp)
        });
    })
}

fn zero_points(node: &Node<'_>) -> Option<(i32, i32, i8)> {
    Some((node.operand(0)?.zero_point(), node.operand(1)?.zero_point(), node.output.operand.zero_point() as i8))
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
fn shrink<V: Isa>(v: V, x: V::Integers, by: Rescale) -> V::Integers {
    v.shift_right(v.multiply(x, v.splat_integer(by.multiplier.get())), v.splat_integer(-i32::from(by.shift.min(0))))
}
