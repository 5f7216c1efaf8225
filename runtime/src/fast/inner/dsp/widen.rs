//! Copies bytes into the four lanes of a tile, at two cycles each.

use core::arch::naked_asm;
use core::cell::Cell;

use super::{reach, within};
use crate::fast::inner::{Step, Widening};

#[repr(C)]
struct Frame {
    slot: *mut u8,
    len: usize,
    runs: usize,
    /// The bytes from the end of one run to the start of the next.
    skip: usize,
}

/// Checks that there is a tile and a run, that each lane's last run ends within `x`, and that the slots exist.
#[inline(never)]
pub(super) fn check(widening: &Widening<'_>, tile: &[Step]) -> Option<()> {
    let &Widening { x, origins: [a, b, c, d], len, runs, run_step, slot, tiles, tile_step } = widening;
    let last_origin = usize::try_from(reach(a.max(b).max(c).max(d), tiles.checked_sub(1)?, tile_step)).ok()?;
    within(reach(len, runs.checked_sub(1)?, run_step), x.len().checked_sub(last_origin)?)?;
    within(reach(slot, runs, len), 2 * tile.len())
}

/// Widens tile `number`.
///
/// # Safety
///
/// [`check`] must have passed, and `number` must be below `widening.tiles`.
#[inline(always)]
pub(super) unsafe fn run(widening: &Widening<'_>, number: usize, tile: &mut [Step]) {
    let &Widening { x, origins: [a, b, c, d], len, runs, run_step, slot, tile_step, .. } = widening;
    let slot = tile.as_mut_ptr().wrapping_add(slot / 2).cast::<u8>().wrapping_add(slot % 2 * 2);
    let lane = |origin| x.as_ptr().wrapping_add(number * tile_step).wrapping_add(origin);
    // SAFETY: it touches only what `check` has checked.
    unsafe { kernel(lane(a), lane(b), lane(c), lane(d), Frame { slot, len, runs, skip: run_step.wrapping_sub(len) }) };
}

type Lane = *const Cell<u8>;

/// r0-r3 the lanes' bytes; r4 the slot, whose address has bit 1 set in the second half of a step; r5 the bytes left
/// in the run; r6-r9 a word of each lane; r12 the runs left.
#[unsafe(naked)]
unsafe extern "aapcs" fn kernel(a: Lane, b: Lane, c: Lane, d: Lane, frame: Frame) {
    naked_asm!(
        enter!(),
        "
        ldr r4, [sp, #{slot}]
        ldr r12, [sp, #{runs}]
        ldr r5, [sp, #{len}]
    2:  // Whole words, if the slot starts a step.
        lsls r6, r4, #31
        bcs 5f
        subs r5, #4
        blo 4f
    3:
        ldr r6, [r0], #4
        ldr r7, [r1], #4
        ldr r8, [r2], #4
        ldr r9, [r3], #4
        .irp word, r6, r7, r8, r9
            sxtb16 r10, \\word
            sxtb16 r11, \\word, ror #8
            pkhtb \\word, r11, r10, asr #16
            pkhbt r10, r10, r11, lsl #16
            str \\word, [r4, #16]
            .ifc \\word, r9
                str r10, [r4], #20
            .else
                str r10, [r4], #4
            .endif
        .endr
        subs r5, #4
        bhs 3b
    4:
        adds r5, #4
    5:  // One byte.
        cbz r5, 6f
        ldrsb r6, [r0], #1
        ldrsb r7, [r1], #1
        ldrsb r8, [r2], #1
        ldrsb r9, [r3], #1
        strh r7, [r4, #4]
        strh r8, [r4, #8]
        strh r9, [r4, #12]
        strh r6, [r4], #2
        subs r5, #1
        lsls r6, r4, #31
        bcs 5b
        adds r4, #12
        cmp r5, #4
        blo 5b
        subs r5, #4
        b 3b
    6:
        ldr r6, [sp, #{skip}]
        ldr r5, [sp, #{len}]
        .irp lane, r0, r1, r2, r3
            add \\lane, r6
        .endr
        subs r12, #1
        bne 2b
        pop {{r4-r11, pc}}
        ",
        slot = const frame!(Frame.slot),
        len = const frame!(Frame.len),
        runs = const frame!(Frame.runs),
        skip = const frame!(Frame.skip),
    )
}
