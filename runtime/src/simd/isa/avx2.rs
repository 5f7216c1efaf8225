//! AVX2 with FMA: Haswell, Zen and later.

use core::arch::asm;
use core::arch::x86_64::*;
use core::mem::transmute_copy;
use core::ops::Range;
use std::is_x86_feature_detected as has;

use super::{
    BLOCK_STEP, Isa, Panel, Run, STEP, Windows, avx2_float_tile, avx2_tile, broadcast_sums, inlined, load,
    load_through_stack, methods, store, store_through_stack,
};

type Floats = [__m256; 2];
type Integers = [__m256i; 2];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::simd) struct Avx2(());

impl Avx2 {
    pub(in crate::simd) fn detect() -> Option<Self> {
        (has!("avx2") && has!("fma")).then_some(Self(()))
    }

    /// Each shuffle serves the bytes of one high nibble. Saturation sets the top bit of the others, which gives zero.
    #[inline(always)]
    fn entries(self, table: &[u8; 256], mut x: __m256i) -> __m256i {
        // SAFETY: `self` proves the instructions, and each load is 16 bytes of the table.
        unsafe {
            let mut entries = _mm256_setzero_si256();
            for sixteen in table.as_chunks::<16>().0 {
                let sixteen = _mm256_broadcastsi128_si256(load(sixteen.as_ptr()));
                let found = _mm256_shuffle_epi8(sixteen, _mm256_adds_epu8(x, _mm256_set1_epi8(0x70)));
                (entries, x) = (_mm256_or_si256(entries, found), _mm256_sub_epi8(x, _mm256_set1_epi8(16)));
            }
            entries
        }
    }
}

/// The intrinsic becomes three multiplications once the compiler has moved one factor out of a loop.
#[inline]
#[target_feature(enable = "avx2")]
fn vpmuldq(a: __m256i, b: __m256i) -> __m256i {
    let product;
    // SAFETY: the function is compiled for this instruction, which touches only the registers named.
    unsafe {
        asm!("vpmuldq {}, {}, {}", lateout(ymm_reg) product, in(ymm_reg) a, in(ymm_reg) b, options(pure, nomem, nostack, preserves_flags));
    }
    product
}

/// The sums of a tile that has the shape of [`avx2_tile`], which `add` adds each run to.
#[inline(always)]
fn tile_sums<const ROWS: usize, const BLOCKS: usize>(
    biases: &[Integers; BLOCKS],
    windows: Windows<'_, ROWS>,
    add: impl Fn(&mut [Integers; avx2_tile::ROWS], Run<'_, { avx2_tile::ROWS }>),
) -> Option<[[Integers; BLOCKS]; ROWS]> {
    let ([bias], windows) = (biases.as_slice().try_into().ok()?, windows.with_rows()?);
    // SAFETY: with these rows and one block, the types are the same.
    Some(unsafe { transmute_copy(&windows.sums(&bias, add)) })
}

/// Computes an expression for each half of some vectors.
macro_rules! halves {
    (|$($name:ident),*| $value:expr) => {
        [{ $(let $name = $name[0];)* $value }, { $(let $name = $name[1];)* $value }]
    };
}

// SAFETY: only `detect` makes a value, and each vector is an array of registers.
unsafe impl Isa for Avx2 {
    type Floats = Floats;
    type Piece = __m256;
    type Integers = Integers;
    type Bytes = __m128i;
    type Wide = Integers;
    /// Two of each four, and the other two, as 16-bit integers.
    type Quads = [Integers; 2];

    const FLOAT_ROWS: usize = 6;
    const HAS_HALF_TILES: bool = true;
    const BYTE_ROWS: usize = avx2_tile::ROWS;
    const PREPARED_SIZE: Option<usize> = Some(2);
    const FEWEST_WINOGRAD_INPUTS: usize = 16;

    #[inline(always)]
    fn enter<R>(self, work: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2,fma")]
        #[inline(never)]
        fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: `self` proves that the processor has these features.
        unsafe { with_avx2(work) }
    }

    super::sse::byte_methods!();

    methods! {
        fn splat(x: f32) -> Floats { [_mm256_set1_ps(x); 2] }
        fn add(a: Floats, b: Floats) -> Floats { halves!(|a, b| _mm256_add_ps(a, b)) }
        fn sub(a: Floats, b: Floats) -> Floats { halves!(|a, b| _mm256_sub_ps(a, b)) }
        fn mul(a: Floats, b: Floats) -> Floats { halves!(|a, b| _mm256_mul_ps(a, b)) }
        fn div(a: Floats, b: Floats) -> Floats { halves!(|a, b| _mm256_div_ps(a, b)) }
        fn sqrt(x: Floats) -> Floats { halves!(|x| _mm256_sqrt_ps(x)) }
        fn abs(x: Floats) -> Floats { halves!(|x| _mm256_andnot_ps(_mm256_set1_ps(-0.0), x)) }
        fn mul_add(a: Floats, b: Floats, c: Floats) -> Floats { halves!(|a, b, c| _mm256_fmadd_ps(a, b, c)) }
        fn clip(x: Floats, lowest: Floats, highest: Floats) -> Floats {
            halves!(|x, lowest, highest| _mm256_min_ps(highest, _mm256_max_ps(lowest, x)))
        }
        fn if_less(a: Floats, b: Floats, then: Floats, otherwise: Floats) -> Floats {
            halves!(|a, b, then, otherwise| _mm256_blendv_ps(otherwise, then, _mm256_cmp_ps::<_CMP_LT_OQ>(a, b)))
        }
        fn nan_or(x: Floats, otherwise: Floats) -> Floats {
            halves!(|x, otherwise| _mm256_blendv_ps(otherwise, x, _mm256_cmp_ps::<_CMP_UNORD_Q>(x, x)))
        }
        fn low_bits_as_exponent(x: Floats) -> Floats {
            halves!(|x| _mm256_castsi256_ps(_mm256_slli_epi32::<23>(_mm256_castps_si256(x))))
        }
        fn round(x: Floats) -> Integers { halves!(|x| _mm256_cvtps_epi32(x)) }
        fn truncate(x: Floats) -> Integers { halves!(|x| _mm256_cvttps_epi32(x)) }
        fn to_floats(x: Integers) -> Floats { halves!(|x| _mm256_cvtepi32_ps(x)) }

        fn splat_integer(x: i32) -> Integers { [_mm256_set1_epi32(x); 2] }
        fn wrapping_add(a: Integers, b: Integers) -> Integers { halves!(|a, b| _mm256_add_epi32(a, b)) }
        fn wrapping_sub(a: Integers, b: Integers) -> Integers { halves!(|a, b| _mm256_sub_epi32(a, b)) }
        fn wrapping_mul(a: Integers, b: Integers) -> Integers { halves!(|a, b| _mm256_mullo_epi32(a, b)) }
        fn max_integers(a: Integers, b: Integers) -> Integers { halves!(|a, b| _mm256_max_epi32(a, b)) }
        fn shift_left(x: Integers, bits: Integers) -> Integers { halves!(|x, bits| _mm256_sllv_epi32(x, bits)) }
        fn shift_down(x: Integers, bits: Integers) -> Integers { halves!(|x, bits| _mm256_srav_epi32(x, bits)) }
        fn any_lacks(x: Integers, mask: Integers) -> bool {
            let [low, high] = halves!(|x, mask| _mm256_and_si256(x, mask));
            _mm256_movemask_epi8(_mm256_cmpeq_epi32(_mm256_min_epu32(low, high), _mm256_setzero_si256())) != 0
        }
        fn multiply(x: Integers, multiplier: Integers) -> Integers {
            let half = _mm256_set1_epi64x(1 << 30);
            halves!(|x, multiplier| {
                let even = _mm256_add_epi64(vpmuldq(x, multiplier), half);
                let odd = vpmuldq(_mm256_srli_epi64::<32>(x), _mm256_srli_epi64::<32>(multiplier));
                let odd = _mm256_add_epi64(odd, half);
                _mm256_blend_epi32::<0xAA>(_mm256_srli_epi64::<31>(even), _mm256_slli_epi64::<1>(odd))
            })
        }
        fn shift_right(x: Integers, bits: Integers) -> Integers {
            halves!(|x, bits| {
                let half = _mm256_srli_epi32::<1>(_mm256_sllv_epi32(_mm256_set1_epi32(1), bits));
                _mm256_sign_epi32(_mm256_srlv_epi32(_mm256_add_epi32(_mm256_abs_epi32(x), half), bits), x)
            })
        }
        // Both roundings are one 64-bit addition. A negative product takes 2^31 less, so its ties go away from zero.
        fn scale_down<const SIGNED: bool>(x: Integers, multiplier: Integers, bits: Integers) -> Integers {
            let half = _mm256_set1_epi64x(1 << 30);
            halves!(|x, multiplier, bits| {
                let mut words = [
                    (x, multiplier, _mm256_blend_epi32::<0xAA>(bits, _mm256_setzero_si256())),
                    (_mm256_srli_epi64::<32>(x), _mm256_srli_epi64::<32>(multiplier), _mm256_srli_epi64::<32>(bits)),
                ];
                for (x, multiplier, bits) in &mut words {
                    let mut rounding = _mm256_add_epi64(half, _mm256_sllv_epi64(half, *bits));
                    if SIGNED {
                        rounding = _mm256_sub_epi64(rounding, _mm256_and_si256(*x, _mm256_set1_epi64x(1 << 31)));
                    }
                    *x = _mm256_add_epi64(vpmuldq(*x, *multiplier), rounding);
                }
                let high_words = _mm256_blend_epi32::<0xAA>(_mm256_srli_epi64::<32>(words[0].0), words[1].0);
                _mm256_srav_epi32(high_words, _mm256_sub_epi32(bits, _mm256_set1_epi32(1)))
            })
        }
        fn saturate(x: Integers, zero_point: i8) -> __m128i {
            let words = _mm256_adds_epi16(_mm256_packs_epi32(x[0], x[1]), _mm256_set1_epi16(zero_point.into()));
            let bytes = _mm_packs_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256::<1>(words));
            _mm_shuffle_epi32::<0b11_01_10_00>(bytes)
        }
        fn extend(x: __m128i) -> Integers { [_mm256_cvtepi8_epi32(x), _mm256_cvtepi8_epi32(_mm_unpackhi_epi64(x, x))] }
        // The upper half of each lane is zero, so the sign in that half of an input adds nothing.
        fn widen_weights(weights: __m128i, zero_point: i8) -> Integers {
            let (weights, zero_point) = (Self(()).extend(weights), _mm256_set1_epi32(zero_point.into()));
            halves!(|weights| _mm256_and_si256(_mm256_sub_epi32(weights, zero_point), _mm256_set1_epi32(0xFFFF)))
        }
        fn multiply_add_wide(x: __m128i, weights: Integers, sum: Integers) -> Integers {
            Self(()).dot_pairs(Self(()).extend(x), weights, sum)
        }
        fn quads(x: [__m128i; 4]) -> [Integers; 2] {
            let (first, second) = (Self(()).interleave::<1>(x[0], x[1]), Self(()).interleave::<1>(x[2], x[3]));
            [halves!(|first| _mm256_cvtepi8_epi16(first)), halves!(|second| _mm256_cvtepi8_epi16(second))]
        }
        fn quads_in_lanes(x: Integers) -> [Integers; 2] {
            [halves!(|x| _mm256_srai_epi16::<8>(_mm256_slli_epi16::<8>(x))), halves!(|x| _mm256_srai_epi16::<8>(x))]
        }
        fn dot(x: [Integers; 2], weights: [Integers; 2], sum: Integers) -> Integers {
            Self(()).dot_pairs(x[1], weights[1], Self(()).dot_pairs(x[0], weights[0], sum))
        }
        fn dot_pairs(x: Integers, weights: Integers, sum: Integers) -> Integers {
            halves!(|x, weights, sum| _mm256_add_epi32(sum, _mm256_madd_epi16(x, weights)))
        }
    }

    #[inline(always)]
    unsafe fn look_up(
        self,
        table: &[u8; 256],
        from: (*const u8, isize),
        to: (*mut u8, isize),
        rows: usize,
        len: usize,
    ) {
        // SAFETY: each access ends with its row.
        unsafe {
            for row in 0..rows as isize {
                let (from, to) = (from.0.offset(row * from.1), to.0.offset(row * to.1));
                for at in (0..len / 32).map(|vector| vector * 32) {
                    store(to.add(at), self.entries(table, load(from.add(at))));
                }
                for at in len / 32 * 32..len {
                    *to.add(at) = *table.as_ptr().add(usize::from(*from.add(at)));
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn load_first<T: Copy>(self, from: *const u8, len: usize) -> T {
        // SAFETY: `self` proves the instructions, and the masks keep to the caller's whole lanes.
        unsafe {
            if size_of::<T>() < size_of::<Integers>() {
                return load_through_stack(from, len);
            }
            let ends =
                [_mm256_setr_epi32(4, 8, 12, 16, 20, 24, 28, 32), _mm256_setr_epi32(36, 40, 44, 48, 52, 56, 60, 64)];
            let (starts, past) = ([from, from.wrapping_add(32)], _mm256_set1_epi32(len as i32 + 1));
            transmute_copy(&halves!(|starts, ends| _mm256_maskload_epi32(
                starts.cast(),
                _mm256_cmpgt_epi32(past, ends)
            )))
        }
    }

    /// Masked stores are slow on Zen, and so is a copy through the stack.
    #[inline(always)]
    unsafe fn store_part<T: Copy>(self, to: *mut u8, value: T, part: Range<usize>) {
        // SAFETY: `self` proves the instructions. Each store is of the value's next bytes, and ends within the part.
        unsafe {
            if size_of::<T>() < size_of::<Integers>() || part.start > 0 || !part.end.is_multiple_of(STEP) {
                return store_through_stack(to, value, part);
            }
            let ([mut wide, high], mut to, mut len): (Integers, _, _) = (transmute_copy(&value), to, part.end);
            if len >= 32 {
                store(to, wide);
                (wide, to, len) = (high, to.add(32), len - 32);
            }
            if len.is_multiple_of(32) {
                return if len > 0 {
                    store(to, wide)
                };
            }
            let mut rest = _mm256_castsi256_si128(wide);
            if len & 16 != 0 {
                store(to, rest);
                (rest, to) = (_mm256_extracti128_si256::<1>(wide), to.add(16));
            }
            if len & 8 != 0 {
                store(to, _mm_cvtsi128_si64(rest));
                (rest, to) = (_mm_unpackhi_epi64(rest, rest), to.add(8));
            }
            if len & 4 != 0 {
                store(to, _mm_cvtsi128_si32(rest));
            }
        }
    }

    /// `vpmaddubsw` saturates, so inputs are widened for `vpmaddwd`: of each four, the even ones and then the odd.
    #[inline(always)]
    unsafe fn prepare(self, from: *const u8, to: *mut u8) {
        // SAFETY: `self` proves the instructions, and the caller the bytes. All are read before any is written.
        unsafe {
            let order = _mm_setr_epi8(0, 2, 1, 3, 4, 6, 5, 7, 8, 10, 9, 11, 12, 14, 13, 15);
            for (quarter, x) in load::<[__m128i; 4]>(from).into_iter().enumerate() {
                store(to.add(quarter * 32), _mm256_cvtepi8_epi16(_mm_shuffle_epi8(x, order)));
            }
        }
    }

    #[inline(always)]
    unsafe fn float_sums<const ROWS: usize, const BLOCKS: usize>(
        self,
        biases: &[Floats; BLOCKS],
        windows: Windows<'_, ROWS>,
    ) -> [[Floats; BLOCKS]; ROWS] {
        let is_packed = windows.first.weights.step == BLOCK_STEP;
        // SAFETY: `self` proves the instructions, and the caller the runs. With one block, a tile's sums are of this type.
        unsafe {
            match (biases.as_slice(), windows.with_rows(), windows.with_rows()) {
                (&[bias], Some(six), _) if is_packed => transmute_copy(&avx2_float_tile::six_rows(bias, six)),
                (&[bias], _, Some(five)) if is_packed => transmute_copy(&avx2_float_tile::five_rows(bias, five)),
                _ => broadcast_sums(self, biases, windows, inlined!(|x, weights, sum| self.mul_add(x, weights, sum))),
            }
        }
    }

    /// Each weight is left in the high byte of its word, which saves a shift and makes each product 256 times too large.
    #[inline(always)]
    unsafe fn row_sums<const BLOCKS: usize>(self, x: *const u8, steps: usize, weights: Panel) -> [Integers; BLOCKS] {
        /// A step adds up to 2^24.
        const MOST_STEPS: usize = 127;
        let zeros = [self.splat_integer(0); BLOCKS];
        let mut sums = zeros;
        // SAFETY: `self` proves the instructions, and the caller the steps.
        unsafe {
            for first in (0..steps).step_by(MOST_STEPS) {
                let mut larger = zeros;
                for step in first..steps.min(first + MOST_STEPS) {
                    let x = self.quads_in_lanes(self.splat_integer(load(x.add(step * STEP))));
                    for (block, sum) in larger.iter_mut().enumerate() {
                        let pairs: Integers = load(weights.at(step, block));
                        let odd = halves!(|pairs| _mm256_and_si256(pairs, _mm256_set1_epi16(-256)));
                        *sum = self.dot([halves!(|pairs| _mm256_slli_epi16::<8>(pairs)), odd], x, *sum);
                    }
                }
                for (sum, larger) in sums.iter_mut().zip(larger) {
                    *sum = self.wrapping_add(*sum, halves!(|larger| _mm256_srai_epi32::<8>(larger)));
                }
            }
        }
        sums
    }

    #[inline(always)]
    unsafe fn pair_sums<const ROWS: usize, const BLOCKS: usize>(
        self,
        biases: &[Integers; BLOCKS],
        windows: Windows<'_, ROWS>,
    ) -> [[Integers; BLOCKS]; ROWS] {
        // SAFETY: `self` proves the instructions, and the caller the runs.
        unsafe {
            match tile_sums(biases, windows, inlined!(|sums: &mut _, run: Run<'_, _>| avx2_tile::add_pairs(sums, run)))
            {
                Some(sums) => sums,
                None => {
                    broadcast_sums(self, biases, windows, inlined!(|x, weights, sum| self.dot_pairs(x, weights, sum)))
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn byte_sums<const ROWS: usize, const BLOCKS: usize>(
        self,
        biases: &[Integers; BLOCKS],
        windows: Windows<'_, ROWS>,
    ) -> [[Integers; BLOCKS]; ROWS] {
        // SAFETY: `self` proves the instructions, and the caller the runs.
        let in_assembly = unsafe {
            tile_sums(biases, windows, inlined!(|sums: &mut _, run: Run<'_, _>| avx2_tile::add_bytes(sums, run)))
        };
        if let Some(sums) = in_assembly {
            return sums;
        }
        // SAFETY: `self` proves the instructions, and each step is in its run.
        windows.sums(
            biases,
            #[inline(always)]
            |sums, run| unsafe {
                for step in 0..run.steps {
                    for block in 0..BLOCKS {
                        for (pair, weights) in
                            self.quads_in_lanes(load(run.weights.at(step, block))).into_iter().enumerate()
                        {
                            for (sums, row) in sums.iter_mut().zip(run.rows) {
                                let Some(sum) = sums.get_mut(block) else { continue };
                                let x = self.splat_integer(load(row.add(run.offset + (2 * step + pair) * STEP)));
                                *sum = self.dot_pairs(x, weights, *sum);
                            }
                        }
                    }
                }
            },
        )
    }
}
