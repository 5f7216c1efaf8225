//! The inner loops for Cortex-M4 and M7.
//!
//! The long ones need all fourteen registers, so they are naked functions. Each has a safe wrapper beside it that
//! checks every address that it will touch. What does not fit in registers is passed in a `Frame`, which the calling
//! convention puts on the stack, where the callee may change it. Loads are grouped, since each after the first of a
//! group takes one cycle instead of two. No loop exceeds 1 KB, the instruction cache of an STM32F4.

#![allow(unsafe_code)]

/// Starts a naked function. Assembly outside a function's body does not inherit the target's features.
macro_rules! enter {
    () => {
        ".arch armv7e-m
        push {{r4-r11, lr}}"
    };
}

/// The offset from `sp` of a field of the `Frame`, after [`enter`].
macro_rules! frame {
    ($frame:ident.$field:ident) => {
        9 * 4 + core::mem::offset_of!($frame, $field)
    };
}

mod depthwise;
mod tile;
mod vector;
mod widen;

use core::arch::asm;

use super::{Inner, PixelRun, Quad, Step, TapList, TileProduct, VectorProduct, Widening};
use crate::fast::memory::Cells;
use crate::fast::scale::Scale;

pub(crate) struct Dsp;

impl Inner for Dsp {
    #[inline(always)]
    fn widen(widening: &Widening<'_>, tile: &mut [Step]) -> Option<()> {
        widen::widen(widening, tile)
    }

    #[inline(always)]
    fn multiply_tile(product: &TileProduct<'_>) -> Option<()> {
        tile::multiply(product)
    }

    #[inline(always)]
    fn multiply_step([mut a, mut b]: [i32; 2], weights: [u8; 4], x: [i16; 2]) -> [i32; 2] {
        // SAFETY: it only computes in registers.
        unsafe {
            asm!(
                "sxtb16 {first}, {weights}",
                "sxtb16 {weights}, {weights}, ror #8",
                "smlad {a}, {x}, {first}, {a}",
                "smlad {b}, {x}, {weights}, {b}",
                a = inout(reg) a,
                b = inout(reg) b,
                x = in(reg) { let x: u32 = zerocopy::transmute!(x); x },
                weights = inout(reg) u32::from_le_bytes(weights) => _,
                first = out(reg) _,
                options(pure, nomem, nostack),
            );
        }
        [a, b]
    }

    #[inline(always)]
    fn widen_word(word: [u8; 4]) -> Quad {
        let (even, odd): (u32, u32);
        // SAFETY: it only computes in registers.
        unsafe {
            asm!(
                "sxtb16 {even}, {word}",
                "sxtb16 {word}, {word}, ror #8",
                word = inout(reg) u32::from_le_bytes(word) => odd,
                even = out(reg) even,
                options(pure, nomem, nostack, preserves_flags),
            );
        }
        zerocopy::transmute!([even, odd])
    }

    #[inline(always)]
    fn multiply_vector(
        product: &VectorProduct<'_>,
        bias: &[[[u8; 4]; 4]],
        scale: Scale,
        zero_point: i32,
        output: &Cells,
    ) -> Option<()> {
        vector::multiply(product, bias, scale, zero_point, output)
    }

    #[inline(always)]
    fn sum_vector(product: &VectorProduct<'_>, sums: &mut [[i32; 4]]) -> Option<()> {
        vector::sum(product, sums)
    }

    #[inline(always)]
    fn depthwise(
        run: &PixelRun<'_>,
        taps: &TapList<'_>,
        weights: &[u8],
        group_len: usize,
        input_zero: i8,
    ) -> Option<()> {
        depthwise::listed(run, taps, weights, group_len, input_zero)
    }

    #[inline(always)]
    fn depthwise_3x3(run: &PixelRun<'_>, steps: [usize; 2]) -> Option<()> {
        depthwise::three_by_three(run, steps)
    }

    #[inline(always)]
    fn max(a: [u8; 4], b: [u8; 4]) -> [u8; 4] {
        select(a, b, a, b)
    }

    #[inline(always)]
    fn min(a: [u8; 4], b: [u8; 4]) -> [u8; 4] {
        select(a, b, b, a)
    }
}

/// For each byte, `yes` if `a >= b` as `i8`, and otherwise `no`.
#[inline(always)]
fn select(a: [u8; 4], b: [u8; 4], yes: [u8; 4], no: [u8; 4]) -> [u8; 4] {
    let chosen: u32;
    // SAFETY: it only computes in registers.
    unsafe {
        asm!(
            "ssub8 {chosen}, {a}, {b}",
            "sel {chosen}, {yes}, {no}",
            a = in(reg) u32::from_le_bytes(a),
            b = in(reg) u32::from_le_bytes(b),
            yes = in(reg) u32::from_le_bytes(yes),
            no = in(reg) u32::from_le_bytes(no),
            chosen = out(reg) chosen,
            options(pure, nomem, nostack),
        );
    }
    chosen.to_le_bytes()
}

/// `start + steps * step`, which cannot overflow.
#[inline(always)]
fn reach(start: usize, steps: usize, step: usize) -> u64 {
    start as u64 + steps as u64 * step as u64
}

/// Whether `len` elements are enough for what ends at `end`.
#[inline(always)]
fn within(end: u64, len: usize) -> Option<()> {
    (end <= len as u64).then_some(())
}
