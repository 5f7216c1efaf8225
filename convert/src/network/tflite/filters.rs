//! TFLite's convolutions, matrix products and pools.

use cbm_writer::format::op::{BinaryFn, Op};
use cbm_writer::format::{Element, ElementType};

use super::node::Node;
use crate::network::ir::{Axis, Id, Operands, Sliding, sizes};
use crate::network::problem::Result;
use crate::network::quant::{Filter, QuantizedWeights};

/// The options of every sliding operator start with the padding, the horizontal stride and the vertical one.
fn sliding(n: &Node<'_, '_>, sizes: [u32; 2], taps: [i64; 2], dilation: [i64; 2]) -> Result<Sliding> {
    let axis = |axis: usize| {
        let unpadded = Axis::new(taps[axis], n.integer_option(2 - axis, 0)?, dilation[axis])?;
        match n.option(0, 0i8)? {
            0 => Ok(unpadded.same(sizes[axis], false)),
            1 => Ok(unpadded),
            other => Err(format!("padding {other} is neither SAME nor VALID").into()),
        }
    };
    axis(0).and_then(|vertical| Ok(Sliding([vertical, axis(1)?])))
}

/// Input 1 as weights whose channels are on `axis`, with the bias in input `bias`.
fn quantized_weights(n: &mut Node<'_, '_>, values: Id, axis: usize, bias: usize) -> Result<QuantizedWeights> {
    let declared = n.declared_input(1)?;
    let mappings = declared.mappings(n)?;
    require!(mappings.scales.len() == 1 || mappings.axis == axis, "its weights' scales are not per output channel");
    let is_convolution = n.rank(values) > 2;
    if mappings.scales.len() > 1 || (is_convolution && declared.element()? != ElementType::U8) {
        declared.require_symmetric()?;
    }
    let zero_point = mappings.zero_points.first().and_then(|&first| i8::try_from(first).ok());
    let bias = match n.optional(bias)? {
        Some(bias) => {
            require!(
                n.len(bias) == n.shape(values).first().map_or(0, |&dim| dim.into()),
                "its bias has the wrong size"
            );
            n.elements::<i32>(bias).ok_or("its bias must be constant 32-bit integers")?.collect()
        }
        None => vec![0],
    };
    let zero_point = zero_point.ok_or("its weights' zero point is not an 8-bit integer")?;
    Ok(QuantizedWeights { values, zero_point, scales: mappings.scales, bias })
}

fn real_bias(n: &mut Node<'_, '_>, position: usize) -> Result<Option<Id>> {
    n.optional(position)?.map(|_| n.real(position)).transpose()
}

pub(super) fn conv(n: &mut Node<'_, '_>) -> Result<Id> {
    convolve(n, [0, 1, 2, 3], 3)
}

/// Its weights are `[1, height, width, outputs]`, and its options have one more field before the activation.
pub(super) fn depthwise_conv(n: &mut Node<'_, '_>) -> Result<Id> {
    convolve(n, [3, 1, 2, 0], 4)
}

/// `order` brings the weights' output channels first. The dilations follow the activation among the options.
fn convolve(n: &mut Node<'_, '_>, order: [u8; 4], activation: usize) -> Result<Id> {
    let [x, stored] = n.first()?;
    let ([_, height, width, _], [_, taps_y, taps_x, _]) = (n.dims(x)?, n.dims(stored)?);
    let dilation = [n.integer_option(activation + 2, 1)?, n.integer_option(activation + 1, 1)?];
    let window = sliding(n, [height, width], [taps_y.into(), taps_x.into()], dilation)?.window()?;
    if n.is_quantized(x) {
        let values = n.transpose(stored, &order)?;
        let (weights, output) = (quantized_weights(n, values, order[0].into(), 2)?, n.quantized_output(activation)?);
        return n.quantized_filter(Filter::Conv(window), x, &weights, output);
    }
    let (real, bias) = (n.real_weights(1)?, real_bias(n, 2)?);
    let weights = n.transpose(real, &order)?;
    let result = n.conv(x, weights, bias, window)?;
    n.activated(result, activation)
}

pub(super) fn transpose_conv(n: &mut Node<'_, '_>) -> Result<Id> {
    let ([_, stored, x], output_shape) = (n.first()?, sizes(&n.list(0, "the output's shape")?)?);
    let ([_, height, width, _], [_, taps_y, taps_x, _]) = (n.dims(x)?, n.dims(stored)?);
    let [_, lines, columns, _] = *output_shape else { refuse!("its output's shape is {output_shape}") };
    let reversed = sliding(n, [lines, columns], [taps_y.into(), taps_x.into()], [1, 1])?;
    let sliding = transposed(reversed, [height, width], [lines, columns]);
    if n.is_quantized(x) {
        let (weights, output) = (quantized_weights(n, stored, 0, 3)?, n.quantized_output(3)?);
        let zero = n.scalar_like(weights.values, weights.zero_point.into())?;
        return n.conv_transpose_with(x, weights.values, Some(zero), sliding, |graph, values, window| {
            graph.quantized_filter(Filter::Conv(window), x, &QuantizedWeights { values, ..weights }, output)
        });
    }
    let (weights, bias) = (n.real_weights(1)?, real_bias(n, 3)?);
    let result = n.conv_transpose(x, weights, bias, sliding)?;
    n.activated(result, 3)
}

/// The padding is that of the convolution that this one reverses; the far end takes up any difference.
fn transposed(mut reversed: Sliding, inputs: [u32; 2], outputs: [u32; 2]) -> Sliding {
    for ((axis, input), output) in reversed.0.iter_mut().zip(inputs).zip(outputs) {
        axis.padding[1] = axis.spread(input) - axis.padding[0] - i64::from(output);
    }
    reversed
}

/// MediaPipe's custom operator. Its options are three integers: 1 for SAME or 2 for VALID, then the two strides.
pub(super) fn transpose_conv_with_bias(n: &mut Node<'_, '_>) -> Result<Id> {
    let &[padding @ (1 | 2), stride_x, stride_y] = &*i32::decode(n.custom_options()).take(4).collect::<Vec<_>>() else {
        refuse!("its options are not understood")
    };
    let (x, weights, bias) = (n.input(0)?, n.real_weights(1)?, real_bias(n, 2)?);
    let ([_, height, width, _], [_, taps_y, taps_x, _]) = (n.dims(x)?, n.dims(weights)?);
    let axis = |size: u32, taps: u32, stride: i32| -> Result<Axis> {
        let axis = Axis::new(taps.into(), stride.into(), 1)?;
        let total = (axis.taps - (i64::from(size) - 1) % axis.stride - 1).max(0);
        Ok(if padding == 1 { axis.sharing(total, false) } else { axis })
    };
    n.conv_transpose(x, weights, bias, Sliding([axis(height, taps_y, stride_y)?, axis(width, taps_x, stride_x)?]))
}

pub(super) fn fully_connected(n: &mut Node<'_, '_>) -> Result<Id> {
    require!(n.option(1, 0i8)? == 0, "shuffled weights are not supported");
    let [x, stored] = n.first()?;
    let [_, depth] = n.dims(stored)?;
    let x = if n.option(2, false)? { x } else { n.reshape_inferring(x, &[-1, depth.into()])? };
    if n.is_quantized(x) {
        let (weights, output) = (quantized_weights(n, stored, 0, 2)?, n.quantized_output(0)?);
        return n.quantized_filter(Filter::Dense, x, &weights, output);
    }
    let (weights, bias) = (n.real_weights(1)?, real_bias(n, 2)?);
    let result = if n.is_constant(weights) && bias.is_none_or(|bias| n.is_constant(bias)) {
        n.dense(x, weights, bias)?
    } else {
        let columns = n.transpose_matrices(weights)?;
        let product = n.matmul(x, columns)?;
        bias.map_or(Ok(product), |bias| n.binary(BinaryFn::ADD, product, bias))?
    };
    n.activated(result, 0)
}

pub(super) fn batch_matmul(n: &mut Node<'_, '_>) -> Result<Id> {
    let [a, stored] = n.first()?;
    let (a, is_b_transposed) = (if n.option(0, false)? { n.transpose_matrices(a)? } else { a }, n.option(1, false)?);
    if n.is_quantized(a) && n.is_constant(stored) && n.rank(stored) == 2 {
        let values = if is_b_transposed { stored } else { n.transpose_matrices(stored)? };
        let (weights, to) = (quantized_weights(n, values, (!is_b_transposed).into(), 2)?, n.output_quantization()?);
        return n.quantized_filter(Filter::Dense, a, &weights, to.into());
    }
    let b = if n.is_quantized(a) { stored } else { n.real_weights(1)? };
    let b = if is_b_transposed { n.transpose_matrices(b)? } else { b };
    if n.is_quantized(a) { n.output_quantization().and_then(|to| n.quantized_matmul(a, b, to)) } else { n.matmul(a, b) }
}

pub(super) fn pool(n: &mut Node<'_, '_>, is_max: bool) -> Result<Id> {
    let x = n.input(0)?;
    let [_, height, width, _] = n.dims(x)?;
    let pool = sliding(n, [height, width], [n.integer_option(4, 0)?, n.integer_option(3, 0)?], [1, 1])?.pool()?;
    let op = match (n.is_quantized(x), is_max) {
        (true, true) => Op::QMaxPool(pool),
        (true, false) => Op::QAveragePool(pool),
        (false, true) => Op::MaxPool(pool),
        (false, false) => Op::AveragePool(pool),
    };
    let result = n.node(op, &[x])?;
    n.activated(result, 5)
}
