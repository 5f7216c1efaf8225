//! A float 1x1 layer that widens an image, run together with the depthwise layer that alone reads it.
//!
//! The wide image between them is larger than a core's caches. So a few channels of a band of it are made, and filtered
//! at once. It is never written whole, and its place in the arena serves as the workspace.

use core::ops::Range;

use super::Job;
use super::arithmetic::Float;
use super::patch::Patch;
use super::product::Product;
use super::sliding::{Image, MOST_BLOCK_LEN, Slide, Slides};
use super::tiling::{Layer, MOST_PIXELS, evenly, reach};
use super::weights::Weights;
use super::workspace::Workspaces;
use crate::format::op::Activation;
use crate::simd::activation::activate;
use crate::simd::epilogue::Epilogue;
use crate::simd::isa::{BLOCK_STEP, Isa, LANES, Panel, STEP, enter};
use crate::simd::node::{Address, Node, Tensor};
use crate::simd::plane::Plane;
use crate::simd::tasks::{share, share_stretches};

/// A band stays in the second cache, beside its inputs and outputs. Where two bands meet, lines are made twice.
const MOST_BAND_BYTES: usize = 128 << 10;
const FEWEST_BAND_LINES: usize = 8;

/// Runs the node and the next, or writes nothing and gives `None`.
pub(super) fn run<V: Isa>(v: V, node: &Node<'_>, arithmetic: Float<'_>, activation: Activation) -> Option<()> {
    node.op.window().filter(|&window| *window == Default::default())?;
    node.lend_next_filter(|next| {
        let (x, weights, wide) = (node.input(0)?, node.operand(1)?, &node.output);
        let layer = &Layer::new(&node.op, &x.operand.ty, &weights.ty, &wide.operand.ty)?;
        let widens = layer.is_pointwise && !layer.is_row && layer.channels >= 2 * layer.inputs.max(LANES);
        (widens && x.is_dense() && wide.is_dense() && !node.overwrites(&x)).then_some(())?;
        let pointwise = Part { layer, weights: Weights::new(&weights, layer)?, arithmetic };
        let (arithmetic, rest) = Float::new(next)?;
        Job::lend(v, next, rest, &|&Job { layer, weights, is_trailing, epilogue, .. }| {
            (layer.slides() && !is_trailing).then_some(())?;
            let depthwise = Part { layer, weights, arithmetic };
            let pair = Pair { v, x: x.start, pointwise, activation, depthwise, epilogue, output: next.output };
            // The plan may have given the input's place to the output.
            pair.run(node, if next.overwrites(&x) { x.rows * x.pitch } else { 0 })
        })
    })
    .map(drop)
}

#[derive(Clone, Copy)]
struct Part<'p> {
    layer: &'p Layer,
    weights: Weights<'p>,
    arithmetic: Float<'p>,
}

struct Pair<'p, V> {
    v: V,
    x: Address,
    pointwise: Part<'p>,
    /// What the pointwise arithmetic leaves to be applied.
    activation: Activation,
    depthwise: Part<'p>,
    epilogue: &'p Epilogue<'p>,
    output: Tensor<'p>,
}

impl<V: Isa> Pair<'_, V> {
    /// The channels of a task, and their bytes in each pixel of a band.
    const WIDTH: usize = V::MOST_BLOCKS * LANES;
    const PITCH: usize = Self::WIDTH * STEP;

    /// First moves `moved` bytes of input out of the output's way. `None` if there is too little room.
    fn run(mut self, node: &Node<'_>, moved: usize) -> Option<()> {
        let Layer { images, lines: down, columns: across, channels, .. } = self.depthwise.layer;
        let most_lines = MOST_BAND_BYTES / (across.inputs * Self::PITCH * down.stride);
        let height = evenly(down.outputs, most_lines.max(FEWEST_BAND_LINES)).next_multiple_of(2);
        let band_len = reach(down, height).min(down.inputs) * across.inputs * Self::PITCH;
        let workspace_len = band_len + (self.pointwise.layer.block_len() * V::MOST_BLOCKS).max(MOST_BLOCK_LEN);
        let (bands, slices) = (down.outputs.div_ceil(height), channels.div_ceil(Self::WIDTH));
        let workers =
            node.workers(self.pointwise.layer.pixels() * channels.div_ceil(LANES) * self.pointwise.layer.steps());
        let workers = workers.min(images * bands * slices);
        let (copy, workspaces) = Workspaces::in_output(node).reserve(moved.next_multiple_of(BLOCK_STEP))?;
        (workspaces.len() >= workers * workspace_len).then_some(())?;
        if moved > 0 {
            let x = core::mem::replace(&mut self.x, copy);
            // SAFETY: the copy has been set aside in the wide image, which is apart from the input.
            share_stretches(node.workers(moved / BLOCK_STEP), moved, &|bytes| unsafe {
                copy.at(bytes.start).copy_from_nonoverlapping(x.at(bytes.start), bytes.len());
            });
        }
        let workspaces = workspaces.shared(workers);
        share(workers, images * bands * slices, &|worker, tasks| {
            let mut patch = Patch { runs: [1, self.pointwise.layer.steps()], ..Patch::EMPTY };
            // SAFETY: `share` gives each worker its own number and tasks, and the workspace holds any band.
            unsafe {
                workspaces.lend(worker, workspace_len, &mut |workspace| {
                    let (band, room) = workspace.split_at_mut(band_len);
                    for task in &mut *tasks {
                        let (image, line, first) =
                            (task / slices / bands, task / slices % bands * height, task % slices * Self::WIDTH);
                        let (lines, channels) =
                            (line..down.outputs.min(line + height), first..(first + Self::WIDTH).min(*channels));
                        self.task(image, lines, channels, band.as_mut_ptr(), room, &mut patch);
                    }
                });
            }
        });
        Some(())
    }

    /// # Safety
    /// No other thread may have these outputs. `band` must hold the lines under them, and `room` their weights.
    unsafe fn task(
        &self,
        image: usize,
        lines: Range<usize>,
        channels: Range<usize>,
        band: *mut u8,
        room: &mut [u8],
        patch: &mut Patch,
    ) {
        let Part { layer: layer @ Layer { lines: down, columns: across, .. }, weights, arithmetic } = self.depthwise;
        let top = down.input(lines.start, 0) as isize;
        let [first_line, end] =
            [top, top + reach(down, lines.len()) as isize].map(|line| line.clamp(0, down.inputs as isize) as usize);
        let [first_pixel, last_pixel] = [first_line, end].map(|line| (image * down.inputs + line) * across.inputs);
        let (first, size) = ((image * down.outputs + lines.start) * across.outputs, [lines.len(), across.outputs]);
        // SAFETY: the caller's promise, and `Weights::new` checked that each block is there.
        unsafe {
            self.widen(first_pixel..last_pixel, &channels, band, room, patch);
            for block in channels.clone().step_by(LANES) {
                let x = Image {
                    start: band.add((block - channels.start) * STEP),
                    steps: [across.inputs * Self::PITCH, Self::PITCH],
                    corner: [(top as usize).wrapping_sub(first_line), across.input(0, 0)],
                    size: [end - first_line, across.inputs],
                    padding: 0,
                };
                let (to, to_steps) = (self.output.row(first), [across.outputs * self.output.pitch, self.output.pitch]);
                let (weights, channels) = (weights.block(block, room), block..channels.end);
                arithmetic.slide(self.v, layer, &Slide { x, weights, to, to_steps, size, block, channels });
            }
            self.epilogue.apply(first, size, across.outputs, &channels);
        }
    }

    /// Makes some channels of some pixels of the wide image.
    ///
    /// # Safety
    /// As for [`task`](Self::task).
    unsafe fn widen(
        &self,
        pixels: Range<usize>,
        channels: &Range<usize>,
        band: *mut u8,
        room: &mut [u8],
        patch: &mut Patch,
    ) {
        let (v, block_len, pitch) = (self.v, self.pointwise.layer.block_len(), self.pointwise.layer.inputs * STEP);
        let (arithmetic, blocks) =
            (self.pointwise.arithmetic.starting_at(channels.start), channels.len().div_ceil(LANES));
        let mut start = core::ptr::null();
        for (block, room) in room.chunks_exact_mut(block_len).take(blocks).enumerate().rev() {
            start = enter!(v, self.pointwise.weights.block(channels.start + block * LANES, room));
        }
        let weights = Panel { start, step: BLOCK_STEP, block: block_len };
        for done in (0..pixels.len()).step_by(MOST_PIXELS) {
            let (count, to) = (MOST_PIXELS.min(pixels.len() - done), band.wrapping_add(done * Self::PITCH));
            let from = self.x.at((pixels.start + done) * pitch);
            enter!(v, patch.space_evenly(count, (from, pitch), (to, Self::PITCH)));
            let channels = 0..channels.len();
            // SAFETY: the caller's promise.
            unsafe {
                Product { arithmetic, patch, first_input: 0, offsets: &[], weights, block: 0, channels }.run(v, blocks);
                if !self.activation.is_none() {
                    activate(v, &self.activation, &Plane::in_place(to, count, Self::PITCH, blocks * LANES));
                }
            }
        }
    }
}
