//! Sliding 3x3 windows of 8-bit integers. A column of inputs is one dot product.

use core::mem::zeroed;

use super::{Slide, Slides};
use crate::simd::filter::arithmetic::{Arithmetic, Quantized};
use crate::simd::filter::product::write;
use crate::simd::filter::tiling::Layer;
use crate::simd::isa::{Isa, LANES, enter, load};

impl<V: Isa> Slides<V> for Quantized<'_> {
    const PIECE: usize = LANES;

    unsafe fn slide(&self, v: V, layer: &Layer, slide: &Slide) {
        // SAFETY: the caller's promise.
        unsafe {
            match layer.lines.stride {
                1 => enter!(v, self.bands::<V, 1, 2>(v, slide)),
                _ => enter!(v, self.bands::<V, 2, 1>(v, slide)),
            }
        }
    }
}

impl Quantized<'_> {
    /// A band is `LINES` lines of outputs. Two take four lines of inputs, at a stride of one.
    ///
    /// # Safety
    /// As for [`Slides::slide`].
    #[inline(always)]
    unsafe fn bands<V: Isa, const STRIDE: usize, const LINES: usize>(&self, v: V, slide: &Slide) {
        let (arithmetic, &Slide { x, weights, to, to_steps: [to_line_step, to_step], size: [lines, columns], .. }) =
            (*self, slide);
        let (channels, block, padding) = (slide.channels.clone(), slide.block, [x.padding; LANES]);
        // SAFETY: the caller's promise. The padding is a vector, and so are zeros.
        unsafe {
            let (weights, zeros): ([[V::Bytes; 3]; 3], _) = (load(weights), zeroed());
            let (mut bias, ending) = (arithmetic.bias(v, block), arithmetic.ending(v, block));
            let outside = v.quads([load(padding.as_ptr()); 4]);
            let mut taps = [[outside; LINES]; 3];
            for (taps, ((&a, b), c)) in taps.iter_mut().zip(weights[0].iter().zip(weights[1]).zip(weights[2])) {
                for (taps, vectors) in taps.iter_mut().zip([[a, b, c, zeros], [zeros, a, b, c]]) {
                    *taps = v.quads(vectors);
                }
                // Each product has an excess, which is all that zeros give.
                bias = v.wrapping_sub(bias, v.dot(v.quads([zeros; 4]), v.quads([a, b, c, zeros]), v.splat_integer(0)));
            }
            macro_rules! add {
                ($sums:expr, $column:expr, $tap:literal) => {{
                    let (mut sums, column) = ($sums, $column);
                    for (sum, &taps) in sums.iter_mut().zip(&taps[$tap]) {
                        *sum = v.dot(column, taps, *sum);
                    }
                    sums
                }};
            }

            for line in (0..lines).step_by(LINES) {
                let (top, mut at) = (x.corner[0].wrapping_add(line * STRIDE), x.corner[1]);
                let is_whole = LINES == 2 && line + 1 < lines;
                let mut rows = [(padding.as_ptr(), 0); 4];
                for (index, row) in rows.iter_mut().enumerate() {
                    let y = top.wrapping_add(index);
                    if y < x.size[0] && (index < 3 || is_whole) {
                        *row = (x.start.add(y * x.steps[0]).wrapping_add(at.wrapping_mul(x.steps[1])), x.steps[1]);
                    }
                }
                macro_rules! next_column {
                    () => {{
                        let [(a, _), (b, _), (c, _), (d, _)] = rows;
                        let column = match at < x.size[1] {
                            true => v.quads([load(a), load(b), load(c), if LINES == 2 { load(d) } else { zeros }]),
                            false => outside,
                        };
                        rows.iter_mut().for_each(|(row, step)| *row = row.wrapping_add(*step));
                        at = at.wrapping_add(1);
                        column
                    }};
                }
                // A lower line that is not wanted is written first, where the upper one then overwrites it.
                let mut targets = [to.add(line * to_line_step); LINES];
                targets.iter_mut().take(usize::from(is_whole)).for_each(|lower| *lower = lower.add(to_line_step));

                // The sums of the windows that have met one column of inputs, and two.
                let mut started = add!([bias; LINES], next_column!(), 0);
                let mut nearly = started;
                if STRIDE == 1 {
                    let column = next_column!();
                    (nearly, started) = (add!(started, column, 1), add!([bias; LINES], column, 0));
                }
                for _ in 0..columns {
                    if STRIDE == 2 {
                        nearly = add!(started, next_column!(), 1);
                    }
                    let column = next_column!();
                    let mut sums = add!(nearly, column, 2);
                    (nearly, started) = (add!(started, column, 1), add!([bias; LINES], column, 0));
                    sums.reverse();
                    write(v, &arithmetic.finish(v, sums, &ending), &targets, block, &channels);
                    targets.iter_mut().for_each(|target| *target = target.wrapping_add(to_step));
                }
            }
        }
    }
}
