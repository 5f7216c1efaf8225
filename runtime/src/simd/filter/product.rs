//! Multiplies a patch's windows by blocks of weights, in tiles whose sums stay in registers.

use core::ops::Range;

use super::arithmetic::{Arithmetic, bytes_of};
use super::patch::Patch;
use crate::simd::isa::{Isa, LANES, Panel, Run, Windows, enter, store, unrolled};

/// Half a block needs this many pixels to keep the multipliers busy.
const HALF_TILE_ROWS: usize = 8;

/// Some blocks of output channels of a patch.
pub(super) struct Product<'p, A> {
    pub(super) arithmetic: A,
    pub(super) patch: &'p Patch,
    /// Where the inputs start in each of its sources.
    pub(super) first_input: usize,
    /// The weights' zero point times each window's total; empty if there is no zero point.
    pub(super) offsets: &'p [i32],
    pub(super) weights: Panel,
    /// The first channel of the first block.
    pub(super) block: usize,
    /// The channels to write, which may start and end inside a block.
    pub(super) channels: Range<usize>,
}

/// How many of `left` blocks to take at once. A single one makes poor use of registers, so five are three and two.
pub(super) fn blocks_at_once<V: Isa>(left: usize) -> usize {
    if left == V::MOST_BLOCKS + 1 { left.div_ceil(2) } else { left.min(V::MOST_BLOCKS) }
}

impl<A> Product<'_, A> {
    /// # Safety
    /// The patch's runs must be readable, in its sources and in `blocks` blocks of weights. Each block must hold one of
    /// `channels`, which must be writable in its targets. `blocks` must come from [`blocks_at_once`].
    pub(super) unsafe fn run<V: Isa>(&self, v: V, blocks: usize)
    where
        A: Arithmetic<V>,
    {
        // SAFETY: the caller's promise. The constant conditions keep unused tiles from being compiled.
        unsafe {
            if const { V::MOST_BLOCKS == 4 } {
                match blocks {
                    1 => self.tiles::<V, 8, 1>(v),
                    2 => self.tiles::<V, 8, 2>(v),
                    3 => self.tiles::<V, 8, 3>(v),
                    _ => self.tiles::<V, 6, 4>(v),
                }
            } else if const { A::IS_FLOAT && V::HAS_HALF_TILES } && self.channels.end - self.block <= LANES / 2 {
                self.tiles::<V, HALF_TILE_ROWS, 1>(v);
            } else if const { A::ROWS == 6 } {
                self.tiles::<V, 6, 1>(v);
            } else if const { A::ROWS == 5 } {
                self.tiles::<V, 5, 1>(v);
            } else {
                self.tiles::<V, 4, 1>(v);
            }
        }
    }

    /// # Safety
    /// As for [`run`](Self::run).
    unsafe fn tiles<V: Isa, const ROWS: usize, const BLOCKS: usize>(&self, v: V)
    where
        A: Arithmetic<V>,
    {
        // SAFETY: the caller's promise.
        enter!(v, unsafe {
            let (arithmetic, pixels) = (self.arithmetic, self.patch.pixels);
            let mut biases = [arithmetic.bias(v, self.block); BLOCKS];
            let mut endings = [arithmetic.ending(v, self.block); BLOCKS];
            for (block, (bias, ending)) in biases.iter_mut().zip(&mut endings).enumerate() {
                let (first, [runs, steps]) = (self.block + block * LANES, self.patch.runs);
                *bias = A::corrected(v, arithmetic.bias(v, first), self.weights.at(0, block), runs * steps);
                *ending = arithmetic.ending(v, first);
            }
            // A few tiles of five pixels make the count come out even, where those are as efficient as tiles of six.
            let fives = (ROWS - pixels % ROWS) % ROWS;
            let fives =
                if const { ROWS == 6 && BLOCKS == 1 && A::IS_FLOAT } && 5 * fives <= pixels { fives } else { 0 };
            // Or else the last tile repeats a pixel to fill itself, unless single pixels are quicker.
            let rest = pixels - 5 * fives;
            let in_tiles = if rest % ROWS * 4 <= ROWS { rest / ROWS * ROWS } else { rest };
            // A copy of its own, since the compiler cannot tell that no output lies on the original.
            let (product, shape) =
                (Product { channels: self.channels.clone(), ..*self }, [self.patch.runs, self.patch.tap_steps]);
            // The first tiles fetch the blocks that come next, and those after them the next patch's inputs.
            let (patch, mut first, mut ahead) = (self.patch, 0, self.weights.at(0, BLOCKS));
            let Range { start: upcoming, end } = patch.upcoming;
            while first < in_tiles {
                product.tile::<V, ROWS, BLOCKS>(v, shape, (first, ahead), patch.tile(first), &biases, &endings);
                first += ROWS;
                ahead = match first {
                    _ if first < BLOCKS * ROWS => ahead.wrapping_add(self.weights.block),
                    _ if first == BLOCKS * ROWS && upcoming < end => upcoming,
                    _ if (upcoming..end).contains(&ahead) => ahead.wrapping_add(self.weights.block),
                    _ => self.weights.start,
                };
            }
            for first in (0..fives).map(|tile| in_tiles + 5 * tile) {
                product.tile::<V, 5, BLOCKS>(v, shape, (first, ahead), patch.tile(first), &biases, &endings);
            }
            for pixel in in_tiles + 5 * fives..pixels {
                product.tile::<V, 1, BLOCKS>(v, shape, (pixel, ahead), patch.tile(pixel), &biases, &endings);
            }
        });
    }

    /// # Safety
    /// As for [`run`](Self::run).
    #[inline(always)]
    unsafe fn tile<V: Isa, const ROWS: usize, const BLOCKS: usize>(
        &self,
        v: V,
        [[runs, steps], [run_step, _]]: [[usize; 2]; 2],
        (first, ahead): (usize, *const u8),
        (rows, targets): (&[*const u8; ROWS], &[*mut u8; ROWS]),
        biases: &[A::Sum; BLOCKS],
        endings: &[A::Ending; BLOCKS],
    ) where
        A: Arithmetic<V>,
    {
        let (arithmetic, run) =
            (&self.arithmetic, Run { rows, offset: self.first_input, steps, weights: self.weights, ahead });
        // SAFETY: the caller's promise.
        let mut sums = unsafe { A::sums(v, biases, Windows { first: run, runs, run_step }) };
        if !self.offsets.is_empty()
            && let Some(offsets) = self.offsets.get(first..).and_then(<[i32]>::first_chunk::<ROWS>)
        {
            for (sums, &offset) in sums.iter_mut().zip(offsets) {
                for sum in sums {
                    *sum = A::less(v, *sum, offset);
                }
            }
        }
        // Unrolled by hand, since a loop would move the sums out of their registers.
        macro_rules! finish {
            ($($block:literal)*) => {$(
                if let (Some(&bias), Some(ending)) = (biases.get($block), endings.get($block)) {
                    let mut column = [bias; ROWS];
                    for (sum, sums) in column.iter_mut().zip(&sums) {
                        *sum = *sums.get($block).unwrap_or(sum);
                    }
                    if const { V::HAS_HALF_TILES && ROWS == HALF_TILE_ROWS } {
                        column.iter_mut().for_each(|sum| *sum = A::first_half(v, *sum));
                    }
                    let outputs = arithmetic.finish(v, column, ending);
                    // SAFETY: the caller's promise.
                    unsafe { write(v, &outputs, targets, self.block + $block * LANES, &self.channels) };
                }
            )*};
        }
        finish!(0 1 2 3);
    }
}

/// Writes those of a block's channels that are among `channels`, for each pixel.
///
/// # Safety
/// There must be some, and they must be writable. `T` must be a vector of outputs.
#[inline(always)]
pub(super) unsafe fn write<V: Isa, T: Copy, const ROWS: usize>(
    v: V,
    outputs: &[T; ROWS],
    targets: &[*mut u8; ROWS],
    block: usize,
    channels: &Range<usize>,
) {
    let (offset, part) = (block * (size_of::<T>() / LANES), bytes_of::<T>(block, channels));
    // SAFETY: the caller's promise.
    unsafe {
        if part == (0..size_of::<T>()) {
            for (&output, target) in outputs.iter().zip(targets) {
                store(target.add(offset), output);
            }
        } else {
            let mut outputs = *outputs;
            unrolled!(for (&mut output, target) in (outputs, targets) {
                v.store_part(target.add(offset), output, part.clone());
            });
        }
    }
}
