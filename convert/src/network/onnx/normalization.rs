//! ONNX's normalisations, as arithmetic. Channels are on axis 1.

use cbm_writer::format::op::BinaryFn;

use super::node::Node;
use super::reductions::axes_from;
use crate::network::ir::{Id, Operands};
use crate::network::problem::Result;

fn epsilon(n: &Node<'_, '_>) -> Result<f64> {
    n.float("epsilon", 1e-5).map(f64::from)
}

/// `x * scale + offset`, with one scale and one offset for each index of axis 1.
fn per_channel(n: &mut Node<'_, '_>, x: Id, scale: Id, offset: Id) -> Result<Id> {
    let mut dims = vec![1; n.rank(x).max(2) - 1];
    dims[0] = -1;
    let (scale, offset) = (n.reshape_inferring(scale, &dims)?, n.reshape_inferring(offset, &dims)?);
    let scaled = n.binary(BinaryFn::MUL, x, scale)?;
    n.binary(BinaryFn::ADD, scaled, offset)
}

/// Without `spatial`, the statistics are for each element of a sample.
pub(super) fn batch(n: &mut Node<'_, '_>) -> Result<Id> {
    require!(!n.has_optional_outputs(), "it is in training mode; export for inference");
    let ([x, gain, bias, mean, variance], epsilon) = (n.first()?, epsilon(n)?);
    let padded = n.binary_scalar(BinaryFn::ADD, variance, epsilon)?;
    let inverse_deviation = n.inverse_root(padded)?;
    let scale = n.binary(BinaryFn::MUL, gain, inverse_deviation)?;
    let scaled_mean = n.binary(BinaryFn::MUL, mean, scale)?;
    let offset = n.binary(BinaryFn::SUB, bias, scaled_mean)?;
    if n.flag("spatial", true)? || n.rank(scale) + 1 != n.rank(x) {
        return per_channel(n, x, scale, offset);
    }
    let scaled = n.binary(BinaryFn::MUL, x, scale)?;
    n.binary(BinaryFn::ADD, scaled, offset)
}

pub(super) fn instance(n: &mut Node<'_, '_>) -> Result<Id> {
    let ([x, scale, offset], epsilon) = (n.first()?, epsilon(n)?);
    let axes = axes_from(n, x, 2);
    let standardized = n.standardize(x, &axes, epsilon)?.result;
    per_channel(n, standardized, scale, offset)
}

/// Before opset 21, the scales and offsets are per group.
pub(super) fn group(n: &mut Node<'_, '_>) -> Result<Id> {
    let ([x, scale, offset], epsilon, groups) = (n.first()?, epsilon(n)?, n.int("num_groups", 0)?);
    let shape = n.shape(x);
    require!(shape.rank() >= 2, "its input has no channels");
    let grouped = n.reshape_inferring(x, &[shape[0].into(), groups, -1])?;
    let mut standardized = n.standardize(grouped, &[2], epsilon)?.result;
    if n.len(scale) == u64::from(shape[1]) {
        standardized = n.reshape(standardized, &shape)?;
    }
    let result = per_channel(n, standardized, scale, offset)?;
    n.reshape(result, &shape)
}

pub(super) fn layer(n: &mut Node<'_, '_>) -> Result<[Id; 3]> {
    let ([x, scale], epsilon) = (n.first()?, epsilon(n)?);
    let axes = axes_from(n, x, n.axis(x, -1)?);
    let standardized = n.standardize(x, &axes, epsilon)?;
    let scaled = n.binary(BinaryFn::MUL, standardized.result, scale)?;
    let result = n.optional(2)?.map_or(Ok(scaled), |offset| n.binary(BinaryFn::ADD, scaled, offset))?;
    Ok([result, standardized.mean, standardized.inverse_deviation])
}

pub(super) fn root_mean_square(n: &mut Node<'_, '_>) -> Result<Id> {
    let ([x, scale], epsilon) = (n.first()?, epsilon(n)?);
    let axes = axes_from(n, x, n.axis(x, -1)?);
    let factor = n.inverse_root_mean_square(x, &axes, epsilon)?;
    let normalized = n.binary(BinaryFn::MUL, x, factor)?;
    n.binary(BinaryFn::MUL, normalized, scale)
}

pub(super) fn length(n: &mut Node<'_, '_>) -> Result<Id> {
    let (x, axis) = (n.input(0)?, n.int("axis", -1)?);
    // No sum of squares but zero has a smaller root, so elements whose squares vanish stay below 1.
    n.normalize_length(x, axis, f64::from(f32::from_bits(1)).sqrt())
}

pub(super) fn local_response(n: &mut Node<'_, '_>) -> Result<Id> {
    let (x, size) = (n.input(0)?, n.int("size", 0)?);
    let numbers = [n.float("alpha", 1e-4)?, n.float("beta", 0.75)?, n.float("bias", 1.0)?];
    require!(n.rank(x) >= 2, "its input has no channels");
    n.local_response(x, 1, size, numbers)
}
