//! Which inputs and parameters each operator accepts, and what it then gives. Writer, converter and validator
//! all ask here, so they cannot disagree.

use super::{Activation, Axes, BinaryFn, Clamp, Margin, Op, Pad, PadMode, Rescale, Span, Window};
use crate::ErrorKind::{self, BadArity, BadOperandShape, BadOperandType, BadParameter, UnknownFunction};
use crate::{ElementType, Packing, Quantization, Shape, TensorType};

type Result<T> = core::result::Result<T, ErrorKind>;

/// What the rules need to know of a node's input.
#[derive(Clone, Copy, Debug)]
pub struct Operand {
    /// Its type.
    pub ty: TensorType,
    /// Its packing if it is a constant; `None` if it is an activation.
    pub packing: Option<Packing>,
}

impl Operand {
    /// A tensor that lies in the arena.
    pub const fn activation(ty: TensorType) -> Self {
        Self { ty, packing: None }
    }

    /// A constant in row-major order.
    pub const fn constant(ty: TensorType) -> Self {
        Self { ty, packing: Some(Packing::PLAIN) }
    }
}

impl Op<'_> {
    /// Checks a node, and gives the type of its output.
    ///
    /// `quantization` is the output's, for operators that choose a new one. The others ignore it.
    pub fn output_type(
        &self,
        inputs: impl IntoIterator<Item = Operand, IntoIter: ExactSizeIterator>,
        quantization: Option<Quantization>,
    ) -> Result<TensorType> {
        output_type(self, Inputs(&mut inputs.into_iter()), quantization)
    }
}

// Not generic, so that firmware holds one copy.
fn output_type(op: &Op<'_>, mut inputs: Inputs<'_>, quantization: Option<Quantization>) -> Result<TensorType> {
    use ElementType as T;

    let (least, most) = op.code().arity().ok_or(ErrorKind::UnknownOperator)?;
    require((least.into()..=most.into()).contains(&inputs.0.len()), BadArity)?;
    let mut x = inputs.any()?;
    let required = || quantization.map(Some).ok_or(ErrorKind::BadQuantization);
    let is_quantized_byte = matches!(x.element, T::I8 | T::U8) && x.quantization.is_some();
    let is_number = x.element == T::F32 || (x.element.is_integer() && x.element != T::U64);

    // The ranges of codes group the operators by the type of their first input.
    match op.code().code() {
        0x0020..=0x003F => require(x.element == T::F32, BadOperandType)?,
        0x0040..=0x005F => require(x.element == T::I8 && is_quantized_byte, BadOperandType)?,
        _ => {}
    }

    // `x` starts as the first input's type, and each arm changes what differs in the output's.
    match *op {
        Op::Reshape(dims) => {
            let shape = Shape::new(dims.iter().map(|dim| dim.get()))?;
            require(shape.elements() == x.shape.elements(), BadOperandShape)?;
            x.shape = shape;
        }
        Op::Transpose(order) => x.shape = transposed(&x.shape, order)?,
        Op::Slice(spans) => slice(&mut x.shape, spans)?,
        Op::Concat(along) => {
            let axis = usize::from(along.axis);
            let mut total = size_on(&x.shape, along.axis)?;
            while inputs.0.len() > 0 {
                let next = inputs.like(&x)?;
                let size = next.get(axis).copied().ok_or(BadOperandShape)?;
                require(x.shape.with(axis, size) == Some(next), BadOperandShape)?;
                total = total.saturating_add(size);
            }
            resize(&mut x.shape, along.axis, total)?;
        }
        Op::Pad(ref params, margins) => pad(&mut x, params, margins)?,
        Op::Gather(along) => {
            let indices = inputs.any()?;
            require(matches!(indices.element, T::I32 | T::I64), BadOperandType)?;
            let [count] = dims(&indices.shape)?;
            resize(&mut x.shape, along.axis, count)?;
        }

        Op::Cast(cast) => {
            require(cast.to.size() > 0, BadParameter)?;
            (x.element, x.quantization) = (cast.to, quantization);
        }
        Op::Quantize(quantize) => {
            require(x.element == T::F32, BadOperandType)?;
            require(matches!(quantize.to, T::I8 | T::U8), BadParameter)?;
            require(quantize.rounding.is_known(), UnknownFunction)?;
            (x.element, x.quantization) = (quantize.to, required()?);
        }
        Op::Dequantize => {
            require(is_quantized_byte, BadOperandType)?;
            (x.element, x.quantization) = (T::F32, None);
        }
        Op::Lookup => {
            let table = inputs.constant()?;
            require(x.element.size() == 1 && table.element.size() == 1, BadOperandType)?;
            require(dims(&table.shape)? == [256], BadOperandShape)?;
            (x.element, x.quantization) = (table.element, quantization);
        }
        Op::Unary(ref activation) => {
            require(x.element == T::F32, BadOperandType)?;
            check_activation(activation)?;
        }
        Op::Binary(ref binary) => {
            require(binary.function.is_known(), UnknownFunction)?;
            check_activation(&binary.activation)?;
            let is_logic = x.element == T::BOOL && matches!(binary.function, BinaryFn::MIN | BinaryFn::MAX);
            let needs_float = binary.function == BinaryFn::POW || !binary.activation.is_none();
            require(x.element == T::F32 || ((is_number || is_logic) && !needs_float), BadOperandType)?;
            let other = inputs.like(&x)?;
            broadcast(&mut x.shape, &other)?;
        }
        Op::Compare(comparison) => {
            require(comparison.is_known(), UnknownFunction)?;
            require(is_number || x.element == T::BOOL, BadOperandType)?;
            let other = inputs.like(&x)?;
            broadcast(&mut x.shape, &other)?;
            (x.element, x.quantization) = (T::BOOL, None);
        }
        Op::Select => {
            require(x.element == T::BOOL, BadOperandType)?;
            let condition = core::mem::replace(&mut x, inputs.any()?);
            let if_false = inputs.like(&x)?;
            broadcast(&mut x.shape, &if_false)?;
            broadcast(&mut x.shape, &condition.shape)?;
        }
        Op::Reduce(reduce) => {
            require(reduce.function.is_known(), UnknownFunction)?;
            require(is_number, BadOperandType)?;
            collapse(&mut x.shape, reduce.axes)?;
        }
        Op::ArgMax(search) => {
            require(is_number, BadOperandType)?;
            require(search.smallest <= 1 && search.last <= 1, BadParameter)?;
            resize(&mut x.shape, search.axis, 1)?;
            (x.element, x.quantization) = (T::I64, None);
        }

        Op::Conv(ref conv) => {
            check_activation(&conv.activation)?;
            convolve(&mut x.shape, &inputs.weights_and_bias(T::F32)?, &conv.window, conv.groups.get())?;
        }
        Op::Dense(ref dense) => {
            check_activation(&dense.activation)?;
            connect(&mut x.shape, &inputs.weights_and_bias(T::F32)?)?;
        }
        Op::MatMul => {
            let other = inputs.like(&x)?;
            multiply(&mut x.shape, &other)?;
        }
        Op::MaxPool(ref pool) | Op::AveragePool(ref pool) | Op::QMaxPool(ref pool) | Op::QAveragePool(ref pool) => {
            let size = pool.size.map(|taps| u32::from(taps.get()));
            // More taps than this could overflow a 32-bit sum of bytes.
            require(size.iter().product::<u32>() <= 1 << 23, BadParameter)?;
            slide(&mut x.shape, &pool.window, size)?;
        }
        Op::Softmax(softmax) => {
            require(softmax.log <= 1, BadParameter)?;
            size_on(&x.shape, softmax.axis)?;
        }
        Op::Interpolate(along) => {
            let (indices, weights) = (inputs.constant_of(T::I32)?, inputs.constant_of(T::F32)?);
            require(indices == weights, BadOperandShape)?;
            let [count, _taps] = dims(&indices)?;
            resize(&mut x.shape, along.axis, count)?;
        }

        Op::QConv(ref conv, shifts) => {
            convolve(&mut x.shape, &inputs.weights_and_bias(T::I32)?, &conv.window, conv.groups.get())?;
            check_multipliers(&inputs.constant_of(T::I32)?, shifts, x.shape.row_len(), conv.clamp)?;
            x.quantization = required()?;
        }
        Op::QDense(dense, shifts) => {
            connect(&mut x.shape, &inputs.weights_and_bias(T::I32)?)?;
            check_multipliers(&inputs.constant_of(T::I32)?, shifts, x.shape.row_len(), dense.clamp)?;
            x.quantization = required()?;
        }
        Op::QSoftmax(input) => {
            check_rescale(input, 31)?;
            require(input.shift >= 0, BadParameter)?;
            x = x.quantized(1.0 / 256.0, -128);
        }
        Op::QAdd(ref add) => {
            [add.a, add.b, add.output].into_iter().try_for_each(|rescale| check_rescale(rescale, 0))?;
            require(add.clamp.min <= add.clamp.max && add.subtract <= 1, BadParameter)?;
            broadcast(&mut x.shape, &inputs.quantized()?)?;
            x.quantization = required()?;
        }
        Op::QMul(mul) => {
            check_rescale(mul.output, 31)?;
            require(mul.clamp.min <= mul.clamp.max, BadParameter)?;
            broadcast(&mut x.shape, &inputs.quantized()?)?;
            x.quantization = required()?;
        }
        Op::QSum(sum) => {
            check_rescale(sum.output, 31)?;
            collapse(&mut x.shape, sum.axes)?;
            x.quantization = required()?;
        }
        Op::QBilinear => {
            let [batch, _, _, channels] = dims(&x.shape)?;
            let ([height, 3], [width, 3]) = (dims(&inputs.constant_of(T::I32)?)?, dims(&inputs.constant_of(T::I32)?)?)
            else {
                return Err(BadOperandShape);
            };
            x.shape = [batch, height, width, channels].into();
        }
    }
    require(x.quantization.is_none_or(|quantization| quantization.suits(x.element)), ErrorKind::BadQuantization)?;
    x.check_size().map(|()| x)
}

/// A node's remaining inputs. Each method takes the next, and checks its kind.
struct Inputs<'i>(&'i mut dyn ExactSizeIterator<Item = Operand>);

impl Inputs<'_> {
    fn next(&mut self) -> Result<Operand> {
        let operand = self.0.next().ok_or(BadArity)?;
        operand.ty.check_size().map(|()| operand)
    }

    /// An activation or a constant whose elements have addresses, in row-major order.
    fn any(&mut self) -> Result<TensorType> {
        let Operand { ty, packing } = self.next()?;
        require(ty.element.size() > 0 && packing.unwrap_or_default() == Packing::PLAIN, BadOperandType).map(|()| ty)
    }

    fn like(&mut self, other: &TensorType) -> Result<Shape> {
        let ty = self.any()?;
        require(ty.same_elements(other), BadOperandType).map(|()| ty.shape)
    }

    fn quantized(&mut self) -> Result<Shape> {
        let ty = self.any()?;
        require(ty.element == ElementType::I8 && ty.quantization.is_some(), BadOperandType).map(|()| ty.shape)
    }

    fn constant(&mut self) -> Result<TensorType> {
        let Operand { ty, packing } = self.next()?;
        require(packing == Some(Packing::PLAIN), BadOperandType).map(|()| ty)
    }

    fn constant_of(&mut self, element: ElementType) -> Result<Shape> {
        let ty = self.constant()?;
        require(ty.element == element, BadOperandType).map(|()| ty.shape)
    }

    /// Takes weights in any packing and a bias of the accumulator's type, and gives the weights' shape.
    fn weights_and_bias(&mut self, accumulator: ElementType) -> Result<Shape> {
        use ElementType as T;
        let Operand { ty, packing } = self.next()?;
        let suits = matches!((accumulator, ty.element), (T::F32, T::F32 | T::F16) | (T::I32, T::I8 | T::I4));
        require(suits && packing.is_some(), BadOperandType)?;
        let [channels] = dims(&self.constant_of(accumulator)?)?;
        require(ty.shape.first() == Some(&channels), BadOperandShape).map(|()| ty.shape)
    }
}

fn require(holds: bool, otherwise: ErrorKind) -> Result<()> {
    if holds { Ok(()) } else { Err(otherwise) }
}

fn dims<const RANK: usize>(shape: &Shape) -> Result<[u32; RANK]> {
    (**shape).try_into().map_err(|_| BadOperandShape)
}

fn size_on(shape: &Shape, axis: u8) -> Result<u32> {
    shape.get(usize::from(axis)).copied().ok_or(BadParameter)
}

fn resize(shape: &mut Shape, axis: u8, size: u32) -> Result<()> {
    *shape.get_mut(usize::from(axis)).ok_or(BadParameter)? = size;
    Ok(())
}

fn collapse(shape: &mut Shape, axes: Axes) -> Result<()> {
    require(axes.count > 0, BadParameter)?;
    shape.get_mut(axes.range()).ok_or(BadParameter)?.fill(1);
    Ok(())
}

fn broadcast(dims: &mut [u32], other: &[u32]) -> Result<()> {
    require(dims.len() == other.len(), BadOperandShape)?;
    for (dim, &other) in dims.iter_mut().zip(other) {
        require(*dim == other || *dim == 1 || other == 1, BadOperandShape)?;
        *dim = other.max(*dim);
    }
    Ok(())
}

fn transposed(shape: &Shape, order: &[u8]) -> Result<Shape> {
    require(order.len() == shape.rank(), BadParameter)?;
    let (mut output, mut seen) = (*shape, 0u32);
    for (dim, &axis) in output.iter_mut().zip(order) {
        *dim = size_on(shape, axis)?;
        require(seen & (1 << axis) == 0, BadParameter)?;
        seen |= 1 << axis;
    }
    Ok(output)
}

fn slice(shape: &mut Shape, spans: &[Span]) -> Result<()> {
    require(spans.len() == shape.rank(), BadParameter)?;
    for (dim, span) in shape.iter_mut().zip(spans) {
        let reach = i32::try_from(span.len.get().wrapping_sub(1)).ok().and_then(|n| n.checked_mul(span.step.get()));
        let last = reach.and_then(|reach| span.start.get().checked_add_signed(reach));
        require(span.start.get() < *dim && last.is_some_and(|last| last < *dim), BadParameter)?;
        *dim = span.len.get();
    }
    Ok(())
}

fn pad(ty: &mut TensorType, params: &Pad, margins: &[Margin]) -> Result<()> {
    require(params.mode.is_known(), UnknownFunction)?;
    let value_len = if params.mode == PadMode::CONSTANT { ty.element.size() as usize } else { 0 };
    require(params.value.iter().skip(value_len).all(|&byte| byte == 0), BadParameter)?;
    require(margins.len() == ty.shape.rank(), BadParameter)?;
    for (dim, margin) in ty.shape.iter_mut().zip(margins) {
        *dim = dim.saturating_add(margin.before.get()).saturating_add(margin.after.get());
    }
    Ok(())
}

fn slide(shape: &mut Shape, window: &Window, taps: [u32; 2]) -> Result<()> {
    let [_, height, width, _] = &mut **shape else { return Err(BadOperandShape) };
    for (axis, (size, taps)) in [height, width].into_iter().zip(taps).enumerate() {
        *size = window.positions(axis, *size, taps).ok_or(BadParameter)?;
    }
    Ok(())
}

fn convolve(shape: &mut Shape, weights: &Shape, window: &Window, groups: u32) -> Result<()> {
    let [outputs, height, width, group_inputs] = dims(weights)?;
    slide(shape, window, [height, width])?;
    require(outputs.checked_rem(groups) == Some(0), BadParameter)?;
    require(group_inputs.checked_mul(groups) == Some(shape.row_len()), BadOperandShape)?;
    resize(shape, 3, outputs)
}

fn connect(shape: &mut Shape, weights: &Shape) -> Result<()> {
    let [outputs, inputs] = dims(weights)?;
    *shape.last_mut().filter(|last| **last == inputs).ok_or(BadOperandShape)? = outputs;
    Ok(())
}

fn multiply(shape: &mut Shape, other: &Shape) -> Result<()> {
    let ([batch @ .., _, depth], [other_batch @ .., other_depth, columns]) = (&mut **shape, &**other) else {
        return Err(BadOperandShape);
    };
    require(*depth == *other_depth, BadOperandShape)?;
    *depth = *columns;
    broadcast(batch, other_batch)
}

fn check_activation(activation: &Activation) -> Result<()> {
    require(activation.function.is_known(), UnknownFunction)?;
    // Compared as bits, so that firmware for integer graphs links no floating-point code.
    let is_number = |value: f32| value.to_bits() << 1 <= f32::INFINITY.to_bits() << 1;
    require(is_number(activation.alpha.get()) && is_number(activation.beta.get()), BadParameter)
}

fn check_rescale(rescale: Rescale, highest_shift: i8) -> Result<()> {
    require(rescale.multiplier.get() >= 0 && (-31..=highest_shift).contains(&rescale.shift), BadParameter)
}

fn check_multipliers(multipliers: &Shape, shifts: &[i8], channels: u32, clamp: Clamp) -> Result<()> {
    let [count] = dims(multipliers)?;
    require(count == 1 || count == channels, BadOperandShape)?;
    let shifts_fit = shifts.len() == count as usize && shifts.iter().all(|shift| (-31..=31).contains(shift));
    require(shifts_fit && clamp.min <= clamp.max, BadParameter)
}
