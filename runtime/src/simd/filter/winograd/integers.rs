//! Winograd's transform in integers, for x86-64, whose 16-bit products are at least half as fast as its 8-bit ones.
//!
//! It is exact. Transformed inputs and weights fit in 16 bits. Sums may wrap, but their gain is 9 × 64: the 9 has an
//! inverse modulo 2³², and the 64 leaves 26 bits.

use core::arch::x86_64::*;

use super::Domain;
use super::transforms::{GAIN, Ring};
use crate::simd::filter::Job;
use crate::simd::filter::arithmetic::Arithmetic;
use crate::simd::isa::{BLOCK_STEP, Isa, LANES, STEP, Windows, enter, load};

const LOST_BITS: u32 = GAIN.trailing_zeros();
const ONE_NINTH: i32 = 0x38E3_8E39;
const _: () = assert!(ONE_NINTH.wrapping_mul(GAIN as i32) == 1 << LOST_BITS);

/// Whether no input can take a sum beyond the bits that are left.
pub(super) fn sums_fit<V: Isa>(v: V, job: &Job<'_, '_>) -> bool {
    const MOST_TOTAL: usize = (1 << (31 - LOST_BITS)) / 128 - 1;
    let (layer, most_weight) = (job.layer, if job.layer.has_short_weights { 8 } else { 128 });
    if layer.taps() * layer.inputs * most_weight <= MOST_TOTAL {
        return true;
    }
    let block_fits = |block: &[u8]| {
        let mut totals = [0u32; BLOCK_STEP];
        enter!(v, {
            for step in block.as_chunks::<BLOCK_STEP>().0 {
                totals
                    .iter_mut()
                    .zip(step)
                    .for_each(|(total, &weight)| *total += u32::from((weight as i8).unsigned_abs()));
            }
        });
        totals.as_chunks::<STEP>().0.iter().all(|lane| lane.iter().sum::<u32>() as usize <= MOST_TOTAL)
    };
    !layer.has_short_weights && job.weights.stored_blocks().all(block_fits)
}

/// Any instruction set here proves AVX2, which is all that the 16-bit transforms use.
#[derive(Clone, Copy)]
pub(super) struct Integers<V>(pub(super) V);

impl<V: Isa> Ring<__m256i> for Integers<V> {
    #[inline(always)]
    fn add(self, a: __m256i, b: __m256i) -> __m256i {
        // SAFETY: `self` proves AVX2.
        unsafe { _mm256_add_epi16(a, b) }
    }

    #[inline(always)]
    fn sub(self, a: __m256i, b: __m256i) -> __m256i {
        // SAFETY: `self` proves AVX2.
        unsafe { _mm256_sub_epi16(a, b) }
    }

    #[inline(always)]
    fn times(self, x: __m256i, factor: i16) -> __m256i {
        // SAFETY: `self` proves AVX2.
        unsafe { _mm256_mullo_epi16(x, _mm256_set1_epi16(factor)) }
    }
}

#[derive(Clone, Copy)]
struct Sums<V>(V);

impl<V: Isa> Ring<V::Integers> for Sums<V> {
    #[inline(always)]
    fn add(self, a: V::Integers, b: V::Integers) -> V::Integers {
        self.0.wrapping_add(a, b)
    }

    #[inline(always)]
    fn sub(self, a: V::Integers, b: V::Integers) -> V::Integers {
        self.0.wrapping_sub(a, b)
    }

    #[inline(always)]
    fn times(self, x: V::Integers, factor: i16) -> V::Integers {
        self.0.wrapping_mul(x, self.0.splat_integer(factor.into()))
    }
}

impl<V: Isa> Domain<V> for Integers<V> {
    type Point = __m256i;
    type Sum = V::Integers;
    type Products = Pairs;

    const PRODUCTS: Pairs = Pairs;

    #[inline(always)]
    fn sums(self) -> impl Ring<V::Integers> {
        Sums(self.0)
    }

    #[inline(always)]
    unsafe fn inputs(self, from: *const u8) -> __m256i {
        // SAFETY: `self` proves AVX2, and the caller the bytes.
        unsafe { _mm256_cvtepi8_epi16(load(from)) }
    }

    /// A stored step of four weights for each lane becomes two steps of pairs, each in two halves.
    #[inline(always)]
    unsafe fn weights(self, tap: *const u8, index: usize) -> __m256i {
        // SAFETY: `self` proves AVX2, and the caller the bytes.
        unsafe {
            let quads = load(tap.add(index / 4 * BLOCK_STEP + index % 2 * 2 * LANES));
            let first_pairs =
                _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 0, 1, 1, 4, 4, 5, 5, 8, 8, 9, 9, 12, 12, 13, 13));
            let doubled = _mm256_shuffle_epi8(quads, _mm256_add_epi8(first_pairs, _mm256_set1_epi8(index as i8 & 2)));
            _mm256_srai_epi16::<8>(doubled)
        }
    }

    #[inline(always)]
    fn total(self, sum: V::Integers, bias: V::Integers) -> V::Integers {
        let v = self.0;
        v.wrapping_add(
            v.shift_down(v.wrapping_mul(sum, v.splat_integer(ONE_NINTH)), v.splat_integer(LOST_BITS as i32)),
            bias,
        )
    }
}

/// Sums alone, of the products of 16-bit integers.
#[derive(Clone, Copy)]
pub(super) struct Pairs;

impl<V: Isa> Arithmetic<V> for Pairs {
    type Sum = V::Integers;
    type Vector = V::Integers;
    type Ending = ();

    const ROWS: usize = V::FLOAT_ROWS;
    const GROWTH: Option<usize> = None;

    #[inline(always)]
    fn bias(&self, v: V, _: usize) -> V::Integers {
        v.splat_integer(0)
    }

    #[inline(always)]
    fn ending(&self, _: V, _: usize) {}

    #[inline(always)]
    fn finish<const ROWS: usize>(&self, _: V, sums: [V::Integers; ROWS], _: &()) -> [V::Integers; ROWS] {
        sums
    }

    #[inline(always)]
    unsafe fn sums<const ROWS: usize, const BLOCKS: usize>(
        v: V,
        biases: &[V::Integers; BLOCKS],
        windows: Windows<'_, ROWS>,
    ) -> [[V::Integers; BLOCKS]; ROWS] {
        // SAFETY: the caller's promise.
        unsafe { v.pair_sums(biases, windows) }
    }
}
