//! Quantises a model's `f32` input, with no call to a rounding function.

use super::memory::Memory;
use crate::call::Call;
use crate::format::op::{Op, Rounding};
use crate::kernels::convert;

pub(super) fn quantize(call: &mut Call<'_>) -> Option<()> {
    let (Op::Quantize(quantize), x, output) = (call.op, call.input(0)?, call.output) else { return None };
    if x.constant.is_some() {
        return convert::quantize(call);
    }
    let (scale, zero_point) = (output.ty.quantization?.scale.get(), output.zero_point());
    let ((lowest, highest), to_even) = (quantize.to.zero_point_range()?, quantize.rounding == Rounding::TO_EVEN);
    let (memory, _) = Memory::split(call.arena, 0..0)?;
    let is_dense = x.pitch() == 4 * x.row_len() && output.pitch() == output.row_len();
    let (source, target, len) = (memory.rows(&x)?, memory.rows(&output)?, if is_dense { x.len() } else { x.row_len() });
    for run in 0..x.len().checked_div(len)? {
        let (words, _) = source.from(run, 0)?.cells.as_chunks();
        for ([a, b, c, d], cell) in words.iter().zip(target.from(run, 0)?.cells.get(..len)?) {
            let steps = f32::from_le_bytes([a.get(), b.get(), c.get(), d.get()]) / scale;
            cell.set(rounded(steps, to_even).saturating_add(zero_point).max(lowest).min(highest) as u8);
        }
    }
    Some(())
}

/// Exact within `2^22` of zero. Beyond that it is near enough, since the result saturates.
#[inline(always)]
fn rounded(steps: f32, to_even: bool) -> i32 {
    /// A sum with this has no bits after the point.
    const WHOLE: f32 = (3 << 22) as f32;
    (if to_even { steps + WHOLE - WHOLE } else { steps + 0.5f32.next_down().copysign(steps) }) as i32
}

#[test]
fn it_rounds_as_the_reference_does_around_every_tie() {
    let ties = (-1100..1100).map(|halves| halves as f32 / 2.0);
    for steps in ties.flat_map(|tie| [tie.next_down(), tie, tie.next_up()]).chain([f32::NAN, f32::MIN, f32::INFINITY]) {
        assert_eq!(
            [true, false].map(|even| rounded(steps, even)),
            [libm::rintf(steps) as i32, libm::roundf(steps) as i32]
        );
    }
}
