//! Requantisation in two multiplications, each of which is one instruction on a Cortex-M4.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::format::op::Rescale;

/// A [`Rescale`] by less than a half, with a normalised multiplier: what nearly every layer has.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(super) struct Scale {
    /// Twice the multiplier, less `2^32`.
    pub(super) doubled: i32,
    /// `-2^(32 + shift)`, so that the high word of a product is a rounded shift.
    pub(super) shifter: i32,
}

impl Scale {
    /// `None` for an unusual rescale, which takes [`requantize`](crate::fixed::requantize).
    #[inline(always)]
    pub(super) fn new(by: Rescale) -> Option<Self> {
        match (by.multiplier.get(), by.shift) {
            (multiplier @ 0x4000_0000.., shift @ -31..0) => {
                Some(Self { doubled: multiplier << 1, shifter: i32::MIN >> !shift })
            }
            (0, _) => Some(Self::default()),
            _ => None,
        }
    }

    /// Stands in a table for an unusual rescale. No multiplier gives it, since it is odd.
    pub(super) const BLANK: Self = Self { doubled: 1, shifter: 0 };

    #[inline(always)]
    pub(super) fn is_blank(self) -> bool {
        self.doubled == Self::BLANK.doubled
    }

    /// What `requantize` gives with no clamp but the range of `i8`.
    #[inline(always)]
    pub(super) fn apply(self, sum: i32, zero_point: i32) -> i8 {
        let rounded_high = |product: i64| ((product + (1 << 31)) >> 32) as i32;
        let high = rounded_high(i64::from(sum) * i64::from(self.doubled)).wrapping_add(sum);
        // One less makes a negative tie round away from zero.
        let high = high.wrapping_add(high >> 31);
        rounded_high(-(i64::from(high) * i64::from(self.shifter))).wrapping_add(zero_point).clamp(-128, 127) as i8
    }
}

/// What turns one output channel's products into a result. Drivers keep a table of these in the scratch range.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(super) struct Channel {
    pub(super) bias: i32,
    pub(super) scale: Scale,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixed::requantize;
    use crate::format::op::Clamp;

    #[test]
    fn it_equals_requantize_at_every_tie_and_extreme() {
        for multiplier in [0, 1 << 30, (1 << 30) + 1, 1_518_500_250, 3 << 29, i32::MAX] {
            for shift in -31..0 {
                let by = Rescale::new(multiplier, shift);
                let scale = Scale::new(by).expect("this rescale is usual");
                let half_step = (1i64 << (30 - shift)) / i64::from(multiplier.max(1));
                let ties = (-9..=9).flat_map(|halves| {
                    (-3..=3).map(move |off| (half_step as i32).wrapping_mul(halves).wrapping_add(off))
                });
                for sum in ties.chain([i32::MIN, i32::MIN + 1, i32::MAX]) {
                    for zero_point in [-128, 0, 127] {
                        let expected = requantize(sum, by, zero_point, Clamp::default());
                        assert_eq!(scale.apply(sum, zero_point), expected, "{sum} by {by:?}");
                    }
                }
            }
        }
    }

    #[test]
    fn it_refuses_what_it_cannot_express() {
        for (multiplier, shift) in [(1 << 30, 0), (1 << 30, 5), ((1 << 30) - 1, -3), (-1, -3), (i32::MIN, -3)] {
            assert!(Scale::new(Rescale::new(multiplier, shift)).is_none(), "{multiplier}, {shift}");
        }
    }
}
