//! Multiplies a patch's windows by blocks of weights, in tiles whose sums stay in registers.

use core::ops::Range;

use super::arithmetic::{Arithmetic, bytes_of};
use super::patch::Patch;
use crate::simd::isa::{Ahead, BLOCK_STEP, Isa, LANES, Panel, Run, Windows, enter, load, store, unrolled};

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

/// How many tiles of five pixels and of four make the count come out even. They are as efficient as tiles of six.
#[inline(always)]
fn short_tiles(pixels: usize) -> [usize; 2] {
    let (tiles, spare) = (pixels.div_ceil(6), pixels.next_multiple_of(6) - pixels);
    let fours = spare.saturating_sub(tiles);
    if fours <= tiles { [spare - 2 * fours, fours] } else { [0; 2] }
}

/// What each tile in turn fetches into the cache: the blocks of weights that come next, then a later patch's inputs.
struct Fetches {
    ahead: Ahead,
    end: *const u8,
    then: Range<*const u8>,
    then_pace: usize,
    /// What is in the cache already, for a tile with nothing left to fetch.
    cached: *const u8,
    steps: usize,
}

impl Fetches {
    /// Main memory cannot keep up with floats, so their weights are spread over some of their `tiles`.
    #[inline(always)]
    fn new(patch: &Patch, weights: Panel, blocks: usize, tiles: Option<usize>) -> Self {
        let for_weights = tiles.map(|tiles| if patch.upcoming.is_empty() { tiles } else { tiles / 4 });
        let pace = for_weights.map_or(BLOCK_STEP, |tiles| BLOCK_STEP >> (tiles / blocks).clamp(2, 16).ilog2());
        Self {
            ahead: Ahead { start: weights.at(0, blocks), pace },
            end: weights.at(0, 2 * blocks),
            then: patch.upcoming.clone(),
            then_pace: if tiles.is_some() { BLOCK_STEP / 2 } else { BLOCK_STEP },
            cached: weights.start,
            steps: patch.runs[0] * patch.runs[1],
        }
    }

    #[inline(always)]
    fn next(&mut self) -> Ahead {
        if self.ahead.start >= self.end {
            if self.then.is_empty() {
                return Ahead { start: self.cached, pace: 0 };
            }
            (self.ahead, self.end) = (Ahead { start: self.then.start, pace: self.then_pace }, self.then.end);
            self.then.start = self.end;
        }
        let ahead = self.ahead;
        self.ahead = ahead.after(self.steps);
        ahead
    }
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
            let [fives, fours] =
                if const { ROWS == 6 && BLOCKS == 1 && A::IS_FLOAT } { short_tiles(pixels) } else { [0; 2] };
            // Or else the last tile repeats a pixel to fill itself, unless single pixels are quicker.
            let rest = pixels - 5 * fives - 4 * fours;
            let in_tiles = if rest % ROWS * 4 <= ROWS { rest / ROWS * ROWS } else { rest };
            // A copy of its own, since the compiler cannot tell that no output lies on the original.
            let (product, shape) =
                (Product { channels: self.channels.clone(), ..*self }, [self.patch.runs, self.patch.tap_steps]);
            let (patch, mut first) = (self.patch, 0);
            let mut fetches = Fetches::new(patch, self.weights, BLOCKS, A::IS_FLOAT.then_some(pixels / ROWS));
            macro_rules! tiles_until {
                ($end:expr, $rows:tt) => {
                    while first < $end {
                        product.tile::<V, $rows, BLOCKS>(
                            v,
                            shape,
                            (first, fetches.next()),
                            patch.tile(first),
                            &biases,
                            &endings,
                        );
                        first += $rows;
                    }
                };
            }
            tiles_until!(in_tiles, ROWS);
            if const { ROWS == 6 && BLOCKS == 1 && A::IS_FLOAT } {
                tiles_until!(in_tiles + 5 * fives, 5);
                tiles_until!(in_tiles + 5 * fives + 4 * fours, 4);
            }
            tiles_until!(pixels, 1);
        });
    }

    /// # Safety
    /// As for [`run`](Self::run).
    #[inline(always)]
    unsafe fn tile<V: Isa, const ROWS: usize, const BLOCKS: usize>(
        &self,
        v: V,
        [[runs, steps], [run_step, _]]: [[usize; 2]; 2],
        (first, ahead): (usize, Ahead),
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
        } else if const { V::HAS_HALF_TILES && size_of::<T>() == BLOCK_STEP } && part == (0..size_of::<V::Piece>()) {
            for (output, target) in outputs.iter().zip(targets) {
                store(target.add(offset), load::<V::Piece>((&raw const *output).cast()));
            }
        } else {
            let mut outputs = *outputs;
            unrolled!(for (&mut output, target) in (outputs, targets) {
                v.store_part(target.add(offset), output, part.clone());
            });
        }
    }
}
