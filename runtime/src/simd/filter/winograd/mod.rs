//! 3x3 convolutions by Winograd's F(4x4, 3x3): 36 multiplications for a square of outputs, in place of 144.
//!
//! The file keeps the plain weights, a fraction of the size. Each run transforms them into scratch, which a layer with
//! enough squares repays many times.

mod floats;
#[cfg(target_arch = "x86_64")]
mod integers;
mod transforms;

use core::ops::Range;

use self::transforms::{IN, OUT, Ring, both_ways};
use super::Job;
use super::arithmetic::{Arithmetic, Float};
use super::patch::Patch;
use super::product::{Product, blocks_at_once};
use super::tiling::Layer;
use super::workspace::Workspaces;
use crate::simd::epilogue::Epilogue;
use crate::simd::isa::{BLOCK_STEP, Isa, LANES, Panel, STEP, enter, inlined, load, store};
use crate::simd::node::{Address, Tensor};
use crate::simd::tasks::{Tasks, part, share};

const POINTS: usize = IN * IN;
/// The bytes of a sum.
const SUM: usize = 4;

const FEWEST_SQUARES: usize = 16;
const MOST_WEIGHT_BYTES: usize = 4 << 20;
/// Each thread transforms weights as small as this for itself, which is quicker than fetching another's.
const MOST_PRIVATE_WEIGHT_BYTES: usize = 160 << 10;
/// Squares are multiplied in batches of this many, which fills every tile. The last batch takes those left over too.
const BATCH: usize = 24;

/// The numbers that a layer is transformed in.
trait Domain<V: Isa>: Ring<Self::Point> + Sync {
    /// Sixteen transformed inputs or weights.
    type Point: Copy;
    type Sum: Copy;
    type Products: Arithmetic<V>;

    const PRODUCTS: Self::Products;

    fn sums(self) -> impl Ring<Self::Sum>;

    /// # Safety
    /// Sixteen inputs must be readable.
    unsafe fn inputs(self, from: *const u8) -> Self::Point;

    /// What becomes point `index` of a block of pointwise weights.
    ///
    /// # Safety
    /// The tap's weights must be readable, and `index` below the number of inputs.
    unsafe fn weights(self, tap: *const u8, index: usize) -> Self::Point;

    /// Takes the transforms' gain out of a sum, and adds the bias.
    fn total(self, sum: Self::Sum, bias: Self::Sum) -> Self::Sum;
}

pub(super) fn float<V: Isa>(v: V, job: &Job<'_, '_>, arithmetic: Float<'_>) -> Option<()> {
    Winograd::new(job.layer)?.run(v, job, floats::Floats(v), arithmetic)
}

#[cfg(target_arch = "x86_64")]
pub(super) fn quantized<V: Isa, A>(v: V, job: &Job<'_, '_>, arithmetic: A) -> Option<()>
where
    A: Arithmetic<V, Sum = V::Integers>,
{
    let winograd = Winograd::new(job.layer).filter(|winograd| winograd.weights_len() < job.node.scratch_len)?;
    let gains = job.layer.inputs >= V::FEWEST_WINOGRAD_INPUTS;
    (gains && arithmetic.weight_zero_point() == 0 && integers::sums_fit(v, job)).then_some(())?;
    winograd.run(v, job, integers::Integers(v), arithmetic)
}

/// The sizes of a layer that gains by the transform.
#[derive(Clone, Copy)]
pub(super) struct Winograd<'l> {
    layer: &'l Layer,
    /// The squares down and across an image.
    grid: [usize; 2],
}

impl<'l> Winograd<'l> {
    pub(super) fn new(layer: &'l Layer) -> Option<Self> {
        let axes = [&layer.lines, &layer.columns];
        let is_plain = axes.iter().all(|axis| [axis.taps, axis.stride, axis.dilation] == [3, 1, 1]);
        let has_whole_blocks = layer.inputs.is_multiple_of(LANES) && layer.channels.is_multiple_of(LANES);
        let winograd = Self { layer, grid: axes.map(|axis| axis.outputs.div_ceil(OUT)) };
        let is_mostly_filled = 2 * layer.pixels() > winograd.squares() * OUT * OUT;
        let is_repaid = winograd.squares() >= FEWEST_SQUARES
            && winograd.inputs_len() * layer.channels <= MOST_WEIGHT_BYTES / POINTS;
        (is_plain && has_whole_blocks && layer.parts() == 1 && is_mostly_filled && is_repaid).then_some(winograd)
    }

    pub(super) fn scratch_len(&self, threads: usize) -> usize {
        self.weights_len() + self.batch_len() * threads.min((self.squares() / BATCH).max(2)) + BLOCK_STEP
    }

    fn squares(&self) -> usize {
        self.layer.images * self.grid[0] * self.grid[1]
    }

    /// The bytes of a square's inputs at one point. An 8-bit input becomes 16 bits.
    fn inputs_len(&self) -> usize {
        self.layer.inputs * self.layer.size.max(2)
    }

    /// The transformed weights of one point. A spare line here, and in each square, spreads them over a cache's sets.
    fn point_len(&self) -> usize {
        self.inputs_len() * self.layer.channels + BLOCK_STEP
    }

    fn weights_len(&self) -> usize {
        POINTS * self.point_len()
    }

    /// The inputs of each point, then the sums of each.
    fn square_len(&self) -> usize {
        POINTS * (self.inputs_len() + self.layer.channels * SUM) + BLOCK_STEP
    }

    fn batch_len(&self) -> usize {
        (BATCH + self.squares() % BATCH).min(self.squares()) * self.square_len()
    }

    /// `None` if the scratch is too small or the output trails the input, whatever the number of threads.
    fn run<V: Isa, D: Domain<V>, A: Arithmetic<V, Sum = D::Sum>>(
        self,
        v: V,
        job: &Job<'_, '_>,
        domain: D,
        arithmetic: A,
    ) -> Option<()> {
        let (layer, squares, Job { node, x, weights, epilogue, .. }) = (self.layer, self.squares(), *job);
        let (transformed, rest) = Workspaces::new(node).reserve(self.weights_len())?;
        let wanted = node.workers(squares * POINTS * self.inputs_len() / STEP * layer.channels / LANES);
        let workers = wanted.min(rest.len() / self.batch_len());
        if workers == 0 || job.is_trailing {
            return None;
        }
        let (output, padding, workspaces) = (node.output, job.padding(), rest.shared(workers));
        let with_weights = self.weights_len() + self.batch_len();
        let is_shared =
            workers == 1 || self.weights_len() > MOST_PRIVATE_WEIGHT_BYTES || with_weights > workspaces.room();
        let own = if is_shared { self.batch_len() } else { with_weights };
        let run = Run { v, domain, arithmetic, winograd: self, x: *x, output, padding, epilogue };
        let each = |tasks: usize, work: &(dyn Fn(Tasks<'_>, &mut [u8]) + Sync)| {
            // SAFETY: `share` gives each worker its own number.
            share(workers, tasks, &|worker, tasks| unsafe {
                workspaces.lend(worker, own, &mut |workspace| work(tasks, workspace))
            });
        };
        let transform = |blocks: Tasks<'_>, to: Address, room: &mut [u8]| {
            for block in blocks {
                // SAFETY: `Weights::new` checked that each block is there, and no other thread has it at that place.
                enter!(v, unsafe { run.transform_weights(block, weights.block(block * LANES, room), to) });
            }
        };
        // Threads share out the channels of a single batch, and otherwise the squares.
        let blocks = layer.channels / LANES;
        let splits = if squares < 2 * BATCH && blocks.is_multiple_of(workers) { workers } else { 1 };
        // A few batches would keep some threads waiting, so those are equal and as many for each.
        let is_few = squares < 4 * BATCH * workers && workers > splits;
        let batches = if is_few {
            squares.div_ceil(BATCH + squares % BATCH).next_multiple_of(workers).min(squares)
        } else {
            (squares / BATCH).max(1)
        };
        let is_transformed_first = is_shared && splits == 1;
        if is_transformed_first {
            each(blocks, &|blocks, room| transform(blocks, transformed, room));
        }
        each(batches * splits, &|tasks, workspace| {
            let (own_weights, workspace) = workspace.split_at_mut(own - self.batch_len());
            let transformed = if is_shared { transformed } else { Address(own_weights.as_mut_ptr()) };
            for (count, task) in tasks.enumerate() {
                let (batch, blocks) = (task / splits, part(blocks, splits, task % splits));
                if !is_transformed_first && (count == 0 || splits > 1) {
                    transform(&mut blocks.clone(), transformed, workspace);
                }
                let end = if batch + 1 == batches { squares } else { (batch + 1) * BATCH };
                let squares = if is_few { part(squares, batches, batch) } else { batch * BATCH..end };
                // SAFETY: no batch is larger than the workspace holds, and each task has its own outputs.
                unsafe {
                    run.batch(squares, blocks.start * LANES..blocks.end * LANES, transformed, workspace.as_mut_ptr())
                }
            }
        });
        Some(())
    }
}

struct Run<'r, V, D, A> {
    v: V,
    domain: D,
    arithmetic: A,
    winograd: Winograd<'r>,
    x: Tensor<'r>,
    output: Tensor<'r>,
    /// Each byte of padding.
    padding: u8,
    epilogue: &'r Epilogue<'r>,
}

impl<V: Isa, D: Domain<V>, A: Arithmetic<V, Sum = D::Sum>> Run<'_, V, D, A> {
    /// Makes a block of the weights of a pointwise layer, for each point.
    ///
    /// # Safety
    /// `weights` must be the block's, which no other thread may be transforming.
    #[inline(always)]
    unsafe fn transform_weights(&self, block: usize, weights: *const u8, transformed: Address) {
        let (domain, &Layer { inputs, size, .. }, point_len) =
            (self.domain, self.winograd.layer, self.winograd.point_len());
        for index in 0..inputs {
            let to = transformed.at((block * inputs + index) * size_of::<D::Point>());
            // SAFETY: the block has a vector for each tap of each input, and `weights_len` counts each point.
            unsafe {
                both_ways(
                    inlined!(|i, j| domain.weights(weights.add((i * 3 + j) * inputs * LANES * size), index)),
                    inlined!(|taps| transforms::of_weights(domain, taps)),
                    inlined!(|j, points| put_column(to, point_len, j, points)),
                );
            }
        }
    }

    /// # Safety
    /// The weights must be transformed, the workspace must hold these squares, and no other thread may have these
    /// channels of them.
    unsafe fn batch(&self, squares: Range<usize>, channels: Range<usize>, transformed: Address, workspace: *mut u8) {
        let (v, Winograd { layer, grid: [_, across] }) = (self.v, self.winograd);
        let (square_len, inputs_len) = (self.winograd.square_len(), self.winograd.inputs_len());
        let mut patch = Patch { runs: [1, inputs_len / STEP], ..Patch::EMPTY };
        patch.space_evenly(
            squares.len(),
            (workspace, square_len),
            (workspace.wrapping_add(POINTS * inputs_len), square_len),
        );
        // SAFETY: `square_len` counts each point's inputs and sums, and `weights_len` each point's weights.
        unsafe {
            for (square, points) in squares.clone().zip(&patch.sources) {
                enter!(v, self.transform_inputs(square, points.cast_mut()));
            }
            for point in 0..POINTS {
                let (first, mut done) = (point * layer.channels, channels.start);
                while done < channels.end {
                    let start = transformed.at(point * self.winograd.point_len() + done * inputs_len);
                    let blocks = blocks_at_once::<V>((channels.end - done) / LANES);
                    let product = Product {
                        arithmetic: D::PRODUCTS,
                        patch: &patch,
                        first_input: point * inputs_len,
                        offsets: &[],
                        weights: Panel { start, step: BLOCK_STEP, block: LANES * inputs_len },
                        block: first + done,
                        channels: first..first + channels.end,
                    };
                    product.run(v, blocks);
                    done += blocks * LANES;
                }
            }
            for (square, points) in squares.clone().zip(&patch.targets) {
                enter!(v, self.transform_sums(square, channels.clone(), *points));
            }
            let mut square = squares.start;
            while square < squares.end {
                let side_by_side = (across - square % across).min(squares.end - square);
                let (first, [lines, columns]) = self.outputs_from(square);
                let size = [lines.min(OUT), columns.min(side_by_side * OUT)];
                self.epilogue.apply(first, size, layer.columns.outputs, &channels);
                square += side_by_side;
            }
        }
    }

    /// A square's image, and its first line and column.
    #[inline(always)]
    fn corner(&self, square: usize) -> [usize; 3] {
        let [down, across] = self.winograd.grid;
        [square / across / down, square / across % down * OUT, square % across * OUT]
    }

    /// A square's first output pixel, and the lines and columns from there to the edges.
    #[inline(always)]
    fn outputs_from(&self, square: usize) -> (usize, [usize; 2]) {
        let ([image, line, column], Layer { lines, columns, .. }) = (self.corner(square), self.winograd.layer);
        ((image * lines.outputs + line) * columns.outputs + column, [lines.outputs - line, columns.outputs - column])
    }

    /// # Safety
    /// There must be room for the inputs of each point.
    #[inline(always)]
    unsafe fn transform_inputs(&self, square: usize, points: *mut u8) {
        let (domain, [image, line, column], Layer { lines, columns, inputs, size, .. }) =
            (self.domain, self.corner(square), self.winograd.layer);
        let (top, left, len) = (lines.input(line, 0), columns.input(column, 0), self.winograd.inputs_len());
        let (pitch, line_pitch, padding) = (self.x.pitch, columns.inputs * self.x.pitch, [self.padding; BLOCK_STEP]);
        let corner = self.x.row(image * lines.inputs * columns.inputs);
        let corner = corner.wrapping_add(top.wrapping_mul(line_pitch)).wrapping_add(left.wrapping_mul(pitch));
        let is_inside =
            |i: usize, j: usize| top.wrapping_add(i) < lines.inputs && left.wrapping_add(j) < columns.inputs;
        let (is_whole, square_len) = (is_inside(0, 0) && is_inside(IN - 1, IN - 1), self.winograd.square_len());
        for block in 0..inputs / LANES {
            let (mut from, mut steps) = (corner.wrapping_add(block * LANES * size).cast_const(), [line_pitch, pitch]);
            // Stores that miss the cache wait in turn, so the next square's lines are fetched now.
            let ahead = points.wrapping_add(square_len + block * POINTS * size_of::<D::Point>());
            (0..POINTS * size_of::<D::Point>() / BLOCK_STEP)
                .for_each(|line| self.v.prefetch_near(ahead.wrapping_add(line * BLOCK_STEP)));
            let mut padded = core::mem::MaybeUninit::<[A::Vector; POINTS]>::uninit();
            // SAFETY: only pixels on the image are read, and each of the padded square is written first.
            unsafe {
                if !is_whole {
                    let to = padded.as_mut_ptr().cast::<A::Vector>();
                    for i in 0..IN {
                        for j in 0..IN {
                            let pixel = if is_inside(i, j) {
                                from.wrapping_add(i * line_pitch + j * pitch)
                            } else {
                                padding.as_ptr()
                            };
                            to.add(i * IN + j).write(load(pixel));
                        }
                    }
                    (from, steps) = (to.cast(), [IN * size_of::<A::Vector>(), size_of::<A::Vector>()]);
                }
                both_ways(
                    inlined!(|i, j| domain.inputs(from.add(i * steps[0] + j * steps[1]))),
                    inlined!(|inputs| transforms::of_inputs(domain, inputs)),
                    inlined!(|j, column| put_column(points.add(block * size_of::<D::Point>()), len, j, column)),
                );
            }
        }
    }

    /// # Safety
    /// The sums of each point must be readable, and no other thread may have these channels of the square.
    #[inline(always)]
    unsafe fn transform_sums(&self, square: usize, wanted: Range<usize>, points: *const u8) {
        let Self { v, domain, arithmetic, winograd: Winograd { layer, .. }, .. } = *self;
        let ((first, [lines, columns]), channels) = (self.outputs_from(square), layer.channels);
        let (pitch, line_pitch) = (self.output.pitch, layer.columns.outputs * self.output.pitch);
        for block in wanted.step_by(LANES) {
            let (bias, ending) = (arithmetic.bias(v, block), arithmetic.ending(v, block));
            let corner = self.output.row(first).wrapping_add(block * layer.size);
            // SAFETY: only pixels on the image are written.
            unsafe {
                both_ways(
                    inlined!(|i, j| load(points.add(((i * IN + j) * channels + block) * SUM))),
                    inlined!(|points| transforms::of_sums(domain.sums(), points)),
                    inlined!(|j, mut sums: [D::Sum; OUT]| {
                        for sum in &mut sums {
                            *sum = domain.total(*sum, bias);
                        }
                        for (i, output) in arithmetic.finish(v, sums, &ending).into_iter().enumerate() {
                            if i < lines && j < columns {
                                store(corner.add(i * line_pitch + j * pitch), output);
                            }
                        }
                    }),
                );
            }
        }
    }
}

/// Stores column `j` of a square whose points are `step` apart.
///
/// # Safety
/// They must be writable.
#[inline(always)]
unsafe fn put_column<T: Copy>(to: *mut u8, step: usize, j: usize, column: [T; IN]) {
    for (i, point) in column.into_iter().enumerate() {
        // SAFETY: the caller's promise.
        unsafe { store(to.add((i * IN + j) * step), point) };
    }
}
