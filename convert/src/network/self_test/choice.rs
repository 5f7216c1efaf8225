//! Chooses the values that the self-test checks: those on which correct runtimes agree.

use std::collections::BTreeSet;

use cbm_writer::format::ElementType;
use cbm_writer::format::op::{BinaryFn, Op, UnaryFn};

use crate::network::ir::{Graph, Id, moves_elements};

/// Besides the outputs.
const MOST_INNER_CHECKS: usize = 8;

/// How far a value may differ between two correct runtimes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Agreement {
    Exact,
    /// Floats that were summed in some order.
    Close,
    /// Something that a last bit upstream can change by a whole step, such as a rounding or a comparison.
    None,
}

pub(super) struct Choice {
    agreement: Vec<Agreement>,
    /// What is checked, as far as the graph tells without a run.
    pub(super) values: BTreeSet<Id>,
    /// A graph needs one check to have a self-test. An input will do, but shows only that the graph runs.
    last_resort: Option<Id>,
}

impl Choice {
    pub(super) fn new(graph: &Graph) -> Self {
        let agreement = agreements(graph);
        let values = choose(graph, &agreement);
        let last_resort = graph.inputs.first().copied().filter(|_| !values.is_empty());
        Self { agreement, values, last_resort }
    }

    /// Whether `id` is compared by samples with a tolerance, and not by a checksum.
    pub(super) fn is_close(&self, id: Id) -> bool {
        self.agreement[id.0] == Agreement::Close
    }

    /// Whether [`without`](Self::without) can give `id`.
    pub(super) fn may_check(&self, id: Id) -> bool {
        self.values.contains(&id) || self.last_resort == Some(id)
    }

    /// What is checked, once a run has shown which values follow from a sum that is not finite.
    pub(super) fn without(&self, unsettled: &BTreeSet<Id>) -> BTreeSet<Id> {
        let settled = &self.values - unsettled;
        if settled.is_empty() { self.last_resort.into_iter().collect() } else { settled }
    }
}

fn agreements(graph: &Graph) -> Vec<Agreement> {
    let mut agreement = Vec::with_capacity(graph.values().len());
    for (id, value) in graph.values() {
        let Some((op, inputs)) = graph.producer(id) else {
            agreement.push(Agreement::Exact);
            continue;
        };
        let inherited = inputs.iter().map(|input| agreement[input.0]).max().unwrap_or(Agreement::Exact);
        let is_float = value.ty.element == ElementType::F32;
        let is_exact = moves_elements(&op) || matches!(op, Op::Concat(_) | Op::Dequantize | Op::Select) || !is_float;
        agreement.push(match inherited {
            Agreement::Exact if is_exact => Agreement::Exact,
            Agreement::Exact => Agreement::Close,
            Agreement::Close if is_float && !jumps(&op) => Agreement::Close,
            _ => Agreement::None,
        });
    }
    agreement
}

fn jumps(op: &Op<'_>) -> bool {
    let activation = match op {
        Op::Binary(binary) if matches!(binary.function, BinaryFn::REM | BinaryFn::MOD) => return true,
        Op::Unary(activation) => activation,
        Op::Binary(binary) => &binary.activation,
        Op::Conv(conv) => &conv.activation,
        Op::Dense(dense) => &dense.activation,
        _ => return false,
    };
    matches!(activation.function, UnaryFn::SIGN | UnaryFn::FLOOR | UnaryFn::CEIL | UnaryFn::ROUND | UnaryFn::TAN)
}

/// The outputs, the last values that can be checked before those that cannot, and what feeds a softmax or an
/// arg-max, since on noise those often hide all but the winner.
fn choose(graph: &Graph, agreement: &[Agreement]) -> BTreeSet<Id> {
    let can_check = |id: &Id| agreement[id.0] != Agreement::None && !graph.is_constant(*id);
    let hides_inputs = |&(id, (op, _)): &(Id, (Op<'_>, &[Id]))| {
        agreement[id.0] == Agreement::None || matches!(op, Op::Softmax(_) | Op::QSoftmax(_) | Op::ArgMax(_))
    };
    let nodes = graph.used_values().rev().filter_map(|(id, _)| Some((id, graph.producer(id)?)));
    let inner = nodes.filter(hides_inputs).flat_map(|(_, (_, inputs))| inputs).copied().filter(can_check);
    graph.outputs.iter().map(|(id, _)| *id).filter(can_check).chain(inner.take(MOST_INNER_CHECKS)).collect()
}
