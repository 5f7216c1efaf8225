//! ONNX's operators that make constants or only move elements.

use cbm_writer::format::ElementType;
use cbm_writer::format::op::PadMode;

use super::node::Node;
use crate::network::ir::{Id, Operands, axis_index, block_size, sizes, span};
use crate::network::problem::Result;

pub(super) fn constant(n: &mut Node<'_, '_>) -> Result<Id> {
    match (
        n.optional_float("value_float")?,
        n.optional_int("value_int")?,
        n.floats("value_floats")?,
        n.ints("value_ints")?,
    ) {
        (Some(float), ..) => n.collect([], [float]),
        (_, Some(int), ..) => n.collect([], [int]),
        (_, _, Some(floats), _) => n.vector(floats),
        (.., Some(ints)) => n.vector(ints),
        _ => n.tensor("value")?.ok_or("it has no value".into()),
    }
}

pub(super) fn constant_of_shape(n: &mut Node<'_, '_>) -> Result<Id> {
    let shape = sizes(&n.required_list("shape", 0)?)?;
    let value = n.tensor("value")?.map_or_else(|| n.collect([], [0f32]), Ok)?;
    let scalar = n.reshape(value, &[])?;
    n.expand(scalar, &shape)
}

pub(super) fn shape(n: &mut Node<'_, '_>) -> Result<Id> {
    let x = n.input(0)?;
    let (shape, taken) = (n.shape(x), span(n.int("start", 0)?, n.int("end", i64::MAX)?, 1, n.rank(x) as u32)?);
    n.collect([taken.len.get()], shape.iter().skip(taken.start.get() as usize).map(|&dim| i64::from(dim)))
}

pub(super) fn size(n: &mut Node<'_, '_>) -> Result<Id> {
    let x = n.input(0)?;
    let len = n.len(x) as i64;
    n.collect([], [len])
}

/// Outside training it changes nothing, and its mask is all true.
pub(super) fn dropout(n: &mut Node<'_, '_>) -> Result<Vec<Id>> {
    let (x, is_training) = (n.input(0)?, n.optional(2)?);
    require!(
        is_training.is_none_or(|flag| n.scalar(flag) == Some(0.0)),
        "it is in training mode; export for inference"
    );
    if n.output_count() == 1 {
        return Ok(vec![x]);
    }
    let (one, shape, element) =
        (n.collect([], [1u8])?, n.shape(x), if n.opset() < 10 { n.element(x) } else { ElementType::BOOL });
    let kept = n.cast(one, element)?;
    Ok(vec![x, n.expand(kept, &shape)?])
}

pub(super) fn reshape(n: &mut Node<'_, '_>) -> Result<Id> {
    let (x, mut dims) = (n.input(0)?, n.required_list("shape", 1)?);
    if !n.flag("allowzero", false)? {
        dims.iter_mut().zip(n.shape(x).iter()).filter(|(dim, _)| **dim == 0).for_each(|(dim, &own)| *dim = own.into());
    }
    n.reshape_inferring(x, &dims)
}

pub(super) fn flatten(n: &mut Node<'_, '_>) -> Result<Id> {
    let x = n.input(0)?;
    let shape = n.shape(x);
    let axis = if n.int("axis", 1)? == shape.rank() as i64 { shape.rank() } else { n.axis(x, 1)? };
    n.reshape(x, &[shape[..axis].iter().product(), shape[axis..].iter().product()])
}

pub(super) fn squeeze(n: &mut Node<'_, '_>) -> Result<Id> {
    let (x, axes) = (n.input(0)?, n.list("axes", 1)?.unwrap_or_default());
    n.squeeze(x, &axes)
}

pub(super) fn unsqueeze(n: &mut Node<'_, '_>) -> Result<Id> {
    let (x, axes) = (n.input(0)?, n.required_list("axes", 1)?);
    n.unsqueeze(x, &axes)
}

pub(super) fn transpose(n: &mut Node<'_, '_>) -> Result<Id> {
    let x = n.input(0)?;
    let reversed: Vec<i64> = (0..n.rank(x) as i64).rev().collect();
    let order = n.ints("perm")?.unwrap_or(&reversed);
    n.permute(x, order)
}

pub(super) fn expand(n: &mut Node<'_, '_>) -> Result<Id> {
    let (x, shape) = (n.input(0)?, sizes(&n.required_list("shape", 1)?)?);
    n.expand(x, &shape)
}

pub(super) fn tile(n: &mut Node<'_, '_>) -> Result<Id> {
    let (x, repeats) = (n.input(0)?, n.required_list("repeats", 1)?);
    n.tile(x, &repeats)
}

pub(super) fn concat(n: &mut Node<'_, '_>) -> Result<Id> {
    let (parts, axis) = (n.all()?, n.optional_int("axis")?.ok_or("it has no axis")?);
    let parts = n.alike(&parts)?;
    n.concat(&parts, axis)
}

pub(super) fn split(n: &mut Node<'_, '_>) -> Result<Vec<Id>> {
    let (x, count) = (n.input(0)?, n.output_count().max(1) as i64);
    require!(n.int("num_outputs", count)? == count, "num_outputs is not its number of outputs");
    let axis = n.axis(x, 0)?;
    let size = i64::from(n.shape(x)[axis]);
    let len = (size + count - 1) / count;
    let even = || (0..count).map(|part| (size - part * len).clamp(0, len)).collect();
    let lens = n.list("split", 1)?.filter(|lens| !lens.is_empty()).unwrap_or_else(even);
    n.split(x, axis, &lens)
}

pub(super) fn slice(n: &mut Node<'_, '_>) -> Result<Id> {
    let (x, starts, ends) = (n.input(0)?, n.required_list("starts", 1)?, n.required_list("ends", 2)?);
    let axes = n.list("axes", 3)?.unwrap_or_else(|| (0..starts.len() as i64).collect());
    let steps = n.list("steps", 4)?.unwrap_or_else(|| vec![1; starts.len()]);
    require!(
        [ends.len(), axes.len(), steps.len()] == [starts.len(); 3],
        "its starts, ends, axes and steps differ in number"
    );
    let (shape, mut spans) = (n.shape(x), n.whole(x));
    for (entry, &axis) in axes.iter().enumerate() {
        let axis = axis_index(axis, shape.rank())?;
        // Unlike Python, ONNX keeps a backward slice's start inside the axis.
        let start = starts[entry].max(-i64::from(shape[axis]));
        // To ONNX Runtime the largest integer means "to the end", even going backward.
        let is_open = steps[entry] < 0 && [i32::MAX.into(), i64::MAX].contains(&ends[entry]);
        spans[axis] = span(start, if is_open { i64::MIN } else { ends[entry] }, steps[entry], shape[axis])?;
    }
    n.slice(x, &spans)
}

pub(super) fn gather(n: &mut Node<'_, '_>) -> Result<Id> {
    let [x, indices] = n.first()?;
    let axis = n.axis(x, 0)?;
    n.gather(x, axis, indices)
}

pub(super) fn gather_elements(n: &mut Node<'_, '_>) -> Result<Id> {
    let [x, indices] = n.first()?;
    let axis = n.axis(x, 0)?;
    n.gather_elements(x, axis, indices)
}

pub(super) fn scatter_elements(n: &mut Node<'_, '_>) -> Result<Id> {
    let [x, indices, updates] = n.first()?;
    let axis = n.axis(x, 0)?;
    n.scatter_elements(x, axis, indices, updates)
}

/// How scikit-learn's exports turn a class's index into its label. The result has at least two axes.
pub(super) fn array_feature_extractor(n: &mut Node<'_, '_>) -> Result<Id> {
    let [x, indices] = n.first()?;
    let (x, indices) = (n.with_rank(x, 2)?, n.reshape_inferring(indices, &[-1])?);
    let last = n.rank(x) - 1;
    n.gather(x, last, indices)
}

pub(super) fn pad(n: &mut Node<'_, '_>) -> Result<Id> {
    let (x, pads) = (n.input(0)?, n.required_list("pads", 1)?);
    let axes = n.list("axes", 3)?.unwrap_or_else(|| (0..n.rank(x) as i64).collect());
    require!(pads.len() == 2 * axes.len(), "it has {} pads for {} axes", pads.len(), axes.len());
    let mut margins = vec![[0, 0]; n.rank(x)];
    for (entry, &axis) in axes.iter().enumerate() {
        margins[axis_index(axis, n.rank(x))?] = [pads[entry], pads[axes.len() + entry]];
    }
    let mode = match n.word("mode", "constant")? {
        "edge" => PadMode::EDGE,
        "reflect" => PadMode::REFLECT,
        "wrap" => PadMode::WRAP,
        _ => PadMode::CONSTANT,
    };
    // The default is a stored zero, even if the tensor is quantised.
    let value = n.float("value", 0.0)?;
    let fill = n.optional(2)?.filter(|&fill| n.len(fill) > 0).map_or_else(|| n.scalar_like(x, value.into()), Ok)?;
    n.pad(x, &margins, mode, Some(fill))
}

pub(super) fn depth_to_space(n: &mut Node<'_, '_>) -> Result<Id> {
    let (x, block) = (n.input(0)?, block_size(n.int("blocksize", 0)?)?);
    let [batch, depth, height, width] = n.dims(x)?;
    let channels = depth / (block * block);
    let merged = [batch, channels, height.saturating_mul(block), width.saturating_mul(block)];
    match n.word("mode", "DCR")? {
        "DCR" => n.regroup(x, &[batch, block, block, channels, height, width], &[0, 3, 4, 1, 5, 2], &merged),
        _ => n.regroup(x, &[batch, channels, block, block, height, width], &[0, 1, 4, 2, 5, 3], &merged),
    }
}

pub(super) fn space_to_depth(n: &mut Node<'_, '_>) -> Result<Id> {
    let (x, block) = (n.input(0)?, block_size(n.int("blocksize", 0)?)?);
    let [batch, channels, height, width] = n.dims(x)?;
    let (lines, columns) = (height / block, width / block);
    let merged = [batch, channels.saturating_mul(block * block), lines, columns];
    let order = if n.word("mode", "DCR")? == "DCR" { [0, 3, 5, 1, 2, 4] } else { [0, 1, 3, 5, 2, 4] };
    n.regroup(x, &[batch, channels, lines, block, columns, block], &order, &merged)
}
