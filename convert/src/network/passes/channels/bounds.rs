//! The least and greatest value that each channel of a quantised tensor can hold, whatever the graph's inputs are.

use cbm_runtime::fixed::requantize;
use cbm_writer::format::op::{Clamp, Op, Pool, Rescale};
use cbm_writer::format::{Element, TensorType};

use super::filter::Filter;
use crate::network::ir::{Graph, Id};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Interval {
    low: i8,
    high: i8,
}

impl Interval {
    const ANY: Self = Self { low: i8::MIN, high: i8::MAX };

    fn around(values: impl IntoIterator<Item = i8>) -> Self {
        let nothing = Self { low: i8::MAX, high: i8::MIN };
        values.into_iter().fold(nothing, |Self { low, high }, x| Self { low: low.min(x), high: high.max(x) })
    }

    pub(super) fn constant(self) -> Option<i8> {
        (self.low == self.high).then_some(self.low)
    }
}

/// For each value, an interval for each channel; none if nothing is known.
pub(super) struct Bounds(Vec<Vec<Interval>>);

impl Bounds {
    pub(super) fn of(graph: &Graph) -> Self {
        let (mut bounds, uses) = (Self(Vec::new()), graph.uses());
        for (id, value) in graph.values() {
            let is_wanted = uses[id.0] > 0 && value.ty.element == i8::TYPE;
            bounds.0.push(is_wanted.then(|| bounds.of_node(graph, id)).flatten().unwrap_or_default());
        }
        bounds
    }

    /// What `filter` may find in one of its input channels. Padding counts, so at a border a constant is not one.
    pub(super) fn seen_by(&self, filter: &Filter<'_>, channel: usize) -> Interval {
        let Interval { low, high } = self.channel(filter.x, channel);
        Interval::around([low, high, filter.padding.unwrap_or(low)])
    }

    fn channel(&self, id: Id, channel: usize) -> Interval {
        match &self.0[id.0][..] {
            [broadcast] => *broadcast,
            intervals => intervals.get(channel).copied().unwrap_or(Interval::ANY),
        }
    }

    fn of_node(&self, graph: &Graph, id: Id) -> Option<Vec<Interval>> {
        let ((op, inputs), ty) = (graph.producer(id)?, graph.ty(id));
        let zero_point = ty.quantization?.zero_point.get();
        if let Some(filter) = Filter::of(graph, id) {
            return Some(self.of_filter(&filter, zero_point));
        }
        let x = super::needed::keeps_channels(graph, id).then_some(inputs[0])?;
        let intervals = self.0[x.0].iter();
        match op {
            Op::Reshape(_) | Op::Slice(_) => Some(intervals.copied().collect()),
            Op::QMaxPool(pool) | Op::QAveragePool(pool) if has_no_empty_window(&pool) => {
                Some(intervals.copied().collect())
            }
            Op::Pad(pad, _) => Some(intervals.map(|x| Interval::around([x.low, x.high, pad.value[0] as i8])).collect()),
            Op::Lookup => {
                let table = graph.data(inputs[1])?;
                let entry = |x: i8| table[usize::from(x as u8)] as i8;
                Some(intervals.map(|x| Interval::around((x.low..=x.high).map(entry))).collect())
            }
            Op::QSum(sum) => {
                let count = (graph.len(x) / graph.len(id)) as i64;
                let input_zero = i64::from(graph.ty(x).quantization?.zero_point.get());
                let sums = intervals.map(|x| [x.low, x.high].map(|end| (i64::from(end) - input_zero) * count));
                Some(sums.map(|sums| requantized(sums, sum.output, zero_point, Clamp::default())).collect())
            }
            Op::QAdd(_) => self.of_corners(graph, op, inputs, ty),
            Op::QMul(mul) if mul.output.shift <= 0 => self.of_corners(graph, op, inputs, ty),
            _ => None,
        }
    }

    fn of_filter(&self, filter: &Filter<'_>, zero_point: i32) -> Vec<Interval> {
        let inputs: Vec<_> = (0..filter.groups * filter.group_inputs).map(|x| self.seen_by(filter, x)).collect();
        let of_output = |output| {
            let sums = filter.terms(output).fold([filter.bias(output).into(); 2], |[low, high], (input, weight)| {
                let [a, b] = [inputs[input].low, inputs[input].high].map(|x| i64::from(x) * i64::from(weight));
                [low + a.min(b), high + a.max(b)]
            });
            requantized(sums, filter.rescale(output), zero_point, filter.clamp)
        };
        (0..filter.outputs).map(of_output).collect()
    }

    /// For a function of two tensors that has its extremes where both are at theirs.
    fn of_corners(&self, graph: &Graph, op: Op<'_>, inputs: &[Id], ty: TensorType) -> Option<Vec<Interval>> {
        let channels = ty.shape.row_len();
        let ends = |id: Id, corners: fn(Interval) -> [i8; 4]| -> Vec<u8> {
            (0..channels as usize).flat_map(|channel| corners(self.channel(id, channel))).map(|x| x as u8).collect()
        };
        let a = ends(inputs[0], |x| [x.low, x.low, x.high, x.high]);
        let b = ends(inputs[1], |x| [x.low, x.high, x.low, x.high]);
        let (mut results, sized) = (vec![0; a.len()], |ty: TensorType| ty.with_shape([channels, 4]));
        let operands = [(sized(graph.ty(inputs[0])), &a[..]), (sized(graph.ty(inputs[1])), &b[..])];
        cbm_runtime::evaluate(op, &operands, (sized(ty), &mut results)).ok()?;
        Some(results.chunks(4).map(|corners| Interval::around(i8::decode(corners))).collect())
    }
}

/// Requantising is monotonic, unless the sum or its left shift wraps.
fn requantized(sums: [i64; 2], by: Rescale, zero_point: i32, clamp: Clamp) -> Interval {
    let fits = |&sum: &i64| i32::try_from(i128::from(sum) << by.shift.max(0)).is_ok();
    if !sums.iter().all(fits) {
        return Interval { low: clamp.min, high: clamp.max };
    }
    Interval::around(sums.map(|sum| requantize(sum as i32, by, zero_point, clamp)))
}

/// A window that holds only padding gives a value of its own.
fn has_no_empty_window(Pool { window, size }: &Pool) -> bool {
    (0..2).all(|axis| {
        let padding = window.pad_before[axis].max(window.pad_after[axis]);
        padding == 0 || (window.dilation[axis] == 1 && padding < size[axis])
    })
}
