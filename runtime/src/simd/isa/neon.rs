//! NEON, which every 64-bit Arm core has, with or without the dot-product instructions.

use core::arch::aarch64::*;
use core::arch::asm;
use core::mem::transmute_copy;
use std::arch::is_aarch64_feature_detected as has;

use super::{Isa, STEP, Windows, broadcast_sums, inlined, load, methods, neon_tile, store};

type Floats = [float32x4_t; 4];
type Integers = [int32x4_t; 4];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::simd) struct Neon<const DOT: bool>(());

impl<const DOT: bool> Neon<DOT> {
    pub(in crate::simd) fn detect() -> Option<Self> {
        (has!("neon") && (!DOT || has!("dotprod"))).then_some(Self(()))
    }
}

/// Computes an expression for each quarter of some vectors.
macro_rules! quarters {
    (|$($name:ident),*| $value:expr) => {
        [
            { $(let $name = $name[0];)* $value },
            { $(let $name = $name[1];)* $value },
            { $(let $name = $name[2];)* $value },
            { $(let $name = $name[3];)* $value },
        ]
    };
}

/// Repeats a statement for each of four values, with its number as the constant that an instruction's lane must be.
macro_rules! for_lanes {
    ($values:ident, |$lane:ident, $value:pat_param| $statement:block) => {
        for_lanes!($values $lane $value, $statement 0 1 2 3)
    };
    ($values:ident $lane:ident $value:pat, $statement:block $($number:literal)*) => {{
        $({
            const $lane: i32 = $number;
            let $value = $values[$number];
            $statement
        })*
    }};
}

/// Adds the product of each four bytes. Stable Rust has no intrinsic for it.
#[inline]
#[target_feature(enable = "dotprod")]
fn sdot(mut sum: int32x4_t, a: int8x16_t, b: int8x16_t) -> int32x4_t {
    // SAFETY: the function is compiled for this instruction, which touches only the registers named.
    unsafe {
        asm!(
            "sdot {sum:v}.4s, {a:v}.16b, {b:v}.16b",
            sum = inout(vreg) sum,
            a = in(vreg) a,
            b = in(vreg) b,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sum
}

/// Brings each lane's four bytes together.
#[inline(always)]
fn by_lane([a, b, c, d]: [int8x16_t; 4]) -> [int8x16_t; 4] {
    // SAFETY: every 64-bit Arm processor has these instructions, and they touch no memory.
    unsafe {
        let (first, second) = ([vzip1q_s8(a, c), vzip2q_s8(a, c)], [vzip1q_s8(b, d), vzip2q_s8(b, d)]);
        [
            vzip1q_s8(first[0], second[0]),
            vzip2q_s8(first[0], second[0]),
            vzip1q_s8(first[1], second[1]),
            vzip2q_s8(first[1], second[1]),
        ]
    }
}

// SAFETY: only `detect` makes a value, and each vector is an array of registers.
unsafe impl<const DOT: bool> Isa for Neon<DOT> {
    type Floats = Floats;
    type Piece = [float32x4_t; 2];
    type Integers = Integers;
    type Bytes = int8x16_t;
    type Wide = [int16x8_t; 2];
    type Quads = [int8x16_t; 4];

    const FLOAT_ROWS: usize = neon_tile::ROWS;
    const BYTE_ROWS: usize = if DOT { neon_tile::ROWS } else { 4 };
    const PREPARED_SIZE: Option<usize> = if DOT { None } else { Some(2) };

    #[inline(always)]
    fn enter<R>(self, work: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "dotprod")]
        #[inline(never)]
        fn with_dot<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        #[inline(never)]
        fn with_neon<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: with `DOT`, `self` proves that the processor has this feature.
        if DOT { unsafe { with_dot(work) } } else { with_neon(work) }
    }

    fn plain(self) -> impl Isa {
        Neon::<false>(())
    }

    methods! {
        fn splat(x: f32) -> Floats { [vdupq_n_f32(x); 4] }
        fn add(a: Floats, b: Floats) -> Floats { quarters!(|a, b| vaddq_f32(a, b)) }
        fn sub(a: Floats, b: Floats) -> Floats { quarters!(|a, b| vsubq_f32(a, b)) }
        fn mul(a: Floats, b: Floats) -> Floats { quarters!(|a, b| vmulq_f32(a, b)) }
        fn div(a: Floats, b: Floats) -> Floats { quarters!(|a, b| vdivq_f32(a, b)) }
        fn sqrt(x: Floats) -> Floats { quarters!(|x| vsqrtq_f32(x)) }
        fn abs(x: Floats) -> Floats { quarters!(|x| vabsq_f32(x)) }
        fn mul_add(a: Floats, b: Floats, c: Floats) -> Floats { quarters!(|a, b, c| vfmaq_f32(c, a, b)) }
        fn clip(x: Floats, lowest: Floats, highest: Floats) -> Floats {
            quarters!(|x, lowest, highest| vminq_f32(vmaxq_f32(x, lowest), highest))
        }
        fn if_less(a: Floats, b: Floats, then: Floats, otherwise: Floats) -> Floats {
            quarters!(|a, b, then, otherwise| vbslq_f32(vcltq_f32(a, b), then, otherwise))
        }
        fn nan_or(x: Floats, otherwise: Floats) -> Floats {
            quarters!(|x, otherwise| vbslq_f32(vceqq_f32(x, x), otherwise, x))
        }
        fn low_bits_as_exponent(x: Floats) -> Floats {
            quarters!(|x| vreinterpretq_f32_s32(vshlq_n_s32::<23>(vreinterpretq_s32_f32(x))))
        }
        fn round(x: Floats) -> Integers { quarters!(|x| vcvtnq_s32_f32(x)) }
        fn truncate(x: Floats) -> Integers { quarters!(|x| vcvtq_s32_f32(x)) }
        fn to_floats(x: Integers) -> Floats { quarters!(|x| vcvtq_f32_s32(x)) }

        fn splat_integer(x: i32) -> Integers { [vdupq_n_s32(x); 4] }
        fn wrapping_add(a: Integers, b: Integers) -> Integers { quarters!(|a, b| vaddq_s32(a, b)) }
        fn wrapping_sub(a: Integers, b: Integers) -> Integers { quarters!(|a, b| vsubq_s32(a, b)) }
        fn wrapping_mul(a: Integers, b: Integers) -> Integers { quarters!(|a, b| vmulq_s32(a, b)) }
        fn max_integers(a: Integers, b: Integers) -> Integers { quarters!(|a, b| vmaxq_s32(a, b)) }
        fn shift_left(x: Integers, bits: Integers) -> Integers { quarters!(|x, bits| vshlq_s32(x, bits)) }
        fn shift_down(x: Integers, bits: Integers) -> Integers { quarters!(|x, bits| vshlq_s32(x, vnegq_s32(bits))) }
        fn any_lacks(x: Integers, mask: Integers) -> bool {
            let [a, b, c, d] = quarters!(|x, mask| vreinterpretq_u32_s32(vandq_s32(x, mask)));
            vminvq_u32(vminq_u32(vminq_u32(a, b), vminq_u32(c, d))) == 0
        }
        fn multiply(x: Integers, multiplier: Integers) -> Integers {
            quarters!(|x, multiplier| vqrdmulhq_s32(x, multiplier))
        }
        // `srshl` rounds ties up, so a negative number that is to be shifted loses one first.
        fn shift_right(x: Integers, bits: Integers) -> Integers {
            quarters!(|x, bits| vrshlq_s32(vsraq_n_s32::<31>(x, vandq_s32(x, vnegq_s32(bits))), vnegq_s32(bits)))
        }
        fn scale_down<const SIGNED: bool>(x: Integers, multiplier: Integers, bits: Integers) -> Integers {
            quarters!(|x, multiplier, bits| {
                let high = vqrdmulhq_s32(x, multiplier);
                vrshlq_s32(if SIGNED { vsraq_n_s32::<31>(high, high) } else { high }, vnegq_s32(bits))
            })
        }
        fn saturate(x: Integers, zero_point: i8) -> int8x16_t {
            let zero_point = vdupq_n_s16(zero_point.into());
            let low = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(x[0]), x[1]), zero_point);
            let high = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(x[2]), x[3]), zero_point);
            vqmovn_high_s16(vqmovn_s16(low), high)
        }
        fn extend(x: int8x16_t) -> Integers {
            let (low, high) = (vmovl_s8(vget_low_s8(x)), vmovl_high_s8(x));
            [vmovl_s16(vget_low_s16(low)), vmovl_high_s16(low), vmovl_s16(vget_low_s16(high)), vmovl_high_s16(high)]
        }

        fn splat_byte(x: i8) -> int8x16_t { vdupq_n_s8(x) }
        fn max_bytes(a: int8x16_t, b: int8x16_t) -> int8x16_t { vmaxq_s8(a, b) }
        fn min_bytes(a: int8x16_t, b: int8x16_t) -> int8x16_t { vminq_s8(a, b) }
        fn xor_bytes(a: int8x16_t, b: int8x16_t) -> int8x16_t { veorq_s8(a, b) }
        fn interleave<const SIZE: usize>(a: int8x16_t, b: int8x16_t) -> [int8x16_t; 2] {
            if SIZE == 1 {
                return [vzip1q_s8(a, b), vzip2q_s8(a, b)];
            }
            let (a, b) = (vreinterpretq_s32_s8(a), vreinterpretq_s32_s8(b));
            [vreinterpretq_s8_s32(vzip1q_s32(a, b)), vreinterpretq_s8_s32(vzip2q_s32(a, b))]
        }
        fn widen_weights(weights: int8x16_t, zero_point: i8) -> [int16x8_t; 2] {
            [vsubl_s8(vget_low_s8(weights), vdup_n_s8(zero_point)), vsubl_high_s8(weights, vdupq_n_s8(zero_point))]
        }
        fn multiply_add_wide(x: int8x16_t, weights: [int16x8_t; 2], sum: Integers) -> Integers {
            let (low, high) = (vmovl_s8(vget_low_s8(x)), vmovl_high_s8(x));
            [
                vmlal_s16(sum[0], vget_low_s16(low), vget_low_s16(weights[0])),
                vmlal_high_s16(sum[1], low, weights[0]),
                vmlal_s16(sum[2], vget_low_s16(high), vget_low_s16(weights[1])),
                vmlal_high_s16(sum[3], high, weights[1]),
            ]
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
        // SAFETY: `self` proves the instructions, and each access ends with its row.
        unsafe {
            let [first, second, third, fourth]: [uint8x16x4_t; 4] = load(table.as_ptr());
            let entries = |x| {
                let quarters = [(second, 64), (third, 128), (fourth, 192)].into_iter();
                quarters.fold(vqtbl4q_u8(first, x), |entries, (quarter, start)| {
                    vqtbx4q_u8(entries, quarter, veorq_u8(x, vdupq_n_u8(start)))
                })
            };
            for row in 0..rows as isize {
                let (from, to) = (from.0.offset(row * from.1), to.0.offset(row * to.1));
                for at in (0..len / 64).map(|vectors| vectors * 64) {
                    let x: [uint8x16_t; 4] = load(from.add(at));
                    store(to.add(at), quarters!(|x| entries(x)));
                }
                for at in (len / 64 * 4..len / 16).map(|vector| vector * 16) {
                    store(to.add(at), entries(load(from.add(at))));
                }
                for at in len / 16 * 16..len {
                    *to.add(at) = *table.as_ptr().add(usize::from(*from.add(at)));
                }
            }
        }
    }

    /// Without `sdot`, inputs are widened for `smlal`.
    #[inline(always)]
    unsafe fn prepare(self, from: *const u8, to: *mut u8) {
        // SAFETY: `self` proves the instructions, and the caller the bytes. All are read before any is written.
        unsafe {
            let x: [int8x16_t; 4] = load(from);
            store(to, quarters!(|x| [vmovl_s8(vget_low_s8(x)), vmovl_high_s8(x)]));
        }
    }

    #[inline(always)]
    fn quads(self, x: [int8x16_t; 4]) -> [int8x16_t; 4] {
        if DOT { by_lane(x) } else { x }
    }

    #[inline(always)]
    fn quads_in_lanes(self, x: Integers) -> [int8x16_t; 4] {
        // SAFETY: `self` proves the instructions, and either way only `x` is read.
        unsafe { if DOT { transmute_copy(&x) } else { transmute_copy(&vld4q_s8(x.as_ptr().cast())) } }
    }

    #[inline(always)]
    fn dot(self, x: [int8x16_t; 4], weights: [int8x16_t; 4], mut sum: Integers) -> Integers {
        if DOT {
            // SAFETY: with `DOT`, `self` proves that the processor has `sdot`.
            return unsafe { quarters!(|sum, x, weights| sdot(sum, x, weights)) };
        }
        for (x, weights) in x.into_iter().zip(weights) {
            sum = self.multiply_add_wide(x, self.widen_weights(weights, 0), sum);
        }
        sum
    }

    #[inline(always)]
    unsafe fn byte_sums<const ROWS: usize, const BLOCKS: usize>(
        self,
        biases: &[Integers; BLOCKS],
        windows: Windows<'_, ROWS>,
    ) -> [[Integers; BLOCKS]; ROWS] {
        if DOT
            && BLOCKS == 1
            && let Some(tile) = windows.with_rows()
        {
            // SAFETY: the caller's promise; `self` proves `sdot`; and the sums have this very shape.
            return unsafe { transmute_copy(&neon_tile::of_bytes(biases.as_ptr().cast(), tile)) };
        }
        // SAFETY: `self` proves the instructions, `sdot` too if `DOT`, and each step is in its run.
        windows.sums(
            biases,
            #[inline(always)]
            |sums, run| unsafe {
                for step in 0..run.steps {
                    for block in 0..BLOCKS {
                        let sums = sums.iter_mut().filter_map(|sums| sums.get_mut(block));
                        let (weights, x) = (run.weights.at(step, block), run.rows.map(|row| row.add(run.offset)));
                        if DOT {
                            let weights: [int8x16_t; 4] = load(weights);
                            for (sum, x) in sums.zip(x) {
                                let x = vreinterpretq_s8_s32(vdupq_n_s32(load(x.add(step * STEP))));
                                *sum = quarters!(|sum, weights| sdot(sum, weights, x));
                            }
                            continue;
                        }
                        let int8x16x4_t(a, b, c, d) = vld4q_s8(weights.cast());
                        let weights = [a, b, c, d].map(|weights| self.widen_weights(weights, 0));
                        for (sum, x) in sums.zip(x) {
                            let x: int16x4_t = load(x.add(2 * step * STEP));
                            for_lanes!(weights, |LANE, [low, high]| {
                                *sum = [
                                    vmlal_lane_s16::<LANE>(sum[0], vget_low_s16(low), x),
                                    vmlal_high_lane_s16::<LANE>(sum[1], low, x),
                                    vmlal_lane_s16::<LANE>(sum[2], vget_low_s16(high), x),
                                    vmlal_high_lane_s16::<LANE>(sum[3], high, x),
                                ];
                            });
                        }
                    }
                }
            },
        )
    }

    #[inline(always)]
    unsafe fn float_sums<const ROWS: usize, const BLOCKS: usize>(
        self,
        biases: &[Floats; BLOCKS],
        windows: Windows<'_, ROWS>,
    ) -> [[Floats; BLOCKS]; ROWS] {
        // SAFETY: the caller's promise, and a tile's sums have this very shape.
        unsafe {
            match windows.with_rows().filter(|_| BLOCKS == 1) {
                Some(tile) => transmute_copy(&neon_tile::of_floats(biases.as_ptr().cast(), tile)),
                None => {
                    broadcast_sums(self, biases, windows, inlined!(|x, weights, sum| self.mul_add(x, weights, sum)))
                }
            }
        }
    }
}
