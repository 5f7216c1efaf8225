//! One row by four channels: 19 cycles for each 16 multiply-accumulates.

use core::arch::naked_asm;

use super::{reach, within};
use crate::fast::inner::{Quad, VectorProduct};
use crate::fast::memory::Cells;
use crate::fast::scale::Scale;

/// The quads in the loop. A group enters it part of the way down, so that any number of quads ends with it.
const UNROLLED: usize = 4;

#[derive(Clone, Copy)]
#[repr(u32)]
enum Ending {
    /// Requantise, where negative ties saturate whichever way they round.
    Saturating = 0,
    Requantize = 1,
    /// Store the sums as they are.
    Sums = 2,
}

#[repr(C)]
struct Frame {
    x: *const Quad,
    bias: *const u8,
    output: *mut u8,
    output_end: *mut u8,
    scale: Scale,
    zero_point: i32,
    ending: Ending,
    entry: usize,
    excess: i32,
}

#[inline(always)]
pub(super) fn multiply(
    product: &VectorProduct<'_>,
    bias: &[[[u8; 4]; 4]],
    scale: Scale,
    zero_point: i32,
    output: &Cells,
) -> Option<()> {
    let output = output.get(..4 * bias.len())?.as_ptr_range();
    let frame = Frame {
        x: product.x.as_ptr(),
        bias: bias.as_ptr().cast(),
        output: output.start.cast_mut().cast(),
        output_end: output.end.cast_mut().cast(),
        scale,
        zero_point,
        ending: if zero_point == -128 { Ending::Saturating } else { Ending::Requantize },
        entry: 0,
        excess: product.excess,
    };
    // SAFETY: each group has four biases, and four cells to write.
    unsafe { run(product, bias.len(), frame) }
}

#[inline(always)]
pub(super) fn sum(product: &VectorProduct<'_>, sums: &mut [i32; 4]) -> Option<()> {
    let sums = sums.as_mut_ptr_range();
    let frame = Frame {
        x: product.x.as_ptr(),
        bias: sums.start.cast(),
        output: sums.start.cast(),
        output_end: sums.end.cast(),
        scale: Scale::default(),
        zero_point: 0,
        ending: Ending::Sums,
        entry: 0,
        excess: product.excess,
    };
    // SAFETY: the one group has four aligned sums, which it reads and then writes.
    unsafe { run(product, 1, frame) }
}

/// # Safety
///
/// `frame` must point to the product's inputs, and to the biases and the outputs of exactly `groups` groups.
#[inline(always)]
unsafe fn run(&VectorProduct { x, weights, .. }: &VectorProduct<'_>, groups: usize, frame: Frame) -> Option<()> {
    within(reach(0, groups, x.len()), weights.len() / 16)?;
    let skipped = x.len().checked_sub(1).map(|last| UNROLLED - 1 - last % UNROLLED)?;
    if groups > 0 {
        // SAFETY: there is a quad and a group, with 16 weights for each pair of those. The caller vouches for the rest.
        unsafe { kernel(weights.as_ptr(), x.as_ptr_range().end, skipped, 0, frame) };
    }
    Some(())
}

/// r0 the weights; r1 the inputs and lr their end; r2, r3 a quad; r4-r7 a word of each channel; r8-r11 the sums.
#[unsafe(naked)]
unsafe extern "aapcs" fn kernel(weights: *const u8, x_end: *const Quad, skipped: usize, unused: usize, frame: Frame) {
    naked_asm!(
        enter!(),
        "
        .macro cbm_word sum, word
            sxtab16 r12, r3, \\word
            sxtab16 \\word, r2, \\word, ror #8
            smlad \\sum, r12, \\word, \\sum
        .endm

        mov lr, r1
        adr.w r4, 2f + 1
        movw r5, #:lower16:((3f - 2f) / {unrolled})
        mla r4, r2, r5, r4
        str r4, [sp, #{entry}]
        b 6f

    2:
        .rept {unrolled}
            ldr r2, [r1], #4
            ldr r3, [r1], #4
            ldr r5, [r0, #4]
            ldr r6, [r0, #8]
            ldr r7, [r0, #12]
            ldr r4, [r0], #16
            cbm_word r8, r4
            cbm_word r9, r5
            cbm_word r10, r6
            cbm_word r11, r7
        .endr
    3:
        cmp r1, lr
        bne 2b

        ldr r2, [sp, #{scale}]
        ldr r3, [sp, #{scale} + 4]
        ldr r4, [sp, #{zero_point}]
        ldr r5, [sp, #{output}]
        ldr r6, [sp, #{output_end}]
        ldr r7, [sp, #{ending}]
        cmp r7, #{requantize}
        bhi 8f
        // As `Scale::apply` does.
        .irp sum, r8, r9, r10, r11
            smmlar \\sum, \\sum, r2, \\sum
        .endr
        beq 7f
    4:
        .irp sum, r8, r9, r10, r11
            smmlsr \\sum, \\sum, r3, r4
            ssat \\sum, #8, \\sum
            strb \\sum, [r5], #1
        .endr
    5:
        str r5, [sp, #{output}]
        cmp r5, r6
        beq 9f
    6:
        ldr r2, [sp, #{bias}]
        ldr r1, [sp, #{x}]
        ldr r3, [sp, #{entry}]
        ldr r4, [sp, #{excess}]
        .irp sum, r8, r9, r10, r11
            ldr \\sum, [r2], #4
        .endr
        str r2, [sp, #{bias}]
        .irp sum, r8, r9, r10, r11
            sub \\sum, r4
        .endr
        bx r3

    7:
        .irp sum, r8, r9, r10, r11
            add \\sum, \\sum, \\sum, asr #31
        .endr
        b 4b
    8:
        stm r5!, {{r8-r11}}
        b 5b
    9:
        pop {{r4-r11, pc}}
        .purgem cbm_word
        ",
        unrolled = const UNROLLED,
        requantize = const Ending::Requantize as u32,
        x = const frame!(Frame.x),
        bias = const frame!(Frame.bias),
        output = const frame!(Frame.output),
        output_end = const frame!(Frame.output_end),
        scale = const frame!(Frame.scale),
        zero_point = const frame!(Frame.zero_point),
        ending = const frame!(Frame.ending),
        entry = const frame!(Frame.entry),
        excess = const frame!(Frame.excess),
    )
}
