//! Operators that summarise each window of each channel. Padding takes no part.

use super::activation;
use super::walk::Sweep;
use crate::call::Call;
use crate::format::Element;
use crate::format::op::Op;

pub(super) fn max(call: &mut Call<'_>) -> Option<()> {
    pool(call, f32::NEG_INFINITY, activation::max, |largest, _| largest)
}

pub(super) fn average(call: &mut Call<'_>) -> Option<()> {
    pool(call, 0.0, |sum, x: f32| sum + x, |sum, count| sum / count as f32)
}

pub(super) fn quantized_max(call: &mut Call<'_>) -> Option<()> {
    pool(call, i8::MIN, i8::max, |largest, _| largest)
}

pub(super) fn quantized_average(call: &mut Call<'_>) -> Option<()> {
    pool(call, 0, |sum, x: i8| sum + i32::from(x), rounded_mean)
}

/// With ties rounded away from zero.
pub(crate) fn rounded_mean(sum: i32, count: i32) -> i8 {
    ((sum + if sum > 0 { count / 2 } else { -count / 2 }) / count.max(1)) as i8
}

/// Folds each window from `start` with `add`. `finish` is also given the number of elements, or 1 if there are none.
fn pool<T: Element, Summary: Copy>(
    call: &mut Call<'_>,
    start: Summary,
    add: impl Fn(Summary, T) -> Summary,
    finish: impl Fn(Summary, i32) -> T,
) -> Option<()> {
    let (Op::MaxPool(pool) | Op::AveragePool(pool) | Op::QMaxPool(pool) | Op::QAveragePool(pool)) = call.op else {
        return None;
    };
    let x = call.input(0)?;
    let (sweep, channels) = (Sweep::new(pool.window, &x, &call.output, pool.size.map(usize::from))?, x.row_len());
    sweep.pixels(|pixel, place| {
        (0..channels).try_for_each(|channel| {
            let (mut summary, mut count) = (start, 0);
            sweep.window_on_image(place, |source| {
                (summary, count) = (add(summary, call.get(&x, source * channels + channel)?), count + 1);
                Some(())
            })?;
            call.set(pixel * channels + channel, finish(summary, count.max(1)))
        })
    })
}
