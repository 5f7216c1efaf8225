//! One pixel by four channels of a depthwise filter.

use core::arch::naked_asm;
use core::cell::Cell;
use core::mem::offset_of;

use super::{reach, within};
use crate::fast::inner::{Group, NineTaps, PixelRun, Tap, TapList};

/// The pairs of taps in the general kernel's loop, which a group enters part of the way down.
const UNROLLED: usize = 3;

/// What both kernels need to walk over a run.
#[repr(C)]
struct Frame {
    /// The pixel's first inputs.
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
}

impl Frame {
    /// Checks a run of at least one channel, whose taps lie up to `last_tap` bytes after the first.
    #[inline(always)]
    fn new(run: &PixelRun<'_>, last_tap: u64, least_record_len: usize) -> Option<Self> {
        let &PixelRun { x, x_step, pixels, channels, table, record_len, output, output_zero } = run;
        let (groups, last_pixel) = (channels.div_ceil(4), pixels.checked_sub(1)?);
        within(reach(channels, last_pixel, output.pitch), output.cells.len())?;
        within(reach(4 * groups, last_pixel, x_step), x.len().checked_sub(last_tap.try_into().ok()?)?)?;
        within(reach(least_record_len, groups.checked_sub(1)?, record_len), table.len())?;
        Some(Self {
            x: x.as_ptr(),
            x_step,
            pixels,
            table: table.as_ptr(),
            output: output.cells.as_ptr(),
            last_output: output.cells.as_ptr().wrapping_add(channels).wrapping_sub(4),
            pitch: output.pitch,
            gap: output.pitch.wrapping_sub(channels),
            zero_point: output_zero,
        })
    }
}

/// Requantises r4-r7 by the record at r1, as `Scale::apply` does, and stores them. It moves r1 on by `$record_len`,
/// and goes back to label 3 for the next group or to label 2 for the next pixel, or returns.
macro_rules! finish_group {
    ($load_record_len:literal, $record_len:literal) => {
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
            $load_record_len,
            "
            add r1, ",
            $record_len,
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

#[repr(C)]
struct NineFrame {
    run: Frame,
    down: usize,
    /// From the last line of one group's taps to the first line of the next's.
    back: usize,
}

const WIDE_RECORD: usize = size_of::<Group>() + size_of::<NineTaps>();

#[inline(always)]
pub(super) fn three_by_three(run: &PixelRun<'_>, [down, across]: [usize; 2]) -> Option<()> {
    let frame =
        Frame::new(run, 2 * (down as u64 + across as u64), WIDE_RECORD).filter(|_| run.record_len == WIDE_RECORD)?;
    let (x, table) = (frame.x, frame.table);
    // SAFETY: `Frame::new` checked the outputs, the records, and the inputs as far as the ninth tap.
    unsafe { nine_kernel(x, table, across, 0, NineFrame { run: frame, down, back: 4usize.wrapping_sub(2 * down) }) };
    Some(())
}

/// r0 the inputs; r1 the record; r4-r7 the sums; r10 the bytes between taps; r2, r3 two taps' inputs, and r8, r9, r11,
/// r12 each channel's weights for them.
#[unsafe(naked)]
unsafe extern "aapcs" fn nine_kernel(
    x: *const Cell<u8>,
    table: *const u8,
    across: usize,
    unused: usize,
    frame: NineFrame,
) {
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
        finish_group!("", "#{record_len}");
        record_len = const WIDE_RECORD,
        bias = const size_of::<Group>() + offset_of!(NineTaps, bias),
        pairs = const size_of::<Group>() + offset_of!(NineTaps, pairs),
        last = const size_of::<Group>() + offset_of!(NineTaps, last),
        down = const frame!(NineFrame.down),
        back = const frame!(NineFrame.back),
    )
}

#[repr(C)]
struct ListFrame {
    run: Frame,
    taps: *const Tap,
    taps_end: *const Tap,
    weights: *const u8,
    group_len: usize,
    record_len: usize,
    record: *const u8,
    /// Where a group starts, and where the loop is entered. They differ if there is an odd tap.
    start: usize,
    entry: usize,
}

#[inline(always)]
pub(super) fn listed(
    run: &PixelRun<'_>,
    taps: &TapList<'_>,
    weights: &[u8],
    group_len: usize,
    input_zero: i8,
) -> Option<()> {
    let Some(last_group) = run.channels.div_ceil(4).checked_sub(1) else { return Some(()) };
    let taps = taps.as_slice();
    let last = taps.last().copied().unwrap_or(Tap { x: 0, weight: 0 });
    within(reach(last.weight as usize, last_group, group_len), weights.len().checked_sub(4)?)?;
    let frame = ListFrame {
        run: Frame::new(run, last.x.into(), size_of::<Group>())?,
        taps: taps.as_ptr(),
        taps_end: taps.as_ptr_range().end,
        weights: weights.as_ptr(),
        group_len,
        record_len: run.record_len,
        record: run.table.as_ptr(),
        start: 0,
        entry: 0,
    };
    let first_pass = (taps.len() / 2).checked_sub(1).map_or(0, |last| last % UNROLLED + 1);
    let offsets = (u32::from((-i16::from(input_zero)).cast_unsigned())) * 0x1_0001;
    // SAFETY: `Frame::new` checked the outputs, the records, and the inputs as far as the last tap, which is the
    // furthest. The last group's weights for that tap were checked above.
    unsafe { list_kernel(frame.run.x, offsets, first_pass, taps.len() % 2, frame) };
    Some(())
}

/// r0 the inputs; r1 the list, or between groups the record; r4-r7 the sums; r10 the weights; r11 the negated zero
/// point in both halves; r2, r3 and r8, r9 the inputs and the weights of two taps.
#[unsafe(naked)]
unsafe extern "aapcs" fn list_kernel(
    x: *const Cell<u8>,
    offsets: u32,
    first_pass: usize,
    odd: usize,
    frame: ListFrame,
) {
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
    2:
        ldr r10, [sp, #{weights}]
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
        ldr r2, [sp, #{group_len}]
        adds r0, #4
        add r10, r2
        ldr r1, [sp, #{record}]
        .purgem cbm_tap
        .purgem cbm_taps
        ",
        finish_group!("ldr r3, [sp, #{record_len}]", "r3");
        unrolled = const UNROLLED,
        taps = const frame!(ListFrame.taps),
        taps_end = const frame!(ListFrame.taps_end),
        weights = const frame!(ListFrame.weights),
        group_len = const frame!(ListFrame.group_len),
        record_len = const frame!(ListFrame.record_len),
        record = const frame!(ListFrame.record),
        start = const frame!(ListFrame.start),
        entry = const frame!(ListFrame.entry),
    )
}
