//! ONNX's convolutions and pools. Each transposes to channels-last and back; a pass cancels that.

use cbm_writer::format::ElementType;
use cbm_writer::format::op::{Op, PadMode};

use super::node::Node;
use crate::network::ir::{Axis, Id, Operands, Sliding};
use crate::network::problem::Result;

/// A 1-D or 2-D tensor as a channels-last image. A 1-D one is one line high.
fn to_image(n: &mut Node<'_, '_>, x: Id) -> Result<Id> {
    let image = match n.rank(x) {
        3 => n.unsqueeze(x, &[2])?,
        4 => x,
        _ => refuse!("only 1-D and 2-D are supported, and this is {}", n.ty(x)),
    };
    n.transpose(image, &[0, 2, 3, 1])
}

fn from_image(n: &mut Node<'_, '_>, image: Id, like: Id) -> Result<Id> {
    let result = n.transpose(image, &[0, 3, 1, 2])?;
    if n.rank(like) == 3 { n.squeeze(result, &[2]) } else { Ok(result) }
}

/// An attribute with `count` numbers.
fn per_axis(n: &Node<'_, '_>, name: &str, count: usize, default: i64) -> Result<Vec<i64>> {
    let values = n.ints(name)?.filter(|values| !values.is_empty()).map_or_else(|| vec![default; count], <[_]>::to_vec);
    require!(values.len() == count, "{name} has {} numbers, where the input needs {count}", values.len());
    require!(values.iter().all(|value| (0..1 << 31).contains(value)), "{name} has a negative or too large a number");
    Ok(values)
}

/// The source's spatial axes, with their explicit padding. `weights` gives the filter's size, if there are any.
fn axes(n: &Node<'_, '_>, x: Id, weights: Option<Id>) -> Result<Vec<Axis>> {
    require!((3..=5).contains(&n.rank(x)), "only 1-D, 2-D and 3-D are supported, and this is {}", n.ty(x));
    let count = n.rank(x) - 2;
    let mut taps = per_axis(n, "kernel_shape", count, 0)?;
    if let Some(shape) = weights.map(|weights| n.shape(weights)) {
        let own: Vec<i64> = shape.iter().skip(2).map(|&dim| dim.into()).collect();
        require!(own.len() == count && (own == taps || taps[0] == 0), "weights of shape {shape} do not suit it");
        taps = own;
    }
    let (strides, dilations) = (per_axis(n, "strides", count, 1)?, per_axis(n, "dilations", count, 1)?);
    let pads = per_axis(n, "pads", 2 * count, 0)?;
    let axis =
        |i: usize| Ok(Axis { padding: [pads[i], pads[count + i]], ..Axis::new(taps[i], strides[i], dilations[i])? });
    (0..count).map(axis).collect()
}

/// If `auto_pad` asks for one output per stride: whether an odd pad goes first.
fn same_padding(n: &Node<'_, '_>) -> Result<Option<bool>> {
    Ok(n.word("auto_pad", "")?.strip_prefix("SAME_").map(|end| end == "LOWER"))
}

fn padded_axes(n: &Node<'_, '_>, x: Id, weights: Option<Id>) -> Result<Vec<Axis>> {
    let (axes, same) = (axes(n, x, weights)?, same_padding(n)?);
    let padded = |(&axis, &size): (&Axis, &u32)| agreed(n, axis, same.map(|odd_first| axis.same(size, odd_first)));
    axes.iter().zip(&n.shape(x)[2..]).map(padded).collect()
}

/// The axis as `auto_pad` has it. Old exporters write `pads` as well, which must be zero or say the same.
fn agreed(n: &Node<'_, '_>, explicit: Axis, same: Option<Axis>) -> Result<Axis> {
    let valid = (n.word("auto_pad", "")? == "VALID").then_some(Axis { padding: [0, 0], ..explicit });
    let axis = same.or(valid).unwrap_or(explicit);
    require!([[0, 0], axis.padding].contains(&explicit.padding), "its pads contradict its auto_pad; set only one");
    Ok(axis)
}

fn sliding(axes: &[Axis]) -> Sliding {
    Sliding([if axes.len() == 2 { axes[0] } else { Axis::FLAT }, axes[axes.len() - 1]])
}

fn check_groups(n: &Node<'_, '_>, image: Id, weights: Id) -> Result<()> {
    require!(
        n.int("group", 1)? == i64::from(n.groups(image, weights)),
        "its weights do not suit its channels and groups"
    );
    Ok(())
}

pub(super) fn conv(n: &mut Node<'_, '_>) -> Result<Id> {
    let ([x, stored], bias) = (n.first()?, n.optional(2)?);
    let axes = padded_axes(n, x, Some(stored))?;
    let [deep, tall, wide] = axes[..] else { return conv_flat(n, [x, stored], bias, &axes) };
    // In 3-D, each output plane is a sample of its own, whose channels are those of all the planes that it reads.
    let padded = n.pad(x, &[[0, 0], [0, 0], deep.padding, [0, 0], [0, 0]], PadMode::CONSTANT, None)?;
    let ([batch, channels, depth, height, width], [outputs, inputs, taps, taps_y, taps_x]) =
        (n.dims(padded)?, n.dims(stored)?);
    require!(deep.reach() <= depth.into(), "its filter is deeper than its input");
    let planes = ((i64::from(depth) - deep.reach()) / deep.stride + 1) as u32;
    let source = |entry: u32| i64::from(entry / taps) * deep.stride + i64::from(entry % taps) * deep.dilation;
    let read = n.resize_nearest(padded, 2, planes.saturating_mul(taps), source)?;
    let (split, merged) =
        ([batch, channels, planes, taps, height, width], [batch * planes, channels * taps, height, width]);
    let samples = n.regroup(read, &split, &[0, 2, 1, 3, 4, 5], &merged)?;
    let weights = n.reshape(stored, &[outputs, inputs * taps, taps_y, taps_x])?;
    let result = conv_flat(n, [samples, weights], bias, &[tall, wide])?;
    let [_, _, lines, columns] = n.dims(result)?;
    let result = n.reshape(result, &[batch, planes, outputs, lines, columns])?;
    n.transpose(result, &[0, 2, 1, 3, 4])
}

fn conv_flat(n: &mut Node<'_, '_>, [x, stored]: [Id; 2], bias: Option<Id>, axes: &[Axis]) -> Result<Id> {
    let (image, weights) = (to_image(n, x)?, to_image(n, stored)?);
    check_groups(n, image, weights)?;
    let result = n.conv(image, weights, bias, sliding(axes).window()?)?;
    from_image(n, result, x)
}

pub(super) fn conv_transpose(n: &mut Node<'_, '_>) -> Result<Id> {
    let ([x, stored], bias) = (n.first()?, n.optional(2)?);
    let (image, inputs_first) = (to_image(n, x)?, to_image(n, stored)?);
    let [inputs, height, width, group_outputs] = n.dims(inputs_first)?;
    let groups = n.int("group", 1)?.clamp(1, inputs.max(1).into()) as u32;
    let (split, merged) = (
        [groups, inputs / groups, height, width, group_outputs],
        [groups * group_outputs, height, width, inputs / groups],
    );
    let weights = n.regroup(inputs_first, &split, &[0, 4, 2, 3, 1], &merged)?;
    check_groups(n, image, weights)?;

    let (mut axes, same) = (axes(n, x, Some(stored))?, same_padding(n)?);
    let extra = per_axis(n, "output_padding", axes.len(), 0)?;
    let wanted = n
        .ints("output_shape")?
        .filter(|dims| !dims.is_empty())
        .map(|dims| &dims[dims.len().saturating_sub(axes.len())..]);
    require!(wanted.is_none_or(|dims| dims.len() == axes.len()), "output_shape has too few numbers");
    for (i, (axis, &size)) in axes.iter_mut().zip(&n.shape(x)[2..]).enumerate() {
        let len = wanted.map(|dims| dims[i].clamp(0, 1 << 31)).or(same.map(|_| i64::from(size) * axis.stride));
        let fitted = len.map(|len| {
            // An output longer than the filter reaches grows at its end.
            let total = axis.spread(size) + extra[i] - len;
            let mut fitted = axis.sharing(total.max(0), same != Some(false));
            fitted.padding[1] += total.min(0);
            fitted
        });
        // ONNX lets `output_shape` overrule `pads`.
        *axis = fitted.filter(|_| wanted.is_some()).map_or_else(|| agreed(n, *axis, fitted), Ok)?;
        axis.padding[1] -= extra[i];
    }
    let result = n.conv_transpose(image, weights, bias, sliding(&axes))?;
    from_image(n, result, x)
}

pub(super) fn pool(n: &mut Node<'_, '_>, is_max: bool) -> Result<Id> {
    let x = n.input(0)?;
    let axes = padded_axes(n, x, None)?;
    let [batch, channels, depth, height, width] = *n.shape(x) else { return pool_flat(n, x, &axes, is_max) };
    // In 3-D, it pools across the planes, and then within each.
    let stacked = n.reshape(x, &[batch, channels, depth, height * width])?;
    let across = pool_flat(n, stacked, &[axes[0], Axis::FLAT], is_max)?;
    let [_, _, depth, _] = n.dims(across)?;
    let planes = n.reshape(across, &[batch, channels * depth, height, width])?;
    let within = pool_flat(n, planes, &axes[1..], is_max)?;
    let [_, _, lines, columns] = n.dims(within)?;
    n.reshape(within, &[batch, channels, depth, lines, columns])
}

fn pool_flat(n: &mut Node<'_, '_>, x: Id, axes: &[Axis], is_max: bool) -> Result<Id> {
    let mut image = to_image(n, x)?;
    let (mut sliding, [_, height, width, _]) = (sliding(axes), n.dims(image)?);
    let counts_padding = n.flag("count_include_pad", false)?;
    if counts_padding {
        image = n.pad(image, &[[0, 0], sliding.0[0].padding, sliding.0[1].padding, [0, 0]], PadMode::CONSTANT, None)?;
    }
    for (axis, size) in sliding.0.iter_mut().zip([height, width]) {
        let overhang = if n.flag("ceil_mode", false)? { overhang(axis, size) } else { 0 };
        require!(
            !(counts_padding && overhang > 0 && axis.dilation > 1),
            "ONNX's tests and ONNX Runtime disagree on ceil_mode with dilations and count_include_pad; pad explicitly"
        );
        axis.padding = if counts_padding { [0, overhang] } else { [axis.padding[0], axis.padding[1] + overhang] };
    }
    // Plain bytes are pooled as floats, which hold them exactly.
    let (pool, ty) = (sliding.pool()?, n.ty(x));
    require!(
        ty.element == ElementType::F32 || (is_max && ty.element.size() == 1),
        "it is not supported for {}",
        ty.element
    );
    let floats = n.cast(image, ElementType::F32)?;
    let result = n.node(if is_max { Op::MaxPool(pool) } else { Op::AveragePool(pool) }, &[floats])?;
    let result = n.cast_quantized(result, ty.element, ty.quantization)?;
    from_image(n, result, x)
}

/// How far past the padding `ceil_mode`'s one more window reaches. None is added that would start in the padding.
fn overhang(axis: &Axis, size: u32) -> i64 {
    let (end_of_input, after) = (axis.padding[0] + i64::from(size), axis.padding[1]);
    let last_start = end_of_input + after - axis.reach();
    let overhang = (-last_start).rem_euclid(axis.stride);
    if last_start + overhang < end_of_input { overhang } else { 0 }
}
