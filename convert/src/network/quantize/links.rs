//! Finds the channels that must have the same gain, and those that can have none.

use std::collections::{HashMap, HashSet};

use cbm_writer::format::op::{BinaryFn, Op, ReduceFn, UnaryFn};

use super::layer::Layer;
use super::steps::{Steps, is_clip, is_layer};
use crate::network::ir::{Graph, Id};
use crate::network::sets::Sets;

/// The set of the channels that must keep their values.
pub(super) const FIXED: usize = 0;

pub(super) struct Links {
    /// For the values that layers and amplifiers give and pass on, each channel's set.
    pub(super) channels: HashMap<Id, Vec<usize>>,
    pub(super) set_count: usize,
    /// The tables and sums that start a set of all their channels.
    pub(super) amplifiers: HashSet<Id>,
}

impl Links {
    pub(super) fn of(steps: &Steps<'_>) -> Self {
        let graph = steps.graph;
        let (mut sets, mut channels, mut amplifiers) = (Sets::default(), HashMap::new(), HashSet::new());
        sets.add();
        let mut fixed: Vec<Id> = graph.outputs.iter().map(|(id, _)| *id).collect();
        for (id, value) in graph.values().filter(|(id, _)| steps.is_used(*id)) {
            let Some((op, inputs)) = graph.producer(id) else { continue };
            let of = |input: &Id| {
                channels.get(input).cloned().unwrap_or_else(|| vec![FIXED; graph.shape(*input).row_len() as usize])
            };
            let has_one_gain =
                |input: &Id| channels.contains_key(input) && of(input).windows(2).all(|pair| pair[0] == pair[1]);
            let (len, is_linked) = (value.ty.shape.row_len(), inputs.iter().any(|input| channels.contains_key(input)));
            let own = if is_layer(&op) {
                let is_float = Layer::at(graph, id).is_some();
                fixed.extend((!is_float).then_some(inputs[0]));
                is_float.then(|| (0..len).map(|_| sets.add()).collect())
            } else if is_sum(&op) && inputs.iter().all(has_one_gain) {
                amplifiers.insert(id);
                Some(vec![sets.add(); len as usize])
            } else if is_linked {
                let own = passed_on(graph, id, op, inputs.iter().map(of).collect(), &mut sets);
                fixed.extend(inputs.iter().filter(|_| own.is_none()));
                own.or_else(|| {
                    let is_table = matches!(op, Op::Unary(_)) && !is_clip(&op);
                    amplifiers.extend(is_table.then_some(id));
                    is_table.then(|| vec![sets.add(); len as usize])
                })
            } else {
                None
            };
            channels.extend(own.map(|own| (id, own)));
        }
        fixed.iter().filter_map(|id| channels.get(id)).flatten().for_each(|&set| sets.join(set, FIXED));
        let sets = sets.finish();
        channels.values_mut().flatten().for_each(|set| *set = sets[*set]);
        Self { channels, set_count: sets.len(), amplifiers }
    }
}

fn is_sum(op: &Op<'_>) -> bool {
    matches!(op, Op::Binary(binary) if matches!(binary.function, BinaryFn::ADD | BinaryFn::SUB))
}

/// The sets of a node's channels from those of its inputs, if it commutes with gains.
fn passed_on(graph: &Graph, id: Id, op: Op<'_>, mut inputs: Vec<Vec<usize>>, sets: &mut Sets) -> Option<Vec<usize>> {
    let (last, len) = (graph.rank(id).checked_sub(1)?, graph.shape(id).row_len() as usize);
    let commutes = match op {
        Op::Concat(along) if usize::from(along.axis) == last => return Some(inputs.concat()),
        Op::Reshape(_) => return len.is_multiple_of(inputs[0].len()).then(|| inputs[0].repeat(len / inputs[0].len())),
        Op::Slice(spans) => {
            let (start, step) = (i64::from(spans[last].start.get()), i64::from(spans[last].step.get()));
            return Some((0..len as i64).map(|index| inputs[0][(start + index * step) as usize]).collect());
        }
        Op::Gather(along) => return (usize::from(along.axis) != last).then(|| inputs.swap_remove(0)),
        Op::Concat(_) | Op::MaxPool(_) | Op::AveragePool(_) => true,
        Op::Transpose(order) => usize::from(order[last]) == last,
        Op::Pad(pad, _) => pad.value == [0; 8],
        Op::Reduce(reduce) => reduce.function != ReduceFn::PRODUCT && !reduce.axes.range().contains(&last),
        Op::Binary(_) => is_sum(&op),
        Op::Unary(clip) if is_clip(&op) => clip.alpha.get() <= 0.0 && clip.beta.get() >= 0.0,
        Op::Unary(activation) => activation.function == UnaryFn::LEAKY_RELU,
        _ => false,
    };
    if !commutes || inputs.iter().any(|input| input.len() != len) {
        return None;
    }
    inputs[1..].iter().flat_map(|other| other.iter().zip(&inputs[0])).for_each(|(&a, &b)| sets.join(a, b));
    Some(inputs.swap_remove(0))
}
