//! The float graph in the form that integer kernels can follow.

use cbm_writer::format::ElementType;
use cbm_writer::format::op::{Activation, Binary, BinaryFn, Conv, Dense, Op, ReduceFn, UnaryFn};

use crate::network::ir::{Graph, Id};
use crate::network::problem::Result;

/// Gives each activation function a node of its own, so that what goes into it can be observed.
pub(super) fn unfuse(graph: &Graph) -> Result<Graph> {
    graph.rewrite(|graph, op, inputs, ty| {
        let (linear, activation) = match op {
            Op::Conv(conv) => {
                (graph.node(Op::Conv(Conv { activation: Activation::NONE, ..conv }), inputs)?, conv.activation)
            }
            Op::Dense(dense) => (graph.node(Op::Dense(Dense::default()), inputs)?, dense.activation),
            Op::Binary(Binary { function: BinaryFn::DIV, activation }) if has_reciprocals(graph, inputs[1]) => {
                let reciprocals = graph.unary(UnaryFn::RECIPROCAL, inputs[1])?;
                (graph.binary(BinaryFn::MUL, inputs[0], reciprocals)?, activation)
            }
            Op::Binary(binary) => (graph.node(Op::Binary(Binary::of(binary.function)), inputs)?, binary.activation),
            // A mean can have a finer scale than its input, which an integer pool cannot.
            Op::AveragePool(pool) if ty.shape[1..3] == [1, 1] => {
                let is_whole = pool.size.map(|taps| u32::from(taps.get())) == graph.shape(inputs[0])[1..3];
                if !is_whole || pool.window.pad_before != [0, 0] || pool.window.dilation != [1, 1] {
                    return Ok(None);
                }
                (graph.reduce(ReduceFn::MEAN, inputs[0], &[1, 2], true)?, Activation::NONE)
            }
            _ => return Ok(None),
        };
        graph.activate(linear, activation).map(Some)
    })
}

/// Integer kernels can multiply by a constant of several numbers, but not divide by one.
fn has_reciprocals(graph: &Graph, divisors: Id) -> bool {
    graph.len(divisors) > 1 && graph.elements(divisors).is_some_and(|mut divisors| divisors.all(f32::is_normal))
}

/// An unfused graph, in which a node and the clip after it count as one step, as one integer kernel does both.
pub(super) struct Steps<'g> {
    pub(super) graph: &'g Graph,
    /// The value that each node's step ends in.
    results: Vec<Id>,
    uses: Vec<usize>,
    feeds_layer: Vec<bool>,
}

impl<'g> Steps<'g> {
    pub(super) fn of(graph: &'g Graph) -> Self {
        let (uses, mut results) = (graph.uses(), Vec::from_iter(graph.values().map(|(id, _)| id)));
        let mut feeds_layer = vec![false; uses.len()];
        for (id, _) in graph.values().rev().filter(|(id, _)| uses[id.0] > 0) {
            let Some((op, inputs)) = graph.producer(id) else { continue };
            let leads_on = is_layer(&op) || feeds_layer[id.0];
            inputs.iter().for_each(|input| feeds_layer[input.0] |= leads_on);
            let can_clip = |(op, _): (Op<'_>, _)| is_layer(&op) || matches!(op, Op::Binary(_));
            if is_clip(&op) && uses[inputs[0].0] == 1 && graph.producer(inputs[0]).is_some_and(can_clip) {
                results[inputs[0].0] = id;
            }
        }
        Self { graph, results, uses, feeds_layer }
    }

    pub(super) fn len(&self) -> usize {
        self.results.len()
    }

    pub(super) fn result_of(&self, node: Id) -> Id {
        self.results[node.0]
    }

    pub(super) fn is_used(&self, id: Id) -> bool {
        self.uses[id.0] > 0
    }

    /// Whether this is a float input or the float result of a step: something that might be stored as integers.
    pub(super) fn is_stored(&self, id: Id) -> bool {
        let is_float = self.graph.element(id) == ElementType::F32;
        is_float && self.is_used(id) && self.result_of(id) == id && !self.graph.is_constant(id)
    }

    pub(super) fn stored(&self) -> impl DoubleEndedIterator<Item = Id> {
        (0..self.len()).map(Id).filter(|&id| self.is_stored(id))
    }

    /// The operator and the inputs of the step that ends in `id`, less its clip.
    pub(super) fn step(&self, id: Id) -> Option<(Op<'g>, &'g [Id])> {
        match self.graph.producer(id)? {
            (_, &[first]) if self.result_of(first) == id => self.graph.producer(first),
            node => Some(node),
        }
    }

    /// Whether a convolution or a dense layer comes anywhere after this value.
    pub(super) fn feeds_layer(&self, id: Id) -> bool {
        self.feeds_layer[id.0]
    }
}

pub(super) fn is_layer(op: &Op<'_>) -> bool {
    matches!(op, Op::Conv(_) | Op::Dense(_))
}

pub(super) fn is_clip(op: &Op<'_>) -> bool {
    matches!(op, Op::Unary(activation) if activation.function == UnaryFn::CLIP)
}
