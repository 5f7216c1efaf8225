//! ONNX's elementwise operators.

use cbm_writer::format::ElementType;
use cbm_writer::format::op::{Activation, BinaryFn, Comparison, UnaryFn};

use super::node::Node;
use super::tensors::element_type;
use crate::network::ir::{Id, Operands};
use crate::network::problem::Result;

pub(super) fn unary(n: &mut Node<'_, '_>, function: UnaryFn) -> Result<Id> {
    let x = n.input(0)?;
    n.unary(function, x)
}

/// A function with two parameters, each given as the name of its attribute, if it has one, and its default.
pub(super) fn parametric(n: &mut Node<'_, '_>, function: UnaryFn, alpha: (&str, f32), beta: (&str, f32)) -> Result<Id> {
    let (x, alpha, beta) = (n.input(0)?, n.float(alpha.0, alpha.1)?, n.float(beta.0, beta.1)?);
    n.activate(x, Activation::new(function, alpha, beta))
}

pub(super) fn leaky_relu(n: &mut Node<'_, '_>) -> Result<Id> {
    parametric(n, UnaryFn::LEAKY_RELU, ("alpha", 0.01), ("", 0.0))
}

pub(super) fn gelu(n: &mut Node<'_, '_>) -> Result<Id> {
    unary(n, if n.word("approximate", "none")? == "tanh" { UnaryFn::GELU_TANH } else { UnaryFn::GELU })
}

pub(super) fn celu(n: &mut Node<'_, '_>) -> Result<Id> {
    let (x, alpha) = (n.input(0)?, n.float("alpha", 1.0)?);
    require!(alpha > 0.0, "alpha is not positive");
    let scaled = n.binary_scalar(BinaryFn::DIV, x, alpha.into())?;
    n.activate(scaled, Activation::new(UnaryFn::ELU, 1.0, alpha))
}

pub(super) fn swish(n: &mut Node<'_, '_>) -> Result<Id> {
    let (x, alpha) = (n.input(0)?, n.float("alpha", 1.0)?);
    let scaled = if alpha == 1.0 { x } else { n.binary_scalar(BinaryFn::MUL, x, alpha.into())? };
    let gate = n.unary(UnaryFn::SIGMOID, scaled)?;
    n.binary(BinaryFn::MUL, x, gate)
}

pub(super) fn softsign(n: &mut Node<'_, '_>) -> Result<Id> {
    let (x, magnitude) = (n.input(0)?, unary(n, UnaryFn::ABS)?);
    let divisor = n.binary_scalar(BinaryFn::ADD, magnitude, 1.0)?;
    n.binary(BinaryFn::DIV, x, divisor)
}

pub(super) fn thresholded_relu(n: &mut Node<'_, '_>) -> Result<Id> {
    let (x, alpha) = (n.input(0)?, n.float("alpha", 1.0)?);
    let (threshold, zero) = (n.scalar_like(x, alpha.into())?, n.scalar_like(x, 0.0)?);
    let is_above = n.compare(Comparison::LESS, threshold, x)?;
    n.select(is_above, x, zero)
}

/// Constant bounds become one node in a later pass.
pub(super) fn clip(n: &mut Node<'_, '_>) -> Result<Id> {
    let mut x = n.input(0)?;
    for (position, name, function) in [(1, "min", BinaryFn::MAX), (2, "max", BinaryFn::MIN)] {
        x = match (n.optional(position)?, n.optional_float(name)?) {
            (Some(bound), _) if n.len(bound) > 0 => {
                let scalar = n.reshape(bound, &[])?;
                combine(n, function, &[x, scalar])?
            }
            (_, Some(bound)) => n.binary_scalar(function, x, bound.into())?,
            _ => x,
        };
    }
    Ok(x)
}

pub(super) fn fold(n: &mut Node<'_, '_>, function: BinaryFn) -> Result<Id> {
    n.all().and_then(|all| combine(n, function, &all))
}

/// Combines the inputs from the left. To ONNX, quantised ones are plain integers.
fn combine(n: &mut Node<'_, '_>, function: BinaryFn, inputs: &[Id]) -> Result<Id> {
    let [first, ref others @ ..] = n.alike(inputs)?[..] else { refuse!("it has no inputs") };
    others.iter().try_fold(first, |result, &next| n.binary(function, result, next))
}

pub(super) fn mean(n: &mut Node<'_, '_>) -> Result<Id> {
    let (sum, count) = (fold(n, BinaryFn::ADD)?, n.input_count());
    n.binary_scalar(BinaryFn::DIV, sum, count as f64)
}

pub(super) fn compare(n: &mut Node<'_, '_>, comparison: Comparison, swapped: bool) -> Result<Id> {
    let pair = n.first::<2>().and_then(|pair| n.alike(&pair))?;
    n.compare(comparison, pair[usize::from(swapped)], pair[usize::from(!swapped)])
}

pub(super) fn select(n: &mut Node<'_, '_>) -> Result<Id> {
    let [condition, a, b] = n.first()?;
    let pair = n.alike(&[a, b])?;
    n.select(condition, pair[0], pair[1])
}

pub(super) fn is_infinite(n: &mut Node<'_, '_>) -> Result<Id> {
    let x = n.input(0)?;
    let mut tests = Vec::new();
    for (name, infinity) in [("detect_negative", f64::NEG_INFINITY), ("detect_positive", f64::INFINITY)] {
        let sought = if n.flag(name, true)? { infinity } else { f64::NAN };
        let sought = n.scalar_like(x, sought)?;
        tests.push(n.compare(Comparison::EQUAL, x, sought)?);
    }
    combine(n, BinaryFn::MAX, &tests)
}

/// ONNX does not define it, but tf2onnx writes it for Keras's GELU.
pub(super) fn erfc(n: &mut Node<'_, '_>) -> Result<Id> {
    let erf = unary(n, UnaryFn::ERF)?;
    let one = n.scalar_like(erf, 1.0)?;
    n.binary(BinaryFn::SUB, one, erf)
}

pub(super) fn cast(n: &mut Node<'_, '_>) -> Result<Id> {
    element_type(n.int("to", 0)?).and_then(|to| n.cast_input(to))
}

pub(super) fn cast_like(n: &mut Node<'_, '_>) -> Result<Id> {
    n.source_element(1).and_then(|to| n.cast_input(to))
}

/// scikit-learn's standardisation.
pub(super) fn scaler(n: &mut Node<'_, '_>) -> Result<Id> {
    let mut x = n.cast_input(ElementType::F32)?;
    for (name, function) in [("offset", BinaryFn::SUB), ("scale", BinaryFn::MUL)] {
        let numbers = n.floats(name)?.ok_or_else(|| format!("it has no {name}"))?;
        let numbers = n.vector(numbers)?;
        x = n.binary(function, x, numbers)?;
    }
    Ok(x)
}
