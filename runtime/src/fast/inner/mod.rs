//! The innermost loops, which are all that differs between instruction sets.
//!
//! Each takes slices, checks that its whole job lies within them, and gives `None` if it does not.

#[cfg(dsp)]
mod dsp;
#[cfg(not(dsp))]
mod portable;
mod taps;

#[cfg(dsp)]
pub(super) use dsp::Dsp as Native;
#[cfg(not(dsp))]
pub(super) use portable::Portable as Native;
use taps::Taps;
pub(super) use taps::{Tap, TapList};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use super::memory::{Cells, Rows};
use super::scale::{Channel, Scale};

pub(super) trait Inner {
    /// Whether [`depthwise`](Self::depthwise) is quicker with [`NineTaps`] in its records.
    const HAS_NINE_TAPS: bool;

    /// Copies runs of bytes into all the lanes of a tile.
    fn widen(widening: &Widening<'_>, tile: &mut [Step]) -> Option<()>;

    /// Writes the results of the whole tile, or with `widening` those of each tile that it makes in turn.
    fn multiply_tiles(product: &TileProduct<'_>, tile: &mut [Step], widening: Option<&Widening<'_>>) -> Option<()>;

    /// Adds one lane to the sums of the two channels that have these weights.
    fn multiply_lane(sums: [i32; 2], weights: &[u8], tile: &[Step], lane: usize) -> Option<[i32; 2]>;

    /// Writes two `i8` to `bytes` for each byte of `nibbles`, until either ends: after [`LEAST_NIBBLE_BYTES`] or more.
    fn unpack_nibbles(nibbles: &[u8], bytes: &mut [u8]) -> Option<()>;

    fn widen_word(word: [u8; 4]) -> Quad;

    /// Writes the results of as many groups of four channels as have a bias.
    fn multiply_vector(
        product: &VectorProduct<'_>,
        bias: &[[[u8; 4]; 4]],
        scale: Scale,
        zero_point: i32,
        output: &Cells,
    ) -> Option<()>;

    /// Adds to the sums of the first four channels.
    fn sum_vector(product: &VectorProduct<'_>, sums: &mut [i32; 4]) -> Option<()>;

    /// Filters a run. It reads whole words of channels, and writes only those that exist.
    fn depthwise(run: &PixelRun<'_>, taps: &Taps<'_>) -> Option<()>;

    /// Adds `count` words that lie `step` apart to four sums, one for each `i8` of a word.
    fn add_words(sums: &mut [i32; 4], bytes: &[u8], count: usize, step: usize) -> Option<()>;

    /// The larger of each pair of `i8`.
    fn max(a: [u8; 4], b: [u8; 4]) -> [u8; 4];

    /// The smaller of each pair of `i8`.
    fn min(a: [u8; 4], b: [u8; 4]) -> [u8; 4];
}

pub(super) const LEAST_NIBBLE_BYTES: usize = 4;

/// The pixels of a tile.
pub(super) const LANES: usize = 4;

/// Two consecutive inputs of each pixel of a tile. A lane's inputs are numbered by *slot*, two to a step.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C, align(4))]
pub(super) struct Step(pub(super) [[i16; 2]; LANES]);

impl Step {
    #[inline(always)]
    pub(super) fn slot(tile: &mut [Self], lane: usize, slot: usize) -> Option<&mut i16> {
        tile.get_mut(slot / 2)?.0.get_mut(lane % LANES)?.get_mut(slot % 2)
    }

    /// Windows of odd depth are widened from slot one on. This moves each one's first input down, beside a zero.
    #[inline(always)]
    pub(super) fn align_odd_depth(tile: &mut [Self], depth: usize) {
        if let (1, [Self([a, b, c, d]), ..]) = (depth % 2, tile) {
            [*a, *b, *c, *d] = [[a[1], 0], [b[1], 0], [c[1], 0], [d[1], 0]];
        }
    }
}

/// For each lane, `runs` runs of `len` bytes, `run_step` apart. They go end to end into the slots from `slot` on.
pub(super) struct Widening<'a> {
    pub(super) x: &'a Cells,
    pub(super) origins: [usize; LANES],
    pub(super) len: usize,
    pub(super) runs: usize,
    pub(super) run_step: usize,
    pub(super) slot: usize,
    /// How many tiles to make, each from origins `tile_step` after the last's.
    pub(super) tiles: usize,
    pub(super) tile_step: usize,
}

pub(super) struct TileProduct<'a> {
    /// At least two. If it is odd, the tile's first step holds one input and a zero.
    pub(super) depth: usize,
    /// For each pair of channels, `depth` pairs of weights.
    pub(super) weights: &'a [u8],
    pub(super) table: &'a [[Channel; 2]],
    pub(super) channels: usize,
    pub(super) output: Rows<'a>,
    pub(super) zero_point: i32,
}

/// Inputs 0, 2, 1 and 3 of four: the order in which `sxtb16` parts a word.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C, align(4))]
pub(super) struct Quad(pub(super) [i16; 4]);

/// Each sum gains `(w0 + x1) (w1 + x0) + (w2 + x3) (w3 + x2)` for each quad, and loses `excess`.
pub(super) struct VectorProduct<'a> {
    pub(super) x: &'a [Quad],
    pub(super) excess: i32,
    /// For each group of four channels and each quad, a word of weights of each channel.
    pub(super) weights: &'a [u8],
}

/// Four channels of a depthwise filter. Each record of its table starts with one.
pub(super) type Group = [Channel; 4];

/// A group's 3×3 filter, for inputs as they are stored.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(super) struct NineTaps {
    bias: [i32; 4],
    /// The first eight weights, two taps of one channel to a word.
    pairs: [[[i16; 2]; 4]; 4],
    last: Quad,
}

/// The length of a record that goes on with [`NineTaps`].
pub(super) const WIDE_RECORD: usize = size_of::<Group>() + size_of::<NineTaps>();

impl NineTaps {
    pub(super) fn fill(&mut self, group: &Group, weights: &[[u8; 4]; 9]) {
        let wide = |weight: u8| i16::from(weight.cast_signed());
        self.bias = [group[0].bias, group[1].bias, group[2].bias, group[3].bias];
        for (pairs, [a, b]) in self.pairs.iter_mut().zip(weights.as_chunks().0) {
            let pair = |a, b| [wide(a), wide(b)];
            *pairs = [pair(a[0], b[0]), pair(a[1], b[1]), pair(a[2], b[2]), pair(a[3], b[3])];
        }
        self.last = Native::widen_word(weights[8]);
    }
}

/// Evenly spaced output pixels of a depthwise filter, and some of their channels.
#[derive(Clone, Copy)]
pub(super) struct PixelRun<'a> {
    /// From the first channel under the first pixel's first tap on.
    pub(super) x: &'a Cells,
    /// The bytes from one pixel's window to the next.
    pub(super) x_step: usize,
    pub(super) pixels: usize,
    pub(super) channels: usize,
    pub(super) table: &'a [u8],
    pub(super) record_len: usize,
    pub(super) weights: &'a [u8],
    pub(super) output: Rows<'a>,
    /// Taken off each input, except with [`NineTaps`].
    pub(super) input_zero: i8,
    pub(super) output_zero: i32,
}
