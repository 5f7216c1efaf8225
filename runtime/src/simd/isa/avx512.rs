//! AVX-512 with VNNI and VBMI: Ice Lake, Zen 4 and later.

use core::arch::x86_64::*;
use core::mem::transmute_copy;
use core::ops::Range;
use std::is_x86_feature_detected as has;

use super::{BLOCK_STEP, Isa, LANES, Windows, broadcast_sums, inlined, load, methods, store};
use crate::format::op::Clamp;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::simd) struct Avx512(());

impl Avx512 {
    pub(in crate::simd) fn detect() -> Option<Self> {
        let has_base = has!("avx512f") && has!("avx512bw") && has!("avx512dq") && has!("avx512vl") && has!("bmi2");
        (has_base && has!("avx512vnni") && has!("avx512vbmi")).then_some(Self(()))
    }
}

/// For each lane, its byte in each of four vectors that lie two by two in a pair of registers.
const BY_LANE: [u32; LANES] = {
    let (mut lanes, mut lane) = ([0; LANES], 0);
    let mut rest = lanes.as_mut_slice();
    while let [first, others @ ..] = rest {
        (*first, lane, rest) = (u32::from_le_bytes([lane, lane + 16, lane + 64, lane + 80]), lane + 1, others);
    }
    lanes
};

/// One bit for each of the first `len` bytes.
#[inline(always)]
fn mask(len: usize) -> u64 {
    ((1u128 << len) - 1) as u64
}

// SAFETY: only `detect` makes a value, and each vector is one register.
unsafe impl Isa for Avx512 {
    type Floats = __m512;
    type Piece = __m512;
    type Integers = __m512i;
    type Bytes = __m128i;
    type Wide = __m512i;
    type Quads = __m512i;

    const MOST_BLOCKS: usize = 4;
    const FLOAT_ROWS: usize = 6;
    const BYTE_ROWS: usize = 6;
    const PREPARED_SIZE: Option<usize> = Some(1);
    const FEWEST_WINOGRAD_INPUTS: usize = 32;

    #[inline(always)]
    fn enter<R>(self, work: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx512vnni,avx512vbmi,bmi2")]
        #[inline(never)]
        fn with_avx512<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: `self` proves that the processor has these features.
        unsafe { with_avx512(work) }
    }

    super::sse::byte_methods!();

    methods! {
        fn splat(x: f32) -> __m512 { _mm512_set1_ps(x) }
        fn add(a: __m512, b: __m512) -> __m512 { _mm512_add_ps(a, b) }
        fn sub(a: __m512, b: __m512) -> __m512 { _mm512_sub_ps(a, b) }
        fn mul(a: __m512, b: __m512) -> __m512 { _mm512_mul_ps(a, b) }
        fn div(a: __m512, b: __m512) -> __m512 { _mm512_div_ps(a, b) }
        fn sqrt(x: __m512) -> __m512 { _mm512_sqrt_ps(x) }
        fn abs(x: __m512) -> __m512 { _mm512_abs_ps(x) }
        fn mul_add(a: __m512, b: __m512, c: __m512) -> __m512 { _mm512_fmadd_ps(a, b, c) }
        fn clip(x: __m512, lowest: __m512, highest: __m512) -> __m512 {
            _mm512_min_ps(highest, _mm512_max_ps(lowest, x))
        }
        fn if_less(a: __m512, b: __m512, then: __m512, otherwise: __m512) -> __m512 {
            _mm512_mask_blend_ps(_mm512_cmp_ps_mask::<_CMP_LT_OQ>(a, b), otherwise, then)
        }
        fn nan_or(x: __m512, otherwise: __m512) -> __m512 {
            _mm512_mask_blend_ps(_mm512_cmp_ps_mask::<_CMP_UNORD_Q>(x, x), otherwise, x)
        }
        fn low_bits_as_exponent(x: __m512) -> __m512 {
            _mm512_castsi512_ps(_mm512_slli_epi32::<23>(_mm512_castps_si512(x)))
        }
        fn round(x: __m512) -> __m512i { _mm512_cvtps_epi32(x) }
        fn truncate(x: __m512) -> __m512i { _mm512_cvttps_epi32(x) }
        fn to_floats(x: __m512i) -> __m512 { _mm512_cvtepi32_ps(x) }

        fn splat_integer(x: i32) -> __m512i { _mm512_set1_epi32(x) }
        fn wrapping_add(a: __m512i, b: __m512i) -> __m512i { _mm512_add_epi32(a, b) }
        fn wrapping_sub(a: __m512i, b: __m512i) -> __m512i { _mm512_sub_epi32(a, b) }
        fn wrapping_mul(a: __m512i, b: __m512i) -> __m512i { _mm512_mullo_epi32(a, b) }
        fn max_integers(a: __m512i, b: __m512i) -> __m512i { _mm512_max_epi32(a, b) }
        fn shift_left(x: __m512i, bits: __m512i) -> __m512i { _mm512_sllv_epi32(x, bits) }
        fn shift_down(x: __m512i, bits: __m512i) -> __m512i { _mm512_srav_epi32(x, bits) }
        fn any_lacks(x: __m512i, mask: __m512i) -> bool { _mm512_testn_epi32_mask(x, mask) != 0 }
        fn multiply(x: __m512i, multiplier: __m512i) -> __m512i {
            let half = _mm512_set1_epi64(1 << 30);
            let even = _mm512_add_epi64(_mm512_mul_epi32(x, multiplier), half);
            let odd = _mm512_mul_epi32(_mm512_srli_epi64::<32>(x), _mm512_srli_epi64::<32>(multiplier));
            let odd = _mm512_add_epi64(odd, half);
            _mm512_mask_blend_epi32(0xAAAA, _mm512_srli_epi64::<31>(even), _mm512_slli_epi64::<1>(odd))
        }
        fn shift_right(x: __m512i, bits: __m512i) -> __m512i {
            let half = _mm512_srli_epi32::<1>(_mm512_sllv_epi32(_mm512_set1_epi32(1), bits));
            let magnitude = _mm512_srlv_epi32(_mm512_add_epi32(_mm512_abs_epi32(x), half), bits);
            _mm512_mask_sub_epi32(magnitude, _mm512_movepi32_mask(x), _mm512_setzero_si512(), magnitude)
        }
        // Both roundings are one 64-bit addition. A negative product takes 2^31 less, so its ties go away from zero.
        fn scale_down<const SIGNED: bool>(x: __m512i, multiplier: __m512i, bits: __m512i) -> __m512i {
            let half = _mm512_set1_epi64(1 << 30);
            let mut words = [(x, multiplier, _mm512_maskz_mov_epi32(0x5555, bits)); 2];
            words[1] = (_mm512_srli_epi64::<32>(x), _mm512_srli_epi64::<32>(multiplier), _mm512_srli_epi64::<32>(bits));
            for (x, multiplier, bits) in &mut words {
                let mut rounding = _mm512_add_epi64(half, _mm512_sllv_epi64(half, *bits));
                if SIGNED {
                    rounding = _mm512_sub_epi64(rounding, _mm512_and_si512(*x, _mm512_set1_epi64(1 << 31)));
                }
                *x = _mm512_add_epi64(_mm512_mul_epi32(*x, *multiplier), rounding);
            }
            let high_words = _mm512_mask_shuffle_epi32::<0b11_11_01_01>(words[1].0, 0x5555, words[0].0);
            _mm512_srav_epi32(high_words, _mm512_sub_epi32(bits, _mm512_set1_epi32(1)))
        }
        fn saturate(x: __m512i, zero_point: i8) -> __m128i {
            _mm512_cvtsepi32_epi8(_mm512_add_epi32(x, _mm512_set1_epi32(zero_point.into())))
        }
        fn narrow(x: __m512i, zero_point: i8, clamp: Clamp) -> __m128i {
            let zero_point = i32::from(zero_point);
            let x = _mm512_max_epi32(x, _mm512_set1_epi32(i32::from(clamp.min) - zero_point));
            let x = _mm512_min_epi32(x, _mm512_set1_epi32(i32::from(clamp.max) - zero_point));
            _mm_add_epi8(_mm512_cvtepi32_epi8(x), _mm_set1_epi8(zero_point as i8))
        }
        fn extend(x: __m128i) -> __m512i { _mm512_cvtepi8_epi32(x) }
        // The upper half of each lane is zero, so the sign in that half of an input adds nothing.
        fn widen_weights(weights: __m128i, zero_point: i8) -> __m512i {
            _mm512_maskz_sub_epi16(0x5555_5555, _mm512_cvtepi8_epi32(weights), _mm512_set1_epi16(zero_point.into()))
        }
        fn multiply_add_wide(x: __m128i, weights: __m512i, sum: __m512i) -> __m512i {
            _mm512_dpwssd_epi32(sum, _mm512_cvtepi8_epi32(x), weights)
        }
        fn quads(x: [__m128i; 4]) -> __m512i {
            let [first, second] = [_mm256_set_m128i(x[1], x[0]), _mm256_set_m128i(x[3], x[2])];
            let (first, second) = (_mm512_castsi256_si512(first), _mm512_castsi256_si512(second));
            _mm512_permutex2var_epi8(first, transmute_copy(&BY_LANE), second)
        }
        fn quads_in_lanes(x: __m512i) -> __m512i { x }
        fn dot(x: __m512i, weights: __m512i, sum: __m512i) -> __m512i {
            _mm512_dpbusd_epi32(sum, _mm512_xor_si512(x, _mm512_set1_epi8(i8::MIN)), weights)
        }
        fn dot_pairs(x: __m512i, weights: __m512i, sum: __m512i) -> __m512i {
            _mm512_dpwssd_epi32(sum, x, weights)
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
        // SAFETY: `self` proves the instructions, and each mask ends with its row.
        unsafe {
            let [first, second, third, fourth]: [__m512i; 4] = load(table.as_ptr());
            macro_rules! entries {
                ($x:expr) => {{
                    let x = $x;
                    let (low, high) =
                        (_mm512_permutex2var_epi8(first, x, second), _mm512_permutex2var_epi8(third, x, fourth));
                    _mm512_mask_blend_epi8(_mm512_movepi8_mask(x), low, high)
                }};
            }
            for row in 0..rows as isize {
                let (from, to) = (from.0.offset(row * from.1), to.0.offset(row * to.1));
                for at in (0..len / 64).map(|vector| vector * 64) {
                    store(to.add(at), entries!(load::<__m512i>(from.add(at))));
                }
                // A wider mask would span the next row, whose load would then wait for this store.
                let mut at = len / 64 * 64;
                if len & 32 > 0 {
                    store(to.add(at), _mm512_castsi512_si256(entries!(_mm512_zextsi256_si512(load(from.add(at))))));
                    at += 32;
                }
                if len & 16 > 0 {
                    store(to.add(at), _mm512_castsi512_si128(entries!(_mm512_zextsi128_si512(load(from.add(at))))));
                    at += 16;
                }
                if at < len {
                    let x = _mm512_zextsi128_si512(self.load_first(from.add(at), len % 16));
                    self.store_part(to.add(at), _mm512_castsi512_si128(entries!(x)), 0..len % 16);
                }
            }
        }
    }

    /// `vpdpbusd` takes unsigned inputs, so each gains 128.
    #[inline(always)]
    unsafe fn prepare(self, from: *const u8, to: *mut u8) {
        // SAFETY: `self` proves the instructions, and the caller the bytes.
        unsafe { store(to, _mm512_xor_si512(load(from), _mm512_set1_epi8(i8::MIN))) }
    }

    #[inline(always)]
    unsafe fn excess(self, weights: *const u8, steps: usize) -> __m512i {
        // SAFETY: `self` proves the instructions, and each step is in the block.
        unsafe {
            let (gain, mut sums) = (_mm512_set1_epi8(i8::MIN), [_mm512_setzero_si512(); 4]);
            for first in (0..steps / 4).map(|quad| quad * 4) {
                for (sum, step) in sums.iter_mut().zip(first..) {
                    *sum = _mm512_dpbusd_epi32(*sum, gain, load(weights.add(step * BLOCK_STEP)));
                }
            }
            for step in steps / 4 * 4..steps {
                sums[0] = _mm512_dpbusd_epi32(sums[0], gain, load(weights.add(step * BLOCK_STEP)));
            }
            _mm512_add_epi32(_mm512_add_epi32(sums[0], sums[1]), _mm512_add_epi32(sums[2], sums[3]))
        }
    }

    #[inline(always)]
    unsafe fn byte_sums<const ROWS: usize, const BLOCKS: usize>(
        self,
        biases: &[__m512i; BLOCKS],
        windows: Windows<'_, ROWS>,
    ) -> [[__m512i; BLOCKS]; ROWS] {
        // SAFETY: `self` proves the instruction, and the caller the runs.
        unsafe {
            broadcast_sums(self, biases, windows, inlined!(|x, weights, sum| _mm512_dpbusd_epi32(sum, x, weights)))
        }
    }

    #[inline(always)]
    unsafe fn load_first<T: Copy>(self, from: *const u8, len: usize) -> T {
        // SAFETY: `self` proves the instructions, the mask keeps to the caller's bytes, and `T` is as large as chosen.
        unsafe {
            match size_of::<T>() {
                16 => transmute_copy(&_mm_maskz_loadu_epi8(mask(len) as u16, from.cast())),
                _ => transmute_copy(&_mm512_maskz_loadu_epi8(mask(len), from.cast())),
            }
        }
    }

    #[inline(always)]
    unsafe fn store_part<T: Copy>(self, to: *mut u8, value: T, part: Range<usize>) {
        let inside = mask(part.end) & !mask(part.start);
        // SAFETY: `self` proves the instructions, the mask keeps to the caller's bytes, and `T` is as large as chosen.
        unsafe {
            match size_of::<T>() {
                16 => _mm_mask_storeu_epi8(to.cast(), inside as u16, transmute_copy(&value)),
                _ => _mm512_mask_storeu_epi8(to.cast(), inside, transmute_copy(&value)),
            }
        }
    }
}
