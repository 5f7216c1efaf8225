//! Turns a QDQ model's float nodes into integer ones.
//!
//! Such a model dequantises before each node and quantises after it. Wherever integers can give the quantised
//! result directly, they do. What they cannot give stays in floats, as the source has it.

use std::collections::HashMap;

use cbm_writer::format::op::{
    Activation, Binary, BinaryFn, Op, Pad, PadMode, Pool, Quantize, ReduceFn, Rounding, UnaryFn,
};
use cbm_writer::format::{Element, ElementType, Quantization, TensorType};

use super::activations::scaled;
use crate::network::ir::{Graph, Id, moves_elements};
use crate::network::problem::Result;
use crate::network::quant::{Filter, Output, QuantizedWeights};

/// How many nodes a quantisation is moved up past.
const REACH: usize = 12;

pub(super) fn lower(graph: &Graph) -> Result<Graph> {
    let mut done = HashMap::new();
    graph.rewrite(|graph, op, inputs, ty| match (op, ty.quantization) {
        // TFLite rounds the other way, and its float islands must stay as they are to give its bytes.
        (Op::Quantize(Quantize { rounding: Rounding::TO_EVEN, to: ElementType::I8 }), Some(to)) => {
            Ok(Lowering { graph, done: &mut done, to }.quantized(inputs[0], REACH))
        }
        _ => dequantized_later(graph, op, inputs),
    })
}

/// The integers that a float value was dequantised from.
fn integers_of(graph: &Graph, real: Id) -> Option<Id> {
    match graph.producer(real)? {
        (Op::Dequantize, &[x]) if graph.element(x) == ElementType::I8 => Some(x),
        _ => None,
    }
}

/// Does on integers what gives the same real numbers there.
fn dequantized_later(graph: &mut Graph, op: Op<'_>, inputs: &[Id]) -> Result<Option<Id>> {
    let Some(x) = integers_of(graph, inputs[0]) else { return Ok(None) };
    let is_exact = !matches!(op, Op::Pad(pad, _) if pad.value != [0; 8]);
    let Some(op) = on_integers(op, graph.quantization(x)?).filter(|_| is_exact) else { return Ok(None) };
    let result = graph.node(op, &[&[x], &inputs[1..]].concat())?;
    graph.dequantize(result).map(Some)
}

/// The integer form of an operator that only chooses among elements, and so commutes with quantising.
fn on_integers(op: Op<'_>, quantization: Quantization) -> Option<Op<'_>> {
    match op {
        Op::Pad(Pad { mode: PadMode::CONSTANT, value }, margins) => {
            let real = f32::at(&value, 0)?;
            let stored = Output::clipped(quantization, real, real).clamp.max as u8;
            Some(Op::Pad(Pad { mode: PadMode::CONSTANT, value: u64::from(stored).to_le_bytes() }, margins))
        }
        Op::MaxPool(pool) => Some(Op::QMaxPool(pool)),
        Op::Reduce(reduce) if matches!(reduce.function, ReduceFn::MIN | ReduceFn::MAX) => Some(op),
        _ => moves_elements(&op).then_some(op),
    }
}

/// Whether a sum of up to `largest` can be multiplied by `gain`. Above 1, that starts with a left shift, which wraps.
fn fits(largest: f64, gain: f64) -> bool {
    largest * (2.0 * gain).max(1.0) < f64::from(i32::MAX)
}

/// Finds integer nodes that give float values as quantised by `to`.
struct Lowering<'l> {
    graph: &'l mut Graph,
    done: &'l mut HashMap<(Id, u32, i32), Option<Id>>,
    to: Quantization,
}

impl Lowering<'_> {
    fn quantized(&mut self, real: Id, reach: usize) -> Option<Id> {
        let key = (real, self.to.scale.get().to_bits(), self.to.zero_point.get());
        if !self.done.contains_key(&key) {
            let result = self.node(real, reach.checked_sub(1)?);
            self.done.insert(key, result);
        }
        self.done[&key]
    }

    fn node(&mut self, real: Id, reach: usize) -> Option<Id> {
        let ((op, inputs), to) = (self.graph.cloned_producer(real)?, self.to);
        let result = match op.get() {
            Op::Dequantize => {
                let x = Some(inputs[0]).filter(|&x| self.can_rescale(255.0, &[x]))?;
                self.graph.requantize(x, to)
            }
            Op::Conv(conv) => self.filter(Filter::Conv(conv.window), &inputs, conv.activation)?,
            Op::Dense(dense) => self.filter(Filter::Dense, &inputs, dense.activation)?,
            Op::Binary(Binary { function: function @ (BinaryFn::ADD | BinaryFn::SUB), activation }) => {
                let (terms, output) = ([self.term(inputs[0])?, self.term(inputs[1])?], self.output(activation)?);
                self.graph.quantized_weighted_add(terms, function == BinaryFn::SUB, output)
            }
            Op::Binary(binary) => {
                let (a, b, output) =
                    (self.operand(inputs[0])?, self.operand(inputs[1])?, self.output(binary.activation)?);
                match binary.function {
                    BinaryFn::MUL if self.can_rescale(255.0 * 255.0, &[a, b]) => self.graph.quantized_mul(a, b, output),
                    _ => return None,
                }
            }
            Op::Unary(activation) => {
                let (output, x) = (self.output(activation)?, self.quantized(inputs[0], reach)?);
                self.graph.lookup(x, output, |steps| steps)
            }
            Op::Reduce(reduce) if matches!(reduce.function, ReduceFn::SUM | ReduceFn::MEAN) => {
                let largest = 255 * self.graph.len(inputs[0]) / self.graph.len(real);
                let x = self.operand(inputs[0]).filter(|&x| self.can_rescale(largest as f64, &[x]))?;
                let axes = reduce.axes.range().map(|axis| axis as i64);
                self.graph.quantized_sum(x, &axes.collect::<Vec<_>>(), true, reduce.function == ReduceFn::MEAN, to)
            }
            Op::AveragePool(pool) => self.average(inputs[0], pool)?,
            Op::Softmax(softmax) => {
                let is_last = usize::from(softmax.axis) + 1 == self.graph.rank(real);
                let fits = is_last && softmax.log == 0 && to == Quantization::new(1.0 / 256.0, -128);
                let x = self.operand(inputs[0]).filter(|_| fits)?;
                self.graph.quantized_softmax(x, 1.0)
            }
            op @ Op::Concat(_) => {
                let parts: Vec<_> = inputs.iter().map(|&part| self.quantized(part, reach)).collect();
                parts.iter().flatten().next()?;
                let parts = parts
                    .into_iter()
                    .zip(inputs)
                    .map(|(lowered, part)| lowered.or_else(|| self.graph.quantize(part, to, Rounding::TO_EVEN).ok()));
                let parts: Vec<_> = parts.collect::<Option<_>>()?;
                self.graph.node(op, &parts)
            }
            op => {
                let (op, x) = (on_integers(op, to)?, self.quantized(inputs[0], reach)?);
                self.graph.node(op, &[&[x], &inputs[1..]].concat())
            }
        };
        // Scales that integer arithmetic cannot express leave the node in floats.
        let (result, name) = (result.ok()?, self.graph.name(real).clone());
        self.graph.suggest_name(result, name);
        Some(result)
    }

    /// Whether a sum of up to `largest` steps, each the product of the scales of `factors`, survives rescaling.
    fn can_rescale(&self, largest: f64, factors: &[Id]) -> bool {
        let step: Result<f64> = factors.iter().map(|&x| self.graph.scale(x).map(f64::from)).product();
        step.is_ok_and(|step| fits(largest, step / f64::from(self.to.scale.get())))
    }

    fn output(&self, activation: Activation) -> Option<Output> {
        match activation.function {
            UnaryFn::IDENTITY => Some(self.to.into()),
            UnaryFn::CLIP => Some(Output::clipped(self.to, activation.alpha.get(), activation.beta.get())),
            _ => None,
        }
    }

    /// The integers behind an activation, or behind a constant that has one scale.
    fn operand(&mut self, real: Id) -> Option<Id> {
        let Some(&[scale]) = self.graph.scales(real).map(|scales| &**scales) else {
            return integers_of(self.graph, real);
        };
        let (values, zero_point) = self.recover(real)?;
        let ty = TensorType::quantized(self.graph.ty(values), scale, zero_point.into());
        self.graph.constant(ty, self.graph.data(values)?.clone()).ok()
    }

    /// An operand of a sum, which may be multiplied by a positive number first.
    fn term(&mut self, real: Id) -> Option<(Id, f32)> {
        let (x, factor) = scaled(self.graph, real);
        let x = self.operand(x)?;
        let step = self.graph.scale(x).ok()? * factor;
        (factor == 1.0 || (step.is_normal() && step > 0.0)).then_some((x, factor))
    }

    /// The integers and the zero point that give a constant exactly, with each scale serving an equal run of it.
    fn recover(&mut self, real: Id) -> Option<(Id, i8)> {
        self.graph.spend_bytes(self.graph.len(real) * 2).ok()?;
        let (scales, values) = (self.graph.scales(real)?, self.graph.elements::<f32>(real)?);
        let run = values.len().checked_div(scales.len()).filter(|run| run * scales.len() == values.len())?;
        let steps = values.enumerate().map(|(index, value)| {
            let scale = scales[index / run];
            let steps = (value / scale + 0.5f32.copysign(value)) as i16;
            (f32::from(steps) * scale == value).then_some(steps)
        });
        let steps: Vec<i16> = steps.collect::<Option<_>>()?;
        let (lowest, highest) = (i32::from(*steps.iter().min()?), i32::from(*steps.iter().max()?));
        // The zero point nearest to zero that brings every step into range.
        let zero_point =
            i8::try_from(0.max(-128 - lowest).min(127 - highest)).ok().filter(|_| highest - lowest < 256)?;
        let stored = steps.iter().map(|&steps| (steps + i16::from(zero_point)) as i8);
        Some((self.graph.collect(self.graph.shape(real), stored).ok()?, zero_point))
    }

    fn filter(&mut self, filter: Filter, inputs: &[Id], activation: Activation) -> Option<Result<Id>> {
        let (x, output) = (integers_of(self.graph, inputs[0])?, self.output(activation)?);
        let (input_scale, scales) = (f64::from(self.graph.scale(x).ok()?), self.graph.scales(inputs[1])?.to_vec());
        let (values, zero_point) = self.recover(inputs[1])?;
        let bias = self.graph.elements::<f32>(inputs[2])?;
        let run = bias.len().checked_div(scales.len()).filter(|run| run * scales.len() == bias.len())?;
        let rows = self.graph.data(values)?.chunks(self.graph.len(values) as usize / bias.len());
        let bias = bias.zip(rows).enumerate().map(|(channel, (bias, row))| {
            let step = input_scale * f64::from(scales[channel / run]);
            let (steps, gain) = (f64::from(bias) / step, step / f64::from(output.quantization.scale.get()));
            let magnitudes: u64 = row.iter().map(|&weight| u64::from((weight as i8).abs_diff(zero_point))).sum();
            // A bias that the source keeps as floats may lie between two steps, which the output must not show.
            let is_near = (steps - steps.round()).abs() * gain <= 0.25;
            (is_near && fits(steps.abs() + 255.0 * magnitudes as f64, gain)).then_some(steps.round() as i32)
        });
        let weights = QuantizedWeights { values, zero_point, bias: bias.collect::<Option<_>>()?, scales };
        Some(self.graph.quantized_filter(filter, x, &weights, output))
    }

    /// The pooling operator cannot change the scale. A depthwise convolution with equal weights can.
    fn average(&mut self, real: Id, pool: Pool) -> Option<Result<Id>> {
        let x = integers_of(self.graph, real)?;
        if self.graph.quantization(x).ok()? == self.to {
            return Some(self.graph.node(Op::QAveragePool(pool), &[x]));
        }
        let ([height, width], channels) = (pool.size.map(|taps| taps.get().into()), self.graph.shape(x).row_len());
        let is_padded = pool.window.pad_before.iter().chain(&pool.window.pad_after).any(|pad| *pad != 0);
        if is_padded || !self.can_rescale(255.0, &[x]) {
            return None;
        }
        let values = self.graph.collect([channels, height, width, 1], std::iter::repeat(1i8)).ok()?;
        let weights =
            QuantizedWeights { values, zero_point: 0, scales: vec![1.0 / (height * width) as f32], bias: vec![0] };
        Some(self.graph.quantized_filter(Filter::Conv(pool.window), x, &weights, self.to.into()))
    }
}
