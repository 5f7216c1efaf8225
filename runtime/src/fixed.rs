//! The spec's fixed-point arithmetic, which gives TFLite Micro's results to the bit.
//!
//! `Qn` is an `i32` with `n` bits before the point: `Q0` spans -1 to 1, and `Q5` spans -32 to 32.

use crate::format::op::{Clamp, Rescale};

/// The product of two `Q0` numbers, with ties rounded up. Only -1 times -1 saturates.
#[inline]
pub fn multiply(a: i32, b: i32) -> i32 {
    let product = ((i64::from(a) * i64::from(b) + (1 << 30)) >> 31) as i32;
    // No product rounds to -1, so that can only be 1, wrapped.
    if product == i32::MIN { i32::MAX } else { product }
}

/// `x / 2^bits` with ties rounded away from zero, for `bits` below 32.
#[inline]
pub fn shift_right(x: i32, bits: u32) -> i32 {
    let half = (1u32 << bits) >> 1;
    let magnitude = ((x.unsigned_abs() + half) >> bits) as i32;
    if x < 0 { magnitude.wrapping_neg() } else { magnitude }
}

/// `x * multiplier * 2^(shift - 31)`, rounded twice. A left shift comes first, and wraps.
#[inline]
pub fn rescale(x: i32, by: Rescale) -> i32 {
    let (left, right) = (by.shift.max(0) as u32, by.shift.min(0).unsigned_abs());
    shift_right(multiply(x << left, by.multiplier.get()), right.into())
}

/// Rescales `x`, adds the output's zero point, and clamps.
#[inline]
pub fn requantize(x: i32, by: Rescale, zero_point: i32, clamp: Clamp) -> i8 {
    rescale(x, by).saturating_add(zero_point).max(clamp.min.into()).min(clamp.max.into()) as i8
}

/// [`multiply`], for the long formulas below, which firmware should not hold a copy of at each use.
#[cfg_attr(target_os = "none", inline(never))]
fn times(a: i32, b: i32) -> i32 {
    multiply(a, b)
}

/// `e^x` as `Q0`, for `x` not above zero with `integer_bits` (4 or 5) before the point.
pub fn exp(x: i32, integer_bits: u32) -> i32 {
    /// `e^(-1/4)`, `e^(-1/2)` and so on to `e^-16`.
    const FACTORS: [i32; 7] = [1_672_461_947, 1_302_514_674, 790_015_084, 290_630_308, 39_332_535, 720_401, 242];
    const EXP_MINUS_EIGHTH: i32 = 1_895_147_668;
    const THIRD: i32 = 715_827_883;
    if x == 0 {
        return i32::MAX;
    }
    // Split x into a part in [-1/4, 0), for a Taylor series around -1/8, and a whole number of quarters.
    let quarter = 1 << (29 - integer_bits);
    let part = (x & (quarter - 1)) - quarter;
    let quarters = part.wrapping_sub(x) >> (29 - integer_bits);

    let t = (part << integer_bits) + (1 << 28);
    let t2 = times(t, t);
    let higher_terms = shift_right(times(shift_right(times(t2, t2), 2) + times(t2, t), THIRD) + t2, 1);
    let series = EXP_MINUS_EIGHTH.wrapping_add(times(EXP_MINUS_EIGHTH, t + higher_terms));
    let factors = FACTORS.into_iter().zip(0..integer_bits + 2).filter(|(_, bit)| quarters >> bit & 1 == 1);
    factors.fold(series, |product, (factor, _)| times(product, factor))
}

/// 48/17 and -32/17 as `Q2`: the straight line nearest to `1 / x` from a half to one.
pub(crate) const RECIPROCAL_LINE: [i32; 2] = [1_515_870_810, -1_010_580_540];

/// `2 / (1 + x)` as `Q2`, for `x` as `Q0` from 0 up to 1: three Newton steps from the best straight line.
pub fn two_over_one_plus(x: i32) -> i32 {
    let half_divisor = ((i64::from(x) + (1 << 31)) >> 1) as i32;
    let line = RECIPROCAL_LINE[0] + times(half_divisor, RECIPROCAL_LINE[1]);
    (0..3).fold(line, |estimate, _| {
        let error = (1 << 29) - times(half_divisor, estimate);
        estimate.wrapping_add(times(estimate, error).saturating_mul(4))
    })
}

/// `1 / (1 + x)`, both as `Q0`, for `x` from 0 up to 1.
pub fn one_over_one_plus(x: i32) -> i32 {
    two_over_one_plus(x).saturating_mul(2)
}
