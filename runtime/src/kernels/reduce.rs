//! Operators that make one element of many.

use super::activation::{max, min};
use super::walk::{Lane, lanes};
use crate::call::{Call, Operand};
use crate::fixed::requantize;
use crate::format::ElementType;
use crate::format::op::{ArgMax, Clamp, Op, ReduceFn};

pub(super) fn reduce(call: &mut Call<'_>) -> Option<()> {
    let (Op::Reduce(reduce), x) = (call.op, call.input(0)?) else { return None };
    lanes(&x.ty.shape, reduce.axes.range())?.enumerate().try_for_each(|(to, lane)| {
        if x.ty.element == ElementType::F32 {
            call.set(to, of_floats(call, &x, lane, reduce.function)?)
        } else {
            call.set_bits(to, of_integers(call, &x, lane, reduce.function)? as u64)
        }
    })
}

fn of_floats(call: &Call<'_>, x: &Operand<'_>, lane: Lane, function: ReduceFn) -> Option<f32> {
    let values = lane.elements().map_while(|i| call.get::<f32>(x, i));
    match function {
        ReduceFn::SUM => Some(sum(values)),
        ReduceFn::MEAN => Some(sum(values) / lane.len as f32),
        ReduceFn::PRODUCT => Some(values.product()),
        ReduceFn::MIN => values.reduce(min),
        _ => values.reduce(max),
    }
}

/// Adds in blocks, since one running `f32` total stops growing after some millions of terms.
pub(super) fn sum(values: impl Iterator<Item = f32>) -> f32 {
    const BLOCK: usize = 1024;
    let (mut total, mut block) = (0.0, 0.0);
    for (count, value) in values.enumerate() {
        if count % BLOCK == 0 {
            total += core::mem::take(&mut block);
        }
        block += value;
    }
    total + block
}

fn of_integers(call: &Call<'_>, x: &Operand<'_>, lane: Lane, function: ReduceFn) -> Option<i64> {
    let values = lane.elements().map_while(|i| call.integer(x, i));
    match function {
        ReduceFn::SUM => values.reduce(i64::wrapping_add),
        ReduceFn::MEAN => values.reduce(i64::wrapping_add)?.checked_div(lane.len as i64),
        ReduceFn::PRODUCT => values.reduce(i64::wrapping_mul),
        ReduceFn::MIN => values.min(),
        _ => values.max(),
    }
}

pub(super) fn arg_max(call: &mut Call<'_>) -> Option<()> {
    let (Op::ArgMax(search), x) = (call.op, call.input(0)?) else { return None };
    let axis = usize::from(search.axis);
    lanes(&x.ty.shape, axis..axis + 1)?.enumerate().try_for_each(|(to, lane)| {
        let index = if x.ty.element == ElementType::F32 {
            best(lane.elements().map_while(|i| call.get::<f32>(&x, i)), search)
        } else {
            best(lane.elements().map_while(|i| call.integer(&x, i)), search)
        };
        call.set(to, index? as i64)
    })
}

fn best<T: PartialOrd>(values: impl Iterator<Item = T>, search: ArgMax) -> Option<usize> {
    let beats = |new: &T, old: &T| if search.smallest == 1 { new < old } else { new > old };
    let replaces = |new: &T, old: &T| beats(new, old) || (search.last == 1 && new == old);
    Some(values.enumerate().reduce(|old, new| if replaces(&new.1, &old.1) { new } else { old })?.0)
}

pub(crate) fn quantized_sum(call: &mut Call<'_>) -> Option<()> {
    let (Op::QSum(sum), x) = (call.op, call.input(0)?) else { return None };
    let (input_zero, output_zero) = (x.zero_point(), call.output.zero_point());
    lanes(&x.ty.shape, sum.axes.range())?.enumerate().try_for_each(|(to, lane)| {
        let values = lane.elements().map_while(|i| call.get::<i8>(&x, i));
        let total = values.fold(0i32, |total, value| total.wrapping_add(i32::from(value) - input_zero));
        call.set(to, requantize(total, sum.output, output_zero, Clamp::default()))
    })
}
