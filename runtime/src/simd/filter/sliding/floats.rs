//! Sliding windows of floats, a piece of a vector at a time, so that the weights of a 3x3 one stay in registers.

use core::mem::swap;

use super::{Slide, Slides};
use crate::simd::filter::arithmetic::{Arithmetic, Float, bytes_of};
use crate::simd::filter::tiling::Layer;
use crate::simd::isa::{BLOCK_STEP, Isa, STEP, enter, inlined, load, store, unrolled};

impl<V: Isa> Slides<V> for Float<'_> {
    const PIECE: usize = size_of::<V::Piece>() / STEP;

    unsafe fn slide(&self, v: V, layer: &Layer, slide: &Slide) {
        // SAFETY: the caller's promise.
        unsafe {
            match (layer.lines.taps, layer.lines.stride) {
                (3, 1) => enter!(v, self.bands::<V, 3, 1, 3, 4>(v, slide)),
                (3, _) => enter!(v, self.bands::<V, 3, 2, 2, 5>(v, slide)),
                (_, 1) => enter!(v, self.bands::<V, 5, 1, 5, 6>(v, slide)),
                _ => enter!(v, self.bands::<V, 5, 2, 3, 7>(v, slide)),
            }
        }
    }
}

impl Float<'_> {
    /// A band is two lines of outputs, over `ROWS` of inputs. Each step reads `STRIDE` columns, adds them to the sums of
    /// the `OPEN` windows of each line that cover them, and ends the oldest.
    ///
    /// # Safety
    /// As for [`Slides::slide`].
    #[inline(always)]
    unsafe fn bands<V: Isa, const TAPS: usize, const STRIDE: usize, const OPEN: usize, const ROWS: usize>(
        &self,
        v: V,
        slide: &Slide,
    ) {
        const { assert!(OPEN == TAPS.div_ceil(STRIDE) && ROWS == TAPS + STRIDE) };
        let (arithmetic, &Slide { x, weights, to, to_steps, size: [lines, columns], block, .. }) = (*self, slide);
        let (piece, zeros, bias) = (size_of::<V::Piece>(), [0; BLOCK_STEP], arithmetic.bias(v, block));
        let wanted = bytes_of::<V::Floats>(block, &slide.channels);
        // SAFETY: the caller's promise. Only columns on the image are read, and a line that is not on it reads the zeros.
        unsafe {
            let get = inlined!(|from: *const u8| v.of_piece(load(from)));
            for line in (0..lines).step_by(2) {
                let is_whole = line + 1 < lines;
                for start in (wanted.start / piece..wanted.end.div_ceil(piece)).map(|index| index * piece) {
                    let part = wanted.start.saturating_sub(start)..piece.min(wanted.end - start);
                    let bias = get((&raw const bias).cast::<u8>().add(start));
                    let mut taps = [[bias; TAPS]; TAPS];
                    for (index, tap) in taps.as_flattened_mut().iter_mut().enumerate() {
                        *tap = get(weights.add(index * BLOCK_STEP + start));
                    }
                    let (mut at, mut rows) =
                        (x.corner[1].wrapping_sub(OPEN * STRIDE - TAPS), [(zeros.as_ptr(), 0); ROWS]);
                    for (index, row) in rows.iter_mut().enumerate() {
                        let y = x.corner[0].wrapping_add(line * STRIDE + index);
                        if y < x.size[0] && (index < TAPS || is_whole) {
                            *row = (
                                x.start.add(y * x.steps[0] + start).wrapping_add(at.wrapping_mul(x.steps[1])),
                                x.steps[1],
                            );
                        }
                    }
                    // A lower line that is not wanted is written first, where the upper one then overwrites it.
                    let (mut to, to_lower) =
                        (to.add(line * to_steps[0] + block * STEP + start), if is_whole { to_steps[0] } else { 0 });
                    let mut sums = [[bias; OPEN]; 2];
                    for step in 1..OPEN + columns {
                        for column in 0..STRIDE {
                            if at < x.size[1] {
                                let mut inputs = [bias; ROWS];
                                unrolled!(for (input, &(row, _)) in (inputs, rows) {
                                    *input = get(row);
                                });
                                add_column::<V, TAPS, STRIDE, OPEN>(v, &mut sums, &inputs, &taps, column);
                            }
                            rows.iter_mut().for_each(|(row, step)| *row = row.wrapping_add(*step));
                            at = at.wrapping_add(1);
                        }
                        let mut oldest = [bias; 2];
                        for (oldest, sums) in oldest.iter_mut().zip(&mut sums) {
                            sums.iter_mut().rev().for_each(|sum| swap(sum, oldest));
                        }
                        if step >= OPEN {
                            let [upper, lower] = arithmetic.finish(v, oldest, &());
                            // The processor does not fetch outputs by itself when they are far apart.
                            if to_steps[1] > 2 * BLOCK_STEP {
                                [2, 3].into_iter().for_each(|below| v.prefetch(to.wrapping_add(below * to_steps[0])));
                            }
                            if part.len() == piece {
                                store(to.add(to_lower), v.piece(lower));
                                store(to, v.piece(upper));
                            } else {
                                v.store_part(to.add(to_lower), v.of_piece(v.piece(lower)), part.clone());
                                v.store_part(to, v.of_piece(v.piece(upper)), part.clone());
                            }
                            to = to.wrapping_add(to_steps[1]);
                        }
                    }
                }
            }
        }
    }
}

/// Adds column number `column` of a step's inputs to each line's windows, which come oldest first.
#[inline(always)]
fn add_column<V: Isa, const TAPS: usize, const STRIDE: usize, const OPEN: usize>(
    v: V,
    sums: &mut [[V::Floats; OPEN]; 2],
    inputs: &[V::Floats],
    taps: &[[V::Floats; TAPS]; TAPS],
    column: usize,
) {
    for (line, taps) in taps.iter().enumerate() {
        for (lower, sums) in sums.iter_mut().enumerate() {
            let Some(&input) = inputs.get(line + lower * STRIDE) else { continue };
            for (younger, sum) in sums.iter_mut().enumerate() {
                if let Some(&tap) = taps.get((TAPS + column).wrapping_sub((younger + 1) * STRIDE)) {
                    *sum = v.mul_add(input, tap, *sum);
                }
            }
        }
    }
}
