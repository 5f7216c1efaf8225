//! Four pixels by two channels: 17 cycles for each 16 multiply-accumulates.

use core::arch::naked_asm;
use core::cell::Cell;

use super::{reach, within};
use crate::fast::inner::{LANES, Step, TileProduct};
use crate::fast::scale::Channel;

/// The steps in the loop. A pair of channels enters it part of the way down, so that any number of steps ends with it.
const UNROLLED: usize = 12;

#[repr(C)]
struct Frame {
    tile: *const Step,
    /// The middle of the last step.
    tile_end: *const u8,
    table: *const Channel,
    /// The entry after the last channel's.
    table_end: *const Channel,
    output: *const Cell<u8>,
    pitch: usize,
    zero_point: i32,
    /// Where to go after the first step, and where the loop is entered. They differ at an odd depth.
    after_first: usize,
    entry: usize,
}

#[inline(always)]
pub(super) fn multiply(product: &TileProduct<'_>) -> Option<()> {
    let &TileProduct { tile, depth, weights, table, channels, output, zero_point } = product;
    let (pairs, tile) = (channels.div_ceil(2), tile.get(..depth.div_ceil(2)).filter(|_| depth >= 2 && channels > 0)?);
    let table = table.get(..pairs)?.as_ptr().cast::<Channel>();
    within(reach(0, 2 * pairs, depth), weights.len())?;
    within(reach(channels, LANES - 1, output.pitch), output.cells.len())?;
    let frame = Frame {
        tile: tile.as_ptr(),
        tile_end: tile.as_ptr_range().end.cast::<u8>().wrapping_sub(size_of::<Step>() / 2),
        table,
        table_end: table.wrapping_add(channels),
        output: output.cells.as_ptr(),
        pitch: output.pitch,
        zero_point,
        after_first: 0,
        entry: 0,
    };
    let first_pass = if tile.len() == 1 { 0 } else { (tile.len() - 2) % UNROLLED + 1 };
    // SAFETY: each pair reads the whole tile, two entries of the table and `2 * depth` weights, which are at least a
    // word. Each channel writes a cell of four rows. All these were checked above.
    unsafe { kernel(weights.as_ptr(), table, first_pass, depth % 2, frame) };
    Some(())
}

/// r0 the weights; r1 the tile, or between pairs the table; r2, r3 two lanes of a step; r12, lr each channel's two
/// weights; r4-r7 and r8-r11 each channel's sums.
#[unsafe(naked)]
unsafe extern "aapcs" fn kernel(
    weights: *const u8,
    table: *const Channel,
    first_pass: usize,
    odd: usize,
    frame: Frame,
) {
    naked_asm!(
        enter!(),
        "
        .macro cbm_lanes a, b, c, d, from_a, from_b, from_c, from_d
            smlad \\b, r3, r12, \\from_b
            smlad \\d, r3, lr, \\from_d
            smlad \\a, r2, r12, \\from_a
            smlad \\c, r2, lr, \\from_c
        .endm
        .macro cbm_step is_last
            ldr lr, [r0], #4
            ldr r2, [r1], #4
            ldr r3, [r1], #4
            .if \\is_last
                ldr r12, [sp, #{tile_end}]
                cmp r1, r12
            .endif
            sxtb16 r12, lr
            sxtb16 lr, lr, ror #8
            cbm_lanes r4, r5, r8, r9, r4, r5, r8, r9
            ldm r1!, {{r2, r3}}
            cbm_lanes r6, r7, r10, r11, r6, r7, r10, r11
        .endm

        adr.w r4, 5f + 1
        cbz r2, 2f
        adr.w r4, 4f + 1
        subs r2, #1
        movw r5, #:lower16:((4f - 3f) / ({unrolled} - 1))
        mls r4, r2, r5, r4
    2:
        str r4, [sp, #{entry}]
        cmp r3, #0
        it ne
        adrne.w r4, 9f + 1
        str r4, [sp, #{after_first}]
        b 7f

    3:
        .rept {unrolled} - 1
            cbm_step 0
        .endr
    4:
        cbm_step 1
        bne 3b

    5:  // Requantise, as `Scale::apply` does.
        ldr r1, [sp, #{table}]
        ldr lr, [sp, #{zero_point}]
        ldr r2, [r1, #4]
        ldr r3, [r1, #16]
        ldr r12, [r1, #8]
        .irp sum, r4, r5, r6, r7
            smmlar \\sum, \\sum, r2, \\sum
        .endr
        .irp sum, r8, r9, r10, r11
            smmlar \\sum, \\sum, r3, \\sum
        .endr
        cmn lr, #128
        bne 8f
    6:
        .irp sum, r4, r5, r6, r7
            smmlsr \\sum, \\sum, r12, lr
        .endr
        ldr r12, [r1, #20]
        ldr r2, [sp, #{output}]
        ldr r3, [sp, #{pitch}]
        .irp sum, r8, r9, r10, r11
            smmlsr \\sum, \\sum, r12, lr
        .endr
        .irp sum, r4, r5, r6, r7, r8, r9, r10, r11
            ssat \\sum, #8, \\sum
        .endr
        ldr lr, [sp, #{table_end}]
        adds r1, #24
        str r1, [sp, #{table}]
        add r12, r3, r3, lsl #1
        cmp r1, lr
        strb r5, [r2, r3]
        strb r6, [r2, r3, lsl #1]
        strb r7, [r2, r12]
        strb r4, [r2], #1
        bhi 22f
        strb r9, [r2, r3]
        strb r10, [r2, r3, lsl #1]
        strb r11, [r2, r12]
        strb r8, [r2], #1
        str r2, [sp, #{output}]
        beq 22f

    7:  // The first step adds to the biases, which saves copying them.
        ldr r4, [r1]
        ldr r8, [r1, #12]
        ldr r1, [sp, #{tile}]
        ldr lr, [r0], #4
        ldr r2, [r1, #8]
        ldr r3, [r1, #12]
        sxtb16 r12, lr
        sxtb16 lr, lr, ror #8
        cbm_lanes r6, r7, r10, r11, r4, r4, r8, r8
        ldr r3, [r1, #4]
        ldr r2, [r1], #16
        cbm_lanes r4, r5, r8, r9, r4, r4, r8, r8
        ldr pc, [sp, #{after_first}]

    8:  // Negative ties. At a zero point of -128 they saturate whichever way they round.
        .irp sum, r4, r5, r6, r7, r8, r9, r10, r11
            add \\sum, \\sum, \\sum, asr #31
        .endr
        b 6b

    9:  // At an odd depth, the first step used only half of its word.
        subs r0, #2
        ldr pc, [sp, #{entry}]

    22:
        pop {{r4-r11, pc}}
        .purgem cbm_lanes
        .purgem cbm_step
        ",
        unrolled = const UNROLLED,
        tile = const frame!(Frame.tile),
        tile_end = const frame!(Frame.tile_end),
        table = const frame!(Frame.table),
        table_end = const frame!(Frame.table_end),
        output = const frame!(Frame.output),
        pitch = const frame!(Frame.pitch),
        zero_point = const frame!(Frame.zero_point),
        after_first = const frame!(Frame.after_first),
        entry = const frame!(Frame.entry),
    )
}
