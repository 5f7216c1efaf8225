//! Builds integer nodes. Every multiplier is worked out as TFLite Micro does it, in `f64` from the first step on,
//! because a last bit here can be a whole step in a result.

mod division;
mod filter;
mod formula;
pub(crate) mod tables;
#[cfg(test)]
mod tests;
mod wide;

use cbm_writer::format::op::{BinaryFn, Clamp, Op, QAdd, QMul, QSum, Quantize, Rescale, Rounding};
use cbm_writer::format::{ElementType, Quantization};
pub(crate) use filter::{Filter, QuantizedWeights};

use super::ir::{Graph, Id};
use super::problem::Result;

/// What an integer node writes: the mapping of its output, and the range of a fused activation.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Output {
    pub(crate) quantization: Quantization,
    pub(crate) clamp: Clamp,
}

impl Output {
    /// An output whose real values are kept from `lowest` to `highest`.
    pub(crate) fn clipped(quantization: Quantization, lowest: f32, highest: f32) -> Self {
        let (scale, zero_point) = (quantization.scale.get(), quantization.zero_point.get() as f32);
        // A cast from a float saturates.
        let stored = |real: f32| ((real / scale).round() + zero_point) as i8;
        Self { quantization, clamp: Clamp { min: stored(lowest).min(stored(highest)), max: stored(highest) } }
    }

    fn scale(&self) -> f32 {
        self.quantization.scale.get()
    }
}

/// The nearest multiplier and shift to `real`.
fn rescale(real: f64) -> Result<Rescale> {
    require!(
        (0.0..f64::from(i32::MAX)).contains(&real),
        "the scales of a quantised node differ by a factor of {real:.1e}"
    );
    let (fraction, exponent) = libm::frexp(real);
    Ok(match (fraction * 2f64.powi(31)).round() as i64 {
        0x8000_0000 if exponent >= -32 => Rescale::new(1 << 30, exponent as i8 + 1),
        multiplier if exponent >= -31 => Rescale::new(multiplier as i32, exponent as i8),
        _ => Rescale::new(0, 0),
    })
}

/// The nearest multiplier and shift to the product of the scales `over`, divided by the product of those `under`.
pub(crate) fn ratio(over: &[f32], under: &[f32]) -> Result<Rescale> {
    let product = |scales: &[f32]| scales.iter().copied().map(f64::from).product::<f64>();
    rescale(product(over) / product(under))
}

/// The mapping that gives the same real numbers when the top bit of each byte is flipped, to `i8` or to `u8`.
pub(crate) fn flipped(quantization: Quantization, to: ElementType) -> Quantization {
    let shift = if to == ElementType::I8 { -128 } else { 128 };
    Quantization::new(quantization.scale.get(), quantization.zero_point.get().saturating_add(shift))
}

impl Graph {
    pub(crate) fn quantization(&self, x: Id) -> Result<Quantization> {
        let ty = self.ty(x);
        let quantization = ty.quantization.filter(|_| ty.element == ElementType::I8);
        quantization.ok_or_else(|| format!("{ty} stands where a quantised 8-bit tensor must").into())
    }

    pub(crate) fn scale(&self, x: Id) -> Result<f32> {
        Ok(self.quantization(x)?.scale.get())
    }

    /// The same real numbers as `to`, which is `i8` or `u8`. Integer graphs work in `i8`, whatever their source does.
    pub(crate) fn with_signedness(&mut self, x: Id, to: ElementType) -> Result<Id> {
        let ty = self.ty(x);
        let (Some(quantization), ElementType::I8 | ElementType::U8) = (ty.quantization, ty.element) else {
            return Ok(x);
        };
        if ty.element == to {
            return Ok(x);
        }
        let flips: Vec<u8> = (0..=u8::MAX).map(|byte| byte ^ 0x80).collect();
        let table = self.constant(cbm_writer::format::TensorType::new(to, [256]), flips.into())?;
        self.quantized_node(Op::Lookup, &[x, table], flipped(quantization, to))
    }

    pub(crate) fn quantize(&mut self, x: Id, to: Quantization, rounding: Rounding) -> Result<Id> {
        self.quantized_node(Op::Quantize(Quantize { to: ElementType::I8, rounding }), &[x], to)
    }

    pub(crate) fn dequantize(&mut self, x: Id) -> Result<Id> {
        self.node(Op::Dequantize, &[x])
    }

    /// The real values of integers that have a scale and a zero point for each element they broadcast to.
    pub(crate) fn dequantize_by(&mut self, x: Id, scales: Id, zero_points: Option<Id>) -> Result<Id> {
        let mut steps = self.cast(x, ElementType::F32)?;
        let is_zero = |id| self.data(id).is_some_and(|data| data.iter().all(|&byte| byte == 0));
        if let Some(zero_points) = zero_points.filter(|&id| !is_zero(id)) {
            let zero_points = self.cast(zero_points, ElementType::F32)?;
            steps = self.binary(BinaryFn::SUB, steps, zero_points)?;
        }
        self.binary(BinaryFn::MUL, steps, scales)
    }

    /// Applies `function`, which gets each value less the input's zero point, and gives it less the output's.
    pub(crate) fn lookup(&mut self, x: Id, output: Output, function: impl Fn(i32) -> i32) -> Result<Id> {
        let (from, to) = (self.quantization(x)?.zero_point.get(), output.quantization.zero_point.get());
        let Clamp { min, max } = output.clamp;
        let entry = |byte: u8| function(i32::from(byte as i8) - from).saturating_add(to).clamp(min.into(), max.into());
        let table = self.collect([256], (0..=u8::MAX).map(|byte| entry(byte) as i8))?;
        self.quantized_node(Op::Lookup, &[x, table], output.quantization)
    }

    /// The same real numbers, as nearly as another mapping allows.
    pub(crate) fn requantize(&mut self, x: Id, to: Quantization) -> Result<Id> {
        if self.quantization(x)? == to {
            return Ok(x);
        }
        let by = ratio(&[self.scale(x)?], &[to.scale.get()])?;
        self.lookup(x, to.into(), |steps| cbm_runtime::fixed::rescale(steps, by))
    }

    pub(crate) fn quantized_add(&mut self, a: Id, b: Id, subtract: bool, output: Output) -> Result<Id> {
        self.quantized_weighted_add([(a, 1.0), (b, 1.0)], subtract, output)
    }

    /// The same, with each operand times a positive factor.
    pub(crate) fn quantized_weighted_add(
        &mut self,
        terms: [(Id, f32); 2],
        subtract: bool,
        output: Output,
    ) -> Result<Id> {
        let [(a, a_factor), (b, b_factor)] = terms;
        let (a_scale, b_scale) = (self.scale(a)? * a_factor, self.scale(b)? * b_factor);
        let common = 2.0 * a_scale.max(b_scale);
        let add = QAdd {
            a: ratio(&[a_scale], &[common])?,
            b: ratio(&[b_scale], &[common])?,
            output: ratio(&[common], &[(1 << 20) as f32, output.scale()])?,
            clamp: output.clamp,
            subtract: subtract.into(),
        };
        self.broadcast(Op::QAdd(add), &[a, b], output.quantization)
    }

    pub(crate) fn quantized_mul(&mut self, a: Id, b: Id, output: Output) -> Result<Id> {
        let by = ratio(&[self.scale(a)?, self.scale(b)?], &[output.scale()])?;
        self.broadcast(Op::QMul(QMul { output: by, clamp: output.clamp }), &[a, b], output.quantization)
    }

    /// The sum over `axes`, or with `is_mean` the mean. They stay with size 1 if `keep` is set.
    pub(crate) fn quantized_sum(
        &mut self,
        x: Id,
        axes: &[i64],
        keep: bool,
        is_mean: bool,
        to: Quantization,
    ) -> Result<Id> {
        let mut by = ratio(&[self.scale(x)?], &[to.scale.get()])?;
        let sum = self.reduce_with(x, axes, keep, |graph, x, axes| {
            let count: u32 = graph.shape(x)[axes.range()].iter().product();
            require!(count <= 1 << 23, "a sum of {count} quantised values could overflow");
            if is_mean && count > 0 {
                let headroom = (count.ilog2() as i8).min(31 + by.shift);
                let multiplier = (i64::from(by.multiplier.get()) << headroom) / i64::from(count);
                by = Rescale::new(multiplier as i32, by.shift - headroom);
            }
            graph.quantized_node(Op::QSum(QSum { axes, output: by }), &[x], to)
        })?;
        self.requantize(sum, to)
    }

    /// Makes a difference of stored values, times `beta`, a real one with 26 fraction bits. It saturates, as TFLite's does.
    fn to_q5(&self, x: Id, beta: f32) -> Result<Rescale> {
        let factor = f64::from(beta) * f64::from(self.scale(x)?) * f64::from(1 << 26);
        if factor >= f64::from(i32::MAX) { Ok(Rescale::new(i32::MAX, 31)) } else { rescale(factor) }
    }

    /// Softmax of `beta * x` along the last axis.
    pub(crate) fn quantized_softmax(&mut self, x: Id, beta: f32) -> Result<Id> {
        let by = self.to_q5(x, beta)?;
        self.node(Op::QSoftmax(by), &[x])
    }
}

impl From<Quantization> for Output {
    fn from(quantization: Quantization) -> Self {
        Self { quantization, clamp: Clamp::default() }
    }
}
