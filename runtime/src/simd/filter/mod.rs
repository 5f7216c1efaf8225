//! Convolutions and fully-connected layers.
//!
//! A task is a patch of output pixels. Its inputs are staged, and then met by each block of weights in turn, straight
//! from the file. Each output is one sum in one order, so neither the patches nor the threads change a result.

mod arithmetic;
mod depthwise;
mod expansion;
mod matmul;
mod patch;
mod product;
mod row;
mod sliding;
mod tiling;
mod weights;
mod winograd;
mod workspace;

use core::ops::Range;

pub(super) use matmul::mat_mul;

use self::arithmetic::{Float, Quantized};
use self::depthwise::Depthwise;
use self::patch::{Patch, Stager};
use self::product::{Product, blocks_at_once};
use self::sliding::{Image, Slide, Slides};
use self::tiling::{Layer, MOST_PIXELS, Place, Tiling};
use self::weights::Weights;
use self::winograd::Winograd;
use self::workspace::{ON_STACK, Workspaces};
use super::epilogue::Epilogue;
use super::isa::{BLOCK_STEP, Isa, LANES, Panel, STEP, enter};
use super::node::{Node, Tensor};
use super::tasks::{part, share};
use crate::Needs;
use crate::format::TensorType;
use crate::format::op::{Activation, Op};

/// Scratch is asked for this many threads. More of them get smaller patches.
const PLANNED_THREADS: usize = 4;
/// A smaller layer makes do with the stack, so that a small model's arena still suits a microcontroller.
const FEWEST_MACS_FOR_SCRATCH: u64 = 3 << 20;
/// Fewer pixels than this do not repay the reading of the weights.
const FEWEST_PIXELS: usize = 48;
const SPLITS_PER_WORKER: usize = 16;

pub(super) fn needs(op: &Op<'_>, x: &TensorType, weights: &TensorType, output: &TensorType) -> Option<Needs> {
    let layer = Layer::new(op, x, weights, output)?;
    // The most that any instruction set needs: some stage every 8-bit input, and double its size.
    let is_prepared = layer.size == 1 && !layer.is_depthwise;
    let ideal = Tiling::ideal(&layer, layer.staging(!is_prepared), if is_prepared { 2 } else { 1 });
    let scratch = |tiling: Tiling, threads: usize| match tiling.workspace_len(&layer) {
        ..=ON_STACK => Some(0),
        len => u32::try_from(len.checked_mul(threads)? + BLOCK_STEP).ok(),
    };
    let least_scratch = scratch(ideal.shrunk_until(&layer, |_| false), 1)?;
    let is_small = op.macs(weights, output) < FEWEST_MACS_FOR_SCRATCH;
    let winograd = Winograd::new(&layer).filter(|_| !(is_small && layer.size == 1));
    let for_winograd = winograd.map_or(0, |winograd| winograd.scratch_len(PLANNED_THREADS) as u32);
    let direct = if is_small && least_scratch == 0 { 0 } else { scratch(ideal, PLANNED_THREADS)? };
    Some(Needs { packing: layer.packing(), adds_pairs: false, least_scratch, ideal_scratch: direct.max(for_winograd) })
}

/// Gives how many of the nodes that follow it has run too.
pub(super) fn float<V: Isa>(v: V, node: &Node<'_>) -> Option<usize> {
    let (arithmetic, activation) = Float::new(node)?;
    expansion::run(v, node, arithmetic, activation).map(|()| 1).or_else(|| {
        Job::lend(v, node, activation, &|job| winograd::float(v, job, arithmetic).or_else(|| job.run(v, arithmetic)))
    })
}

/// The same. `products` serves the filter, and `v` what follows it.
pub(super) fn quantized<V: Isa>(v: impl Isa, products: V, node: &Node<'_>) -> Option<usize> {
    let arithmetic = Quantized::new(v, node)?;
    Job::lend(v, node, Activation::NONE, &|job| {
        #[cfg(target_arch = "x86_64")]
        if winograd::quantized(products, job, arithmetic).is_some() {
            return Some(());
        }
        job.run(products, arithmetic)
    })
}

/// A filter that is about to run.
#[derive(Clone, Copy)]
struct Job<'j, 'n> {
    node: &'j Node<'n>,
    x: &'j Tensor<'j>,
    layer: &'j Layer,
    weights: Weights<'j>,
    is_trailing: bool,
    epilogue: &'j Epilogue<'j>,
}

impl Job<'_, '_> {
    fn lend<V: Isa>(
        v: V,
        node: &Node<'_>,
        activation: Activation,
        run: &dyn Fn(&Job<'_, '_>) -> Option<()>,
    ) -> Option<usize> {
        let (x, weights) = (node.input(0)?, node.operand(1)?);
        let layer = Layer::new(&node.op, &x.operand.ty, &weights.ty, &node.output.operand.ty)?;
        let (weights, is_trailing) = (Weights::new(&weights, &layer)?, node.overwrites(&x));
        Epilogue::lend(v, node, &x, activation, &|epilogue| {
            run(&Job { node, x: &x, layer: &layer, weights, is_trailing, epilogue })
        })
    }

    /// The byte that fills the padding.
    fn padding(&self) -> u8 {
        self.x.operand.zero_point() as u8
    }

    fn run<V: Isa, A: Slides<V>>(&self, v: V, arithmetic: A) -> Option<()> {
        let Self { node, x, layer, .. } = *self;
        let slides = layer.slides() && arithmetic.weight_zero_point() == 0;
        if layer.is_row && (!self.is_trailing || layer.channels <= LANES) {
            row::run(v, self, arithmetic);
            return Some(());
        }
        if slides && sliding::in_place(v, self, arithmetic).is_some() {
            return Some(());
        }
        let growth = A::GROWTH.filter(|_| !layer.is_depthwise);
        let may_read_in_place = growth.is_none() && !self.is_trailing && layer.has_whole_vectors();
        let Schedule { tiling, workers, splits } =
            Schedule::new(node, layer, growth, self.is_trailing, V::MOST_BLOCKS * LANES)?;
        let stager = Stager { layer, tiling, x: *x, output: node.output, padding: self.padding(), may_read_in_place };
        let (weights, epilogue) = (self.weights, self.epilogue);
        let filter = Filter { v, arithmetic, stager, weights, epilogue, splits, slides, is_prepared: growth.is_some() };
        let workspaces = Workspaces::new(node).shared(workers);
        share(workers, tiling.count(layer) * splits, &|worker, tasks| {
            let mut staged = Staged { number: usize::MAX, patch: Patch::EMPTY, offsets: None };
            // SAFETY: `share` gives each worker its own number and tasks, and the schedule fits the workspaces.
            unsafe {
                workspaces.lend(worker, tiling.workspace_len(layer), &mut |workspace| {
                    for task in &mut *tasks {
                        filter.task(task, workspace, &mut staged);
                    }
                });
            }
        });
        Some(())
    }
}

/// How a layer is cut into tasks.
struct Schedule {
    tiling: Tiling,
    workers: usize,
    /// The tasks that share the output channels of each patch.
    splits: usize,
}

impl Schedule {
    /// `None` if not even one window fits in the workspace. A tile of the products has `tile` channels.
    fn new(node: &Node<'_>, layer: &Layer, growth: Option<usize>, is_trailing: bool, tile: usize) -> Option<Self> {
        let mut tiling = Tiling::ideal(layer, layer.staging(growth.is_none() && !is_trailing), growth.unwrap_or(1));
        let steps = if layer.is_depthwise { 2 * layer.taps() } else { layer.steps() };
        // Few pixels still have to wait for their weights.
        let mut workers = node.workers(layer.pixels().max(4) * layer.channels.div_ceil(LANES) * (steps + 8));
        if is_trailing {
            (workers, tiling.lines) = (1, 1);
        }
        let fitted = |workers| {
            let room = Workspaces::new(node).shared(workers).room();
            let fits = |tiling: &Tiling| tiling.workspace_len(layer) <= room;
            Some(tiling.shrunk_until(layer, fits)).filter(fits).map(|tiling| (tiling, workers))
        };
        // What one thread declines, all do, or their number would change a result.
        let alone = fitted(1)?;
        let (mut tiling, workers) = Some(workers).filter(|&workers| workers > 1).and_then(fitted).unwrap_or(alone);
        let mut splits = 1;
        if workers > 1 {
            // Threads part by channels where the weights outweigh the inputs. The others wait for the last task, so
            // those are short, and a thread stages a patch only once for all its splits.
            if !layer.is_depthwise && layer.part()[1] > tiling.pixels() / 2 {
                splits =
                    (SPLITS_PER_WORKER * workers).div_ceil(tiling.count(layer)).min(layer.part()[1].div_ceil(tile));
            }
            tiling = tiling.shrunk_until(layer, |tiling| {
                tiling.count(layer) * splits >= 4 * workers || tiling.pixels() < 2 * FEWEST_PIXELS
            });
        }
        Some(Self { tiling, workers, splits })
    }
}

/// The patch that a thread's workspace holds.
struct Staged {
    number: usize,
    patch: Patch,
    offsets: Option<[i32; MOST_PIXELS + Patch::SPARE]>,
}

struct Filter<'f, V, A> {
    v: V,
    arithmetic: A,
    stager: Stager<'f>,
    weights: Weights<'f>,
    epilogue: &'f Epilogue<'f>,
    splits: usize,
    slides: bool,
    is_prepared: bool,
}

impl<V: Isa, A: Slides<V>> Filter<'_, V, A> {
    /// # Safety
    /// No other thread may have this task, and the workspace must have the tiling's `workspace_len`.
    unsafe fn task(&self, task: usize, workspace: &mut [u8], held: &mut Staged) {
        let (v, Stager { layer, tiling, output, .. }) = (self.v, &self.stager);
        let (staged, room) = workspace.split_at_mut(tiling.staged_len(layer));
        let (number, staged) = (task / self.splits, staged.as_mut_ptr());
        let place @ &Place { image, ref lines, ref columns, part } = &tiling.place(layer, number);
        let (first, channels) = self.channels(part, task % self.splits);
        // SAFETY: the tiling sized the workspace for this patch, `Weights::new` checked that each block is there, and
        // the channels of these pixels are this task's alone.
        unsafe {
            if core::mem::replace(&mut held.number, number) != number {
                self.stage(place, staged, held);
            }
            let (arithmetic, patch) = (self.arithmetic, &held.patch);
            let offsets = held.offsets.as_ref().map_or(&[][..], |all| all);
            let mut block = channels.start / LANES * LANES;
            while block < channels.end {
                let weights = enter!(v, self.weights.block(block, room));
                let left = if layer.has_short_weights || layer.is_depthwise {
                    1
                } else {
                    (channels.end - block).div_ceil(LANES)
                };
                let blocks = blocks_at_once::<V>(left);
                let (offset, rest) = (block.wrapping_sub(first).wrapping_mul(layer.size), block..channels.end);
                if self.slides {
                    let start = patch.sources[0].add(offset);
                    let x = Image { start, steps: patch.tap_steps, corner: [0; 2], size: [usize::MAX; 2], padding: 0 };
                    let (to, size) = (patch.targets[0], [lines.len(), columns.len()]);
                    let to_steps = [layer.columns.outputs * output.pitch, output.pitch];
                    arithmetic.slide(v, layer, &Slide { x, weights, to, to_steps, size, block, channels: rest });
                } else if layer.is_depthwise {
                    let taps = [layer.lines.taps, layer.columns.taps];
                    enter!(v, Depthwise { arithmetic, patch, taps, weights, offset, channels: rest }.run(v));
                } else {
                    let weights = Panel { start: weights, step: BLOCK_STEP, block: layer.block_len() };
                    Product { arithmetic, patch, first_input: 0, offsets, weights, block, channels: channels.clone() }
                        .run(v, blocks);
                }
                block += blocks * LANES;
            }
            let (width, first_line) = (layer.columns.outputs, image * layer.lines.outputs + lines.start);
            self.epilogue.apply(first_line * width + columns.start, [lines.len(), columns.len()], width, &channels);
        }
    }

    /// # Safety
    /// As for [`Stager::stage`].
    unsafe fn stage(&self, place: &Place, staged: *mut u8, Staged { patch, offsets, .. }: &mut Staged) {
        let (v, Stager { layer, tiling, .. }) = (self.v, &self.stager);
        // SAFETY: the caller's promise, and the room counts the growth.
        unsafe {
            let len = self.stager.stage(v.plain(), place, staged, patch);
            if self.arithmetic.weight_zero_point() != 0 && !layer.is_depthwise {
                *offsets = Some(self.offsets(patch, staged));
            }
            if self.is_prepared {
                // Backwards, since inputs may grow.
                enter!(v, {
                    for at in (0..len.div_ceil(BLOCK_STEP)).rev().map(|vector| vector * BLOCK_STEP) {
                        v.prepare(staged.add(at), staged.add(at * tiling.growth));
                    }
                });
            }
        }
    }

    /// The first output channel of a part, and those of one of its splits, which are whole tiles as far as can be.
    fn channels(&self, number: usize, split: usize) -> (usize, Range<usize>) {
        let (layer, tile) = (self.stager.layer, V::MOST_BLOCKS * LANES);
        let [_, width] = layer.part();
        let (first, end) = (number * width, layer.channels.min((number + 1) * width));
        let tiles = part((end - first).div_ceil(tile), self.splits, split);
        (first, first + tiles.start * tile..end.min(first + tiles.end * tile))
    }

    /// The weights' zero point times the total of each window.
    ///
    /// # Safety
    /// The patch must be staged at `staged`, and not yet prepared.
    unsafe fn offsets(&self, patch: &Patch, staged: *const u8) -> [i32; MOST_PIXELS + Patch::SPARE] {
        let ([runs, steps], tiling) = (patch.runs, self.stager.tiling);
        let mut offsets = [0; MOST_PIXELS + Patch::SPARE];
        // SAFETY: each run is one of the patch's, moved back to where it lies before it grows.
        enter!(self.v, unsafe {
            for (offset, &source) in offsets.iter_mut().zip(&patch.sources).take(patch.pixels + Patch::SPARE) {
                let source = match tiling.growth {
                    1 => source,
                    _ => staged.add(source.offset_from_unsigned(staged) / tiling.growth),
                };
                let mut total = 0i32;
                for run in 0..runs {
                    let start = source.add(run * patch.tap_steps[0] / tiling.growth).cast::<i8>();
                    for &x in core::slice::from_raw_parts(start, steps * STEP) {
                        total = total.wrapping_add(x.into());
                    }
                }
                *offset = total.wrapping_mul(self.arithmetic.weight_zero_point().into());
            }
        });
        offsets
    }
}
