//! Chooses the 256 values that each activation can take.
//!
//! Nodes that only move or pick elements keep their input's grid, and the parts of a concatenation share one unless
//! their sizes are far apart. Those nodes then stay views, and round nothing a second time.

use std::collections::BTreeMap;

use cbm_writer::format::Quantization;
use cbm_writer::format::op::{Activation, Op, ReduceFn, UnaryFn};

use super::histogram::{Clipping, Costs, Histogram};
use super::parts::is_mixed;
use super::ranges::{Range, Ranges};
use super::steps::Steps;
use crate::Error;
use crate::network::ir::{Id, moves_elements};
use crate::network::sets::Sets;

/// The only mapping that an integer softmax has.
pub(super) const PROBABILITIES: Quantization = Quantization::new(1.0 / 256.0, -128);
/// How far results may go past those of the samples, as a share of them.
const RESULT_HEADROOM: f32 = 0.05;

/// Which values share a grid, and what is known of each grid: first a histogram, and then the choice made from it.
#[derive(Clone)]
pub(super) struct Grids<T = Grid> {
    /// For each value, the first that has the same grid.
    leaders: Vec<usize>,
    is_copy: Vec<bool>,
    grids: BTreeMap<usize, T>,
}

#[derive(Clone)]
pub(super) struct Grid {
    mapping: Quantization,
    error: f64,
}

/// What the values on one grid come from and go to.
#[derive(Default)]
struct Role<'g> {
    /// `None` stands for an input of the graph.
    sources: Vec<Option<Op<'g>>>,
    /// `None` stands for an output.
    readers: Vec<Option<Op<'g>>>,
    feeds_layer: bool,
}

impl Grids<Histogram> {
    pub(super) fn new(steps: &Steps<'_>, ranges: &Ranges) -> Self {
        let (mut sets, mut is_copy) = (Sets::default(), vec![false; steps.len()]);
        (0..steps.len()).for_each(|_| _ = sets.add());
        for id in steps.stored() {
            let Some((op, inputs)) = steps.step(id) else { continue };
            let shared = match op {
                Op::Concat(_) if !is_mixed(steps.graph, ranges, inputs) => inputs,
                _ if keeps_grid(&op) => &inputs[..1],
                _ => &[],
            };
            if !shared.is_empty() && shared.iter().all(|&input| steps.is_stored(input)) {
                shared.iter().for_each(|input| sets.join(input.0, id.0));
                is_copy[id.0] = moves_elements(&op) || matches!(op, Op::Concat(_));
            }
        }
        let (leaders, mut spans) = (sets.finish(), BTreeMap::new());
        for id in steps.stored() {
            let span = spans.entry(leaders[id.0]).or_insert(Range::ZERO);
            *span = if ranges.is_finite(id) { span.join(ranges.whole(id)) } else { *span };
        }
        Self {
            leaders,
            is_copy,
            grids: spans.into_iter().map(|(leader, span)| (leader, Histogram::new(span))).collect(),
        }
    }

    pub(super) fn add(&mut self, id: Id, values: &[f32]) {
        if let Some(histogram) = self.grids.get_mut(&self.leaders[id.0]).filter(|_| !self.is_copy[id.0]) {
            histogram.add(values);
        }
    }

    /// Without `clipping`, each grid covers all that the samples gave.
    pub(super) fn choose(&self, steps: &Steps<'_>, clipping: Option<Clipping>, samples: usize) -> Result<Grids, Error> {
        let (roles, mut grids) = (self.roles(steps), BTreeMap::new());
        for (&leader, histogram) in &self.grids {
            let Role { sources, readers, feeds_layer } = &roles[&leader];
            let function = match readers[..] {
                [Some(Op::Unary(function)), ..] if readers.iter().all(|reader| *reader == readers[0]) => function,
                _ => Activation::NONE,
            };
            let (costs, is_result) = (histogram.through(function)?, !feeds_layer || readers.contains(&None));
            // The rarest results are those that matter most: a detection, or the winning class.
            let edges = match clipping.filter(|_| !sources.contains(&None)) {
                None => Costs::WHOLE,
                Some(_) if is_result => costs.until_flat(),
                Some(clipping) => costs.best(clipping),
            };
            let headroom = if is_result && clipping.is_some() { RESULT_HEADROOM + 0.5 / samples as f32 } else { 0.0 };
            let gives_probabilities = |source: &Option<Op<'_>>| match source {
                Some(Op::Softmax(softmax)) => softmax.log == 0,
                Some(Op::Unary(activation)) => is_result && activation.function == UnaryFn::SIGMOID,
                _ => false,
            };
            let mapping = match sources.iter().all(gives_probabilities) {
                true => PROBABILITIES,
                false => costs.range(edges).times(1.0 + headroom).mapping(),
            };
            grids.insert(leader, Grid { mapping, error: costs.relative_error(edges) });
        }
        Ok(Grids { leaders: self.leaders.clone(), is_copy: self.is_copy.clone(), grids })
    }

    fn roles<'g>(&self, steps: &Steps<'g>) -> BTreeMap<usize, Role<'g>> {
        let mut roles = BTreeMap::<usize, Role<'g>>::new();
        for id in (0..steps.len()).map(Id).filter(|&id| steps.is_used(id) && steps.result_of(id) == id) {
            let (leader, step) = (self.leaders[id.0], steps.step(id));
            let (op, inputs) = (step.map(|(op, _)| op), step.map_or(&[][..], |(_, inputs)| inputs));
            for input in inputs.iter().filter(|input| self.leaders[input.0] != leader) {
                roles.entry(self.leaders[input.0]).or_default().readers.push(op);
            }
            let role = roles.entry(leader).or_default();
            role.feeds_layer |= steps.feeds_layer(id);
            if inputs.iter().all(|input| self.leaders[input.0] != leader)
                || !(self.is_copy[id.0] || op.as_ref().is_some_and(keeps_grid))
            {
                role.sources.push(op);
            }
        }
        steps.graph.outputs.iter().for_each(|(id, _)| roles.entry(self.leaders[id.0]).or_default().readers.push(None));
        roles
    }
}

impl Grids {
    /// A number that the values on the same grid have in common.
    pub(super) fn leader(&self, id: Id) -> usize {
        self.leaders[id.0]
    }

    /// The first value on each grid, in the graph's order.
    pub(super) fn firsts(&self) -> impl Iterator<Item = Id> {
        self.grids.keys().map(|&leader| Id(leader))
    }

    /// A copy with another choice for the grids that start at `firsts`.
    pub(super) fn with(&self, firsts: &[Id], other: &Self) -> Self {
        let mut mixed = self.clone();
        mixed.grids.extend(firsts.iter().map(|first| (first.0, other.grids[&first.0].clone())));
        mixed
    }

    pub(super) fn mapping(&self, id: Id) -> Quantization {
        self.grids.get(&self.leader(id)).map_or(Range::ZERO.mapping(), |grid| grid.mapping)
    }

    pub(super) fn step(&self, id: Id) -> f32 {
        self.mapping(id).scale.get()
    }

    /// The relative error that the grid adds, after the activation function if one follows.
    pub(super) fn error(&self, id: Id) -> f64 {
        self.grids.get(&self.leader(id)).map_or(0.0, |grid| grid.error)
    }
}

/// Whether the integer form of the operator has its first input's mapping.
pub(super) fn keeps_grid(op: &Op<'_>) -> bool {
    match op {
        Op::Pad(pad, _) => pad.value == [0; 8],
        Op::MaxPool(_) | Op::AveragePool(_) => true,
        Op::Reduce(reduce) => matches!(reduce.function, ReduceFn::MIN | ReduceFn::MAX),
        _ => moves_elements(op),
    }
}
