//! Four pixels by two channels: 17 cycles for each 16 multiply-accumulates.

use core::arch::{asm, naked_asm};
use core::cell::Cell;
use core::mem::MaybeUninit;

use super::{reach, widen, within};
use crate::fast::inner::{LANES, Step, TileProduct, Widening};
use crate::fast::scale::Channel;

/// The steps in the loop. A pair of channels enters it part of the way down, so that any number of steps ends with it.
const UNROLLED: usize = 12;

#[repr(C)]
struct Frame {
    tile: *const Step,
    /// The middle of the last step.
    tile_end: *const u8,
    /// A word before the pair's entries, so that loading their last word moves it on.
    table: *const Channel,
    /// Likewise, the entry after the last channel's.
    table_end: *const Channel,
    output: *const Cell<u8>,
    pitch: usize,
    zero_point: i32,
    /// Where to go after the first step, and where the loop is entered. They differ at an odd depth.
    after_first: MaybeUninit<usize>,
    entry: MaybeUninit<usize>,
}

#[inline(never)]
pub(super) fn multiply(product: &TileProduct<'_>, tile: &mut [Step], widening: Option<&Widening<'_>>) -> Option<()> {
    let &TileProduct { depth, weights, table, channels, output, zero_point } = product;
    let tile = tile.get_mut(..depth.div_ceil(2)).filter(|_| depth >= 2 && channels > 0)?;
    let tiles = widening.map_or(Some(1), |widening| widen::check(widening, tile).map(|()| widening.tiles))?;
    let pairs = channels.div_ceil(2);
    let table = table.get(..pairs)?.as_ptr().cast::<Channel>().wrapping_byte_sub(4);
    within(reach(0, 2 * pairs, depth), weights.len())?;
    within(reach(channels, tiles.checked_mul(LANES)? - 1, output.pitch), output.cells.len())?;
    let first_pass = if tile.len() == 1 { 0 } else { (tile.len() - 2) % UNROLLED + 1 };

    for number in 0..tiles {
        if let Some(widening) = widening {
            // SAFETY: it was checked above, and has this many tiles.
            unsafe { widen::run(widening, number, tile) };
            Step::align_odd_depth(tile, depth);
        }
        let frame = Frame {
            tile: tile.as_ptr(),
            tile_end: tile.as_ptr_range().end.cast::<u8>().wrapping_sub(size_of::<Step>() / 2),
            table,
            table_end: table.wrapping_add(channels),
            output: output.cells.as_ptr().wrapping_add(number * LANES * output.pitch),
            pitch: output.pitch,
            zero_point,
            after_first: MaybeUninit::uninit(),
            entry: MaybeUninit::uninit(),
        };
        // SAFETY: each pair reads the whole tile, two entries of the table and `2 * depth` weights, which are at least
        // a word. Each channel writes a cell of four rows. All these were checked above.
        unsafe { kernel(weights.as_ptr(), table, first_pass, depth % 2, frame) };
    }
    Some(())
}

#[inline(always)]
pub(super) fn multiply_lane([mut a, mut b]: [i32; 2], weights: &[u8], tile: &[Step], lane: usize) -> Option<[i32; 2]> {
    let (first, steps) = tile.split_first()?;
    // At an odd depth the first step holds one input, and so uses only half of its word.
    let (first_word, words) = (weights.first_chunk()?, weights.get(weights.len().checked_sub(4 * steps.len())?..)?);
    // SAFETY: it reads a word of `words` and the lane's word of `steps` for each step, and writes no memory.
    unsafe {
        asm!(
            "
            .macro cbm_step x, weights
                sxtb16 {t}, \\weights
                sxtb16 \\weights, \\weights, ror #8
                smlad {a}, \\x, {t}, {a}
                smlad {b}, \\x, \\weights, {b}
            .endm
            .macro cbm_steps
                ldr {x1}, [{steps}, #16]
                ldr {x0}, [{steps}], #32
                ldr {w0}, [{words}], #4
                ldr {w1}, [{words}], #4
                cbm_step {x0}, {w0}
                cbm_step {x1}, {w1}
            .endm
                cbm_step {x0}, {w0}
                lsrs {left}, #1
                bcc 2f
                ldr {x0}, [{steps}], #16
                ldr {w0}, [{words}], #4
                cbm_step {x0}, {w0}
            2:  // Now pairs of steps are left. An odd number of those enters the loop halfway.
                lsrs {left}, #1
                bcs 4f
                b 5f
            3:
                cbm_steps
            4:
                cbm_steps
            5:
                subs {left}, #1
                bhs 3b
            .purgem cbm_steps
            .purgem cbm_step
            ",
            a = inout(reg) a,
            b = inout(reg) b,
            left = inout(reg) steps.len() => _,
            steps = inout(reg) steps.as_ptr().cast::<u32>().wrapping_add(lane) => _,
            words = inout(reg) words.as_ptr() => _,
            x0 = inout(reg) u32::from_le_bytes(zerocopy::transmute!(*first.0.get(lane)?)) => _,
            w0 = inout(reg) u32::from_le_bytes(*first_word) => _,
            x1 = out(reg) _,
            w1 = out(reg) _,
            t = out(reg) _,
            options(pure, readonly, nostack),
        );
    }
    Some([a, b])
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
        ldr r2, [r1, #8]
        ldr r3, [r1, #20]
        ldr r12, [r1, #12]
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
        ldr r12, [r1, #24]!
        ldr r2, [sp, #{output}]
        ldr r3, [sp, #{pitch}]
        .irp sum, r8, r9, r10, r11
            smmlsr \\sum, \\sum, r12, lr
        .endr
        .irp sum, r4, r5, r6, r7, r8, r9, r10, r11
            ssat \\sum, #8, \\sum
        .endr
        ldr lr, [sp, #{table_end}]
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
        ldr r4, [r1, #4]
        ldr r8, [r1, #16]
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
