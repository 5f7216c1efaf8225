//! Quantised addition.
//!
//! The exact sum is rounded six times, but strays so little from the real one that only a sum that is nearly a tie can
//! tell them apart. So a vector is first estimated, with a third of the work, and done exactly if a lane is that close.

use super::elementwise::{centered, shrink};
use super::isa::Isa;
use crate::format::op::{Clamp, QAdd, Rescale};

/// Inputs are shifted this far to the left before they are rescaled.
const HEADROOM: i32 = 20;
/// More than an estimate's error, in its last place. Its rounded factors and offset give up to 128.5. The roundings of
/// the exact sum give up to 2.5 before its last shift, which is 80 with [`FINER_THAN_EXACT`].
const MARGIN: i32 = 256;
/// The most fraction bits that an estimate has beyond those of the exact sum.
const FINER_THAN_EXACT: i32 = 5;

#[derive(Clone, Copy)]
pub(super) struct Addition {
    add: QAdd,
    /// Of the inputs.
    zero_points: [i32; 2],
    pub(super) estimate: Estimate,
}

/// A sum in fixed point, with a half and the margin added.
#[derive(Clone, Copy)]
pub(super) struct Estimate {
    factors: [i32; 2],
    offset: i32,
    fraction_bits: i32,
    /// The bits of the fraction that are all zero near a tie. With none, every sum is taken for one.
    far_from_tie: i32,
    zero_point: i8,
    clamp: Clamp,
}

impl Addition {
    pub(super) fn new(add: QAdd, [a_zero, b_zero, zero_point]: [i32; 3]) -> Self {
        let power = |exponent: i32| f64::from_bits(((1023 + exponent) as u64) << 52);
        let real = |by: Rescale| f64::from(by.multiplier.get()) * power(i32::from(by.shift) - 31);
        let (to_output, sign) = (real(add.output) * power(HEADROOM), if add.subtract == 0 { 1.0 } else { -1.0 });
        let [a, b] = [real(add.a) * to_output, real(add.b) * to_output * sign];
        // No sum is further from zero than this, nor may its estimate overflow.
        let reach = (256.0 * (a.abs() + b.abs())) as u32 + 2;
        let fraction_bits =
            (reach.leading_zeros() as i32 - 1).min(FINER_THAN_EXACT - i32::from(add.output.shift)).min(24);
        let fixed = |x: f64| libm::round(x * power(fraction_bits)) as i32;
        let estimate = Estimate {
            factors: [fixed(a), fixed(b)],
            offset: fixed(0.5 - a * f64::from(a_zero) - b * f64::from(b_zero)).wrapping_add(MARGIN),
            fraction_bits,
            far_from_tie: ((1 << fraction_bits) - 1) & -(2 * MARGIN),
            zero_point: zero_point as i8,
            clamp: add.clamp,
        };
        Self { add, zero_points: [a_zero, b_zero], estimate }
    }

    #[inline(always)]
    pub(super) fn exact_sum<V: Isa>(&self, v: V, a: V::Bytes, b: V::Bytes) -> V::Bytes {
        let (add, [a_zero, b_zero]) = (&self.add, self.zero_points);
        let a = shrink(v, v.shift_left(centered(v, a, a_zero), v.splat_integer(HEADROOM)), add.a);
        let b = shrink(v, v.shift_left(centered(v, b, b_zero), v.splat_integer(HEADROOM)), add.b);
        let sum = if add.subtract == 0 { v.wrapping_add(a, b) } else { v.wrapping_sub(a, b) };
        v.narrow(shrink(v, sum, add.output), self.estimate.zero_point, add.clamp)
    }
}

impl Estimate {
    /// `None` if it may differ from the exact sum.
    #[inline(always)]
    pub(super) fn sum<V: Isa>(&self, v: V, a: V::Bytes, b: V::Bytes) -> Option<V::Bytes> {
        let a = v.wrapping_mul(v.extend(a), v.splat_integer(self.factors[0]));
        let b = v.wrapping_mul(v.extend(b), v.splat_integer(self.factors[1]));
        let sum = v.wrapping_add(v.wrapping_add(a, v.splat_integer(self.offset)), b);
        if v.any_lacks(sum, v.splat_integer(self.far_from_tie)) {
            return None;
        }
        let steps = v.shift_down(sum, v.splat_integer(self.fraction_bits));
        Some(v.clamp_bytes(v.saturate(steps, self.zero_point), self.clamp))
    }
}
