//! Operators whose every output element depends on one element of each input.

use super::activation::{activate, max, min};
use super::walk::broadcast;
use crate::call::Call;
use crate::fixed::{requantize, rescale};
use crate::format::ElementType;
use crate::format::op::{BinaryFn, Comparison, Op};

pub(super) fn unary(call: &mut Call<'_>) -> Option<()> {
    let (Op::Unary(activation), x) = (call.op, call.input(0)?) else { return None };
    (0..x.len()).try_for_each(|i| call.set(i, activate(&activation, call.get(&x, i)?)))
}

pub(super) fn binary(call: &mut Call<'_>) -> Option<()> {
    let (Op::Binary(binary), a, b) = (call.op, call.input(0)?, call.input(1)?) else { return None };
    broadcast(call, [&a, &b], |call, to, [i, j]| {
        if a.ty.element == ElementType::F32 {
            let result = of_floats(binary.function, call.get(&a, i)?, call.get(&b, j)?);
            call.set(to, activate(&binary.activation, result))
        } else {
            call.set_bits(to, of_integers(binary.function, call.integer(&a, i)?, call.integer(&b, j)?) as u64)
        }
    })
}

#[inline]
fn of_floats(function: BinaryFn, a: f32, b: f32) -> f32 {
    match function {
        BinaryFn::ADD => a + b,
        BinaryFn::SUB => a - b,
        BinaryFn::MUL => a * b,
        BinaryFn::DIV => a / b,
        BinaryFn::MIN => min(a, b),
        BinaryFn::MAX => max(a, b),
        BinaryFn::POW => libm::powf(a, b),
        BinaryFn::REM => a % b,
        BinaryFn::MOD => match a % b {
            rest if rest != 0.0 && (rest < 0.0) != (b < 0.0) => rest + b,
            rest => rest,
        },
        BinaryFn::PRELU if a < 0.0 => a * b,
        _ => a,
    }
}

/// Results wrap, and dividing by zero gives zero.
fn of_integers(function: BinaryFn, a: i64, b: i64) -> i64 {
    match function {
        BinaryFn::ADD => a.wrapping_add(b),
        BinaryFn::SUB => a.wrapping_sub(b),
        BinaryFn::MUL => a.wrapping_mul(b),
        BinaryFn::DIV | BinaryFn::REM | BinaryFn::MOD if b == 0 => 0,
        BinaryFn::DIV => a.wrapping_div(b),
        BinaryFn::MIN => a.min(b),
        BinaryFn::MAX => a.max(b),
        BinaryFn::REM => a.wrapping_rem(b),
        BinaryFn::MOD => match a.wrapping_rem(b) {
            rest if rest != 0 && (rest < 0) != (b < 0) => rest + b,
            rest => rest,
        },
        BinaryFn::PRELU if a < 0 => a.wrapping_mul(b),
        _ => a,
    }
}

pub(super) fn compare(call: &mut Call<'_>) -> Option<()> {
    let (Op::Compare(comparison), a, b) = (call.op, call.input(0)?, call.input(1)?) else { return None };
    broadcast(call, [&a, &b], |call, to, [i, j]| {
        let holds = if a.ty.element == ElementType::F32 {
            holds(comparison, call.get::<f32>(&a, i)?, call.get(&b, j)?)
        } else {
            holds(comparison, call.integer(&a, i)?, call.integer(&b, j)?)
        };
        call.set(to, u8::from(holds))
    })
}

fn holds<T: PartialOrd>(comparison: Comparison, a: T, b: T) -> bool {
    match comparison {
        Comparison::EQUAL => a == b,
        Comparison::NOT_EQUAL => a != b,
        Comparison::LESS => a < b,
        _ => a <= b,
    }
}

pub(super) fn select(call: &mut Call<'_>) -> Option<()> {
    let (condition, if_true, if_false) = (call.input(0)?, call.input(1)?, call.input(2)?);
    broadcast(call, [&condition, &if_true, &if_false], |call, to, [i, j, k]| {
        let (source, from) = if call.get::<u8>(&condition, i)? != 0 { (&if_true, j) } else { (&if_false, k) };
        call.copy(source, from, to, 1)
    })
}

pub(crate) fn quantized_add(call: &mut Call<'_>) -> Option<()> {
    let Op::QAdd(add) = call.op else { return None };
    let zero_point = call.output.zero_point();
    centered_pairs(call, |a, b| {
        let (a, b) = (rescale(a << 20, add.a), rescale(b << 20, add.b));
        requantize(if add.subtract == 0 { a + b } else { a - b }, add.output, zero_point, add.clamp)
    })
}

pub(crate) fn quantized_mul(call: &mut Call<'_>) -> Option<()> {
    let Op::QMul(mul) = call.op else { return None };
    let zero_point = call.output.zero_point();
    centered_pairs(call, |a, b| requantize(a * b, mul.output, zero_point, mul.clamp))
}

/// Applies `function` to the broadcast inputs, each less its zero point.
fn centered_pairs(call: &mut Call<'_>, function: impl Fn(i32, i32) -> i8) -> Option<()> {
    let (a, b) = (call.input(0)?, call.input(1)?);
    let (a_zero, b_zero) = (a.zero_point(), b.zero_point());
    broadcast(call, [&a, &b], |call, to, [i, j]| {
        let (a, b) = (i32::from(call.get::<i8>(&a, i)?), i32::from(call.get::<i8>(&b, j)?));
        call.set(to, function(a - a_zero, b - b_zero))
    })
}
