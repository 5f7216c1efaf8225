//! How a tensor's values are spread, and the range that loses the least of them.

use cbm_writer::format::op::{Activation, Op};
use cbm_writer::format::{Element, ElementType, TensorType};

use super::ranges::Range;
use crate::{Array, Error};

const BINS: usize = 2048;
/// A function has levelled off where it is this close to its last value, as a share of all that it spans.
const FLAT: f64 = 1e-5;

/// An end of a range is short if the function there is under this share of what it is at the other end.
const SHORT_END: f64 = 0.25;

/// What the error of clipping a long tail counts for, against that of rounding.
#[derive(Clone, Copy)]
pub(super) struct Clipping(pub(super) f64);

impl Clipping {
    /// Clipping always errs the same way, and other inputs go further than the samples did.
    pub(super) const CAUTIOUS: Self = Self(16.0);
}

pub(super) struct Histogram {
    /// It includes zero.
    pub(super) range: Range,
    counts: Vec<u64>,
}

impl Histogram {
    pub(super) fn new(range: Range) -> Self {
        Self { range: range.join(Range::ZERO), counts: vec![0; BINS] }
    }

    /// Zeros are not counted, as every mapping holds them exactly.
    pub(super) fn add(&mut self, values: &[f32]) {
        // Runs of values in one bin would each wait for the last one's count, so they take turns at several.
        const LANES: usize = 4;
        let (low, per_unit) = (self.range.low, BINS as f32 / self.range.width());
        let mut counts = [[0u32; LANES]; BINS];
        for (index, &value) in values.iter().enumerate() {
            let bin = (((value - low) * per_unit) as u32 as usize).min(BINS - 1);
            counts[bin][index % LANES] += u32::from(value != 0.0);
        }
        self.counts
            .iter_mut()
            .zip(counts)
            .for_each(|(total, lanes)| *total += lanes.map(u64::from).iter().sum::<u64>());
    }

    /// The costs of all ranges, as they show after `function`.
    pub(super) fn through(&self, function: Activation) -> Result<Costs<'_>, Error> {
        let ty = TensorType::new(ElementType::F32, [BINS as u32 + 1]);
        let edges = Array { ty, data: (0..=BINS).flat_map(|edge| self.edge(edge).to_le()).collect() };
        let results: Vec<f64> = edges.apply(Op::Unary(function), ty)?.numbers().collect();
        let bin_width = f64::from(self.range.width()) / BINS as f64;
        let mut sums = vec![[0.0; 4]];
        for (ends, &count) in results.windows(2).zip(&self.counts) {
            let (middle, slope) = ((ends[0] + ends[1]) / 2.0, (ends[1] - ends[0]) / bin_width);
            let (terms, before) = ([1.0, middle, middle * middle, slope * slope], sums[sums.len() - 1]);
            sums.push(std::array::from_fn(|term| before[term] + count as f64 * terms[term]));
        }
        Ok(Costs { histogram: self, results, sums })
    }

    fn edge(&self, edge: usize) -> f32 {
        if edge == BINS { self.range.high } else { self.range.low + self.range.width() * (edge as f32 / BINS as f32) }
    }
}

/// The squared error of quantising to the range between two edges of a histogram's bins.
pub(super) struct Costs<'h> {
    histogram: &'h Histogram,
    /// The function at each edge.
    results: Vec<f64>,
    /// Up to each edge: the count, and the sums of the results, of their squares and of the squared slopes.
    sums: Vec<[f64; 4]>,
}

impl Costs<'_> {
    pub(super) const WHOLE: [usize; 2] = [0, BINS];

    /// The edges with the least error. The two barely affect each other, so they are improved in turn.
    pub(super) fn best(&self, clipping: Clipping) -> [usize; 2] {
        // A short end, such as a SiLU's negative one, holds common values and not outliers.
        let [low, high] = Self::WHOLE.map(|edge| self.results[edge].abs());
        let weights = [low < SHORT_END * high, high < SHORT_END * low]
            .map(|is_short| if is_short { Clipping::CAUTIOUS.0 } else { clipping.0 });
        let cheaper = |a: &[usize; 2], b: &[usize; 2]| self.cost(*a, weights).total_cmp(&self.cost(*b, weights));
        (0..3).fold(Self::WHOLE, |[low, high], _| {
            let [low, _] = (0..high).map(|low| [low, high]).min_by(cheaper).unwrap_or([low, high]);
            (low + 1..=BINS).rev().map(|high| [low, high]).min_by(cheaper).unwrap_or([low, high])
        })
    }

    /// The edges beyond which the function has levelled off, so that clipping there loses nothing on any input.
    pub(super) fn until_flat(&self) -> [usize; 2] {
        let span = Range::of(self.results.iter().map(|&result| result as f32)).width();
        let differs = |end: usize| move |result: &f64| (result - self.results[end]).abs() > FLAT * f64::from(span);
        let low = self.results.iter().position(differs(0)).map_or(0, |first| first.saturating_sub(1));
        let high = self.results.iter().rposition(differs(BINS)).map_or(BINS, |last| (last + 1).min(BINS));
        if low < high { [low, high] } else { Self::WHOLE }
    }

    pub(super) fn range(&self, [low, high]: [usize; 2]) -> Range {
        Range { low: self.histogram.edge(low), high: self.histogram.edge(high) }.join(Range::ZERO)
    }

    /// The L2 norm of the errors over that of the results.
    pub(super) fn relative_error(&self, edges: [usize; 2]) -> f64 {
        Some((self.cost(edges, [1.0; 2]) / self.sums[BINS][2]).sqrt()).filter(|error| error.is_finite()).unwrap_or(0.0)
    }

    fn cost(&self, [low, high]: [usize; 2], [low_weight, high_weight]: [f64; 2]) -> f64 {
        let between = |from: usize, to: usize| std::array::from_fn(|term| self.sums[to][term] - self.sums[from][term]);
        let clipped =
            |[count, sum, squares, _]: [f64; 4], to: f64| (squares - 2.0 * to * sum + count * to * to).max(0.0);
        let clipping = low_weight * clipped(between(0, low), self.results[low])
            + high_weight * clipped(between(high, BINS), self.results[high]);
        let step = f64::from(self.range([low, high]).width()) / 255.0;
        clipping + between(low, high)[3] * step * step / 12.0
    }
}
