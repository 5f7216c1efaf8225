//! The innermost loops, which are all that differs between instruction sets.
//!
//! Each takes slices, checks that its whole job lies within them, and gives `None` if it does not.

#[cfg(dsp)]
mod dsp;
#[cfg(not(dsp))]
mod portable;

use core::ops::Range;

#[cfg(dsp)]
pub(super) use dsp::Dsp as Native;
#[cfg(not(dsp))]
pub(super) use portable::Portable as Native;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use super::memory::{Cells, Rows};
use super::scale::{Channel, Scale};

pub(super) trait Inner {
    /// Copies runs of bytes into all the lanes of a tile.
    fn widen(widening: &Widening<'_>, tile: &mut [Step]) -> Option<()>;

    /// Writes the results of a whole tile.
    fn multiply_tile(product: &TileProduct<'_>) -> Option<()>;

    /// Adds one step of one lane to the sums of two channels.
    fn multiply_step(sums: [i32; 2], weights: [u8; 4], x: [i16; 2]) -> [i32; 2];

    fn widen_word(word: [u8; 4]) -> Quad;

    /// Writes the results of as many groups of four channels as have a bias.
    fn multiply_vector(
        product: &VectorProduct<'_>,
        bias: &[[[u8; 4]; 4]],
        scale: Scale,
        zero_point: i32,
        output: &Cells,
    ) -> Option<()>;

    /// Adds to the sums of some groups of four channels.
    fn sum_vector(product: &VectorProduct<'_>, sums: &mut [[i32; 4]]) -> Option<()>;

    /// Filters a run with the listed taps, less `input_zero`. Each group's weights lie `group_len` after the last's.
    /// It reads whole words of channels, and writes only those that exist.
    fn depthwise(
        run: &PixelRun<'_>,
        taps: &TapList<'_>,
        weights: &[u8],
        group_len: usize,
        input_zero: i8,
    ) -> Option<()>;

    /// Like [`depthwise`](Self::depthwise), where each record goes on with [`NineTaps`].
    /// `steps` are the bytes between the taps, down and across.
    fn depthwise_3x3(run: &PixelRun<'_>, steps: [usize; 2]) -> Option<()>;

    /// The larger of each pair of `i8`.
    fn max(a: [u8; 4], b: [u8; 4]) -> [u8; 4];

    /// The smaller of each pair of `i8`.
    fn min(a: [u8; 4], b: [u8; 4]) -> [u8; 4];
}

/// The pixels of a tile.
pub(super) const LANES: usize = 4;

/// Two consecutive inputs of each pixel of a tile. A lane's inputs are numbered by *slot*, two to a step.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C, align(4))]
pub(super) struct Step(pub(super) [[i16; 2]; LANES]);

impl Step {
    #[inline(always)]
    pub(super) fn slot(tile: &mut [Self], lane: usize, slot: usize) -> Option<&mut i16> {
        tile.get_mut(slot / 2)?.0.get_mut(lane)?.get_mut(slot % 2)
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
}

pub(super) struct TileProduct<'a> {
    /// At an odd depth, its first step holds one input and a zero.
    pub(super) tile: &'a [Step],
    /// At least two.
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

pub(super) struct VectorProduct<'a> {
    pub(super) x: &'a [Quad],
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

/// Consecutive output pixels of a depthwise filter, and some of their channels.
pub(super) struct PixelRun<'a> {
    /// From the first channel under the first pixel's first tap on.
    pub(super) x: &'a Cells,
    /// The bytes from one pixel's window to the next.
    pub(super) x_step: usize,
    pub(super) pixels: usize,
    pub(super) channels: usize,
    pub(super) table: &'a [u8],
    pub(super) record_len: usize,
    pub(super) output: Rows<'a>,
    pub(super) output_zero: i32,
}

/// The offsets of one tap's inputs and of its weights.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(super) struct Tap {
    pub(super) x: u32,
    pub(super) weight: u32,
}

/// A rectangle of taps. No offset in it is larger than the last tap's.
pub(super) struct TapList<'a> {
    room: &'a mut [Tap],
    len: usize,
}

impl<'a> TapList<'a> {
    pub(super) fn new(room: &'a mut [Tap]) -> Self {
        Self { room, len: 0 }
    }

    /// Lists some taps of a filter that is `width` wide. Inputs are `steps` apart, and counted from the first's.
    #[inline(never)]
    pub(super) fn set(
        &mut self,
        lines: Range<usize>,
        columns: Range<usize>,
        steps: [usize; 2],
        width: usize,
    ) -> Option<()> {
        self.len = 0;
        if lines.is_empty() || columns.is_empty() {
            return Some(());
        }
        // With these two in range, no offset below wraps.
        let fits = |a: usize, b: usize, c: usize, d: usize| {
            u32::try_from(a.checked_mul(b)?.checked_add(c.checked_mul(d)?)?).ok()
        };
        fits(lines.len() - 1, steps[0], columns.len() - 1, steps[1])?;
        fits(lines.end, width.checked_mul(4)?, columns.end, 4)?;

        let (mut room, mut line_start) = (&mut *self.room, 0u32);
        for line in lines.clone() {
            let (taps, rest) = room.split_at_mut_checked(columns.len())?;
            let mut next = Tap { x: line_start, weight: 4 * (line * width + columns.start) as u32 };
            for tap in taps {
                *tap = next;
                next = Tap { x: next.x.wrapping_add(steps[1] as u32), weight: next.weight + 4 };
            }
            (room, line_start) = (rest, line_start.wrapping_add(steps[0] as u32));
        }
        self.len = lines.len() * columns.len();
        Some(())
    }

    #[inline(always)]
    pub(super) fn as_slice(&self) -> &[Tap] {
        self.room.get(..self.len).unwrap_or_default()
    }
}
