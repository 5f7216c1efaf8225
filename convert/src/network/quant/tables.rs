//! TFLite Micro's integer activation functions, from which lookup tables are filled.
//!
//! Each takes scales, and gives a function from input steps to output steps, both counted from the zero point.

use cbm_runtime::fixed::{self, exp, multiply, one_over_one_plus, shift_right, two_over_one_plus};
use cbm_writer::format::op::Rescale;

use super::{ratio, rescale};
use crate::network::problem::Result;

/// As Q0.
pub(super) const HALF_ROOT_TWO: i32 = 1_518_500_250;

/// `slope * x` below zero, and `x` above.
pub(crate) fn leaky_relu(input: f32, output: f32, slope: f32) -> Result<impl Fn(i32) -> i32> {
    let (above, below) = (ratio(&[input], &[output])?, ratio(&[input, slope.abs()], &[output])?);
    Ok(move |steps| match steps {
        0.. => fixed::rescale(steps, above),
        _ => fixed::rescale(steps, below).wrapping_mul(slope.signum() as i32),
    })
}

/// In steps of 1/256.
pub(crate) fn sigmoid(input: f32) -> Result<impl Fn(i32) -> i32> {
    saturating(input, [0, 256], |x| {
        let of_magnitude = one_over_one_plus(exp(-x.saturating_abs(), 4));
        shift_right([i32::MAX - of_magnitude, 1 << 30, of_magnitude][(x.signum() + 1) as usize], 23)
    })
}

/// In steps of 1/128.
pub(crate) fn tanh(input: f32) -> Result<impl Fn(i32) -> i32> {
    saturating(input, [-128, 128], |x| {
        // Reading Q4 as Q5 doubles it, and tanh(x) = 2 / (1 + e^(-2x)) - 1.
        let of_magnitude = (two_over_one_plus(exp(-x.saturating_abs(), 5)) - (1 << 29)).saturating_mul(4);
        shift_right(of_magnitude * x.signum(), 24)
    })
}

/// Applies `of_q4` where the input fits in Q4, and gives one of `ends` elsewhere.
fn saturating(input: f32, ends: [i32; 2], of_q4: fn(i32) -> i32) -> Result<impl Fn(i32) -> i32> {
    let to_q4 = rescale((f64::from(input) * f64::from(1 << 27)).min(f64::from(i32::MAX - 1)))?;
    let reach = (15 << 27) >> to_q4.shift.max(0);
    Ok(move |steps: i32| match steps {
        _ if steps <= -reach => ends[0],
        _ if steps >= reach => ends[1],
        _ => of_q4(fixed::rescale(steps, to_q4)),
    })
}

/// `x * clip(x / 6 + 1 / 2, 0, 1)`, in 16-bit fixed point.
pub(crate) fn hard_swish(input: f32, output: f32) -> Result<impl Fn(i32) -> i32> {
    let fine = input / 128.0;
    let (to_output, to_gate) = (ratio(&[fine], &[output])?, ratio(&[fine], &[3.0 / 32768.0])?);
    require!(to_output.shift <= 0, "the output's scale is too fine for the input's");
    let saturate = |x: i64| x.clamp(i16::MIN.into(), i16::MAX.into()) as i32;
    let times = move |x: i32, by: i32| (x * saturate((i64::from(by) + (1 << 15)) >> 16) + (1 << 14)) >> 15;
    Ok(move |steps: i32| {
        let (fine, by) = (steps << 7, to_gate.multiplier.get());
        let gate = match to_gate.shift {
            left @ 1.. => saturate(i64::from(times(saturate(i64::from(fine) << (left - 1)), by)) << 1),
            right => shift_right(times(fine, by), right.unsigned_abs().into()),
        };
        let gated = ((gate + (1 << 15)) >> 1) * times(fine, to_output.multiplier.get()) / (1 << 15);
        shift_right(gated, to_output.shift.unsigned_abs().into())
    })
}

/// The square root, which LiteRT rounds down; zero where `x` is negative.
pub(crate) fn root(input: f32, output: f32) -> impl Fn(i32) -> i32 {
    move |steps| ((input * steps as f32).sqrt() / output) as i32
}

/// `1 / sqrt(x)`; the highest value where `x` is not positive.
pub(crate) fn inverse_root(input: f32, output: f32) -> Result<impl Fn(i32) -> i32> {
    const FRACTION_BITS: i8 = 20;
    let mut to_output = rescale(1.0 / (f64::from(input).sqrt() * f64::from(output)))?;
    to_output.shift -= FRACTION_BITS;
    require!(to_output.shift >= -31, "the output's scale is too coarse for the input's");
    Ok(move |steps: i32| {
        let root = match steps {
            ..=0 => return i32::MAX,
            1 => Rescale::new(i32::MAX, 0),
            _ => inverse_root_of(steps),
        };
        fixed::rescale(fixed::rescale(1, Rescale { shift: root.shift + FRACTION_BITS, ..root }), to_output)
    })
}

/// For `x` from 2 to 255: five Newton steps in Q3, after scaling by a power of 4.
fn inverse_root_of(x: i32) -> Rescale {
    let pairs = (x.leading_zeros() as i8 - 1) / 2 - 1;
    let half = shift_right(x << (2 * pairs) >> 1, 1);
    let estimate = (0..5).fold(1 << 28, |y, _| {
        let cube = multiply(multiply(y, y), y).saturating_mul(64);
        (multiply(3 << 27, y) - multiply(half, cube)).saturating_mul(8)
    });
    Rescale::new(multiply(estimate, HALF_ROOT_TWO) << (pairs - 11).max(0), (pairs - 11).min(0))
}
