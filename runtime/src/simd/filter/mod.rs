//! Convolutions and fully-connected layers.
//!
//! A task is a patch of output pixels. Its inputs are staged, and then met by each block of weights in turn, straight
//! from the file. Each output is one sum in one order, so neither the patches nor the threads change a result.

mod arithmetic;
mod depthwise;
mod matmul;
mod patch;
mod product;
mod tiling;
mod weights;
mod winograd;
mod workspace;

use core::ops::Range;

pub(super) use matmul::mat_mul;

use self::arithmetic::{Arithmetic, Float, Quantized};
use self::depthwise::Depthwise;
use self::patch::{Patch, Stager};
use self::product::{Product, blocks_at_once};
use self::tiling::{Layer, MOST_PIXELS, Staging, Tiling};
use self::weights::Weights;
use self::winograd::Winograd;
use self::workspace::{ON_STACK, Workspaces};
use super::activation::activate;
use super::isa::{BLOCK_STEP, Isa, LANES, Panel, STEP, enter};
use super::node::{Node, Tensor};
use super::plane::Plane;
use super::tasks::{part, share};
use crate::Needs;
use crate::format::TensorType;
use crate::format::op::Op;

/// Scratch is asked for this many threads. More of them get smaller patches.
const PLANNED_THREADS: usize = 4;
/// A smaller layer makes do with the stack, so that a small model's arena still suits a microcontroller.
const FEWEST_MACS_FOR_SCRATCH: u64 = 3 << 20;
/// Fewer pixels than this do not repay the reading of the weights.
const FEWEST_PIXELS: usize = 48;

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
    let for_winograd = Winograd::new(&layer).map_or(0, |winograd| winograd.scratch_len(PLANNED_THREADS) as u32);
    let is_small = op.macs(weights, output) < FEWEST_MACS_FOR_SCRATCH;
    let direct = if is_small && least_scratch == 0 { 0 } else { scratch(ideal, PLANNED_THREADS)? };
    Some(Needs { packing: layer.packing(), least_scratch, ideal_scratch: direct.max(for_winograd) })
}

pub(super) fn float<V: Isa>(v: V, node: &Node<'_>) -> Option<()> {
    let (x, layer, weights) = layer_of(node)?;
    let by_winograd = Winograd::new(&layer).and_then(|winograd| winograd.run(v, node, x, weights));
    by_winograd.or_else(|| run(v, node, x, &layer, weights, Float::new(node)?))
}

pub(super) fn quantized<V: Isa>(v: V, node: &Node<'_>) -> Option<()> {
    let (x, layer, weights) = layer_of(node)?;
    run(v, node, x, &layer, weights, Quantized::new(node)?)
}

fn layer_of<'n>(node: &Node<'n>) -> Option<(Tensor<'n>, Layer, Weights<'n>)> {
    let (x, weights) = (node.input(0)?, node.operand(1)?);
    let layer = Layer::new(&node.op, &x.operand.ty, &weights.ty, &node.output.operand.ty)?;
    Weights::new(&weights, &layer).map(|weights| (x, layer, weights))
}

fn run<V: Isa, A: Arithmetic<V>>(
    v: V,
    node: &Node<'_>,
    x: Tensor<'_>,
    layer: &Layer,
    weights: Weights<'_>,
    arithmetic: A,
) -> Option<()> {
    let growth = A::GROWTH.filter(|_| !layer.is_depthwise);
    let Schedule { tiling, workers, splits } = Schedule::new(node, layer, growth, node.overwrites(&x))?;
    let stager = Stager { layer, tiling, x, output: node.output, padding: x.operand.zero_point() as u8 };
    let filter = Filter { v, arithmetic, stager, weights, splits, is_prepared: growth.is_some() };
    let workspaces = Workspaces::new(node).shared(workers);
    share(workers, tiling.count(layer) * splits, &|worker, tasks| {
        let mut patch = Patch::EMPTY;
        // SAFETY: `share` gives each worker its own number and tasks, and the schedule fits the workspaces.
        unsafe {
            workspaces.lend(worker, tiling.workspace_len(layer), &mut |workspace| {
                for task in &mut *tasks {
                    filter.task(task, workspace, &mut patch);
                }
            });
        }
    });
    Some(())
}

/// How a layer is cut into tasks.
struct Schedule {
    tiling: Tiling,
    workers: usize,
    /// The tasks that share the output channels of each patch.
    splits: usize,
}

impl Schedule {
    /// `None` if not even one window fits in the workspace.
    fn new(node: &Node<'_>, layer: &Layer, growth: Option<usize>, is_trailing: bool) -> Option<Self> {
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
        let (mut tiling, workers) = fitted(workers).or_else(|| fitted(1))?;
        let mut splits = 1;
        if workers > 1 {
            let wanted = 4 * workers;
            if !layer.is_depthwise && layer.part()[1] > tiling.pixels() / 2 {
                splits = wanted.div_ceil(tiling.count(layer)).min(layer.part()[1].div_ceil(4 * LANES));
            }
            tiling = tiling.shrunk_until(layer, |tiling| {
                tiling.count(layer) * splits >= wanted || tiling.pixels() < 2 * FEWEST_PIXELS
            });
        }
        Some(Self { tiling, workers, splits })
    }
}

struct Filter<'f, V, A> {
    v: V,
    arithmetic: A,
    stager: Stager<'f>,
    weights: Weights<'f>,
    splits: usize,
    is_prepared: bool,
}

impl<V: Isa, A: Arithmetic<V>> Filter<'_, V, A> {
    /// # Safety
    /// No other thread may have this task, and the workspace must have the tiling's `workspace_len`.
    unsafe fn task(&self, task: usize, workspace: &mut [u8], patch: &mut Patch) {
        let (v, Stager { layer, tiling, output, .. }) = (self.v, &self.stager);
        let (staged, room) = workspace.split_at_mut(tiling.staged_len(layer));
        let (number, staged) = (task / self.splits, staged.as_mut_ptr());
        let (_, lines, columns, part) = tiling.place(layer, number);
        let (first, channels) = self.channels(part, task % self.splits);
        // SAFETY: the tiling sized the workspace for this patch, `Weights::new` checked that each block is there, and
        // the channels of these pixels are this task's alone.
        unsafe {
            let len = enter!(v, self.stager.stage::<V>(number, staged, patch));
            let offsets =
                (self.arithmetic.weight_zero_point() != 0 && !layer.is_depthwise).then(|| self.offsets(patch, staged));
            if self.is_prepared {
                // Backwards, since inputs may grow.
                enter!(v, {
                    for at in (0..len.div_ceil(BLOCK_STEP)).rev().map(|vector| vector * BLOCK_STEP) {
                        v.prepare(staged.add(at), staged.add(at * tiling.growth));
                    }
                });
            }
            let (arithmetic, patch, offsets) = (self.arithmetic, &*patch, offsets.as_ref().map_or(&[][..], |all| all));
            let mut block = channels.start / LANES * LANES;
            while block < channels.end {
                let weights = enter!(v, self.weights.block(block, room));
                let left = if layer.has_short_weights || layer.is_depthwise {
                    1
                } else {
                    (channels.end - block).div_ceil(LANES)
                };
                let blocks = blocks_at_once::<V>(left);
                if layer.is_depthwise {
                    let (taps, offset) = ([layer.lines.taps, layer.columns.taps], (block - first) * layer.size);
                    Depthwise { arithmetic, patch, taps, weights, offset, channels: block..channels.end }.run(v);
                } else {
                    let weights = Panel { start: weights, step: BLOCK_STEP, block: layer.block_len() };
                    Product { arithmetic, patch, first_input: 0, offsets, weights, block, channels: channels.clone() }
                        .run(v, blocks);
                }
                block += blocks * LANES;
            }
            let activation = arithmetic.activation();
            if !activation.is_none() {
                for target in patch.targets.iter().step_by(columns.len()).take(lines.len()) {
                    let start = target.add(channels.start * layer.size);
                    activate(v, &activation, &Plane::in_place(start, columns.len(), output.pitch, channels.len()));
                }
            }
        }
    }

    /// The first output channel of a part, and those of one of its splits, which are whole tiles as far as can be.
    fn channels(&self, number: usize, split: usize) -> (usize, Range<usize>) {
        const WIDEST_TILE: usize = 4 * LANES;
        let layer = self.stager.layer;
        let [_, width] = layer.part();
        let (first, end) = (number * width, layer.channels.min((number + 1) * width));
        let tiles = part((end - first).div_ceil(WIDEST_TILE), self.splits, split);
        (first, first + tiles.start * WIDEST_TILE..end.min(first + tiles.end * WIDEST_TILE))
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
                let source = match tiling.staging {
                    Staging::None => source,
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
