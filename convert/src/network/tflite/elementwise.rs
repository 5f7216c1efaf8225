//! TFLite's elementwise operators. A quantised one gives TFLite's bytes, or is refused.

use cbm_writer::format::op::{Activation, BinaryFn, Comparison, Rounding, UnaryFn};
use cbm_writer::format::{ElementType, Quantization};

use super::node::Node;
use crate::network::ir::{Id, Operands};
use crate::network::problem::Result;
use crate::network::quant::{Output, ratio, tables};

/// The first inputs, of an operator that has no integer form here.
pub(super) fn unquantized<const COUNT: usize>(n: &mut Node<'_, '_>) -> Result<[Id; COUNT]> {
    let inputs = n.first()?;
    require!(!inputs.iter().any(|&x| n.is_quantized(x)), "it is supported for floats, but not quantised");
    Ok(inputs)
}

/// A function that TFLite computes through floats even when it is quantised.
fn through_floats(n: &mut Node<'_, '_>, activation: Activation) -> Result<Id> {
    let x = n.input(0)?;
    if !n.is_quantized(x) {
        return n.activate(x, activation);
    }
    let (from, to) = (n.quantization(x)?, n.output_quantization()?);
    let reals = n.collect([256], (0..=u8::MAX).map(|byte| from.real(byte.cast_signed().into())))?;
    let results = n.activate(reals, activation)?;
    let results = n.numbers(results, "the table")?;
    let result = |steps: i32| results[usize::from((steps + from.zero_point.get()) as u8)] as f32;
    // Unlike `QUANTIZE`, these do not divide by the scale.
    n.lookup(x, to.into(), |steps| (result(steps) * to.scale.get().recip()).round() as i32)
}

/// A function that TFLite computes in fixed point when it is quantised. `integer` is given the two scales.
fn with_table<F: Fn(i32) -> i32>(
    n: &mut Node<'_, '_>,
    float: Activation,
    integer: impl FnOnce(f32, f32) -> Result<F>,
) -> Result<Id> {
    let x = n.input(0)?;
    if !n.is_quantized(x) {
        return n.activate(x, float);
    }
    let to = n.output_quantization()?;
    let function = integer(n.scale(x)?, to.scale.get())?;
    let is_clip = float.function == UnaryFn::CLIP;
    n.lookup(x, if is_clip { Output::clipped(to, float.alpha.get(), float.beta.get()) } else { to.into() }, function)
}

pub(super) fn unary(n: &mut Node<'_, '_>, function: UnaryFn) -> Result<Id> {
    let x = n.input(0)?;
    if n.is_quantized(x) { through_floats(n, Activation::of(function)) } else { n.unary(function, x) }
}

pub(super) fn abs(n: &mut Node<'_, '_>) -> Result<Id> {
    let x = n.input(0)?;
    if !n.is_quantized(x) {
        return n.unary(UnaryFn::ABS, x);
    }
    with_table(n, Activation::NONE, |input, output| {
        let of_magnitude = tables::leaky_relu(input, output, 1.0)?;
        Ok(move |steps: i32| of_magnitude(steps.abs()))
    })
}

pub(super) fn elu(n: &mut Node<'_, '_>) -> Result<Id> {
    through_floats(n, Activation::new(UnaryFn::ELU, 1.0, 1.0))
}

pub(super) fn gelu(n: &mut Node<'_, '_>) -> Result<Id> {
    through_floats(n, Activation::of(if n.option(0, false)? { UnaryFn::GELU_TANH } else { UnaryFn::GELU }))
}

pub(super) fn relu(n: &mut Node<'_, '_>, lowest: f32, highest: f32) -> Result<Id> {
    with_table(n, Activation::new(UnaryFn::CLIP, lowest, highest), |input, output| {
        tables::leaky_relu(input, output, 1.0)
    })
}

pub(super) fn leaky_relu(n: &mut Node<'_, '_>) -> Result<Id> {
    let slope = n.option(0, 0f32)?;
    with_table(n, Activation::new(UnaryFn::LEAKY_RELU, slope, 0.0), |input, output| {
        tables::leaky_relu(input, output, slope)
    })
}

pub(super) fn logistic(n: &mut Node<'_, '_>) -> Result<Id> {
    with_table(n, Activation::of(UnaryFn::SIGMOID), |input, output| {
        require_scale(output, 256.0).and(tables::sigmoid(input))
    })
}

pub(super) fn tanh(n: &mut Node<'_, '_>) -> Result<Id> {
    with_table(n, Activation::of(UnaryFn::TANH), |input, output| require_scale(output, 128.0).and(tables::tanh(input)))
}

pub(super) fn hard_swish(n: &mut Node<'_, '_>) -> Result<Id> {
    with_table(n, Activation::new(UnaryFn::HARD_SWISH, 1.0 / 6.0, 0.5), tables::hard_swish)
}

pub(super) fn sqrt(n: &mut Node<'_, '_>) -> Result<Id> {
    with_table(n, Activation::of(UnaryFn::SQRT), |input, output| Ok(tables::root(input, output)))
}

/// LiteRT negates stored bytes, whatever they stand for. Its converter never asks it to.
pub(super) fn negate(n: &mut Node<'_, '_>) -> Result<Id> {
    let [x] = unquantized(n)?;
    n.unary(UnaryFn::NEGATE, x)
}

pub(super) fn rsqrt(n: &mut Node<'_, '_>) -> Result<Id> {
    let x = n.input(0)?;
    if n.is_quantized(x) { with_table(n, Activation::NONE, tables::inverse_root) } else { n.inverse_root(x) }
}

fn require_scale(scale: f32, steps: f32) -> Result<()> {
    require!((scale * steps - 1.0).abs() < 0.01, "its output's scale is {scale}, where TFLite requires 1/{steps}");
    Ok(())
}

/// The output's mapping, where TFLite allows only one.
pub(super) fn fixed_output(n: &Node<'_, '_>, steps: f32, zero_point: i32) -> Result<Quantization> {
    let mapping = n.output_quantization()?;
    require_scale(mapping.scale.get(), steps)?;
    require!(mapping.zero_point == zero_point, "its output's zero point is not the one that TFLite requires");
    Ok(mapping)
}

pub(super) fn quantize(n: &mut Node<'_, '_>) -> Result<Id> {
    let (x, to) = (n.input(0)?, n.output_quantization()?);
    if n.is_quantized(x) { n.requantize(x, to) } else { n.quantize(x, to, Rounding::AWAY_FROM_ZERO) }
}

pub(super) fn cast(n: &mut Node<'_, '_>) -> Result<Id> {
    let (x, from) = (n.input(0)?, n.declared_input(0)?.element()?);
    let (stored, to) = (n.with_signedness(x, from)?, n.declared_output()?.stored_type(n.shape(x))?);
    let converted = n.cast_quantized(stored, to.element, to.quantization)?;
    n.with_signedness(converted, ElementType::I8)
}

pub(super) fn arithmetic(n: &mut Node<'_, '_>, function: BinaryFn) -> Result<Id> {
    let [a, b] = n.first()?;
    if !n.is_quantized(a) {
        let result = plain_binary(n, function)?;
        return n.activated(result, 0);
    }
    let output = n.quantized_output(0)?;
    match function {
        BinaryFn::MUL => n.quantized_mul(a, b, output),
        BinaryFn::DIV => n.quantized_div(a, b, output),
        _ => n.quantized_add(a, b, function == BinaryFn::SUB, output),
    }
}

pub(super) fn plain_binary(n: &mut Node<'_, '_>, function: BinaryFn) -> Result<Id> {
    let [a, b] = unquantized(n)?;
    n.binary(function, a, b)
}

/// The larger or the smaller. TFLite compares stored values, so both must have one mapping.
pub(super) fn extreme(n: &mut Node<'_, '_>, function: BinaryFn) -> Result<Id> {
    let [a, b] = n.first()?;
    n.binary(function, a, b)
}

pub(super) fn add_n(n: &mut Node<'_, '_>) -> Result<Id> {
    let ([first], all) = (unquantized(n)?, n.all()?);
    all[1..].iter().try_fold(first, |sum, &x| n.binary(BinaryFn::ADD, sum, x))
}

pub(super) fn pow(n: &mut Node<'_, '_>) -> Result<Id> {
    let [a, b] = unquantized(n)?;
    n.power(a, b)
}

pub(super) fn square(n: &mut Node<'_, '_>) -> Result<Id> {
    let [x] = unquantized(n)?;
    n.binary(BinaryFn::MUL, x, x)
}

pub(super) fn squared_difference(n: &mut Node<'_, '_>) -> Result<Id> {
    let [a, b] = n.first()?;
    if n.is_quantized(a) {
        let to = n.output_quantization()?;
        return n.quantized_squared_difference(a, b, to);
    }
    let difference = n.binary(BinaryFn::SUB, a, b)?;
    n.binary(BinaryFn::MUL, difference, difference)
}

/// The remainder is taken off first, since a quotient of floats can round up to the next whole number.
pub(super) fn floor_div(n: &mut Node<'_, '_>) -> Result<Id> {
    let [a, b] = unquantized(n)?;
    let rest = n.binary(BinaryFn::MOD, a, b)?;
    let multiple = n.binary(BinaryFn::SUB, a, rest)?;
    let quotient = n.binary(BinaryFn::DIV, multiple, b)?;
    if n.element(a).is_float() { n.unary(UnaryFn::ROUND, quotient) } else { Ok(quotient) }
}

pub(super) fn prelu(n: &mut Node<'_, '_>) -> Result<Id> {
    let [x, slope] = n.first()?;
    if !n.is_quantized(x) {
        return n.binary(BinaryFn::PRELU, x, slope);
    }
    let (from, to) = (n.quantization(x)?, n.output_quantization()?);
    let by = ratio(&[from.scale.get()], &[to.scale.get()])?;
    let above = n.lookup(x, to.into(), |steps| cbm_runtime::fixed::rescale(steps, by))?;
    let below = n.quantized_mul(x, slope, to.into())?;
    let zero = n.scalar_like(x, from.zero_point.get().into())?;
    let is_below = n.compare(Comparison::LESS, x, zero)?;
    n.select(is_below, below, above)
}

pub(super) fn compare(n: &mut Node<'_, '_>, comparison: Comparison, swapped: bool) -> Result<Id> {
    let [a, b] = n.first()?;
    let (a, b) = if swapped { (b, a) } else { (a, b) };
    if n.is_quantized(a) { n.quantized_compare(comparison, a, b) } else { n.compare(comparison, a, b) }
}

/// The older form, in which a vector of conditions chooses along the first axis.
pub(super) fn select(n: &mut Node<'_, '_>) -> Result<Id> {
    let [condition, a, b] = n.first()?;
    let trailing: Vec<i64> = (n.rank(condition)..n.rank(a)).map(|axis| axis as i64).collect();
    let condition = n.unsqueeze(condition, &trailing)?;
    n.select(condition, a, b)
}
