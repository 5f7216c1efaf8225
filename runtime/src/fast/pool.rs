//! Pooling and means, four channels to a word.

use super::axis::Axis;
use super::inner::Inner;
use crate::call::Call;
use crate::fixed::requantize;
use crate::format::op::{Clamp, Op};
use crate::kernels::{pool, reduce};

pub(super) fn max<I: Inner>(call: &mut Call<'_>) -> Option<()> {
    slide(call, |bytes, window| window.largest::<I>(bytes))
}

pub(super) fn average<I: Inner>(call: &mut Call<'_>) -> Option<()> {
    slide(call, |bytes, window| {
        let count = (window.counts[0] * window.counts[1]).max(1) as i32;
        window
            .sums::<I>(bytes)
            .iter()
            .rfold(0, |word, &sum| word << 8 | u32::from(pool::rounded_mean(sum, count) as u8))
            .to_le_bytes()
    })
}

pub(super) fn sum<I: Inner>(call: &mut Call<'_>) -> Option<()> {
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
            window.sums::<I>(bytes).map(|total| finish(total) as u8)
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
    /// Visits each line: the bytes from its start on, and its number of words.
    #[inline(always)]
    fn lines(&self, bytes: &[u8], mut visit: impl FnMut(&[u8], usize)) {
        let ([lines, columns], [down, across]) = (self.counts, self.steps);
        // Whole lines of an image are one long line, which is the common case of a global pooling.
        let (lines, columns) =
            if down == columns.wrapping_mul(across) { (1, lines * columns) } else { (lines, columns) };
        for line in 0..lines {
            visit(bytes.get(self.start.wrapping_add(line.wrapping_mul(down))..).unwrap_or_default(), columns);
        }
    }

    fn largest<I: Inner>(&self, bytes: &[u8]) -> [u8; 4] {
        let mut largest = [i8::MIN as u8; 4];
        self.lines(bytes, |line, count| {
            for rest in (0..count).map_while(|index| line.get(index * self.steps[1]..)) {
                largest = I::max(largest, rest.first_chunk().copied().unwrap_or_else(|| partial_word(rest)));
            }
        });
        largest
    }

    #[inline(never)]
    fn sums<I: Inner>(&self, bytes: &[u8]) -> [i32; 4] {
        let mut sums = [0; 4];
        self.lines(bytes, |line, count| {
            if I::add_words(&mut sums, line, count, self.steps[1]).is_none() {
                // The last word is partial, and ends with the arena.
                for rest in (0..count).map_while(|index| line.get(index * self.steps[1]..)) {
                    sums.iter_mut().zip(rest).for_each(|(sum, &byte)| *sum = sum.wrapping_add((byte as i8).into()));
                }
            }
        });
        sums
    }
}

#[cold]
#[inline(never)]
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
