//! Pooling and means, four channels to a word.

use super::axis::Axis;
use super::inner::Inner;
use crate::call::Call;
use crate::fixed::requantize;
use crate::format::op::{Clamp, Op};
use crate::kernels::{pool, reduce};

pub(super) fn max<I: Inner>(call: &mut Call<'_>) -> Option<()> {
    slide(call, |bytes, window| window.fold(bytes, [i8::MIN as u8; 4], I::max))
}

pub(super) fn average(call: &mut Call<'_>) -> Option<()> {
    slide(call, |bytes, window| {
        let count = (window.counts[0] * window.counts[1]).max(1) as i32;
        window
            .sums(bytes)
            .iter()
            .rfold(0, |word, &sum| word << 8 | u32::from(pool::rounded_mean(sum, count) as u8))
            .to_le_bytes()
    })
}

pub(super) fn sum(call: &mut Call<'_>) -> Option<()> {
    let (Op::QSum(sum), x) = (call.op, call.input(0)?) else { return None };
    let (axes, dims) = (sum.axes.range(), &*x.ty.shape);
    let Some((_, between)) = dims.get(axes.end..)?.split_last() else { return reduce::quantized_sum(call) };
    let product = |dims: &[u32]| dims.iter().map(|&dim| dim as usize).product::<usize>();
    let (len, rows_apart) = (product(dims.get(axes)?), product(between));
    let (zeros, zero_point) = (x.zero_point().wrapping_mul(len as i32), call.output.zero_point());
    for row in 0..call.output.len().checked_div(x.row_len())? {
        let first_row = row.checked_div(rows_apart)? * len * rows_apart + row.checked_rem(rows_apart)?;
        let start = x.offset() + first_row * x.pitch();
        let window = Window { start, counts: [1, len], steps: [0, rows_apart.wrapping_mul(x.pitch())] };
        summarize(call, x.constant, row, window, |bytes, window| {
            let finish = |total: i32| requantize(total.wrapping_sub(zeros), sum.output, zero_point, Clamp::default());
            window.sums(bytes).map(|total| finish(total) as u8)
        })?;
    }
    Some(())
}

/// The words of a grid: a count and a step in bytes, down and across.
#[derive(Clone, Copy)]
struct Window {
    start: usize,
    counts: [usize; 2],
    steps: [usize; 2],
}

impl Window {
    #[inline(always)]
    fn fold<T>(&self, bytes: &[u8], mut summary: T, add: impl Fn(T, [u8; 4]) -> T) -> T {
        for line in 0..self.counts[0] {
            let mut offset = self.start.wrapping_add(line.wrapping_mul(self.steps[0]));
            for _ in 0..self.counts[1] {
                let rest = bytes.get(offset..).unwrap_or_default();
                summary = add(summary, rest.first_chunk().copied().unwrap_or_else(|| partial_word(rest)));
                offset = offset.wrapping_add(self.steps[1]);
            }
        }
        summary
    }

    #[inline(never)]
    fn sums(&self, bytes: &[u8]) -> [i32; 4] {
        let add = |sum: i32, byte: u8| sum.wrapping_add(byte.cast_signed().into());
        self.fold(bytes, [0; 4], |[a, b, c, d], word| {
            [add(a, word[0]), add(b, word[1]), add(c, word[2]), add(d, word[3])]
        })
    }
}

#[cold]
fn partial_word(bytes: &[u8]) -> [u8; 4] {
    bytes.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte)).to_le_bytes()
}

/// Visits the output's pixels in order, so that they may trail the input's.
#[inline(always)]
fn slide(call: &mut Call<'_>, summary: impl Fn(&[u8], &Window) -> [u8; 4]) -> Option<()> {
    let (Op::QMaxPool(pool) | Op::QAveragePool(pool), Some(x)) = (call.op, &call.input(0)) else { return None };
    let (&[images, height, width, _], &[_, output_lines, output_columns, _]) = (&*x.ty.shape, &*call.output.ty.shape)
    else {
        return None;
    };
    let lines = Axis::new(&pool.window, false, height, output_lines, pool.size[0].into());
    let columns = Axis::new(&pool.window, true, width, output_columns, pool.size[1].into());
    let (height, width) = (lines.inputs, columns.inputs);
    let steps = [lines.dilation.wrapping_mul(width).wrapping_mul(x.pitch()), columns.dilation.wrapping_mul(x.pitch())];
    let mut pixel = 0;
    for image in 0..images as usize {
        for line in 0..lines.outputs {
            let tap_lines = lines.taps_inside(line);
            let source_line = (image * height).wrapping_add(lines.input(line, tap_lines.start)).wrapping_mul(width);
            for column in 0..columns.outputs {
                let tap_columns = columns.taps_inside(column);
                let source = source_line.wrapping_add(columns.input(column, tap_columns.start));
                let start = x.offset().wrapping_add(source.wrapping_mul(x.pitch()));
                let window = Window { start, counts: [tap_lines.len(), tap_columns.len()], steps };
                summarize(call, x.constant, pixel, window, &summary)?;
                pixel += 1;
            }
        }
    }
    Some(())
}

/// Fills one row of the output, moving the window on by a word for each four channels.
#[inline(always)]
fn summarize(
    call: &mut Call<'_>,
    constant: Option<&[u8]>,
    row: usize,
    mut window: Window,
    summary: impl Fn(&[u8], &Window) -> [u8; 4],
) -> Option<()> {
    let mut to = call.output.offset() + row * call.output.pitch();
    let end = to + call.output.row_len();
    while to < end {
        let (word, rest) = (summary(constant.unwrap_or(call.arena), &window), call.arena.get_mut(to..end)?);
        match rest.first_chunk_mut() {
            Some(whole) => *whole = word,
            None => rest.iter_mut().zip(word).for_each(|(slot, byte)| *slot = byte),
        }
        (to, window.start) = (to + 4, window.start.wrapping_add(4));
    }
    Some(())
}
