//! Float 3x3 convolutions by Winograd's F(4x4, 3x3): 36 multiplications for a square of outputs, in place of 144.
//!
//! The file keeps the plain weights, a quarter of the size. Each run transforms them into scratch, which a layer with
//! enough squares repays many times.

use core::ops::Range;

use super::arithmetic::{Arithmetic, Float};
use super::patch::Patch;
use super::product::{Product, blocks_at_once};
use super::tiling::Layer;
use super::weights::Weights;
use super::workspace::Workspaces;
use crate::simd::activation::activate;
use crate::simd::isa::{BLOCK_STEP, Isa, LANES, Panel, enter, load, store};
use crate::simd::node::{Address, Node, Tensor};
use crate::simd::plane::Plane;
use crate::simd::tasks::{part, share};

/// The side of a square of outputs, and of the inputs under it.
const OUT: usize = 4;
const IN: usize = 6;
const POINTS: usize = IN * IN;
const FLOAT: usize = size_of::<f32>();

const FEWEST_SQUARES: usize = 16;
const MOST_WEIGHT_BYTES: usize = 4 << 20;
/// A batch of squares is multiplied together. Its points should stay in the second cache beside the weights.
const BATCH_BYTES: usize = 256 << 10;
const BATCH_SQUARES: Range<usize> = 25..48;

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
        let is_repaid =
            winograd.squares() >= FEWEST_SQUARES && layer.inputs * layer.channels <= MOST_WEIGHT_BYTES / POINTS / FLOAT;
        (layer.size == FLOAT && layer.parts() == 1 && is_plain && has_whole_blocks && is_mostly_filled && is_repaid)
            .then_some(winograd)
    }

    pub(super) fn scratch_len(&self, threads: usize) -> usize {
        self.weights_len()
            + self.workspace_len() * threads.min(self.squares().div_ceil(self.batch()).max(2))
            + BLOCK_STEP
    }

    fn squares(&self) -> usize {
        self.layer.images * self.grid[0] * self.grid[1]
    }

    fn batch(&self) -> usize {
        (BATCH_BYTES / self.square_len()).clamp(BATCH_SQUARES.start, BATCH_SQUARES.end).min(self.squares())
    }

    /// The transformed weights of one point. A spare line here, and in each square, spreads them over a cache's sets.
    fn point_len(&self) -> usize {
        self.layer.inputs * self.layer.channels * FLOAT + BLOCK_STEP
    }

    fn weights_len(&self) -> usize {
        POINTS * self.point_len()
    }

    /// The inputs of each point, then the outputs of each.
    fn square_len(&self) -> usize {
        POINTS * (self.layer.inputs + self.layer.channels) * FLOAT + BLOCK_STEP
    }

    fn workspace_len(&self) -> usize {
        self.batch() * self.square_len()
    }

    /// `None` if the scratch is too small or the output trails the input, whatever the number of threads.
    pub(super) fn run<V: Isa>(self, v: V, node: &Node<'_>, x: Tensor<'_>, weights: Weights<'_>) -> Option<()> {
        let (layer, arithmetic) = (self.layer, Float::new(node)?);
        let (transformed, rest) = Workspaces::new(node).reserve(self.weights_len())?;
        let wanted = node.workers(self.squares() * POINTS * layer.inputs * layer.channels / LANES);
        let workers = wanted.min(rest.len() / self.workspace_len());
        if workers == 0 || node.overwrites(&x) {
            return None;
        }
        let (workspaces, job) =
            (rest.shared(workers), Job { v, winograd: self, x, output: node.output, arithmetic, transformed });
        let each = |tasks: usize, work: &(dyn Fn(usize, &mut [u8]) + Sync)| {
            // SAFETY: `share` gives each worker its own number.
            share(workers, tasks, &|worker, tasks| unsafe {
                workspaces.lend(worker, self.workspace_len(), &mut |workspace| {
                    (&mut *tasks).for_each(|task| work(task, workspace))
                });
            });
        };
        each(layer.channels / LANES, &|block, room| {
            // SAFETY: `Weights::new` checked that each block is there, and each task has its own.

            enter!(v, unsafe { job.transform_weights(block, weights.block(block * LANES, room)) })
        });
        let batches = self.squares().div_ceil(self.batch()).next_multiple_of(workers).min(self.squares());
        // SAFETY: no batch is larger than the workspace holds, and each task has its own.
        each(batches, &|batch, workspace| unsafe {
            job.batch(part(self.squares(), batches, batch), workspace.as_mut_ptr())
        });
        Some(())
    }
}

struct Job<'j, V> {
    v: V,
    winograd: Winograd<'j>,
    x: Tensor<'j>,
    output: Tensor<'j>,
    arithmetic: Float<'j>,
    /// For each point, the weights of a pointwise layer.
    transformed: Address,
}

impl<V: Isa> Job<'_, V> {
    /// # Safety
    /// `weights` must be the block's, which no other thread may be transforming.
    #[inline(always)]
    unsafe fn transform_weights(&self, block: usize, weights: *const u8) {
        let (v, inputs, point_len) = (self.v, self.winograd.layer.inputs, self.winograd.point_len());
        for input in 0..inputs {
            let to = self.transformed.at((block * inputs + input) * BLOCK_STEP);
            // SAFETY: the block has a step for each tap of each input, and `weights_len` counts each point.
            unsafe {
                both_ways(
                    #[inline(always)]
                    |i, j| load(weights.add(((i * 3 + j) * inputs + input) * BLOCK_STEP)),
                    #[inline(always)]
                    |taps| weight_points(v, taps),
                    #[inline(always)]
                    |i, j, point| store(to.add((i * IN + j) * point_len), point),
                );
            }
        }
    }

    /// # Safety
    /// The weights must be transformed, the workspace must hold these squares, and no other thread may have them.
    unsafe fn batch(&self, squares: Range<usize>, workspace: *mut u8) {
        let (v, Winograd { layer, grid: [_, across] }) = (self.v, self.winograd);
        let (square_len, inputs_len) = (self.winograd.square_len(), layer.inputs * FLOAT);
        let mut patch = Patch { pixels: squares.len(), runs: [1, layer.inputs], ..Patch::EMPTY };
        for (index, pixel) in
            patch.sources.iter_mut().zip(&mut patch.targets).take(squares.len() + Patch::SPARE).enumerate()
        {
            let start = workspace.wrapping_add(index.min(squares.len() - 1) * square_len);
            (*pixel.0, *pixel.1) = (start, start.wrapping_add(POINTS * inputs_len));
        }
        // SAFETY: `square_len` counts each point's inputs and outputs, and `weights_len` each point's weights.
        unsafe {
            for (square, points) in squares.clone().zip(&patch.sources) {
                enter!(v, self.transform_inputs(square, points.cast_mut()));
            }
            for point in 0..POINTS {
                let (channels, mut done) = (point * layer.channels..(point + 1) * layer.channels, 0);
                while done < layer.channels {
                    let start = self.transformed.at(point * self.winograd.point_len() + done * inputs_len);
                    let (weights, blocks) = (
                        Panel { start, step: BLOCK_STEP, block: LANES * inputs_len },
                        blocks_at_once::<V>((layer.channels - done) / LANES),
                    );
                    let (block, first_input) = (channels.start + done, point * inputs_len);
                    let product = Product {
                        arithmetic: Float::PLAIN,
                        patch: &patch,
                        first_input,
                        offsets: &[],
                        weights,
                        block,
                        channels: channels.clone(),
                    };
                    product.run(v, blocks);
                    done += blocks * LANES;
                }
            }
            for (square, points) in squares.clone().zip(&patch.targets) {
                enter!(v, self.transform_outputs(square, *points));
            }
            let (activation, mut square) = (Arithmetic::<V>::activation(&self.arithmetic), squares.start);
            while square < squares.end && !activation.is_none() {
                let side_by_side = (across - square % across).min(squares.end - square);
                let (first, [lines, columns]) = self.outputs_from(square);
                for line in 0..lines.min(OUT) {
                    let start = self.output.row(first + line * layer.columns.outputs);
                    activate(
                        v,
                        &activation,
                        &Plane::in_place(start, columns.min(side_by_side * OUT), self.output.pitch, layer.channels),
                    );
                }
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
        let (v, [image, line, column], Layer { lines, columns, inputs, .. }) =
            (self.v, self.corner(square), self.winograd.layer);
        let (top, left, len) = (lines.input(line, 0), columns.input(column, 0), inputs * FLOAT);
        let (pitch, line_pitch) = (self.x.pitch, columns.inputs * self.x.pitch);
        let corner = self
            .x
            .row(image * lines.inputs * columns.inputs)
            .wrapping_add(top.wrapping_mul(line_pitch))
            .wrapping_add(left.wrapping_mul(pitch));
        let is_inside =
            |i: usize, j: usize| top.wrapping_add(i) < lines.inputs && left.wrapping_add(j) < columns.inputs;
        for at in (0..len).step_by(BLOCK_STEP) {
            // SAFETY: only pixels on the image are read.
            unsafe {
                both_ways(
                    #[inline(always)]
                    |i, j| {
                        if is_inside(i, j) {
                            load(corner.wrapping_add(i * line_pitch + j * pitch + at))
                        } else {
                            v.splat(0.0)
                        }
                    },
                    #[inline(always)]
                    |inputs| input_points(v, inputs),
                    #[inline(always)]
                    |i, j, point| store(points.add((i * IN + j) * len + at), point),
                );
            }
        }
    }

    /// # Safety
    /// The outputs of each point must be readable, and no other thread may have the square.
    #[inline(always)]
    unsafe fn transform_outputs(&self, square: usize, points: *const u8) {
        let (v, arithmetic, layer, (first, [lines, columns])) =
            (self.v, self.arithmetic, self.winograd.layer, self.outputs_from(square));
        let (corner, pitch, line_pitch) =
            (self.output.row(first), self.output.pitch, layer.columns.outputs * self.output.pitch);
        for block in (0..layer.channels).step_by(LANES) {
            let bias = arithmetic.bias(v, block);
            // SAFETY: only pixels on the image are written.
            unsafe {
                both_ways(
                    #[inline(always)]
                    |i, j| load(points.add(((i * IN + j) * layer.channels + block) * FLOAT)),
                    #[inline(always)]
                    |points| outputs(v, points),
                    #[inline(always)]
                    |i, j, sum| {
                        if i < lines && j < columns {
                            store(
                                corner.add(i * line_pitch + j * pitch + block * FLOAT),
                                arithmetic.finish(v, [v.add(sum, bias)], &()),
                            );
                        }
                    },
                );
            }
        }
    }
}

/// Applies `transform` along each line of a square, and then down each column.
#[inline(always)]
fn both_ways<T: Copy, const FROM: usize, const TO: usize>(
    get: impl Fn(usize, usize) -> T,
    transform: impl Fn([T; FROM]) -> [T; TO],
    put: impl Fn(usize, usize, T),
) {
    let mut columns = [[get(0, 0); FROM]; TO];
    for i in 0..FROM {
        let mut line = [get(i, 0); FROM];
        for (j, value) in line.iter_mut().enumerate().skip(1) {
            *value = get(i, j);
        }
        for (column, value) in columns.iter_mut().zip(transform(line)) {
            column.get_mut(i).into_iter().for_each(|slot| *slot = value);
        }
    }
    for (j, &column) in columns.iter().enumerate() {
        for (i, &value) in transform(column).iter().enumerate() {
            put(i, j, value);
        }
    }
}

// The points are 0, 1, -1, 2, -2 and infinity.

#[inline(always)]
fn weight_points<V: Isa>(v: V, [a, b, c]: [V::Floats; 3]) -> [V::Floats; IN] {
    let at_one = v.mul(v.add(a, c), v.splat(-1.0 / 6.0));
    let at_two = v.mul_add(a, v.splat(1.0 / 24.0), v.mul(c, v.splat(1.0 / 6.0)));
    let ([p1, p2], [p3, p4]) = (plus_minus(v, at_one, b, -1.0 / 6.0), plus_minus(v, at_two, b, 1.0 / 12.0));
    [v.mul(a, v.splat(0.25)), p1, p2, p3, p4, c]
}

#[inline(always)]
fn input_points<V: Isa>(v: V, [a, b, c, d, e, f]: [V::Floats; IN]) -> [V::Floats; IN] {
    let (even, odd) = (v.mul_add(c, v.splat(-4.0), e), v.mul_add(b, v.splat(-4.0), d));
    let (near_even, near_odd) = (v.sub(e, c), v.sub(d, b));
    let [p3, p4] = plus_minus(v, near_even, near_odd, 2.0);
    let (first, last) =
        (v.mul_add(v.sub(a, c), v.splat(4.0), near_even), v.mul_add(near_odd, v.splat(-4.0), v.sub(f, d)));
    [first, v.add(even, odd), v.sub(even, odd), p3, p4, last]
}

#[inline(always)]
fn outputs<V: Isa>(v: V, [p0, p1, p2, p3, p4, p5]: [V::Floats; IN]) -> [V::Floats; OUT] {
    let (even_one, odd_one, even_two, odd_two) = (v.add(p1, p2), v.sub(p1, p2), v.add(p3, p4), v.sub(p3, p4));
    [
        v.add(v.add(p0, even_one), even_two),
        v.mul_add(odd_two, v.splat(2.0), odd_one),
        v.mul_add(even_two, v.splat(4.0), even_one),
        v.mul_add(odd_two, v.splat(8.0), v.add(odd_one, p5)),
    ]
}

#[inline(always)]
fn plus_minus<V: Isa>(v: V, base: V::Floats, x: V::Floats, factor: f32) -> [V::Floats; 2] {
    [v.mul_add(x, v.splat(factor), base), v.mul_add(x, v.splat(-factor), base)]
}
