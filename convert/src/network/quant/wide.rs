//! Quantised operators that have no kernel of their own. Plain wide arithmetic gives TFLite Micro's bytes, slowly.

use cbm_writer::format::op::{BinaryFn, Rescale, UnaryFn};
use cbm_writer::format::{ElementType, Quantization};

use super::rescale;
use crate::network::ir::{Graph, Id};
use crate::network::problem::Result;

impl Graph {
    pub(crate) fn quantized_squared_difference(&mut self, a: Id, b: Id, to: Quantization) -> Result<Id> {
        const HEADROOM: i32 = 7;
        let common = 2.0 * f64::from(self.scale(a)?.max(self.scale(b)?));
        let mut on_common_scale = |x: Id| -> Result<Id> {
            let (by, zero_point) =
                (rescale(f64::from(self.scale(x)?) / common)?, self.quantization(x)?.zero_point.get());
            let entry = |byte: u8| cbm_runtime::fixed::rescale((i32::from(byte as i8) - zero_point) << HEADROOM, by);
            let (table, bytes) = (self.collect([256], (0..=u8::MAX).map(entry))?, self.cast(x, ElementType::U8)?);
            self.gather(table, 0, bytes)
        };
        let (a, b) = (on_common_scale(a)?, on_common_scale(b)?);
        let difference = self.binary(BinaryFn::SUB, a, b)?;
        let square = self.binary(BinaryFn::MUL, difference, difference)?;
        let by = rescale(common * common / f64::from((1 << (2 * HEADROOM)) as f32 * to.scale.get()))?;
        self.requantize_wide(square, by, to)
    }

    /// The product of two activations. `f32` sums are exact up to 2^24, so the depth is cut into runs that stay below.
    pub(crate) fn quantized_matmul(&mut self, a: Id, b: Id, to: Quantization) -> Result<Id> {
        const EXACT_DEPTH: u32 = 256;
        let by = rescale(f64::from(self.scale(a)? * self.scale(b)?) / f64::from(to.scale.get()))?;
        let (depth, ranks) = (self.shape(a).row_len(), [self.rank(a), self.rank(b)]);
        require!(ranks[0] >= 2 && ranks[1] >= 2 && self.shape(b)[ranks[1] - 2] == depth, "its matrices do not fit");
        let (a, b, mut sum) = (self.centered(a)?, self.centered(b)?, None);
        for start in (0..depth).step_by(EXACT_DEPTH as usize) {
            let len = EXACT_DEPTH.min(depth - start);
            let (a, b) = (self.slice_axis(a, ranks[0] - 1, start, len)?, self.slice_axis(b, ranks[1] - 2, start, len)?);
            let product = self.matmul(a, b)?;
            let product = self.cast(product, ElementType::I32)?;
            sum = Some(sum.map_or(Ok(product), |sum| self.binary(BinaryFn::ADD, sum, product))?);
        }
        self.requantize_wide(sum.ok_or("its matrices are empty")?, by, to)
    }

    fn centered(&mut self, x: Id) -> Result<Id> {
        let (zero_point, floats) = (self.quantization(x)?.zero_point.get(), self.cast(x, ElementType::F32)?);
        self.binary_scalar(BinaryFn::SUB, floats, zero_point.into())
    }

    /// The runtime's `requantize` of `i32` values, step by step in `i64`.
    fn requantize_wide(&mut self, x: Id, by: Rescale, to: Quantization) -> Result<Id> {
        let (left, right) = (2f64.powi(by.shift.max(0).into()), 2f64.powi(-i32::from(by.shift.min(0))));
        let mut x = self.cast(x, ElementType::I64)?;
        // Division goes toward zero. Lifting the product above zero first makes it go down, as a shift does.
        let (one, lift) = (2f64.powi(31), 2f64.powi(62));
        let multiplier = f64::from(by.multiplier.get()) * left;
        for (function, number) in
            [(BinaryFn::MUL, multiplier), (BinaryFn::ADD, lift + one / 2.0), (BinaryFn::DIV, one), (BinaryFn::SUB, one)]
        {
            x = self.binary_scalar(function, x, number)?;
        }
        let sign = self.unary(UnaryFn::SIGN, x)?;
        let half = self.binary_scalar(BinaryFn::MUL, sign, (right / 2.0).floor())?;
        let nudged = self.binary(BinaryFn::ADD, x, half)?;
        let steps = self.binary_scalar(BinaryFn::DIV, nudged, right)?;
        let stored = self.binary_scalar(BinaryFn::ADD, steps, to.zero_point.get().into())?;
        let clamped = self.clip(stored, -128.0, 127.0)?;
        self.cast_quantized(clamped, ElementType::I8, Some(to))
    }
}
