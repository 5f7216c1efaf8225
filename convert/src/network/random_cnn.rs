//! Small random convolutional networks, float or quantised, for tests.

use std::collections::HashMap;

use cbm_writer::format::op::{BinaryFn, Op, PadMode, ReduceFn};
use cbm_writer::format::{ElementType, Quantization, TensorType};
use fastrand::Rng;

use super::ir::{Axis, Graph, Id, Sliding};
use super::problem::Result;
use super::quant::{Filter, Output, QuantizedWeights};
use crate::Limits;

const SCALE: f32 = 0.05;

pub(super) struct Cnn {
    pub(super) graph: Graph,
    random: Rng,
}

/// The bytes of each output, for the self-test's inputs of this seed.
pub(super) fn outputs(graph: &Graph, seed: u32) -> Vec<Vec<u8>> {
    let mut results = HashMap::new();
    graph.run(seed, |id, data| drop(results.insert(id, data.to_vec()))).unwrap();
    graph.outputs.iter().map(|(id, _)| results[id].clone()).collect()
}

impl Cnn {
    pub(super) fn new(seed: u64) -> Self {
        Self { graph: Graph::new(Limits::default()), random: Rng::with_seed(seed) }
    }

    /// Some of its filters have channels that are constant, and inputs that they ignore.
    pub(super) fn random(seed: u64, element: ElementType) -> Graph {
        Self::new(seed).network(element).unwrap()
    }

    pub(super) fn input(&mut self, element: ElementType, dims: [u32; 4]) -> Result<Id> {
        let quantization = (element == ElementType::I8).then(|| self.quantization());
        self.graph.input("image", TensorType { quantization, ..TensorType::new(element, dims) })
    }

    pub(super) fn finish(mut self, outputs: &[Id]) -> Graph {
        self.graph.outputs = outputs.iter().map(|&output| (output, "y".into())).collect();
        self.graph
    }

    fn network(mut self, element: ElementType) -> Result<Graph> {
        let (batch, height, width) =
            (self.pick(&[1, 1, 1, 1, 1, 3]), self.pick(&[1, 7, 12, 16, 21]), self.random.u32(3..9));
        let mut x = if self.random.u32(..4) == 0 {
            let planes = self.input(element, [batch, 2, height, width])?;
            self.graph.transpose(planes, &[0, 2, 3, 1])?
        } else {
            self.input(element, [batch, height, width, 2])?
        };
        let mut outputs = Vec::new();
        for _ in 0..self.random.u32(2..7) {
            x = self.block(x)?;
            outputs.extend((self.random.u32(..12) == 0).then_some(x));
        }
        if self.random.bool() {
            let means = self.mean(x, false)?;
            x = self.filter(Filter::Dense, means, &[3, self.channels(means)])?;
        }
        outputs.push(x);
        Ok(self.finish(&outputs))
    }

    fn block(&mut self, x: Id) -> Result<Id> {
        let (channels, wider) = (self.channels(x), self.random.u32(5..24));
        match self.random.u32(..12) {
            0 | 1 => {
                let sliding = self.sliding(x)?;
                let groups = self.pick(&[1, 1, 1, 2 - channels % 2]);
                self.conv(x, wider / 2 * groups, groups, sliding)
            }
            2 | 3 => {
                let expanded = self.same_conv(x, wider, 1, 1)?;
                let sliding = self.sliding(expanded)?;
                let filtered = self.conv(expanded, wider, wider, sliding)?;
                self.same_conv(filtered, 3, 1, 1)
            }
            4 | 5 => {
                let expanded = self.same_conv(x, wider, 1, 1)?;
                let filtered = self.same_conv(expanded, wider, wider, 3)?;
                let projected = self.same_conv(filtered, channels, 1, 1)?;
                let [a, b] = self.pick(&[[x, projected], [projected, x]]);
                self.combine(BinaryFn::ADD, a, b)
            }
            6 => {
                let pool = self.sliding(x)?.pool()?;
                let pools = [[Op::MaxPool(pool), Op::AveragePool(pool)], [Op::QMaxPool(pool), Op::QAveragePool(pool)]];
                let op = self.pick(&pools[usize::from(self.is_quantized(x))]);
                self.graph.node(op, &[x])
            }
            7 => {
                let margins = [[0, 0], [self.random.i64(-1..3), self.random.i64(1..3)], [1, 0], [0, 0]];
                let fill = self.graph.scalar_like(x, 5.0)?;
                let mode = self.pick(&[PadMode::CONSTANT, PadMode::CONSTANT, PadMode::EDGE]);
                let has_rows_to_crop = self.graph.shape(x)[1] > 1;
                if has_rows_to_crop { self.graph.pad(x, &margins, mode, Some(fill)) } else { Ok(x) }
            }
            8 => {
                let mixed = self.same_conv(x, wider, 1, 3)?;
                let half = self.graph.slice_axis(mixed, 3, 1, wider / 2)?;
                let mut branch = self.same_conv(half, 4, 1, 3)?;
                if let Some(quantization) = self.graph.ty(mixed).quantization {
                    branch = self.graph.requantize(branch, quantization)?;
                }
                self.graph.concat(&[mixed, branch], 3)
            }
            9 => {
                let means = self.mean(x, true)?;
                let gates = self.pick(&[channels, 1]);
                let gates = self.same_conv(means, gates, 1, 1)?;
                self.combine(BinaryFn::MUL, x, gates)
            }
            10 => {
                let ty = self.graph.ty(x).with_shape([1, 1, 1, channels]);
                let offsets = self.graph.constant(ty, (0..ty.bytes()).map(|_| self.random.u8(..64)).collect())?;
                self.combine(BinaryFn::ADD, offsets, x)
            }
            _ if self.is_quantized(x) => {
                let output = self.quantization().into();
                self.graph.lookup(x, output, |steps| (steps - 20).abs())
            }
            _ => self.graph.clip(x, -0.5, 6.0),
        }
    }

    /// A convolution that keeps the size of the image.
    pub(super) fn same_conv(&mut self, x: Id, channels: u32, groups: u32, taps: i64) -> Result<Id> {
        self.conv(x, channels, groups, Sliding([Axis::new(taps, 1, 1)?.same(1, false); 2]))
    }

    pub(super) fn conv(&mut self, x: Id, channels: u32, groups: u32, sliding: Sliding) -> Result<Id> {
        let [height, width] = sliding.0.map(|axis| axis.taps as u32);
        self.filter(Filter::Conv(sliding.window()?), x, &[channels, height, width, self.channels(x) / groups])
    }

    fn filter(&mut self, filter: Filter, x: Id, dims: &[u32]) -> Result<Id> {
        let (inputs, depth) = (dims[dims.len() - 1] as usize, dims[1..].iter().product::<u32>() as usize);
        let is_ignored: Vec<bool> = (0..inputs).map(|input| input > 0 && self.random.u32(..5) == 0).collect();
        let (mut weights, mut bias) = (Vec::new(), Vec::new());
        for _ in 0..dims[0] {
            let (range, offset) =
                self.pick(&[(100, 0), (100, 0), (100, 0), (100, 0), (0, 0), (100, -(1 << 24)), (1, 0)]);
            weights
                .extend((0..depth).map(|at| if is_ignored[at % inputs] { 0 } else { self.random.i8(-range..=range) }));
            bias.push(offset + self.random.i32(-3000..3000));
        }
        let scale = 1.0 / (60.0 * (depth as f32).sqrt());
        if !self.is_quantized(x) {
            let weights = self.graph.vector(&weights.iter().map(|&w| f32::from(w) * scale).collect::<Vec<_>>())?;
            let weights = self.graph.reshape(weights, dims)?;
            return match filter {
                Filter::Conv(window) => self.graph.conv(x, weights, None, window),
                Filter::Dense => self.graph.dense(x, weights, None),
            };
        }
        let zero_point = self.pick(&[0, 0, 0, 0, 7]);
        let values = self.graph.vector(&weights.iter().map(|weight| weight + zero_point).collect::<Vec<_>>())?;
        let values = self.graph.reshape(values, dims)?;
        let scales = (0..self.pick(&[1, dims[0]])).map(|_| scale * (0.5 + self.random.f32())).collect();
        let output = Output::clipped(self.quantization(), self.pick(&[0.0, -1e9]), 1e9);
        self.graph.quantized_filter(filter, x, &QuantizedWeights { values, zero_point, scales, bias }, output)
    }

    /// A filter that fits on the image. Its padding may be so wide that some windows hold nothing else.
    fn sliding(&mut self, x: Id) -> Result<Sliding> {
        let mut axes = [Axis::FLAT; 2];
        for (axis, &size) in axes.iter_mut().zip(&self.graph.shape(x)[1..]) {
            *axis = Axis::new(self.pick(&[1, 2, 3, 3, 5]), self.pick(&[1, 1, 2, 3]), self.pick(&[1, 1, 1, 2]))?;
            let padding = self.pick(&[[0, 0], [0, 0], [1, 1], [0, 1], [3, 2]]);
            axis.padding = [padding[0], padding[1].max(axis.reach() - i64::from(size) - padding[0])];
        }
        let is_pointwise = self.random.u32(..10) == 0;
        Ok(Sliding(if is_pointwise { [Axis::FLAT; 2] } else { axes }))
    }

    pub(super) fn combine(&mut self, function: BinaryFn, a: Id, b: Id) -> Result<Id> {
        let (output, subtract) = (self.quantization().into(), self.random.bool());
        match function {
            _ if !self.is_quantized(a) => self.graph.binary(function, a, b),
            BinaryFn::MUL => self.graph.quantized_mul(a, b, output),
            _ => self.graph.quantized_add(a, b, subtract, output),
        }
    }

    fn mean(&mut self, x: Id, keep: bool) -> Result<Id> {
        match self.graph.ty(x).quantization {
            Some(quantization) => self.graph.quantized_sum(x, &[1, 2], keep, true, quantization),
            None => self.graph.reduce(ReduceFn::MEAN, x, &[1, 2], keep),
        }
    }

    fn quantization(&mut self) -> Quantization {
        Quantization::new(SCALE, self.pick(&[-128, -40, 0, 9]))
    }

    fn is_quantized(&self, x: Id) -> bool {
        self.graph.element(x) == ElementType::I8
    }

    fn channels(&self, x: Id) -> u32 {
        self.graph.shape(x).row_len()
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.u32(..choices.len() as u32) as usize]
    }
}
