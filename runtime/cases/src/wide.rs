//! Nodes that try the vector kernels: every operator that they run, around the multiples of a vector and of a tile.

use cbm_runtime::format::op::*;
use cbm_runtime::format::{ElementType, Quantization, Shape, TensorType, f16};
use cbm_writer::OwnedOp;
use fastrand::Rng;

use crate::subject::{Maker, Subject};
use crate::values::{Values, clamp, pick};

pub(crate) fn random(rng: &mut Rng) -> Subject {
    let (values, element) = (Values::random(rng), pick(rng, &[ElementType::I8, ElementType::F32]));
    let mut maker = Maker { rng, values, activations: Vec::new(), constants: Vec::new() };
    let op = match maker.rng.u8(..24) {
        0..9 => maker.wide_convolution(element),
        9 if maker.rng.bool() => maker.winograd(element),
        9 => maker.expansion(),
        10..12 => maker.wide_dense(element),
        12 => maker.mat_mul(),
        13..16 => maker.elementwise(element),
        16 => maker.wide_pool(element),
        17 => maker.reduction(element),
        18 => maker.softmax(element),
        19 => maker.resampling(element),
        _ => maker.movement(),
    };
    let Maker { activations, constants, .. } = maker;
    let zero_point = values.zero_point(rng) + if op.get() == Op::Quantize(TO_UNSIGNED) { 128 } else { 0 };
    Subject { op, values, activations, constants, quantization: Some(Quantization::new(1.0 / 200.0, zero_point)) }
}

const TO_UNSIGNED: Quantize = Quantize { to: ElementType::U8, rounding: Rounding::TO_EVEN };

impl Maker<'_> {
    fn wide_convolution(&mut self, element: ElementType) -> OwnedOp {
        let taps = pick(self.rng, &[[1, 1], [1, 1], [3, 3], [3, 3], [3, 3], [5, 5], [1, 3], [2, 1], [4, 2]]);
        let (groups, inputs, outputs) = match self.rng.u8(..8) {
            0..2 => (self.width(), 1, 1),
            2 => (self.rng.u32(2..5), pick(self.rng, &[1, 3, 4, 8]), pick(self.rng, &[2, 5, 16, 24])),
            _ => (1, pick(self.rng, &[1, 3, 4, 4, 6, 8, 12, 16, 20, 36]), self.width()),
        };
        let mut window = self.image(element, groups * inputs, taps);
        if self.rng.bool() {
            let same = taps.map(|taps| (taps as u16 / 2).into());
            let stride = [pick(self.rng, &[1u16, 1, 2]).into(); 2];
            window = Window { pad_before: same, pad_after: same, stride, ..Window::default() };
        }
        if groups * inputs * outputs < 400 && self.rng.u8(..4) == 0 {
            let shape = &mut self.activations[0].shape;
            (shape[1], shape[2]) = (shape[1] + pick(self.rng, &[0, 9]), shape[2] + pick(self.rng, &[11, 41]));
        }
        let shifts = self.weights(element, [groups * outputs, taps[0], taps[1], inputs].into());
        self.convolution_of(element, window, groups, &shifts)
    }

    /// A convolution with enough pixels for Winograd's transform.
    fn winograd(&mut self, element: ElementType) -> OwnedOp {
        let (inputs, outputs) = pick(self.rng, &[(16, 16), (32, 16), (32, 16), (16, 48)]);
        let shape =
            [pick(self.rng, &[1, 1, 1, 2]), self.rng.u32(15..19), pick(self.rng, &[15, 16, 17, 18, 45]), inputs];
        self.activation(element, shape.into());
        let shifts = self.weights(element, [outputs, 3, 3, inputs].into());
        let [pad_before, pad_after] = [(); 2].map(|()| [(); 2].map(|()| pick(self.rng, &[0u16, 1, 1, 3]).into()));
        self.convolution_of(element, Window { pad_before, pad_after, ..Window::default() }, 1, &shifts)
    }

    /// A pointwise layer that widens an image, which may be too large for one band.
    fn expansion(&mut self) -> OwnedOp {
        let [height, width] = pick(self.rng, &[[7, 7], [14, 13], [14, 13], [9, 20], [9, 20], [30, 75]]);
        let (inputs, outputs) = (pick(self.rng, &[3, 8]), pick(self.rng, &[56, 64, 77]));
        let images = if height < 30 { self.rng.u32(1..3) } else { 1 };
        self.activation(ElementType::F32, [images, height, width, inputs].into());
        self.weights(ElementType::F32, [outputs, 1, 1, inputs].into());
        self.convolution_of(ElementType::F32, Window::default(), 1, &[])
    }

    fn convolution_of(&mut self, element: ElementType, window: Window, groups: u32, shifts: &[i8]) -> OwnedOp {
        let (groups, weight_zero_point, clamp) = (groups.into(), self.weight_zero_point(), clamp(self.rng));
        match element {
            ElementType::F32 => Op::Conv(Conv { window, groups, activation: self.function() }).into(),
            _ => Op::QConv(QConv { window, groups, weight_zero_point, adds_pairs: 0, clamp }, shifts).into(),
        }
    }

    fn wide_dense(&mut self, element: ElementType) -> OwnedOp {
        let (rows, inputs, outputs) = (pick(self.rng, &[1, 1, 1, 2, 7, 13, 250]), self.width(), self.width());
        let inputs = if rows < 10 { inputs * pick(self.rng, &[1, 1, 4, 70]) } else { inputs.min(24) };
        self.activation(element, [rows, inputs].into());
        let shifts = self.weights(element, [if inputs > 500 { 17 } else { outputs }, inputs].into());
        let (weight_zero_point, clamp) = (self.weight_zero_point(), clamp(self.rng));
        match element {
            ElementType::F32 => Op::Dense(Dense { activation: self.function() }).into(),
            _ => Op::QDense(QDense { weight_zero_point, adds_pairs: 0, clamp }, &shifts).into(),
        }
    }

    /// Like [`filter`](Self::filter), sometimes with half as many bits in each weight, and mostly with no odd rescale.
    fn weights(&mut self, element: ElementType, shape: Shape) -> Vec<i8> {
        let mut shifts = self.filter(element, shape);
        if let (Some((_, multipliers)), 1..) = (self.constants.get_mut(2), self.rng.u8(..8)) {
            let highest_shift = pick(self.rng, &[-1, -1, 31]);
            for (multiplier, shift) in multipliers.as_chunks_mut::<4>().0.iter_mut().zip(&mut shifts) {
                multiplier[3] &= 0x7F;
                *shift = if *multiplier == [0; 4] { 0 } else { highest_shift.min(*shift) };
            }
        }
        if self.rng.u8(..6) == 0 {
            let (ty, bytes) = &mut self.constants[0];
            if element == ElementType::F32 {
                let halves = bytes.as_chunks().0.iter().map(|&weight| f16::from_f32_const(f32::from_le_bytes(weight)));
                (ty.element, *bytes) = (ElementType::F16, halves.flat_map(f16::to_le_bytes).collect());
            } else {
                let nibbles = bytes.chunks(2).map(|pair| (pair[0] & 15) | (pair.get(1).unwrap_or(&0) << 4));
                (ty.element, *bytes) = (ElementType::I4, nibbles.collect());
            }
        }
        shifts
    }

    fn mat_mul(&mut self) -> OwnedOp {
        let (rows, depth, columns) = (pick(self.rng, &[1, 5, 9, 26]), self.rng.u32(1..30), self.width());
        for matrix in [[rows, depth], [depth, columns]] {
            let shape = [pick(self.rng, &[1, 2]), pick(self.rng, &[1, 3]), matrix[0], matrix[1]];
            self.activation(ElementType::F32, shape.into());
        }
        Op::MatMul.into()
    }

    fn elementwise(&mut self, element: ElementType) -> OwnedOp {
        let (mut shape, is_float) = (self.shape(), element.is_float());
        shape[2] *= pick(self.rng, &[1, 1, 9]);
        if self.rng.u8(..3) == 0 {
            self.activation(element, shape);
            let to_signed = Quantize { to: ElementType::I8, rounding: Rounding::AWAY_FROM_ZERO };
            let of_floats = [Op::Unary(self.function()), Op::Quantize(to_signed), Op::Quantize(TO_UNSIGNED)];
            if !is_float && self.rng.bool() {
                self.activations[0] = TensorType::new(ElementType::U8, shape).quantized(0.3, self.rng.i32(0..256));
            }
            return if is_float { pick(self.rng, &of_floats) } else { Op::Dequantize }.into();
        }
        for _ in 0..2 {
            // A bit for each axis that repeats. One value for each channel is common.
            let any = self.rng.u8(..16);
            let repeats = pick(self.rng, &[0, 0, 0b0111, any]);
            let dims = shape.iter().zip(0..).map(|(&dim, axis)| if repeats >> axis & 1 == 1 { 1 } else { dim });
            let shape = Shape::new(dims).expect("the rank is the same");
            self.activation(element, shape);
        }
        let [a, b, output] = [[0, -1, -31], [0, -2, -21], [-19, -20, 0]].map(|shifts| self.any_rescale(&shifts));
        let (function, clamp) = (pick(self.rng, &FUNCTIONS), clamp(self.rng));
        match self.rng.bool() {
            _ if is_float => Op::Binary(Binary { function, activation: self.function() }),
            true => Op::QAdd(QAdd { a, b, output, clamp, subtract: self.rng.u8(..2) }),
            false => Op::QMul(QMul { output: self.any_rescale(&[-7, -7, -1, 0, 3, 31]), clamp }),
        }
        .into()
    }

    fn wide_pool(&mut self, element: ElementType) -> OwnedOp {
        let (channels, taps) = (self.width(), [self.rng.u32(1..6), self.rng.u32(1..6)]);
        let pool = Pool { window: self.image(element, channels, taps), size: taps.map(|n| (n as u16).into()) };
        let (of_floats, of_bytes) =
            ([Op::MaxPool(pool), Op::AveragePool(pool)], [Op::QMaxPool(pool), Op::QAveragePool(pool)]);
        pick(self.rng, if element.is_float() { &of_floats } else { &of_bytes }).into()
    }

    fn reduction(&mut self, element: ElementType) -> OwnedOp {
        let (shape, (first, count)) = (self.shape(), pick(self.rng, &[(1, 2), (0, 1), (1, 1), (0, 3), (3, 1), (3, 1)]));
        let (axes, function) = (Axes { first, count }, pick(self.rng, &[ReduceFn::SUM, ReduceFn::MEAN, ReduceFn::MAX]));
        self.activation(element, shape);
        let sum = QSum { axes, output: self.any_rescale(&[-5, -3, 0, 1]) };
        if element.is_float() { Op::Reduce(Reduce { function, axes }) } else { Op::QSum(sum) }.into()
    }

    fn softmax(&mut self, element: ElementType) -> OwnedOp {
        let shape = [self.rng.u32(1..60), self.width() * pick(self.rng, &[1, 1, 1, 9])];
        self.activation(element, shape.into());
        let (of_floats, to_q5) = (Softmax { axis: 1, log: self.rng.u8(..2) }, self.any_rescale(&[0, 18, 22, 24, 27]));
        if element.is_float() { Op::Softmax(of_floats) } else { Op::QSoftmax(to_q5) }.into()
    }

    /// Tables are data, so some of their entries are out of range.
    fn resampling(&mut self, element: ElementType) -> OwnedOp {
        let (shape, count, along) = (self.shape(), self.rng.u32(1..9), Along { axis: self.rng.u8(..3) });
        let index = |rng: &mut Rng| rng.i32(-2..9).to_le_bytes();
        self.activation(element, shape);
        if self.rng.bool() {
            self.constant(ElementType::I32, [count].into(), index);
            return Op::Gather(along).into();
        }
        if element.is_float() {
            self.constant(ElementType::I32, [count, 2].into(), index);
            self.constant(element, [count, 2].into(), |rng| rng.f32().to_le_bytes());
            return Op::Interpolate(along).into();
        }
        for _ in 0..2 {
            let index_or_weight = |rng: &mut Rng| pick(rng, &[-1, 0, 1, 2, 3, 341, 512, 1100i32]).to_le_bytes();
            self.constant(ElementType::I32, [count, 3].into(), index_or_weight);
        }
        Op::QBilinear.into()
    }

    fn movement(&mut self) -> OwnedOp {
        use ElementType as T;
        let (element, mut shape) = (pick(self.rng, &[T::U8, T::U8, T::F32, T::F32, T::I16, T::I64]), self.shape());
        shape[2] = pick(self.rng, &[shape[2], 16, 19, 70]);
        self.activations.push(TensorType::new(element, shape));
        match self.rng.u8(..7) {
            6 => {
                let value =
                    core::array::from_fn(|byte| if byte < element.size() as usize { self.rng.u8(..64) } else { 0 });
                let margins = [(); 4].map(|()| Margin::new(pick(self.rng, &[0, 0, 2]), pick(self.rng, &[0, 0, 1, 4])));
                Op::Pad(Pad { mode: PadMode::CONSTANT, value }, &margins).into()
            }
            0 => Op::Reshape(&[shape[3], shape[0], shape[1] * shape[2]].map(Into::into)).into(),
            1 => {
                let axis = self.rng.u8(..4);
                shape[usize::from(axis)] = self.rng.u32(1..4);
                self.activations.push(TensorType::new(element, shape));
                Op::Concat(Along { axis }).into()
            }
            2 => {
                let span = |&dim: &u32| match self.rng.u8(..4) {
                    0 => Span::new(dim - 1, -1, dim),
                    1 => Span::new(0, 2, dim.div_ceil(2)),
                    2 => Span::new(dim / 2, 0, 3),
                    _ => Span::new(0, 1, dim),
                };
                Op::Slice(&shape.iter().map(span).collect::<Vec<_>>()).into()
            }
            _ => {
                let mut order = [0, 1, 2, 3];
                self.rng.shuffle(&mut order);
                Op::Transpose(&order).into()
            }
        }
    }

    fn width(&mut self) -> u32 {
        let any = self.rng.u32(1..140);
        pick(self.rng, &[1, 3, 8, 16, 17, 32, 48, 64, 80, any, any])
    }

    fn shape(&mut self) -> Shape {
        [self.rng.u32(1..3), self.rng.u32(1..4), self.rng.u32(1..8), self.width()].into()
    }

    fn function(&mut self) -> Activation {
        let [silu, sine] = [UnaryFn::SILU, UnaryFn::SIN].map(Activation::of);
        let [clip, swish] = [UnaryFn::CLIP, UnaryFn::HARD_SWISH].map(|function| Activation::new(function, 0.2, 0.5));
        pick(self.rng, &[Activation::NONE, Activation::NONE, Activation::RELU, clip, silu, swish, sine])
    }

    fn weight_zero_point(&mut self) -> i8 {
        pick(self.rng, &[0, 0, 0, 0, 0, 3, -128, 127])
    }

    fn any_rescale(&mut self, shifts: &[i8]) -> Rescale {
        let normal = self.rng.i32(1 << 30..);
        Rescale::new(pick(self.rng, &[1 << 30, normal, normal, i32::MAX]), pick(self.rng, shifts))
    }
}

const FUNCTIONS: [BinaryFn; 7] =
    [BinaryFn::ADD, BinaryFn::SUB, BinaryFn::MUL, BinaryFn::DIV, BinaryFn::MIN, BinaryFn::MAX, BinaryFn::PRELU];
