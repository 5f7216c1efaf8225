//! Softmax, in floating and in fixed point.

use super::activation::max;
use super::reduce::sum;
use super::walk::lanes;
use crate::call::Call;
use crate::fixed::{exp, multiply, one_over_one_plus, rescale, shift_right};
use crate::format::Element;
use crate::format::op::{Op, Rescale};

pub(super) fn float(call: &mut Call<'_>) -> Option<()> {
    let (Op::Softmax(softmax), x) = (call.op, call.input(0)?) else { return None };
    let axis = usize::from(softmax.axis);
    lanes(&x.ty.shape, axis..axis + 1)?.try_for_each(|lane| {
        let values = || lane.elements().map_while(|i| call.get::<f32>(&x, i));
        let largest = values().reduce(max)?;
        let total = sum(values().map(|value| libm::expf(value - largest)));
        let log_total = libm::logf(total);
        lane.elements().try_for_each(|i| {
            let shifted = call.get::<f32>(&x, i)? - largest;
            call.set(i, if softmax.log == 1 { shifted - log_total } else { libm::expf(shifted) / total })
        })
    })
}

pub(super) fn quantized(call: &mut Call<'_>) -> Option<()> {
    let (Op::QSoftmax(to_q5), Some(x)) = (call.op, &call.input(0)) else { return None };
    let (len, mut start) = (x.row_len(), 0);
    while start < x.len() {
        let row = x.read(call.arena, start, len)?;
        let largest = i8::decode(row).fold(i8::MIN, i8::max);
        let add = |total: i32, value| {
            total.saturating_add(shift_right(exp_below(largest, value, &to_q5), Divisor::TERM_SHIFT))
        };
        let Divisor { reciprocal, to_steps } = Divisor::new(i8::decode(row).fold(0, add));
        for i in start..start + len {
            let share = multiply(reciprocal, exp_below(largest, call.get(x, i)?, &to_q5));
            let steps = if to_steps > 31 { 0 } else { shift_right(share, to_steps) };
            call.set(i, (steps - 128).min(127) as i8)?;
        }
        start += len;
    }
    Some(())
}

/// Division by a row's total: a multiplication, then a shift to the output's steps.
pub(crate) struct Divisor {
    pub(crate) reciprocal: i32,
    pub(crate) to_steps: u32,
}

impl Divisor {
    /// Makes an exponential a term of the total, which is Q12.
    pub(crate) const TERM_SHIFT: u32 = 12;

    #[inline(always)]
    pub(crate) fn new(total: i32) -> Self {
        let (fraction, to_steps) = Self::normalized(total);
        Self { reciprocal: one_over_one_plus(fraction), to_steps }
    }

    /// Writes a total, which is at least one, as `(1 + fraction) * 2^n`. Gives the fraction, and the shift.
    #[inline(always)]
    pub(crate) fn normalized(total: i32) -> (i32, u32) {
        let zeros = total.leading_zeros().min(12);
        ((total << zeros) & i32::MAX, 12 - zeros + 23)
    }
}

#[cfg_attr(target_os = "none", inline(never))]
pub(crate) fn exp_below(largest: i8, value: i8, to_q5: &Rescale) -> i32 {
    // Further below the largest than this, a difference would not fit in Q5, and its exponential counts as zero.
    let reach = (31 << 26) >> to_q5.shift;
    match i32::from(value) - i32::from(largest) {
        difference if difference < -reach => 0,
        difference => exp(rescale(difference, *to_q5), 5),
    }
}
