//! Recognises activation functions that an exporter spelled out as several nodes.

use std::f32::consts::FRAC_1_SQRT_2;

use cbm_writer::format::ElementType;
use cbm_writer::format::op::{Activation, BinaryFn, Op, UnaryFn};

use crate::network::ir::{Graph, Id};
use crate::network::problem::Result;

pub(super) fn recognize(graph: &Graph) -> Result<Graph> {
    graph.rewrite(|graph, op, inputs, ty| {
        if ty.element != ElementType::F32 || !matches!(op, Op::Binary(_) | Op::Unary(_)) {
            return Ok(None);
        }
        let y = graph.node(op, inputs)?;
        match clip(graph, y).or_else(|| leaky(graph, y)).or_else(|| gated(graph, y)) {
            Some((x, activation)) => graph.activate(x, activation).map(Some),
            None => Ok(Some(y)),
        }
    })
}

fn unary(graph: &Graph, y: Id, function: UnaryFn) -> Option<(Id, f32, f32)> {
    match graph.producer(y)? {
        (Op::Unary(found), &[x]) if found.function == function => Some((x, found.alpha.get(), found.beta.get())),
        _ => None,
    }
}

fn binary(graph: &Graph, y: Id, function: BinaryFn) -> Option<[Id; 2]> {
    match graph.producer(y)? {
        (Op::Binary(found), &[a, b]) if found.function == function && found.activation.is_none() => Some([a, b]),
        _ => None,
    }
}

/// `y` as `function(x, number)`.
fn with_number(graph: &Graph, y: Id, function: BinaryFn) -> Option<(Id, f32)> {
    let [a, b] = binary(graph, y, function)?;
    let commutes = matches!(function, BinaryFn::ADD | BinaryFn::MUL | BinaryFn::MIN | BinaryFn::MAX);
    let (x, number) =
        graph.scalar(b).map(|number| (a, number)).or(graph.scalar(a).filter(|_| commutes).map(|number| (b, number)))?;
    (!number.is_nan()).then_some((x, number as f32))
}

/// `y` as `x * factor`, where the factor may be 1.
pub(super) fn scaled(graph: &Graph, y: Id) -> (Id, f32) {
    let divided = || with_number(graph, y, BinaryFn::DIV).map(|(x, divisor)| (x, 1.0 / divisor));
    with_number(graph, y, BinaryFn::MUL).or_else(divided).unwrap_or((y, 1.0))
}

fn is_near(a: f32, b: f32) -> bool {
    (a - b).abs() <= 1e-6
}

fn clip(graph: &Graph, y: Id) -> Option<(Id, Activation)> {
    let raised = || with_number(graph, y, BinaryFn::MAX).map(|(x, lowest)| (x, lowest, f32::INFINITY));
    let lowered = || with_number(graph, y, BinaryFn::MIN).map(|(x, highest)| (x, f32::NEG_INFINITY, highest));
    let (mut x, mut lowest, mut highest) = unary(graph, y, UnaryFn::CLIP).or_else(raised).or_else(lowered)?;
    if let Some((inner, low, high)) = unary(graph, x, UnaryFn::CLIP) {
        (x, lowest, highest) = (inner, low.max(lowest).min(highest), high.max(lowest).min(highest));
    } else if unary(graph, y, UnaryFn::CLIP).is_some() {
        return None;
    }
    Some((x, Activation::new(UnaryFn::CLIP, lowest, highest)))
}

fn leaky(graph: &Graph, y: Id) -> Option<(Id, Activation)> {
    with_number(graph, y, BinaryFn::PRELU).map(|(x, slope)| (x, Activation::new(UnaryFn::LEAKY_RELU, slope, 0.0)))
}

/// A function of `x` that rises from 0 to `height`.
struct Gate {
    x: Id,
    height: f32,
    /// `x` times the gate, if that had a height of 1.
    product: Activation,
}

fn gate(graph: &Graph, y: Id) -> Option<Gate> {
    let sigmoid = || unary(graph, y, UnaryFn::SIGMOID).map(|(x, ..)| (x, 1.0, Activation::of(UnaryFn::SILU)));
    let hard = || {
        let (x, slope, offset) = unary(graph, y, UnaryFn::HARD_SIGMOID)?;
        Some((x, 1.0, Activation::new(UnaryFn::HARD_SWISH, slope, offset)))
    };
    let clipped = || {
        let (sum, _, height) = unary(graph, y, UnaryFn::CLIP).filter(|&(_, low, high)| low == 0.0 && high >= 1.0)?;
        let (x, offset) = with_number(graph, sum, BinaryFn::ADD)?;
        Some((x, height, Activation::new(UnaryFn::HARD_SWISH, 1.0 / height, offset / height)))
    };
    let mish = || {
        let (x, ..) = unary(graph, unary(graph, y, UnaryFn::TANH)?.0, UnaryFn::SOFTPLUS)?;
        Some((x, 1.0, Activation::of(UnaryFn::MISH)))
    };
    let gelu = || {
        let (erf, _) = with_number(graph, y, BinaryFn::ADD).filter(|&(_, one)| one == 1.0)?;
        let (x, factor) = scaled(graph, unary(graph, erf, UnaryFn::ERF)?.0);
        is_near(factor, FRAC_1_SQRT_2).then_some((x, 2.0, Activation::of(UnaryFn::GELU)))
    };
    let (x, height, product) = sigmoid().or_else(hard).or_else(clipped).or_else(mish).or_else(gelu)?;
    Some(Gate { x, height, product })
}

/// A gate of height 1, alone or times its own input, wherever the exporter put the constant factors.
fn gated(graph: &Graph, y: Id) -> Option<(Id, Activation)> {
    let (inner, outer_factor) = scaled(graph, y);
    if let Some(Gate { x, height, product }) = gate(graph, inner).filter(|_| inner != y) {
        let is_hard_sigmoid = product.function == UnaryFn::HARD_SWISH && is_near(height * outer_factor, 1.0);
        return is_hard_sigmoid.then_some((x, Activation { function: UnaryFn::HARD_SIGMOID, ..product }));
    }
    let [a, b] = binary(graph, inner, BinaryFn::MUL)?;
    [(a, b), (b, a)].into_iter().find_map(|(input, gated)| {
        let (gated, gate_factor) = scaled(graph, gated);
        let Gate { x, height, product } = gate(graph, gated)?;
        let (source, input_factor) = if input == x { (x, 1.0) } else { scaled(graph, input) };
        (source == x && is_near(height * gate_factor * input_factor * outer_factor, 1.0)).then_some((x, product))
    })
}
