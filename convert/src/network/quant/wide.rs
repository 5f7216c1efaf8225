//! Quantised operators that have no kernel of their own. Plain wide arithmetic gives TFLite Micro's bytes, slowly.

use cbm_runtime::fixed;
use cbm_writer::format::op::{BinaryFn, Comparison};
use cbm_writer::format::{ElementType, Quantization};

use super::ratio;
use crate::network::ir::{Graph, Id};
use crate::network::problem::Result;

impl Graph {
    pub(crate) fn quantized_squared_difference(&mut self, a: Id, b: Id, to: Quantization) -> Result<Id> {
        const HEADROOM: i32 = 7;
        let common = 2.0 * self.scale(a)?.max(self.scale(b)?);
        let mut on_common_scale = |x: Id| -> Result<Id> {
            let by = ratio(&[self.scale(x)?], &[common])?;
            self.widened(x, |steps| fixed::rescale(steps << HEADROOM, by))
        };
        let (a, b) = (on_common_scale(a)?, on_common_scale(b)?);
        let difference = self.binary(BinaryFn::SUB, a, b)?;
        let square = self.binary(BinaryFn::MUL, difference, difference)?;
        let by = ratio(&[common, common], &[(1 << (2 * HEADROOM)) as f32, to.scale.get()])?;
        self.formula(to.into(), |formula| formula.stored(square).rescale(by))
    }

    /// Compares real values, each rounded to a whole number of 1/256ths.
    pub(crate) fn quantized_compare(&mut self, comparison: Comparison, a: Id, b: Id) -> Result<Id> {
        if self.quantization(a)? == self.quantization(b)? && self.scale(a)? >= 1.0 / 128.0 {
            return self.compare(comparison, a, b);
        }
        let mut rounded = |x: Id| {
            let by = ratio(&[self.scale(x)?], &[])?;
            require!(by.shift <= 15, "the scale of an operand is too large");
            self.widened(x, |steps| fixed::rescale(steps << 8, by))
        };
        let (a, b) = (rounded(a)?, rounded(b)?);
        self.compare(comparison, a, b)
    }

    /// The product of two activations. `f32` sums are exact up to 2^24, so the depth is cut into runs that stay below.
    pub(crate) fn quantized_matmul(&mut self, a: Id, b: Id, to: Quantization) -> Result<Id> {
        const EXACT_DEPTH: u32 = 256;
        let by = ratio(&[self.scale(a)?, self.scale(b)?], &[to.scale.get()])?;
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
        let sum = sum.ok_or("its matrices are empty")?;
        self.formula(to.into(), |formula| formula.stored(sum).rescale(by))
    }

    fn centered(&mut self, x: Id) -> Result<Id> {
        let (zero_point, floats) = (self.quantization(x)?.zero_point.get(), self.cast(x, ElementType::F32)?);
        self.binary_scalar(BinaryFn::SUB, floats, zero_point.into())
    }

    /// Applies `function` to each value less the zero point, and gives `i32`.
    fn widened(&mut self, x: Id, function: impl Fn(i32) -> i32) -> Result<Id> {
        let zero_point = self.quantization(x)?.zero_point.get();
        let table = self.collect([256], (0..=u8::MAX).map(|byte| function(i32::from(byte as i8) - zero_point)))?;
        let bytes = self.cast(x, ElementType::U8)?;
        self.gather(table, 0, bytes)
    }
}
