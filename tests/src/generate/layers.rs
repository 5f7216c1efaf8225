//! Makes a valid node of each float layer and each quantised operator.

use cbm_format::op::*;
use cbm_format::{ElementType as T, Shape, TensorType};

use super::graph::Grower;
use crate::recipe::Source;

impl Grower<'_, '_, '_> {
    pub(super) fn layer(&mut self, code: OpCode) -> Source {
        use OpCode as C;
        let (least_rank, most_rank) = match code {
            C::CONV | C::MAX_POOL | C::AVERAGE_POOL => (4, 4),
            C::Q_CONV | C::Q_MAX_POOL | C::Q_AVERAGE_POOL | C::Q_BILINEAR => (4, 4),
            C::Q_SOFTMAX | C::Q_ADD | C::Q_MUL => (0, 8),
            C::MAT_MUL => (2, 8),
            _ => (1, 8),
        };
        let element = if code.code() < C::Q_CONV.code() { T::F32 } else { T::I8 };
        let (x, ty) = self.subject(&[element], least_rank, most_rank);
        let quantization = self.dice.quantization(element);
        let mut inputs = vec![x];
        let shifts;
        let op = match code {
            C::CONV => {
                let (window, groups) = self.convolution(&ty, &mut inputs);
                Op::Conv(Conv { window, groups: groups.into(), activation: self.activation() })
            }
            C::Q_CONV => {
                let (window, groups) = self.convolution(&ty, &mut inputs);
                shifts = self.multipliers(&mut inputs);
                let QDense { weight_zero_point, adds_pairs, clamp } = self.quantized_filter();
                Op::QConv(QConv { window, groups: groups.into(), weight_zero_point, adds_pairs, clamp }, &shifts)
            }
            C::DENSE => {
                self.matrix(&ty, &mut inputs);
                Op::Dense(Dense { activation: self.activation() })
            }
            C::Q_DENSE => {
                self.matrix(&ty, &mut inputs);
                shifts = self.multipliers(&mut inputs);
                Op::QDense(self.quantized_filter(), &shifts)
            }
            C::MAT_MUL => {
                let (mut other, rank) = (ty, ty.shape.rank());
                other.shape[..rank - 2].iter_mut().filter(|_| self.dice.one_in(3)).for_each(|dim| *dim = 1);
                other.shape[rank - 2..].copy_from_slice(&[ty.shape.row_len(), self.dice.between(1, 4)]);
                inputs.push(self.produce(other, 2));
                Op::MatMul
            }
            C::MAX_POOL => Op::MaxPool(self.pool(&ty)),
            C::AVERAGE_POOL => Op::AveragePool(self.pool(&ty)),
            C::Q_MAX_POOL => Op::QMaxPool(self.pool(&ty)),
            C::Q_AVERAGE_POOL => Op::QAveragePool(self.pool(&ty)),
            C::SOFTMAX => Op::Softmax(Softmax { axis: self.axes(&ty).first, log: self.flag() }),
            C::INTERPOLATE => {
                let (axis, shape) = (self.axes(&ty).first, [self.dice.between(1, 5), self.dice.between(1, 4)]);
                inputs.push(self.indices(shape, ty.shape[usize::from(axis)]));
                inputs.push(self.constant(TensorType::new(T::F32, shape)));
                Op::Interpolate(Along { axis })
            }
            C::Q_SOFTMAX => Op::QSoftmax(self.rescale(&[20, 23, 0, 31])),
            C::Q_ADD | C::Q_MUL => {
                let other = TensorType { quantization: self.dice.pick(&[ty.quantization, quantization]), ..ty };
                inputs = self.with_partner(x, other).to_vec();
                let clamp = self.clamp();
                if code == C::Q_ADD {
                    let [a, b, output] =
                        [[0, -1, -31], [0, -2, -31], [-19, -20, 0]].map(|shifts| self.rescale(&shifts));
                    Op::QAdd(QAdd { a, b, output, clamp, subtract: self.flag() })
                } else {
                    Op::QMul(QMul { output: self.rescale(&[-7, -6, -31, 31]), clamp })
                }
            }
            C::Q_SUM => Op::QSum(QSum { axes: self.axes(&ty), output: self.rescale(&[-2, 0, -31, 31]) }),
            C::Q_BILINEAR => {
                for axis in [1, 2] {
                    let count = self.dice.between(1, 5);
                    inputs.push(self.indices([count, 3], ty.shape[axis]));
                }
                Op::QBilinear
            }
            _ => panic!("the generator lacks {code}"),
        };
        self.node(op, &inputs, quantization)
    }

    /// A filter that fits on the image. Its padding may be so wide that some windows hold nothing else.
    fn pool(&mut self, image: &TensorType) -> Pool {
        let mut pool = Pool { window: Window::default(), size: [1.into(); 2] };
        for axis in 0..2 {
            let (taps, dilation) = (self.dice.between(1, 3) as u16, self.dice.pick(&[1, 1, 1, 2]));
            let (before, after) = (self.dice.pick(&[0, 1, 0, 1, 3]), self.dice.pick(&[0, 1, 0, 1, 3]));
            let lacking = ((taps - 1) * dilation + 1).saturating_sub(image.shape[1 + axis] as u16 + before + after);
            pool.size[axis] = taps.into();
            pool.window.stride[axis] = self.dice.pick(&[1, 1, 2, 3]).into();
            pool.window.dilation[axis] = dilation.into();
            pool.window.pad_before[axis] = before.into();
            pool.window.pad_after[axis] = (after + lacking).into();
        }
        pool
    }

    /// Appends a convolution's weights and bias, and gives its window and its number of groups.
    fn convolution(&mut self, image: &TensorType, inputs: &mut Vec<Source>) -> (Window, u32) {
        let pointwise = Pool { window: Window::default(), size: [1.into(); 2] };
        let Pool { window, size: [height, width] } = if self.dice.one_in(4) { pointwise } else { self.pool(image) };
        let channels = image.shape.row_len();
        let groups = self.dice.pick(&[1, channels, 1, 2 - channels % 2]);
        let outputs = groups * self.dice.between(1, if groups == 1 { 9 } else { 2 });
        self.weights_and_bias(image, [outputs, height.into(), width.into(), channels / groups].into(), inputs);
        (window, groups)
    }

    fn matrix(&mut self, x: &TensorType, inputs: &mut Vec<Source>) {
        let shape = [self.dice.between(1, 9), x.shape.row_len()];
        self.weights_and_bias(x, shape.into(), inputs);
    }

    fn weights_and_bias(&mut self, x: &TensorType, shape: Shape, inputs: &mut Vec<Source>) {
        let (elements, accumulator) =
            if x.element == T::F32 { ([T::F32, T::F16], T::F32) } else { ([T::I8, T::I4], T::I32) };
        let element = self.dice.pick(&elements);
        let mut weights = self.dice.constant(TensorType::new(element, shape));
        weights.packing = self.dice.packing();
        if self.dice.one_in(3) {
            self.dice.quantize_channels(&mut weights, 0);
        }
        inputs.push(self.keep(weights));
        // A bias of any size would saturate nearly every result.
        let is_small = accumulator == T::I32 && !self.dice.one_in(8);
        let bias = TensorType::new(accumulator, [shape[0]]);
        inputs.push(if is_small { self.indices([shape[0]], 500) } else { self.constant(bias) });
    }

    /// Appends the multipliers, one or one for each channel of the bias, and gives their shifts.
    fn multipliers(&mut self, inputs: &mut Vec<Source>) -> Vec<i8> {
        let channels = self.type_of(inputs[2]).shape[0];
        let count = self.dice.pick(&[1, channels]);
        inputs.push(self.indices([count], 1 << 31));
        (0..count).map(|_| self.dice.pick(&[-7, -8, -6, -4, -7, -8, 0, -31, 31])).collect()
    }

    fn rescale(&mut self, shifts: &[i8]) -> Rescale {
        Rescale::new(self.dice.pick(&[1 << 30, 1_518_500_250, i32::MAX, 1_234_567_890, 0]), self.dice.pick(shifts))
    }

    fn quantized_filter(&mut self) -> QDense {
        let (weight_zero_point, adds_pairs) = self.dice.pick(&[(0, 0), (0, 0), (0, 1), (3, 0), (-128, 0), (3, 1)]);
        QDense { weight_zero_point, adds_pairs, clamp: self.clamp() }
    }

    fn clamp(&mut self) -> Clamp {
        let (min, max) = self.dice.pick(&[(-128, 127), (-128, 127), (-5, 127), (0, 96), (7, 7)]);
        Clamp { min, max }
    }
}
