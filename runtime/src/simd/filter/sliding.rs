//! Depthwise 3x3 layers. The window slides along a band of lines, so that each column of inputs is read once.

use core::mem::zeroed;
use core::ops::Range;

use super::Job;
use super::arithmetic::{Untiled, bytes_of};
use super::product::write;
use super::weights::Weights;
use crate::simd::isa::{BLOCK_STEP, Isa, LANES, STEP, enter, load, store};
use crate::simd::tasks::{part, share};

/// A block's weights are set up for at least this many pixels, if there are so many.
const FEWEST_PIXELS: usize = 96;
/// The bytes of half a vector of floats.
const HALF: usize = BLOCK_STEP / 2;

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
pub(super) struct Slide<A> {
    pub(super) arithmetic: A,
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

/// Runs a layer on its inputs where they lie. `None` if it would overwrite them, or read past them.
pub(super) fn in_place<V: Isa, A: Untiled<V>>(v: V, job: &Job<'_, '_>, arithmetic: A) -> Option<()> {
    let Job { node, x, layer, weights, epilogue, .. } = *job;
    if job.is_trailing || layer.channels < LANES {
        return None;
    }
    let (down, across, blocks, output, padding) =
        (&layer.lines, &layer.columns, layer.channels.div_ceil(LANES), node.output, job.padding());
    let workers = node.workers(layer.pixels() * blocks * 16);
    // Threads share out channels where the layers around this one are likely to.
    let splits = if layer.channels > layer.pixels() / 2 { blocks.min(workers * workers) } else { 1 };
    let height = FEWEST_PIXELS.div_ceil(across.outputs).next_multiple_of(2);
    let bands = down.outputs.div_ceil(height);
    share(workers, splits * layer.images * bands, &|_, tasks| {
        let mut rooms = [[0; 9 * BLOCK_STEP]; 3];
        for task in tasks {
            let (blocks, image) = (part(blocks, splits, task / bands / layer.images), task / bands % layer.images);
            let (line, channels) =
                (task % bands * height, blocks.start * LANES..layer.channels.min(blocks.end * LANES));
            let first = (image * down.outputs + line) * across.outputs;
            let size = [height.min(down.outputs - line), across.outputs];
            // SAFETY: each block is a whole vector of each pixel, `Weights::new` checked that its weights are there,
            // and these outputs are this task's alone.
            unsafe {
                for wanted in channels.clone().step_by(LANES) {
                    // A last block that is not whole moves back, so that it reads nothing past a pixel.
                    let block = wanted.min(layer.channels - LANES);
                    let x = Image {
                        start: x.row(image * down.inputs * across.inputs).add(block * layer.size),
                        steps: [across.inputs * x.pitch, x.pitch],
                        corner: [down.input(line, 0), across.input(0, 0)],
                        size: [down.inputs, across.inputs],
                        padding,
                    };
                    let (to, to_steps) = (output.row(first), [across.outputs * output.pitch, output.pitch]);
                    let weights = window_weights(weights, block, layer.size, &mut rooms);
                    // It writes the channels before those again, unless they are a half that it can leave out.
                    let channels = if has_halves::<V, A>(down.stride) && wanted - block == LANES / 2 {
                        wanted..channels.end
                    } else {
                        channels.clone()
                    };
                    Slide { arithmetic, x, weights, to, to_steps, size, block, channels }.run(v, down.stride);
                }
                epilogue.apply(first, size, across.outputs, &channels);
            }
        }
    });
    Some(())
}

/// Whether there is a kernel for half a block.
#[inline(always)]
fn has_halves<V: Isa, A: Untiled<V>>(stride: usize) -> bool {
    V::HAS_HALF_TILES && A::IS_FLOAT && stride == 1
}

/// A vector for each tap, of the sixteen channels from `first` on, which may be in two stored blocks.
///
/// # Safety
/// The layer must have those channels, of `size` bytes each.
unsafe fn window_weights(
    weights: Weights<'_>,
    first: usize,
    size: usize,
    rooms: &mut [[u8; 9 * BLOCK_STEP]; 3],
) -> *const u8 {
    let ([room, next_room, joined], vector, skipped) = (rooms, LANES * size, first % LANES * size);
    let block = weights.block(first, room);
    if skipped == 0 {
        return block;
    }
    let (next, joined) = (weights.block(first + LANES, next_room), joined.as_mut_ptr());
    for tap in (0..9).map(|tap| tap * vector) {
        // SAFETY: each block has a vector for each tap, and so has the room.
        unsafe {
            joined.add(tap).copy_from(block.add(tap + skipped), vector - skipped);
            joined.add(tap + vector - skipped).copy_from(next.add(tap), skipped);
        }
    }
    joined
}

impl<A> Slide<A> {
    /// # Safety
    /// A whole vector must be readable for each tap, of the weights and of each pixel on the image that a window
    /// covers. The channels must be writable, and apart from the image. The stride is 1 or 2.
    pub(super) unsafe fn run<V: Isa>(&self, v: V, stride: usize)
    where
        A: Untiled<V>,
    {
        // SAFETY: the caller's promise.
        unsafe {
            let wanted = bytes_of::<A::Vector>(self.block, &self.channels);
            if has_halves::<V, A>(stride) && wanted == (0..HALF) {
                enter!(v, self.bands::<V, 1, 1>(v, Some(0)));
            } else if has_halves::<V, A>(stride) && wanted == (HALF..BLOCK_STEP) {
                enter!(v, self.bands::<V, 1, 1>(v, Some(HALF)));
            } else if stride == 2 {
                enter!(v, self.bands::<V, 2, 1>(v, None));
            } else if const { A::HAS_ROOM_FOR_TWO_LINES } {
                enter!(v, self.bands::<V, 1, 2>(v, None));
            } else {
                enter!(v, self.bands::<V, 1, 1>(v, None));
            }
        }
    }

    /// A band is `LINES` lines of outputs. Two take four lines of inputs, at a stride of one.
    /// With `half`, it writes only the half vector that starts there, and the compiler leaves out the work for the other.
    ///
    /// # Safety
    /// As for [`run`](Self::run).
    #[inline(always)]
    unsafe fn bands<V: Isa, const STRIDE: usize, const LINES: usize>(&self, v: V, half: Option<usize>)
    where
        A: Untiled<V>,
    {
        let Self { arithmetic, x, weights, to, to_steps: [to_line_step, to_step], size: [lines, columns], .. } = *self;
        let (channels, block, padding) = (self.channels.clone(), self.block, [x.padding; BLOCK_STEP]);
        // SAFETY: the caller's promise. The padding is as large as any vector, and zeros are one.
        unsafe {
            let (weights, zeros): ([[A::Vector; 3]; 3], _) = (load(weights), zeroed());
            let (mut bias, ending) = (arithmetic.bias(v, block), arithmetic.ending(v, block));
            let outside = A::column(v, [load(padding.as_ptr()); 4]);
            let mut taps = [[outside; LINES]; 3];
            for (taps, ((&a, b), c)) in taps.iter_mut().zip(weights[0].iter().zip(weights[1]).zip(weights[2])) {
                for (taps, vectors) in taps.iter_mut().zip([[a, b, c, zeros], [zeros, a, b, c]]) {
                    *taps = A::column(v, vectors);
                }
                bias = A::corrected_for_column(v, bias, A::column(v, [a, b, c, zeros]));
            }
            macro_rules! add {
                ($sums:expr, $column:expr, $tap:literal) => {{
                    let (mut sums, column) = ($sums, $column);
                    for (line, (sum, &taps)) in sums.iter_mut().zip(&taps[$tap]).enumerate() {
                        *sum = A::multiply_add_column(v, line, column, taps, *sum);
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
                            true => A::column(v, [load(a), load(b), load(c), if LINES == 2 { load(d) } else { zeros }]),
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
                    let outputs = arithmetic.finish(v, sums, &ending);
                    match half {
                        Some(start) => {
                            let wanted: [u8; HALF] = load(outputs.as_ptr().cast::<u8>().add(start));
                            store(targets[0].add(block * STEP + start), wanted);
                        }
                        None => write(v, &outputs, &targets, block, &channels),
                    }
                    targets.iter_mut().for_each(|target| *target = target.wrapping_add(to_step));
                }
            }
        }
    }
}
