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

use super::{Inner, LEAST_NIBBLE_BYTES, PixelRun, Quad, Step, Taps, TileProduct, VectorProduct, Widening};
use crate::fast::memory::Cells;
use crate::fast::scale::Scale;

pub(crate) struct Dsp;

impl Inner for Dsp {
    const HAS_NINE_TAPS: bool = true;

    #[inline(always)]
    fn widen(widening: &Widening<'_>, tile: &mut [Step]) -> Option<()> {
        widen::check(widening, tile)?;
        // SAFETY: that passed, so there is a first tile.
        unsafe { widen::run(widening, 0, tile) };
        Some(())
    }

    #[inline(always)]
    fn multiply_tiles(product: &TileProduct<'_>, tile: &mut [Step], widening: Option<&Widening<'_>>) -> Option<()> {
        tile::multiply(product, tile, widening)
    }

    #[inline(always)]
    fn multiply_lane(sums: [i32; 2], weights: &[u8], tile: &[Step], lane: usize) -> Option<[i32; 2]> {
        tile::multiply_lane(sums, weights, tile, lane)
    }

    #[inline(always)]
    fn unpack_nibbles(nibbles: &[u8], bytes: &mut [u8]) -> Option<()> {
        let last = nibbles.len().min(bytes.len() / 2).checked_sub(LEAST_NIBBLE_BYTES)?;
        // SAFETY: for each `at` from `last` down to zero, it reads a word there and writes two at twice that.
        unsafe {
            asm!(
                "2:",
                "ldr {high}, [{nibbles}, {at}]",
                // Flipping each sign, and later taking off eight, extends it.
                "eor {high}, {high}, #0x88888888",
                "uxtb16 {even}, {high}",
                "uxtb16 {high}, {high}, ror #8",
                "pkhbt {low}, {even}, {high}, lsl #16",
                "pkhtb {high}, {high}, {even}, asr #16",
                ".irp word, {low}, {high}",
                "orr \\word, \\word, \\word, lsl #4",
                "and \\word, \\word, #0x0F0F0F0F",
                "ssub8 \\word, \\word, {eights}",
                ".endr",
                "add {even}, {bytes}, {at}, lsl #1",
                "str {low}, [{even}]",
                "str {high}, [{even}, #4]",
                "subs {at}, #4",
                "bhs 2b",
                // What is left of the first word is done by doing all of it.
                "cmn {at}, #4",
                "mov {at}, #0",
                "bne 2b",
                at = inout(reg) last => _,
                nibbles = in(reg) nibbles.as_ptr(),
                bytes = in(reg) bytes.as_mut_ptr(),
                eights = in(reg) 0x0808_0808,
                even = out(reg) _,
                low = out(reg) _,
                high = out(reg) _,
                options(nostack),
            );
        }
        Some(())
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
    fn sum_vector(product: &VectorProduct<'_>, sums: &mut [i32; 4]) -> Option<()> {
        vector::sum(product, sums)
    }

    #[inline(always)]
    fn depthwise(run: &PixelRun<'_>, taps: &Taps<'_>) -> Option<()> {
        depthwise::filter(run, taps)
    }

    #[inline(always)]
    fn add_words([a, b, c, d]: &mut [i32; 4], bytes: &[u8], count: usize, step: usize) -> Option<()> {
        within(reach(4, count.checked_sub(1)?, step), bytes.len())?;
        // SAFETY: it reads at least one word, and the last lies within `bytes`.
        unsafe {
            asm!(
                "2:",
                "ldr {word}, [{next}]",
                "add {next}, {step}",
                "sxtab {a}, {a}, {word}",
                "sxtab {b}, {b}, {word}, ror #8",
                "sxtab {c}, {c}, {word}, ror #16",
                "sxtab {d}, {d}, {word}, ror #24",
                "subs {count}, #1",
                "bne 2b",
                a = inout(reg) *a,
                b = inout(reg) *b,
                c = inout(reg) *c,
                d = inout(reg) *d,
                next = inout(reg) bytes.as_ptr() => _,
                count = inout(reg) count => _,
                step = in(reg) step,
                word = out(reg) _,
                options(pure, readonly, nostack),
            );
        }
        Some(())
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
