//! Winograd's transform in floats.

use super::Domain;
use super::transforms::{GAIN, Ring};
use crate::simd::filter::arithmetic::Float;
use crate::simd::isa::{BLOCK_STEP, Isa, load};

#[derive(Clone, Copy)]
pub(super) struct Floats<V>(pub(super) V);

impl<V: Isa> Ring<V::Floats> for Floats<V> {
    #[inline(always)]
    fn add(self, a: V::Floats, b: V::Floats) -> V::Floats {
        self.0.add(a, b)
    }

    #[inline(always)]
    fn sub(self, a: V::Floats, b: V::Floats) -> V::Floats {
        self.0.sub(a, b)
    }

    #[inline(always)]
    fn times(self, x: V::Floats, factor: i16) -> V::Floats {
        self.0.mul(x, self.0.splat(factor.into()))
    }

    #[inline(always)]
    fn add_times(self, base: V::Floats, x: V::Floats, factor: i16) -> V::Floats {
        self.0.mul_add(x, self.0.splat(factor.into()), base)
    }
}

impl<V: Isa> Domain<V> for Floats<V> {
    type Point = V::Floats;
    type Sum = V::Floats;
    type Products = Float<'static>;

    const PRODUCTS: Float<'static> = Float::PLAIN;

    #[inline(always)]
    fn sums(self) -> impl Ring<V::Floats> {
        self
    }

    #[inline(always)]
    unsafe fn inputs(self, from: *const u8) -> V::Floats {
        // SAFETY: the caller's promise.
        unsafe { load(from) }
    }

    #[inline(always)]
    unsafe fn weights(self, tap: *const u8, index: usize) -> V::Floats {
        // SAFETY: the caller's promise.
        unsafe { load(tap.add(index * BLOCK_STEP)) }
    }

    #[inline(always)]
    fn total(self, sum: V::Floats, bias: V::Floats) -> V::Floats {
        self.0.mul_add(sum, self.0.splat(1.0 / f32::from(GAIN)), bias)
    }
}
