//! Quantised operators that divide by something computed, in TFLite Micro's fixed-point arithmetic.

use cbm_runtime::fixed;
use cbm_writer::format::Quantization;
use cbm_writer::format::op::{Op, ReduceFn};

use super::formula::Wide;
use super::tables::HALF_ROOT_TWO;
use super::{Output, ratio};
use crate::network::ir::{Graph, Id};
use crate::network::problem::Result;

const HIGHEST: i64 = i32::MAX as i64;

impl Graph {
    /// Along the last axis, in steps of 1/16.
    pub(crate) fn quantized_log_softmax(&mut self, x: Id, to: Quantization) -> Result<Id> {
        let to_q5 = self.to_q5(x, 1.0)?;
        let reach = (31 << 26) >> to_q5.shift.max(0);
        // By how many steps a value is below its row's highest.
        let in_q5 = (0..256).map(|below| (below <= reach).then(|| fixed::rescale(-below, to_q5)));
        let terms = in_q5.clone().map(|x| x.map_or(0, |x| fixed::shift_right(fixed::exp(x, 5), 12).into()));
        self.formula(to.into(), |formula| {
            let x = formula.stored(x);
            let below = x.reduce(ReduceFn::MAX) - x;
            let total = below.look_up(terms).reduce(ReduceFn::SUM).min(HIGHEST);
            (below.look_up(in_q5.map(|x| x.unwrap_or(i32::MIN).into())) - log(total)).over(1 << 22)
        })
    }

    /// Each row divided by its length, in steps of 1/128.
    pub(crate) fn quantized_unit_rows(&mut self, x: Id, to: Quantization) -> Result<Id> {
        const LONGEST: u32 = 8192;
        require!(self.shape(x).row_len() <= LONGEST, "it is quantised, and its rows are longer than {LONGEST}");
        self.formula(to.into(), |formula| {
            let x = formula.steps(x);
            let squares = (x * x).reduce(ReduceFn::SUM).max(1);
            let pairs = (squares.leading_zeros() - 3) / 2;
            // Five Newton steps in Q3 for the inverse root, after scaling by a power of 4.
            let half = (squares * (pairs * 2).exp2() / 2).over(2);
            let root = (0..5)
                .fold(half.constant(1 << 28), |y, _| (y.times(3 << 27) - half.times(y.times(y).times(y) * 64)) * 8);
            let shift = pairs - 4;
            let left = shift.max(0);
            x.times(root.times(i64::from(HALF_ROOT_TWO)) * left.exp2()).over((left - shift).exp2())
        })
    }

    /// A divisor of zero, which stops TFLite, counts as one step.
    pub(crate) fn quantized_div(&mut self, a: Id, b: Id, output: Output) -> Result<Id> {
        if !self.is_constant(a) && self.is_constant(b) && self.len(b) == 1 {
            let bytes = self.collect([256], (0..=u8::MAX).map(u8::cast_signed))?;
            let bytes = self.cast_quantized(bytes, self.element(a), self.ty(a).quantization)?;
            let (a, b) = (self.with_rank(a, self.rank(b))?, self.reshape(b, &[])?);
            let table = self.quantized_div(bytes, b, output)?;
            let table = self.cast(table, self.element(table))?;
            return self.quantized_node(Op::Lookup, &[a, table], output.quantization);
        }
        let by = ratio(&[self.scale(a)?], &[self.scale(b)?, output.scale()])?;
        require!((-20..=22).contains(&by.shift), "its scales are too far apart");
        let zeros = |magnitude: i32| magnitude.max(1).leading_zeros();
        let inverses = (0..256).map(|b: i32| fixed::one_over_one_plus((b.max(1) << zeros(b)) & i32::MAX).into());
        let headrooms = (-255..256).map(|a: i32| 1 << ((a ^ a >> 31).leading_zeros() - 1));
        self.formula(output, |formula| {
            let (a, b) = (formula.steps(a), formula.steps(b));
            let sign = (b * 2 + 1).sign();
            let (a, b) = (a * sign, b * sign);
            let headroom = (a + 255).look_up(headrooms);
            let quotient = (a * headroom).times(b.look_up(inverses));
            let rest = b.look_up((0..256).map(|b| 1 << (31 + 22 - zeros(b) as i32 - i32::from(by.shift))));
            quotient.times(i64::from(by.multiplier.get())).over(headroom / (1 << 22) * rest)
        })
    }
}

/// The logarithm as Q5, of a Q12 number that is at least 1: a power of two, and a rational function of the rest.
fn log(x: Wide<'_>) -> Wide<'_> {
    const LOG_TWO: i64 = 1_488_522_236;
    const FOURTH_ROOT_OF_HALF: i64 = 1_805_811_301;
    const COEFFICIENTS: [i64; 4] = [117_049_297, 127_690_142, 1_057_819_769, 638_450_708];
    let ([n, d, i, f], root_of_half) = (COEFFICIENTS, i64::from(HALF_ROOT_TWO));
    // Of the two ways to scale it, by whole and by half powers of two, one brings it near the fourth root of 1/2.
    let [a, b] = [x, x.times(root_of_half)].map(|x| x.leading_zeros() - 1);
    let r = ((x * a.exp2()).times(root_of_half) * 2).min(x * b.exp2()).min(HIGHEST);
    let power = ((a - 11) * -(1 << 25) + (1 << 23)).max((b - 12) * -(1 << 25) - (1 << 23));

    let (p, q) = ((r + (FOURTH_ROOT_OF_HALF + 1)) / 2, (r - FOURTH_ROOT_OF_HALF) * 2);
    let square = q.times(q);
    let numerator = q.times(r) + q.times(square).times(n);
    let denominator = p.times(q + i + square.times(d)) + q.times(f);
    (power.times(LOG_TWO) + numerator.over(64).times(reciprocal(denominator))) * 2
}

/// The spec's `reciprocal`.
fn reciprocal(x: Wide<'_>) -> Wide<'_> {
    let half = (x + (1 << 31)) / 2;
    let line = half.times(-1_010_580_540) + 1_515_870_810;
    let estimate =
        (0..3).fold(line, |estimate, _| estimate + estimate.times(half.times(estimate) * -1 + (1 << 29)) * 4);
    (estimate * 2).min(HIGHEST)
}
