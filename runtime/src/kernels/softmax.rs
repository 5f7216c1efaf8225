//! Softmax, in floating and in fixed point.

use super::activation::max;
use super::reduce::sum;
use super::walk::lanes;
use crate::call::Call;
use crate::fixed::{exp, multiply, one_over_one_plus, rescale, shift_right};
use crate::format::op::Op;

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
    let (Op::QSoftmax(to_q5), x) = (call.op, call.input(0)?) else { return None };
    // Further below the largest than this, a difference would not fit in Q5, and its exponential counts as zero.
    let reach = (31 << 26) >> to_q5.shift;
    for start in (0..x.len()).step_by(x.row_len().max(1)) {
        let row = start..start + x.row_len();
        let values = || row.clone().map_while(|i| call.get::<i8>(&x, i));
        let largest = values().max()?;
        let exp_of = |value: i8| match i32::from(value) - i32::from(largest) {
            difference if difference < -reach => 0,
            difference => exp(rescale(difference, to_q5), 5),
        };
        // The total is Q12, and at least one. Write it as (1 + fraction) * 2^(12 - leading zeros).
        let total = values().fold(0i32, |total, value| total.saturating_add(shift_right(exp_of(value), 12)));
        let zeros = total.leading_zeros().min(12);
        let reciprocal = one_over_one_plus((total << zeros) & i32::MAX);
        let to_steps = 12 - zeros + 23;
        for i in row {
            let share = multiply(reciprocal, exp_of(call.get(&x, i)?));
            let steps = if to_steps > 31 { 0 } else { shift_right(share, to_steps) };
            call.set(i, (steps - 128).min(127) as i8)?;
        }
    }
    Some(())
}
