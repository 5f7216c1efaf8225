//! Which inputs and parameters each operator accepts, and what it then gives. Writer, converter and validator
//! all ask here, so they cannot disagree.

use zerocopy::IntoBytes;

use super::{Activation, Axes, BinaryFn, Clamp, Margin, Op, Pad, PadMode, QDense, Rescale, Span, Window};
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
        let (mut inputs, mut output) = (inputs.into_iter(), TensorType { quantization, ..TensorType::default() });
        let count = inputs.len();
        let mut load = |slot: &mut Operand| {
            *slot = inputs.next().ok_or(BadArity)?;
            slot.ty.check_size()
        };
        self.infer_output(count, &mut load, &mut output)?;
        require(output.quantization.is_none_or(|mapping| mapping.suits(output.element)), ErrorKind::BadQuantization)?;
        output.check_size().map(|()| output)
    }

    /// Like [`output_type`](Self::output_type), for a validator: it copies nothing, and checks no tensor by itself.
    ///
    /// `load` is called up to `count` times to fill in the next input, which must pass
    /// [`check_size`](TensorType::check_size). `output` brings the quantisation.
    pub fn infer_output(
        &self,
        count: usize,
        load: &mut dyn FnMut(&mut Operand) -> Result<()>,
        output: &mut TensorType,
    ) -> Result<()> {
        infer(self, &mut Inputs { left: count, load, last: Operand::activation(TensorType::default()) }, output)
    }
}

#[inline(never)]
fn infer(op: &Op<'_>, inputs: &mut Inputs<'_>, x: &mut TensorType) -> Result<()> {
    use ElementType as T;

    let (least, most) = op.code().arity().ok_or(ErrorKind::UnknownOperator)?;
    require((least.into()..=most.into()).contains(&inputs.left), BadArity)?;
    inputs.any()?;
    let quantization = x.quantization;
    *x = inputs.last.ty;
    let is_quantized_byte = matches!(x.element, T::I8 | T::U8) && x.quantization.is_some();
    let is_number = x.element == T::F32 || (x.element.is_integer() && x.element != T::U64);

    // The ranges of codes group the operators by the type of their first input.
    match op.code().code() {
        0x0020..=0x003F => require(x.element == T::F32, BadOperandType)?,
        0x0040..=0x005F => require(x.element == T::I8 && is_quantized_byte, BadOperandType)?,
        _ => {}
    }

    // `x` starts as the first input's type, and each arm changes what differs in the output's.
    match op {
        Op::Reshape(dims) => {
            x.shape.assign(dims)?;
            require(x.shape.elements_u32() == inputs.shape().elements_u32(), BadOperandShape)?;
        }
        Op::Transpose(order) => transpose(&mut x.shape, inputs.shape(), order)?,
        Op::Slice(spans) => slice(&mut x.shape, spans)?,
        Op::Concat(along) => {
            let mut total = size_on(&x.shape, along.axis)?;
            while inputs.left > 0 {
                inputs.like(x)?;
                let size = inputs.shape().get(usize::from(along.axis)).copied().ok_or(BadOperandShape)?;
                resize(&mut x.shape, along.axis, size)?;
                require(x.shape == *inputs.shape(), BadOperandShape)?;
                total = total.saturating_add(size);
            }
            resize(&mut x.shape, along.axis, total)?;
        }
        Op::Pad(params, margins) => pad(x, params, margins)?,
        Op::Gather(along) => {
            inputs.any()?;
            require(matches!(inputs.element(), T::I32 | T::I64), BadOperandType)?;
            let [count] = inputs.dims()?;
            resize(&mut x.shape, along.axis, count)?;
        }

        Op::Cast(cast) => {
            require(cast.to.size() > 0, BadParameter)?;
            x.element = cast.to;
        }
        Op::Quantize(quantize) => {
            require(x.element == T::F32, BadOperandType)?;
            require(matches!(quantize.to, T::I8 | T::U8), BadParameter)?;
            require(quantize.rounding.is_known(), UnknownFunction)?;
            x.element = quantize.to;
        }
        Op::Dequantize => {
            require(is_quantized_byte, BadOperandType)?;
            (x.element, x.quantization) = (T::F32, None);
        }
        Op::Lookup => {
            inputs.constant()?;
            require(x.element.size() == 1 && inputs.element().size() == 1, BadOperandType)?;
            require(matches!(inputs.dims()?, [256]), BadOperandShape)?;
            x.element = inputs.element();
        }
        Op::Unary(activation) => {
            require(x.element == T::F32, BadOperandType)?;
            check_activation(activation)?;
        }
        Op::Binary(binary) => {
            require(binary.function.is_known(), UnknownFunction)?;
            check_activation(&binary.activation)?;
            let is_logic = x.element == T::BOOL && matches!(binary.function, BinaryFn::MIN | BinaryFn::MAX);
            let needs_float = binary.function == BinaryFn::POW || !binary.activation.is_none();
            require(x.element == T::F32 || ((is_number || is_logic) && !needs_float), BadOperandType)?;
            inputs.broadcast_like(x)?;
        }
        Op::Compare(comparison) => {
            require(comparison.is_known(), UnknownFunction)?;
            require(is_number || x.element == T::BOOL, BadOperandType)?;
            inputs.broadcast_like(x)?;
            (x.element, x.quantization) = (T::BOOL, None);
        }
        Op::Select => {
            require(x.element == T::BOOL, BadOperandType)?;
            inputs.any()?;
            broadcast(&mut inputs.last.ty.shape, &x.shape)?;
            *x = inputs.last.ty;
            inputs.broadcast_like(x)?;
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

        Op::Conv(conv) => {
            check_activation(&conv.activation)?;
            inputs.filter(T::F32, &mut x.shape, Some(&conv.window), conv.groups.get())?;
        }
        Op::Dense(dense) => {
            check_activation(&dense.activation)?;
            inputs.filter(T::F32, &mut x.shape, None, 1)?;
        }
        Op::MatMul => {
            inputs.like(x)?;
            multiply(&mut x.shape, inputs.shape())?;
        }
        Op::MaxPool(pool) | Op::AveragePool(pool) | Op::QMaxPool(pool) | Op::QAveragePool(pool) => {
            let (height, width) = (u32::from(pool.size[0].get()), u32::from(pool.size[1].get()));
            // More taps than this could overflow a 32-bit sum of bytes.
            require(height * width <= 1 << 23, BadParameter)?;
            slide(&mut x.shape, &pool.window, height, width)?;
        }
        Op::Softmax(softmax) => {
            require(softmax.log <= 1, BadParameter)?;
            size_on(&x.shape, softmax.axis)?;
        }
        Op::Interpolate(along) => {
            inputs.constant_of(T::I32)?;
            let indices = *inputs.shape();
            inputs.constant_of(T::F32)?;
            require(indices == *inputs.shape(), BadOperandShape)?;
            let [count, _taps] = inputs.dims()?;
            resize(&mut x.shape, along.axis, count)?;
        }

        Op::QConv(conv, _) => {
            inputs.filter(T::I32, &mut x.shape, Some(&conv.window), conv.groups.get())?;
            inputs.multipliers(op, &x.shape)?;
        }
        Op::QDense(..) => {
            inputs.filter(T::I32, &mut x.shape, None, 1)?;
            inputs.multipliers(op, &x.shape)?;
        }
        Op::QSoftmax(input) => {
            check_rescale(input, 31)?;
            require(input.shift >= 0, BadParameter)?;
            x.quantization = Some(Quantization::new(1.0 / 256.0, -128));
        }
        Op::QAdd(add) => {
            check_rescale(&add.a, 0)?;
            check_rescale(&add.b, 0)?;
            check_rescale(&add.output, 0)?;
            require(add.subtract <= 1, BadParameter)?;
            inputs.broadcast_quantized(&mut x.shape, add.clamp)?;
        }
        Op::QMul(mul) => {
            check_rescale(&mul.output, 31)?;
            inputs.broadcast_quantized(&mut x.shape, mul.clamp)?;
        }
        Op::QSum(sum) => {
            check_rescale(&sum.output, 31)?;
            collapse(&mut x.shape, sum.axes)?;
        }
        Op::QBilinear => {
            let [_, height, width, _] = &mut *x.shape else { return Err(BadOperandShape) };
            inputs.neighbours(height)?;
            inputs.neighbours(width)?;
        }
    }

    let may_lack_quantization = matches!(op, Op::Cast(_) | Op::Lookup);
    if may_lack_quantization
        || matches!(op, Op::Quantize(_) | Op::QConv(..) | Op::QDense(..) | Op::QAdd(_) | Op::QMul(_) | Op::QSum(_))
    {
        require(may_lack_quantization || quantization.is_some(), ErrorKind::BadQuantization)?;
        x.quantization = quantization;
    }
    Ok(())
}

/// A node's remaining inputs. Each method that can change it takes the next, checks its kind, and leaves it in `last`.
struct Inputs<'i> {
    left: usize,
    load: &'i mut dyn FnMut(&mut Operand) -> Result<()>,
    last: Operand,
}

impl Inputs<'_> {
    fn shape(&self) -> &Shape {
        &self.last.ty.shape
    }

    fn dims<const RANK: usize>(&self) -> Result<[u32; RANK]> {
        (**self.shape()).try_into().map_err(|_| BadOperandShape)
    }

    fn element(&self) -> ElementType {
        self.last.ty.element
    }

    #[inline(never)]
    fn next(&mut self) -> Result<()> {
        self.left = self.left.checked_sub(1).ok_or(BadArity)?;
        (self.load)(&mut self.last)
    }

    /// An activation or a constant whose elements have addresses, in row-major order.
    #[inline(never)]
    fn any(&mut self) -> Result<()> {
        self.next()?;
        require(self.element().size() > 0 && self.last.packing.unwrap_or_default() == Packing::PLAIN, BadOperandType)
    }

    #[inline(never)]
    fn like(&mut self, other: &TensorType) -> Result<()> {
        self.any()?;
        require(self.last.ty.same_elements(other), BadOperandType)
    }

    #[inline(never)]
    fn broadcast_like(&mut self, x: &mut TensorType) -> Result<()> {
        self.like(x)?;
        broadcast(&mut x.shape, self.shape())
    }

    #[inline(never)]
    fn broadcast_quantized(&mut self, shape: &mut Shape, clamp: Clamp) -> Result<()> {
        require(clamp.min <= clamp.max, BadParameter)?;
        self.any()?;
        require(self.element() == ElementType::I8 && self.last.ty.quantization.is_some(), BadOperandType)?;
        broadcast(shape, self.shape())
    }

    #[inline(never)]
    fn constant(&mut self) -> Result<()> {
        self.next()?;
        require(self.last.packing == Some(Packing::PLAIN), BadOperandType)
    }

    #[inline(never)]
    fn constant_of(&mut self, element: ElementType) -> Result<()> {
        self.constant()?;
        require(self.element() == element, BadOperandType)
    }

    /// Takes one axis's table for bilinear resizing, and sets that axis's size.
    #[inline(never)]
    fn neighbours(&mut self, size: &mut u32) -> Result<()> {
        self.constant_of(ElementType::I32)?;
        let [outputs, 3] = self.dims()? else { return Err(BadOperandShape) };
        *size = outputs;
        Ok(())
    }

    /// Takes weights in any packing and a bias of the accumulator's type, and applies them to `shape`: as a
    /// convolution if there is a window, and otherwise as a fully-connected layer.
    #[inline(never)]
    fn filter(
        &mut self,
        accumulator: ElementType,
        shape: &mut Shape,
        window: Option<&Window>,
        groups: u32,
    ) -> Result<()> {
        use ElementType as T;
        self.next()?;
        let suits = matches!((accumulator, self.element()), (T::F32, T::F32 | T::F16) | (T::I32, T::I8 | T::I4));
        require(suits && self.last.packing.is_some(), BadOperandType)?;
        let weights = *self.shape();
        self.constant_of(accumulator)?;
        let [outputs] = self.dims()?;
        require(weights.first() == Some(&outputs), BadOperandShape)?;
        match (window, &*weights) {
            (Some(window), &[_, height, width, _]) => slide(shape, window, height, width)?,
            (None, [_, _]) => {}
            _ => return Err(BadOperandShape),
        }
        require(outputs.checked_rem(groups) == Some(0), BadParameter)?;
        let inputs = weights.row_len().checked_mul(groups);
        *shape.last_mut().filter(|last| Some(**last) == inputs).ok_or(BadOperandShape)? = outputs;
        Ok(())
    }

    #[inline(never)]
    fn multipliers(&mut self, op: &Op<'_>, output: &Shape) -> Result<()> {
        let (QDense { adds_pairs, clamp, .. }, shifts) = op.quantized_filter().ok_or(BadParameter)?;
        self.constant_of(ElementType::I32)?;
        let [count] = self.dims()?;
        require(count == 1 || count == output.row_len(), BadOperandShape)?;
        let shifts_fit = shifts.len() == count as usize && are_shifts(shifts);
        require(shifts_fit && adds_pairs <= 1 && clamp.min <= clamp.max, BadParameter)
    }
}

fn require(holds: bool, otherwise: ErrorKind) -> Result<()> {
    if holds { Ok(()) } else { Err(otherwise) }
}

fn size_on(shape: &Shape, axis: u8) -> Result<u32> {
    shape.get(usize::from(axis)).copied().ok_or(BadParameter)
}

#[inline(never)]
fn resize(shape: &mut Shape, axis: u8, size: u32) -> Result<()> {
    *shape.get_mut(usize::from(axis)).ok_or(BadParameter)? = size;
    Ok(())
}

#[inline(never)]
fn collapse(shape: &mut Shape, axes: Axes) -> Result<()> {
    require(axes.count > 0, BadParameter)?;
    shape.get_mut(axes.range()).ok_or(BadParameter)?.fill(1);
    Ok(())
}

#[inline(never)]
fn broadcast(dims: &mut [u32], other: &[u32]) -> Result<()> {
    require(dims.len() == other.len(), BadOperandShape)?;
    for (dim, &other) in dims.iter_mut().zip(other) {
        require(*dim == other || *dim == 1 || other == 1, BadOperandShape)?;
        *dim = other.max(*dim);
    }
    Ok(())
}

fn transpose(output: &mut Shape, input: &Shape, order: &[u8]) -> Result<()> {
    require(order.len() == input.rank(), BadParameter)?;
    let mut seen = 0u32;
    for (dim, &axis) in output.iter_mut().zip(order) {
        *dim = size_on(input, axis)?;
        require(seen & (1 << axis) == 0, BadParameter)?;
        seen |= 1 << axis;
    }
    Ok(())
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

#[inline(never)]
fn slide(shape: &mut Shape, window: &Window, tap_lines: u32, tap_columns: u32) -> Result<()> {
    let [_, height, width, _] = &mut **shape else { return Err(BadOperandShape) };
    *height = window.positions(0, *height, tap_lines).ok_or(BadParameter)?;
    *width = window.positions(1, *width, tap_columns).ok_or(BadParameter)?;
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

#[inline(never)]
fn check_activation(activation: &Activation) -> Result<()> {
    require(activation.function.is_known(), UnknownFunction)?;
    // Compared as bits, so that firmware for integer graphs links no floating-point code.
    let is_number = |value: f32| value.to_bits() << 1 <= f32::INFINITY.to_bits() << 1;
    require(is_number(activation.alpha.get()) && is_number(activation.beta.get()), BadParameter)
}

/// Whether all are from -31 to 31. A model has one for each channel, so this takes four at a time.
fn are_shifts(shifts: &[i8]) -> bool {
    const ONES: u32 = 0x0101_0101;
    let (words, rest) = shifts.as_bytes().as_chunks();
    // In that range, bits 7 and 6 equal bit 5, and the low seven bits plus 31 do not carry into bit 6.
    let faults = |word: u32| (word ^ word << 1) & (0xC0 * ONES) | ((word & (0x7F * ONES)) + 31 * ONES) & (0x40 * ONES);
    words.iter().fold(0, |found, &word| found | faults(u32::from_le_bytes(word))) == 0
        && rest.iter().all(|&shift| faults(shift.into()) == 0)
}

#[inline(never)]
fn check_rescale(rescale: &Rescale, highest_shift: i8) -> Result<()> {
    require(rescale.multiplier.get() >= 0 && (-31..=highest_shift).contains(&rescale.shift), BadParameter)
}

#[test]
fn shifts_are_judged_alike_in_every_position() {
    for shift in i8::MIN..=i8::MAX {
        for (position, others) in (0..5).flat_map(|position| [-31, -1, 0, 31].map(|others| (position, others))) {
            let shifts: [i8; 5] = core::array::from_fn(|index| if index == position { shift } else { others });
            assert_eq!(are_shifts(&shifts), (-31..=31).contains(&shift), "{shifts:?}");
        }
    }
}
