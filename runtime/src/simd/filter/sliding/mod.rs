//! Depthwise 3x3 layers, and 5x5 ones of floats. The window slides along a line, so that each column of inputs is read once.

mod bytes;
mod floats;

use core::ops::Range;

use super::Job;
use super::arithmetic::Untiled;
use super::tiling::Layer;
use super::weights::Weights;
use crate::simd::isa::{BLOCK_STEP, Isa, LANES};
use crate::simd::tasks::{part, share};

/// A block's weights are set up for at least this many pixels, if there are so many.
const FEWEST_PIXELS: usize = 96;
/// The bytes of the largest block of weights.
pub(super) const MOST_BLOCK_LEN: usize = 25 * BLOCK_STEP;

/// One block of channels of an image.
#[derive(Clone, Copy)]
pub(super) struct Image {
    pub(super) start: *const u8,
    /// The bytes from a pixel to the one below it, and to the next.
    pub(super) steps: [usize; 2],
    /// The line and the column of the first window's first tap. Before the image, they wrap.
    pub(super) corner: [usize; 2],
    /// Its lines and columns.
    pub(super) size: [usize; 2],
    /// Each byte of padding.
    pub(super) padding: u8,
}

/// One block of channels of a rectangle of outputs.
pub(super) struct Slide {
    pub(super) x: Image,
    /// A vector for each tap, with no zero point.
    pub(super) weights: *const u8,
    /// The first pixel's channel zero.
    pub(super) to: *mut u8,
    pub(super) to_steps: [usize; 2],
    /// Its lines and columns.
    pub(super) size: [usize; 2],
    /// The block's first channel, and the channels to write.
    pub(super) block: usize,
    pub(super) channels: Range<usize>,
}

/// An arithmetic that has a kernel for the layers that [slide](Layer::slides).
pub(super) trait Slides<V: Isa>: Untiled<V> {
    /// The kernel reads and writes whole pieces of this many channels.
    const PIECE: usize;

    /// # Safety
    /// Each piece of the block that has one of the channels must be readable, for each tap of the weights and for each
    /// pixel on the image that a window covers. The channels must be writable, and apart from the image.
    unsafe fn slide(&self, v: V, layer: &Layer, slide: &Slide);
}

/// Runs a layer on its inputs where they lie. `None` if it would overwrite them, or read past them.
pub(super) fn in_place<V: Isa, A: Slides<V>>(v: V, job: &Job<'_, '_>, arithmetic: A) -> Option<()> {
    let Job { node, x, layer, weights, epilogue, .. } = *job;
    if job.is_trailing || (layer.channels < LANES && layer.channels != A::PIECE) {
        return None;
    }
    let (down, across, blocks, output, padding) =
        (&layer.lines, &layer.columns, layer.channels.div_ceil(LANES), node.output, job.padding());
    let workers = node.workers(layer.pixels() * blocks * (layer.taps() + 7));
    // Threads share out channels where the layers around this one are likely to.
    let splits = if layer.channels > layer.pixels() / 2 { blocks.min(workers * workers) } else { 1 };
    let height = FEWEST_PIXELS.div_ceil(across.outputs).next_multiple_of(2);
    let bands = down.outputs.div_ceil(height);
    share(workers, splits * layer.images * bands, &|_, tasks| {
        let mut rooms = [[0; MOST_BLOCK_LEN]; 3];
        for task in tasks {
            let (blocks, image) = (part(blocks, splits, task / bands / layer.images), task / bands % layer.images);
            let (line, channels) =
                (task % bands * height, blocks.start * LANES..layer.channels.min(blocks.end * LANES));
            let first = (image * down.outputs + line) * across.outputs;
            let size = [height.min(down.outputs - line), across.outputs];
            // SAFETY: each piece of a block is whole in each pixel, `Weights::new` checked that its weights are there,
            // and these outputs are this task's alone.
            unsafe {
                for wanted in channels.clone().step_by(LANES) {
                    // A last block that is not whole moves back, so that it reads nothing past a pixel.
                    let block = wanted.min(layer.channels.saturating_sub(LANES));
                    let x = Image {
                        start: x.row(image * down.inputs * across.inputs).add(block * layer.size),
                        steps: [across.inputs * x.pitch, x.pitch],
                        corner: [down.input(line, 0), across.input(0, 0)],
                        size: [down.inputs, across.inputs],
                        padding,
                    };
                    let (to, to_steps) = (output.row(first), [across.outputs * output.pitch, output.pitch]);
                    let weights = window_weights(weights, block, layer, &mut rooms);
                    // It writes again those before the wanted channels that share a piece with them.
                    let channels = channels.start.max(wanted - (wanted - block) % A::PIECE)..channels.end;
                    arithmetic.slide(v, layer, &Slide { x, weights, to, to_steps, size, block, channels });
                }
                epilogue.apply(first, size, across.outputs, &channels);
            }
        }
    });
    Some(())
}

/// A vector for each tap, of the sixteen channels from `first` on, which may be in two stored blocks.
///
/// # Safety
/// The layer must have those channels.
unsafe fn window_weights(
    weights: Weights<'_>,
    first: usize,
    layer: &Layer,
    rooms: &mut [[u8; MOST_BLOCK_LEN]; 3],
) -> *const u8 {
    let ([room, next_room, joined], vector, skipped) = (rooms, LANES * layer.size, first % LANES * layer.size);
    let block = weights.block(first, room);
    if skipped == 0 {
        return block;
    }
    let (next, joined) = (weights.block(first + LANES, next_room), joined.as_mut_ptr());
    for tap in (0..layer.taps()).map(|tap| tap * vector) {
        // SAFETY: each block has a vector for each tap, and so has the room.
        unsafe {
            joined.add(tap).copy_from(block.add(tap + skipped), vector - skipped);
            joined.add(tap + vector - skipped).copy_from(next.add(tap), skipped);
        }
    }
    joined
}
