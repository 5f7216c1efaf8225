//! Filters each channel of a staged patch on its own, a block of channels at a time, for any window.

use core::ops::Range;

use super::arithmetic::Untiled;
use super::patch::Patch;
use super::product::write;
use crate::simd::isa::{Isa, load};

/// The pixels whose sums grow side by side, which hides the delay of each addition.
const ROWS: usize = 4;

/// One block of channels of a patch.
pub(super) struct Depthwise<'p, A> {
    pub(super) arithmetic: A,
    pub(super) patch: &'p Patch,
    pub(super) taps: [usize; 2],
    /// A vector for each tap.
    pub(super) weights: *const u8,
    /// Where the block starts in each staged pixel.
    pub(super) offset: usize,
    /// They start with the block's first.
    pub(super) channels: Range<usize>,
}

impl<A> Depthwise<'_, A> {
    /// # Safety
    /// A whole vector must be readable for each tap, of the weights and of each window, and the channels writable.
    #[inline(always)]
    pub(super) unsafe fn run<V: Isa>(&self, v: V)
    where
        A: Untiled<V>,
    {
        let Self { arithmetic, patch, weights, offset, taps: [tap_lines, tap_columns], .. } = *self;
        let (channels, [line_step, column_step]) = (self.channels.clone(), patch.tap_steps);
        let (bias, ending) = (arithmetic.bias(v, channels.start), arithmetic.ending(v, channels.start));
        for tile in 0..patch.pixels.div_ceil(ROWS) {
            let mut sums = [bias; ROWS];
            // SAFETY: the caller's promise.
            unsafe {
                let (sources, targets) = patch.tile::<ROWS>(tile * ROWS);
                for line in 0..tap_lines {
                    for column in 0..tap_columns {
                        let tap = weights.add((line * tap_columns + column) * size_of::<A::Vector>());
                        let (tap, at) =
                            (arithmetic.tap(v, load(tap)), offset + line * line_step + column * column_step);
                        for (sum, source) in sums.iter_mut().zip(sources) {
                            *sum = A::multiply_add(v, load(source.add(at)), tap, *sum);
                        }
                    }
                }
                write(v, &arithmetic.finish(v, sums, &ending), targets, channels.start, &channels);
            }
        }
    }
}
