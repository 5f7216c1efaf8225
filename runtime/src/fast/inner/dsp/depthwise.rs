//! One pixel by four channels of a depthwise filter.

use core::arch::naked_asm;
use core::cell::Cell;
use core::mem::{MaybeUninit, offset_of};

use super::{reach, within};
use crate::fast::inner::{Group, NineTaps, PixelRun, Tap, Taps, WIDE_RECORD};

/// The pairs of taps in the general kernel's loop, which a group enters part of the way down.
const UNROLLED: usize = 3;

#[repr(C)]
struct Frame {
    /// The pixel's inputs.
    x: *const Cell<u8>,
    x_step: usize,
    pixels: usize,
    table: *const u8,
    output: *const Cell<u8>,
    /// Where a whole last group of the pixel starts. A partial one starts up to three bytes later.
    last_output: *const Cell<u8>,
    pitch: usize,
    /// The bytes from the end of one pixel's channels to the start of the next's.
    gap: usize,
    zero_point: i32,

    // Only the general kernel reads these.
    taps: *const Tap,
    taps_end: *const Tap,
    weights: *const u8,
    /// For each pixel after the first.
    later_weights: *const u8,
    group_len: usize,
    record_len: usize,

    /// Each kernel's own variables.
    locals: MaybeUninit<[usize; 3]>,
}

#[inline(never)]
pub(super) fn filter(run: &PixelRun<'_>, taps: &Taps<'_>) -> Option<()> {
    let &PixelRun { x, x_step, pixels, channels, table, record_len, weights, output, input_zero, output_zero } = run;
    let (groups, last_pixel, list) = (channels.div_ceil(4), pixels.checked_sub(1)?, taps.list);
    if groups == 0 {
        return Some(());
    }
    within(reach(channels, last_pixel, output.pitch), output.cells.len())?;
    within(reach(4 * groups, last_pixel, x_step), x.len().checked_sub(taps.reach().try_into().ok()?)?)?;
    within(reach(0, groups, record_len), table.len()).filter(|()| record_len >= size_of::<Group>())?;
    within(reach(0, groups, taps.group_len), weights.len())?;

    let (kernel, start, a, b, c): (Kernel, _, _, _, _) = match (record_len, taps.three_by_three()) {
        (WIDE_RECORD, Some([down, across])) => (nine_kernel, 0, down, across, 4usize.wrapping_sub(2 * down)),
        _ => {
            let offsets = usize::from((-i16::from(input_zero)).cast_unsigned()) * 0x1_0001;
            let first_pass = (list.len() / 2).checked_sub(1).map_or(0, |last| last % UNROLLED + 1);
            (list_kernel, list.first().map_or(0, |tap| tap.x as usize), offsets, first_pass, list.len() % 2)
        }
    };
    let frame = Frame {
        x: x.as_ptr().wrapping_sub(start),
        x_step,
        pixels,
        table: table.as_ptr(),
        output: output.cells.as_ptr(),
        last_output: output.cells.as_ptr().wrapping_add(channels).wrapping_sub(4),
        pitch: output.pitch,
        gap: output.pitch.wrapping_sub(channels),
        zero_point: output_zero,
        taps: list.as_ptr(),
        taps_end: list.as_ptr_range().end,
        weights: weights.as_ptr(),
        later_weights: weights.as_ptr().wrapping_sub(taps.second_weights),
        group_len: taps.group_len,
        record_len,
        locals: MaybeUninit::uninit(),
    };
    // SAFETY: there is a pixel and a group. The outputs, the records, the weights, and the inputs as far as the
    // furthest tap's word were checked above.
    unsafe { kernel(frame.x, a, b, c, frame) };
    Some(())
}

type Kernel = unsafe extern "aapcs" fn(*const Cell<u8>, usize, usize, usize, Frame);

/// Requantises r4-r7 by the record at r1, as `Scale::apply` does, and stores them. After `$next_group` moves on,
/// it goes back to label 3 for the next group or to label 2 for the next pixel, or returns.
macro_rules! finish_group {
    ($next_group:literal) => {
        concat!(
            "
            ldr r2, [r1, #4]
            ldr r3, [r1, #16]
            ldr r8, [r1, #28]
            ldr r9, [r1, #40]
            ldr r12, [r1, #8]
            ldr lr, [sp, #{zero_point}]
            smmlar r4, r4, r2, r4
            smmlar r5, r5, r3, r5
            smmlar r6, r6, r8, r6
            smmlar r7, r7, r9, r7
            cmn lr, #128
            bne 24f
        22:
            smmlsr r4, r4, r12, lr
            ldr r3, [r1, #20]
            ldr r8, [r1, #32]
            ldr r9, [r1, #44]
            ldr r2, [sp, #{output}]
            ldr r12, [sp, #{last_output}]
            smmlsr r5, r5, r3, lr
            smmlsr r6, r6, r8, lr
            smmlsr r7, r7, r9, lr
            .irp sum, r4, r5, r6, r7
                ssat \\sum, #8, \\sum
            .endr
            ",
            $next_group,
            "
            cmp r2, r12
            bhi 25f
            .irp result, r4, r5, r6, r7
                strb \\result, [r2], #1
            .endr
            str r2, [sp, #{output}]
            blo 3b
        23:
            ldr r0, [sp, #{x}]
            ldr r3, [sp, #{x_step}]
            ldr r4, [sp, #{gap}]
            ldr r5, [sp, #{pitch}]
            ldr r6, [sp, #{pixels}]
            ldr r1, [sp, #{table}]
            add r0, r3
            add r2, r4
            add r12, r5
            subs r6, #1
            str r0, [sp, #{x}]
            str r2, [sp, #{output}]
            str r12, [sp, #{last_output}]
            str r6, [sp, #{pixels}]
            bne 2b
            pop {{r4-r11, pc}}

        24: // Negative ties. At a zero point of -128 they saturate whichever way they round.
            .irp sum, r4, r5, r6, r7
                add \\sum, \\sum, \\sum, asr #31
            .endr
            b 22b

        25: // A partial group, which lacks r3 channels.
            sub r3, r2, r12
            strb r4, [r2], #1
            cmp r3, #2
            bhi 23b
            strb r5, [r2], #1
            beq 23b
            strb r6, [r2], #1
            b 23b
            "
        )
    };
}

/// A naked function's body, with the operands that [`finish_group`] names.
macro_rules! kernel {
    ($($template:expr),*; $($name:ident = const $value:expr,)*) => {
        naked_asm!(
            enter!(),
            $($template,)*
            $($name = const $value,)*
            x = const frame!(Frame.x),
            x_step = const frame!(Frame.x_step),
            pixels = const frame!(Frame.pixels),
            table = const frame!(Frame.table),
            output = const frame!(Frame.output),
            last_output = const frame!(Frame.last_output),
            pitch = const frame!(Frame.pitch),
            gap = const frame!(Frame.gap),
            zero_point = const frame!(Frame.zero_point),
        )
    };
}

/// r0 the inputs; r1 the record; r4-r7 the sums; r10 the bytes between taps; r2, r3 two taps' inputs, and r8, r9, r11,
/// r12 each channel's weights for them. `back` leads from one group's last line of taps to the next's first.
#[unsafe(naked)]
unsafe extern "aapcs" fn nine_kernel(x: *const Cell<u8>, down: usize, across: usize, back: usize, frame: Frame) {
    kernel!(
        "
        .macro cbm_weights pair
            ldr r8, [r1, #{pairs} + 16 * \\pair]
            ldr r9, [r1, #{pairs} + 16 * \\pair + 4]
            ldr r11, [r1, #{pairs} + 16 * \\pair + 8]
            ldr r12, [r1, #{pairs} + 16 * \\pair + 12]
        .endm
        .macro cbm_pair
            pkhbt lr, r2, r3, lsl #16
            pkhtb r3, r3, r2, asr #16
            sxtb16 r2, lr
            smlad r4, r2, r8, r4
            sxtb16 r2, lr, ror #8
            smlad r5, r2, r9, r5
            sxtb16 r2, r3
            smlad r6, r2, r11, r6
            sxtb16 r2, r3, ror #8
            smlad r7, r2, r12, r7
        .endm

        mov r10, r2
        str r1, [sp, #{down}]
        str r3, [sp, #{back}]
        ldr r1, [sp, #{table}]
    2:
    3:
        ldr r4, [r1, #{bias}]
        ldr r5, [r1, #{bias} + 4]
        ldr r6, [r1, #{bias} + 8]
        ldr r7, [r1, #{bias} + 12]
        ldr r2, [r0]
        ldr r3, [r0, r10]
        cbm_weights 0
        cbm_pair

        ldr lr, [sp, #{down}]
        ldr r2, [r0, r10, lsl #1]
        cbm_weights 1
        ldr r3, [r0, lr]
        add r0, lr
        cbm_pair

        ldr lr, [sp, #{down}]
        ldr r2, [r0, r10]
        ldr r3, [r0, r10, lsl #1]
        cbm_weights 2
        add r0, lr
        cbm_pair

        ldr r2, [r0]
        ldr r3, [r0, r10]
        cbm_weights 3
        cbm_pair

        ldr r2, [r0, r10, lsl #1]
        ldr r8, [r1, #{last}]
        ldr r9, [r1, #{last} + 4]
        ldr lr, [sp, #{back}]
        add r0, lr
        sxtb16 r3, r2
        sxtb16 r2, r2, ror #8
        smlabb r4, r3, r8, r4
        smlabb r5, r2, r9, r5
        smlatt r6, r3, r8, r6
        smlatt r7, r2, r9, r7
        .purgem cbm_weights
        .purgem cbm_pair
        ",
        finish_group!("add r1, #{record_len}");
        record_len = const WIDE_RECORD,
        bias = const size_of::<Group>() + offset_of!(NineTaps, bias),
        pairs = const size_of::<Group>() + offset_of!(NineTaps, pairs),
        last = const size_of::<Group>() + offset_of!(NineTaps, last),
        down = const frame!(Frame.locals),
        back = const frame!(Frame.locals) + 4,
    )
}

/// r0 the inputs; r1 the list, or between groups the record; r4-r7 the sums; r10 the weights; r11 the negated zero
/// point in both halves; r2, r3 and r8, r9 the inputs and the weights of two taps. A group goes to `start`, which for an odd
/// number of taps does one, and from there to `entry` in the loop.
#[unsafe(naked)]
unsafe extern "aapcs" fn list_kernel(x: *const Cell<u8>, offsets: usize, first_pass: usize, odd: usize, frame: Frame) {
    kernel!(
        "
        .macro cbm_tap x, weights
            sxtab16 r12, r11, \\x
            sxtb16 lr, \\weights
            smlabb r4, r12, lr, r4
            smlatt r6, r12, lr, r6
            sxtab16 r12, r11, \\x, ror #8
            sxtb16 lr, \\weights, ror #8
            smlabb r5, r12, lr, r5
            smlatt r7, r12, lr, r7
        .endm
        .macro cbm_taps is_last
            .irp offset, r2, r3, r8, r9
                ldr \\offset, [r1], #4
            .endr
            ldr r2, [r0, r2]
            ldr r3, [r10, r3]
            ldr r8, [r0, r8]
            ldr r9, [r10, r9]
            .if \\is_last
                ldr r12, [sp, #{taps_end}]
                cmp r1, r12
            .endif
            cbm_tap r2, r3
            cbm_tap r8, r9
        .endm

        mov r11, r1
        adr.w r4, 7f + 1
        cbz r2, 8f
        adr.w r4, 6f + 1
        subs r2, #1
        movw r5, #:lower16:((6f - 5f) / ({unrolled} - 1))
        mls r4, r2, r5, r4
    8:
        str r4, [sp, #{entry}]
        cmp r3, #0
        it ne
        adrne.w r4, 4f + 1
        str r4, [sp, #{start}]
        ldr r1, [sp, #{table}]
        ldr r10, [sp, #{weights}]
        b 3f
    2:
        ldr r10, [sp, #{later_weights}]
    3:
        str r1, [sp, #{record}]
        ldr r4, [r1]
        ldr r5, [r1, #12]
        ldr r6, [r1, #24]
        ldr r7, [r1, #36]
        ldr r1, [sp, #{taps}]
        ldr pc, [sp, #{start}]
    4:
        ldr r2, [r1], #4
        ldr r3, [r1], #4
        ldr r8, [sp, #{entry}]
        ldr r2, [r0, r2]
        ldr r3, [r10, r3]
        cbm_tap r2, r3
        bx r8
    5:
        .rept {unrolled} - 1
            cbm_taps 0
        .endr
    6:
        cbm_taps 1
        bne 5b
    7:
        ldr r1, [sp, #{record}]
        .purgem cbm_tap
        .purgem cbm_taps
        ",
        finish_group!(
            "
            ldr r3, [sp, #{record_len}]
            ldr r8, [sp, #{group_len}]
            add r1, r3
            add r10, r8
            adds r0, #4
            "
        );
        unrolled = const UNROLLED,
        taps = const frame!(Frame.taps),
        taps_end = const frame!(Frame.taps_end),
        weights = const frame!(Frame.weights),
        later_weights = const frame!(Frame.later_weights),
        group_len = const frame!(Frame.group_len),
        record_len = const frame!(Frame.record_len),
        record = const frame!(Frame.locals),
        start = const frame!(Frame.locals) + 4,
        entry = const frame!(Frame.locals) + 8,
    )
}
