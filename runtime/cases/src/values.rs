//! The numbers that a case computes with.

use cbm_runtime::format::op::{Clamp, Rescale};
use fastrand::Rng;

pub(crate) fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Values {
    /// Any bytes, scaled so that few results saturate.
    Uniform,
    /// The ends of the range, with biases that wrap.
    Extreme,
    /// Small numbers and round multipliers, so that both roundings often meet a tie, of either sign.
    Ties,
}

impl Values {
    pub(crate) fn random(rng: &mut Rng) -> Self {
        pick(rng, &[Self::Uniform, Self::Uniform, Self::Extreme, Self::Ties, Self::Ties])
    }

    pub(crate) fn byte(self, rng: &mut Rng) -> i8 {
        match self {
            Self::Uniform => rng.i8(..),
            Self::Extreme => pick(rng, &[-128, -128, 127]),
            Self::Ties => rng.i8(-2..=2),
        }
    }

    pub(crate) fn zero_point(self, rng: &mut Rng) -> i32 {
        let any = rng.i32(-128..128);
        pick(rng, &[-128, -127, 127, 0, any, any / 8])
    }

    pub(crate) fn bias(self, rng: &mut Rng) -> i32 {
        match self {
            Self::Uniform => rng.i32(-9000..9000),
            Self::Extreme => pick(rng, &[0, 0, 0, 1, i32::MIN, i32::MAX, 1 << 30, -1 << 30]),
            Self::Ties => rng.i32(-9..9),
        }
    }

    /// Brings a sum of `depth` products to about the range of a byte. Now and then it is one that the inner loops
    /// cannot express, or one at the edge of what they can.
    pub(crate) fn rescale(self, rng: &mut Rng, depth: u32) -> Rescale {
        let (any, normal) = (rng.i32(..), rng.i32(1 << 30..));
        if rng.u8(..12) == 0 {
            let multiplier = pick(rng, &[0, 1, (1 << 30) - 1, 1 << 30, i32::MAX, i32::MIN, any, normal]);
            return Rescale::new(multiplier, pick(rng, &[-31, -30, -24, -1, 0, 0, 1, 31]));
        }
        match self {
            Self::Uniform => Rescale::new(normal, -7 - (depth.ilog2() / 2) as i8),
            Self::Extreme => Rescale::new(pick(rng, &[normal, i32::MAX]), pick(rng, &[-8 - depth.ilog2() as i8, -25])),
            Self::Ties => Rescale::new(pick(rng, &[1 << 30, 1 << 30, 3 << 29]), rng.i8(-3..0)),
        }
    }
}

pub(crate) fn clamp(rng: &mut Rng) -> Clamp {
    let (min, max) = pick(rng, &[(-128, 127), (-128, 127), (-128, 127), (-128, 127), (0, 127), (-128, 40), (-9, 9)]);
    Clamp { min, max }
}
