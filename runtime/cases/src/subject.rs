//! The node that a case tries.

use cbm_runtime::format::op::*;
use cbm_runtime::format::{ElementType, Quantization, Shape, TensorType};
use cbm_writer::OwnedOp;
use fastrand::Rng;

use crate::values::{Values, clamp, pick};

pub(crate) struct Subject {
    pub(crate) op: OwnedOp,
    pub(crate) values: Values,
    /// The inputs that lie in the arena. They come first.
    pub(crate) activations: Vec<TensorType>,
    /// The others, in row-major order. Weights come first.
    pub(crate) constants: Vec<(TensorType, Vec<u8>)>,
    pub(crate) quantization: Option<Quantization>,
}

pub(crate) fn random(rng: &mut Rng) -> Subject {
    let values = Values::random(rng);
    let mut maker = Maker { rng, values, activations: Vec::new(), constants: Vec::new() };
    let op = match maker.rng.u8(..24) {
        0..3 => maker.convolution(Kind::Pointwise, ElementType::I8),
        3..7 => maker.convolution(Kind::Full, ElementType::I8),
        7..9 => maker.convolution(Kind::Depthwise, ElementType::I8),
        9..12 => maker.convolution(Kind::Depthwise3x3, ElementType::I8),
        12..14 => maker.dense(ElementType::I8),
        14 => maker.add(),
        15 => maker.pool(),
        16 => maker.sum(),
        17 => maker.pad(),
        18 => maker.convolution(Kind::Full, ElementType::F32),
        19 => maker.convolution(Kind::Depthwise, ElementType::F32),
        20 => maker.dense(ElementType::F32),
        21 => maker.product(),
        22 => maker.quantizer(),
        _ => maker.transposition(),
    };
    if let Some((ty, bytes)) = maker.constants.first_mut().filter(|weights| weights.0.element == ElementType::I8)
        && bytes.len() % 2 == 0
        && maker.rng.u8(..6) == 0
    {
        ty.element = ElementType::I4;
        bytes.truncate(bytes.len() / 2);
    }
    let Maker { activations, constants, .. } = maker;
    let scale = if let Op::Quantize(_) = op.get() { 1.0 / 256.0 } else { 0.5 };
    let quantization = Some(Quantization::new(scale, values.zero_point(rng)));
    Subject { op, values, activations, constants, quantization }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Pointwise,
    Full,
    Depthwise,
    Depthwise3x3,
}

pub(crate) struct Maker<'r> {
    pub(crate) rng: &'r mut Rng,
    pub(crate) values: Values,
    pub(crate) activations: Vec<TensorType>,
    pub(crate) constants: Vec<(TensorType, Vec<u8>)>,
}

impl Maker<'_> {
    fn convolution(&mut self, kind: Kind, element: ElementType) -> OwnedOp {
        let (inputs, outputs) = (self.channels(), self.channels());
        let taps = match kind {
            Kind::Pointwise => [1, 1],
            Kind::Depthwise3x3 => [3, 3],
            _ => [(); 2].map(|()| pick(self.rng, &[1, 2, 3, 3, 3, 4, 5, 7])),
        };
        let window = self.image(element, inputs, taps);
        let window = if kind == Kind::Pointwise && self.rng.u8(..4) > 0 { Window::default() } else { window };
        let (groups, shape) = match kind {
            Kind::Depthwise | Kind::Depthwise3x3 => (inputs, [inputs, taps[0], taps[1], 1]),
            Kind::Full if inputs % 2 == 0 && self.rng.u8(..8) == 0 => (2, [6, taps[0], taps[1], inputs / 2]),
            _ => (1, [outputs.min(13), taps[0], taps[1], inputs]),
        };
        let (shifts, groups) = (self.filter(element, shape.into()), groups.into());
        match element {
            ElementType::F32 => Op::Conv(Conv { window, groups, activation: Activation::RELU }).into(),
            _ => Op::QConv(
                QConv {
                    window,
                    groups,
                    weight_zero_point: self.rare_zero_point(),
                    adds_pairs: 0,
                    clamp: clamp(self.rng),
                },
                &shifts,
            )
            .into(),
        }
    }

    fn dense(&mut self, element: ElementType) -> OwnedOp {
        let (rows, inputs, outputs) = (pick(self.rng, &[1, 1, 1, 2, 3, 4, 7]), self.rng.u32(1..90), self.channels());
        self.activation(element, [rows, inputs].into());
        let shifts = self.filter(element, [outputs, inputs].into());
        match element {
            ElementType::F32 => Op::Dense(Dense::default()).into(),
            _ => Op::QDense(
                QDense { weight_zero_point: self.rare_zero_point(), adds_pairs: 0, clamp: clamp(self.rng) },
                &shifts,
            )
            .into(),
        }
    }

    /// Two inputs, of which one may be broadcast.
    fn pair(&mut self) {
        let whole = [self.rng.u32(1..3), self.rng.u32(1..20), self.channels()];
        let [images, rows, channels] = whole;
        let other = pick(
            self.rng,
            &[whole, whole, whole, [1, 1, channels], [1, 1, channels], [images, 1, channels], [1, rows, 1]],
        );
        for shape in pick(self.rng, &[[whole, other], [other, whole]]) {
            self.activation(ElementType::I8, shape.into());
        }
    }

    fn product(&mut self) -> OwnedOp {
        self.pair();
        let output = Rescale::new(pick(self.rng, &[1 << 30, 1_518_500_250, i32::MAX]), self.rng.i8(-9..1));
        Op::QMul(QMul { output, clamp: clamp(self.rng) }).into()
    }

    fn quantizer(&mut self) -> OwnedOp {
        let shape = [self.rng.u32(1..9), self.channels()].into();
        self.activation(ElementType::F32, shape);
        let rounding = pick(self.rng, &[Rounding::TO_EVEN, Rounding::AWAY_FROM_ZERO]);
        Op::Quantize(Quantize { to: ElementType::I8, rounding }).into()
    }

    fn transposition(&mut self) -> OwnedOp {
        let mut order: Vec<u8> = (0..self.rng.u8(1..6)).collect();
        let shape = Shape::new(order.iter().map(|_| self.rng.u32(1..6))).expect("it has five axes at most");
        let element = pick(self.rng, &[ElementType::I8, ElementType::I8, ElementType::F32]);
        self.activation(element, shape);
        self.rng.shuffle(&mut order);
        Op::Transpose(&order).into()
    }

    fn add(&mut self) -> OwnedOp {
        self.pair();
        let [a, b, output] = [[0, -1, -3, -31], [0, -1, -2, -21], [-18, -19, -20, 0]].map(|shifts| {
            let normal = self.rng.i32(1 << 30..);
            Rescale::new(pick(self.rng, &[1 << 30, 1 << 30, normal, normal, i32::MAX]), pick(self.rng, &shifts))
        });
        Op::QAdd(QAdd { a, b, output, clamp: clamp(self.rng), subtract: self.rng.u8(..2) }).into()
    }

    fn pool(&mut self) -> OwnedOp {
        let (channels, taps) = (self.channels(), [self.rng.u32(1..6), self.rng.u32(1..6)]);
        let pool = Pool { window: self.image(ElementType::I8, channels, taps), size: taps.map(|n| (n as u16).into()) };
        if self.rng.bool() { Op::QMaxPool(pool) } else { Op::QAveragePool(pool) }.into()
    }

    fn sum(&mut self) -> OwnedOp {
        let shape = [self.rng.u32(1..3), self.rng.u32(1..7), self.rng.u32(1..7), self.channels()];
        self.activation(ElementType::I8, shape.into());
        let (first, count) = pick(self.rng, &[(1, 2), (1, 2), (0, 1), (1, 1), (2, 1), (0, 3), (2, 2), (3, 1)]);
        let output = Rescale::new(pick(self.rng, &[1 << 30, 1_518_500_250]), self.rng.i8(-5..2));
        Op::QSum(QSum { axes: Axes { first, count }, output }).into()
    }

    fn pad(&mut self) -> OwnedOp {
        let shape = [self.rng.u32(1..3), self.rng.u32(1..6), self.rng.u32(1..6), self.rng.u32(1..6)];
        self.activation(ElementType::I8, shape.into());
        let margins = [(); 4].map(|()| Margin::new(pick(self.rng, &[0, 0, 0, 2]), pick(self.rng, &[0, 0, 1])));
        Op::Pad(Pad { mode: PadMode::CONSTANT, value: [self.rng.u8(..), 0, 0, 0, 0, 0, 0, 0] }, &margins).into()
    }

    fn rare_zero_point(&mut self) -> i8 {
        if self.rng.u8(..24) == 0 { self.rng.i8(..) } else { 0 }
    }

    /// Around the multiples of two and four, and beyond the longest unrolled loop.
    fn channels(&mut self) -> u32 {
        let any = self.rng.u32(1..54);
        pick(self.rng, &[1, 2, 3, 4, 5, 8, 16, any / 3 + 1, any, any])
    }

    /// Adds an image, and gives a window that fits it. Padding may be so wide that some windows hold nothing else.
    pub(crate) fn image(&mut self, element: ElementType, channels: u32, taps: [u32; 2]) -> Window {
        let size = [self.rng.u32(1..8), pick(self.rng, &[1, 2, 3, 4, 5, 6, 9, 13, 20])];
        let images = pick(self.rng, &[1, 1, 1, 2]);
        self.activation(element, [images, size[0], size[1], channels].into());
        let mut window = Window::default();
        for axis in 0..2 {
            let (half, dilation) = (taps[axis] / 2, pick(self.rng, &[1, 1, 1, 1, 1, 2]));
            let [before, after] = [(); 2].map(|()| pick(self.rng, &[0, 0, half, half, half, taps[axis] + 1]));
            let lacking = ((taps[axis] - 1) * dilation + 1).saturating_sub(size[axis] + before + after);
            window.stride[axis] = pick(self.rng, &[1, 1, 1, 2, 2, 3]).into();
            window.dilation[axis] = (dilation as u16).into();
            window.pad_before[axis] = (before as u16).into();
            window.pad_after[axis] = ((after + lacking) as u16).into();
        }
        window
    }

    pub(crate) fn activation(&mut self, element: ElementType, shape: Shape) {
        let ty = TensorType::new(element, shape);
        self.activations.push(if element.is_float() {
            ty
        } else {
            ty.quantized(0.5, self.values.zero_point(self.rng))
        });
    }

    /// Adds weights, a bias, and for integers one multiplier or one for each channel. Gives their shifts.
    pub(crate) fn filter(&mut self, element: ElementType, shape: Shape) -> Vec<i8> {
        let (values, channels) = (self.values, Shape::from([shape[0]]));
        if element.is_float() {
            self.constant(element, shape, |rng| (rng.f32() - 0.5).to_le_bytes());
            self.constant(element, channels, |rng| (rng.f32() - 0.5).to_le_bytes());
            return Vec::new();
        }
        self.constant(element, shape, |rng| values.byte(rng).to_le_bytes());
        self.constant(ElementType::I32, channels, |rng| values.bias(rng).to_le_bytes());
        let (count, depth) = (pick(self.rng, &[1, shape[0]]), shape.elements() as u32 / shape[0]);
        let rescales: Vec<_> = (0..count).map(|_| values.rescale(self.rng, depth)).collect();
        let multipliers = rescales.iter().flat_map(|by| by.multiplier.to_bytes()).collect();
        self.constants.push((TensorType::new(ElementType::I32, [count]), multipliers));
        rescales.iter().map(|by| by.shift).collect()
    }

    pub(crate) fn constant<const N: usize>(
        &mut self,
        element: ElementType,
        shape: Shape,
        next: impl Fn(&mut Rng) -> [u8; N],
    ) {
        let bytes = (0..shape.elements()).flat_map(|_| next(self.rng)).collect();
        self.constants.push((TensorType::new(element, shape), bytes));
    }
}
