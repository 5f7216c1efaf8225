//! Random graphs, rich in what the passes look for.

use cbm_writer::format::op::{ArgMax, BinaryFn, Op, PadMode, ReduceFn, Rounding, UnaryFn, Window};
use cbm_writer::format::{ElementType, Quantization, TensorType};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::Limits;
use crate::network::ir::{Axis, Graph, Id, Sliding, span};
use crate::network::problem::Result;

pub(super) struct Maker {
    pub(super) graph: Graph,
    random: TestRng,
}

impl Maker {
    pub(super) fn new(seed: u64) -> Self {
        let random = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
        Self { graph: Graph::new(Limits::default()), random }
    }

    pub(super) fn below(&mut self, end: usize) -> usize {
        self.random.next_u32() as usize % end
    }

    pub(super) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    pub(super) fn input(&mut self, dims: [u32; 4]) -> Id {
        self.graph.input("x", TensorType::new(ElementType::F32, dims)).unwrap()
    }

    /// Magnitudes are from 1/4 to 1, so they are safe to divide by.
    pub(super) fn floats(&mut self, dims: &[u32]) -> Id {
        let len = dims.iter().product::<u32>();
        let values: Vec<f32> = (0..len).map(|_| (64 + self.below(192)) as f32 / self.pick(&[256.0, -256.0])).collect();
        let flat = self.graph.vector(&values).unwrap();
        self.graph.reshape(flat, dims).unwrap()
    }

    pub(super) fn finish(mut self, outputs: &[Id]) -> Graph {
        self.graph.outputs = outputs.iter().map(|&output| (output, "y".into())).collect();
        self.graph
    }

    /// A channels-first convolution, as an importer writes it.
    pub(super) fn conv(&mut self, x: Id, channels: u32, taps: u32) -> Result<Id> {
        let image = self.graph.transpose(x, &[0, 2, 3, 1])?;
        let weights = self.floats(&[channels, taps, taps, self.graph.shape(image).row_len()]);
        let weights = self.graph.binary_scalar(BinaryFn::DIV, weights, f64::from(taps * 2))?;
        let result = self.graph.conv(image, weights, None, Window::default())?;
        self.graph.transpose(result, &[0, 3, 1, 2])
    }

    pub(super) fn per_channel(&mut self, function: BinaryFn, x: Id) -> Result<Id> {
        let numbers = self.floats(&[self.graph.shape(x)[1], 1, 1]);
        self.graph.binary(function, x, numbers)
    }

    pub(super) fn classify(&mut self, x: Id) -> Result<Id> {
        let flat = self.graph.reshape_inferring(x, &[self.graph.shape(x)[0].into(), -1])?;
        let depth = self.graph.shape(flat).row_len();
        let weights = self.floats(&[3, depth]);
        let weights = self.graph.binary_scalar(BinaryFn::DIV, weights, f64::from(depth).sqrt())?;
        self.graph.dense(flat, weights, None)
    }

    pub(super) fn hard_swish(&mut self, x: Id, divisor: f64) -> Result<Id> {
        let shifted = self.graph.binary_scalar(BinaryFn::ADD, x, 3.0)?;
        let raised = self.graph.binary_scalar(BinaryFn::MAX, shifted, 0.0)?;
        let gate = self.graph.binary_scalar(BinaryFn::MIN, raised, 6.0)?;
        let product = self.graph.binary(BinaryFn::MUL, x, gate)?;
        self.graph.binary_scalar(BinaryFn::DIV, product, divisor)
    }

    pub(super) fn silu(&mut self, x: Id) -> Result<Id> {
        let gate = self.graph.unary(UnaryFn::SIGMOID, x)?;
        self.graph.binary(BinaryFn::MUL, gate, x)
    }

    pub(super) fn split_and_join(&mut self, x: Id, axis: usize) -> Result<Id> {
        let parts = self.graph.split(x, axis, &[1, i64::from(self.graph.shape(x)[axis]) - 1])?;
        let third = self.graph.unary(UnaryFn::TANH, parts[1])?;
        self.graph.concat(&[parts[0], parts[1], third], axis as i64)
    }

    /// A graph of up to twelve steps on four axes. Some start from bytes, on which rounding cannot differ.
    pub(super) fn random(seed: u64) -> Graph {
        let mut maker = Self::new(seed);
        let dims = [maker.pick(&[1, 1, 2]), maker.pick(&[1, 2, 4, 6]), maker.pick(&[1, 4, 5]), maker.pick(&[3, 4])];
        let mut values = vec![maker.input(dims)];
        if maker.below(3) == 0 {
            values.push(maker.through_bytes(values[0]).unwrap());
        }
        for _ in 0..1 + maker.below(12) {
            let x = if maker.below(6) == 0 { maker.pick(&values) } else { values[values.len() - 1] };
            let next = maker.step(x, &values).ok();
            values.extend(next.filter(|&y| (1..3000).contains(&maker.graph.len(y))));
        }
        let outputs = [values[values.len() - 1], maker.pick(&values)];
        let count = 1 + maker.below(2);
        maker.finish(&outputs[..count])
    }

    fn through_bytes(&mut self, x: Id) -> Result<Id> {
        let bytes = self.graph.quantize(x, Quantization::new(1.0 / 200.0, -100), Rounding::AWAY_FROM_ZERO)?;
        let real = self.graph.dequantize(bytes)?;
        let function = self.pick(&[UnaryFn::SIN, UnaryFn::EXP, UnaryFn::NEGATE]);
        let result = self.graph.unary(function, real)?;
        let rounded = self.graph.quantize(result, Quantization::new(0.02, 5), Rounding::AWAY_FROM_ZERO)?;
        let product = self.graph.quantized_mul(bytes, rounded, Quantization::new(0.02, -9).into())?;
        let axis = self.below(4) as u8;
        let winners = self.graph.arg_max(product, ArgMax { axis, smallest: 0, last: 0 }, true)?;
        let (winners, real) = (self.graph.cast(winners, ElementType::F32)?, self.graph.dequantize(product)?);
        self.graph.binary(BinaryFn::ADD, real, winners)
    }

    fn step(&mut self, x: Id, earlier: &[Id]) -> Result<Id> {
        let (shape, axis) = (self.graph.shape(x), self.below(4));
        let (function, other) = (self.pick(&[BinaryFn::ADD, BinaryFn::SUB, BinaryFn::MUL]), self.pick(earlier));
        let (small, taps) = (1 + self.below(4) as u32, 1 + self.below(2) as u32);
        match self.below(20) {
            0..4 => self.conv(x, small, taps),
            4 => self.per_channel(function, x),
            5 => self.per_channel(BinaryFn::DIV, x),
            6 => self.graph.binary(function, x, other),
            7 => self.graph.clip(x, f64::from(small) / 4.0 - 0.75, f64::from(taps) - 1.0),
            8 => self.hard_swish(x, f64::from(4 + taps)),
            9 => self.silu(x),
            10 => self.split_and_join(x, axis),
            11 => self.graph.concat(&[other, x], axis as i64),
            12 => self.classify(x).and_then(|scores| self.graph.unsqueeze(scores, &[2, 3])),
            13 => self.graph.reduce(ReduceFn::MEAN, x, &[axis as i64, i64::from(small) - 1], true),
            14 => self.graph.softmax(x, axis, false),
            15 => {
                let mut order = [0, 1, 2, 3];
                order.swap(axis, small as usize - 1);
                order.rotate_left(taps as usize - 1);
                self.graph.transpose(x, &order)
            }
            16 => {
                let mut dims = [shape[0].into(), shape[1].into(), small.into(), taps.into()];
                dims[axis] = -1;
                self.graph.reshape_inferring(x, &dims)
            }
            17 => {
                let (mode, fill) =
                    (self.pick(&[PadMode::CONSTANT, PadMode::CONSTANT, PadMode::EDGE]), self.pick(&[0.0, 0.0, 1.0]));
                let (fill, channels) = (self.graph.scalar_like(x, fill)?, i64::from(small == 1));
                let padded = self.graph.pad(x, &[[0, 0], [0, channels], [1, 0], [2, taps.into()]], mode, Some(fill))?;
                self.conv(padded, small, taps)
            }
            18 => {
                let mut spans = self.graph.whole(x);
                spans[axis] = span(-1, i64::MIN, -i64::from(taps), shape[axis])?;
                let reversed = self.graph.slice(x, &spans)?;
                self.graph.resize_nearest(reversed, axis, 5, |index| (index / 2).into())
            }
            _ => self.graph.node(Op::MaxPool(Sliding([Axis::new(taps.into(), 1, 1)?; 2]).pool()?), &[x]),
        }
    }
}
