//! Removes transposes, by putting each off until some operator cannot do without it.
//!
//! An importer wraps every channels-first convolution in two transposes. Most operators work as well on a
//! transposed tensor, so the one after a convolution drifts down, meets the one before the next, and cancels.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use cbm_writer::format::TensorType;
use cbm_writer::format::op::{Along, ArgMax, Axes, Op, QSum, Reduce, Softmax};

use crate::network::ir::{Graph, Id};
use crate::network::problem::Result;

/// For each axis of an old value, the axis of the new value that holds it.
type Order = Vec<u8>;

/// An old value, as a transpose that has not been done.
#[derive(Clone)]
struct Pending {
    stored: Id,
    order: Order,
}

struct Sinker {
    graph: Graph,
    transposes: HashMap<(Id, Order), Id>,
}

pub(super) fn sink_transposes(old: &Graph) -> Result<Graph> {
    let mut new = Sinker { graph: old.without_values(), transposes: HashMap::new() };
    let (uses, mut pending) = (old.uses(), HashMap::<Id, Pending>::new());
    for (id, value) in old.values() {
        let result = match old.producer(id) {
            None => Pending { stored: new.graph.adopt(old, id)?, order: identity(value.ty.shape.rank()) },
            Some(_) if uses[id.0] == 0 => continue,
            Some((op, inputs)) => {
                new.node(op, &inputs.iter().map(|input| &pending[input]).collect::<Vec<_>>(), value.ty)?
            }
        };
        new.graph.suggest_name(result.stored, Arc::clone(&value.name));
        pending.insert(id, result);
    }
    for (id, name) in &old.outputs {
        let output = new.in_order(&pending[id], &identity(old.rank(*id)))?;
        new.graph.outputs.push((output, Arc::clone(name)));
    }
    Ok(new.graph)
}

impl Sinker {
    fn node(&mut self, op: Op<'_>, inputs: &[&Pending], ty: TensorType) -> Result<Pending> {
        let x = inputs[0];
        // The first `count` inputs take the chosen order. The others are tables, which keep theirs.
        let (order, count) = match op {
            Op::Transpose(axes) => {
                return Ok(Pending {
                    stored: x.stored,
                    order: axes.iter().map(|&axis| x.order[axis as usize]).collect(),
                });
            }
            Op::Reshape(_) => return self.reshape(x, &ty.shape),
            Op::Lookup
            | Op::Slice(_)
            | Op::Pad(..)
            | Op::Gather(_)
            | Op::Interpolate(_)
            | Op::Softmax(_)
            | Op::ArgMax(_) => (x.order.clone(), 1),
            Op::Reduce(Reduce { axes, .. }) | Op::QSum(QSum { axes, .. }) if stay_together(axes, &x.order) => {
                (x.order.clone(), 1)
            }
            _ if op.is_elementwise() || matches!(op, Op::Concat(_)) => (self.cheapest_order(inputs), inputs.len()),
            _ => (identity(ty.shape.rank()), 0),
        };
        let mut stored = Vec::new();
        for (position, input) in inputs.iter().enumerate() {
            let plain = identity(input.order.len());
            stored.push(self.in_order(input, if position < count { &order } else { &plain })?);
        }

        let axis = |axis: u8| order[usize::from(axis)];
        let run = |axes: Axes| Axes { first: order[axes.range()].iter().copied().min().unwrap_or(0), ..axes };
        let op = match op {
            Op::Slice(spans) => Op::Slice(&scattered(spans, &order)),
            Op::Pad(pad, margins) => Op::Pad(pad, &scattered(margins, &order)),
            Op::Concat(along) => Op::Concat(Along { axis: axis(along.axis) }),
            Op::Gather(along) => Op::Gather(Along { axis: axis(along.axis) }),
            Op::Interpolate(along) => Op::Interpolate(Along { axis: axis(along.axis) }),
            Op::Softmax(softmax) => Op::Softmax(Softmax { axis: axis(softmax.axis), ..softmax }),
            Op::ArgMax(search) => Op::ArgMax(ArgMax { axis: axis(search.axis), ..search }),
            Op::Reduce(reduce) => Op::Reduce(Reduce { axes: run(reduce.axes), ..reduce }),
            Op::QSum(sum) => Op::QSum(QSum { axes: run(sum.axes), ..sum }),
            other => other,
        };
        Ok(Pending { stored: self.graph.quantized_node(op, &stored, ty.quantization)?, order })
    }

    /// The order that moves the fewest bytes. On a tie it keeps a transpose pending, which a later one may cancel.
    fn cheapest_order(&self, inputs: &[&Pending]) -> Order {
        const CANDIDATES: usize = 16;
        let activations = || inputs.iter().filter(|input| !self.graph.is_constant(input.stored));
        let cost = |order: &Order| -> u64 {
            let moved = activations().filter(|input| !self.is_free(input.stored, &change(input, order)));
            moved.map(|input| self.graph.ty(input.stored).bytes()).sum()
        };
        let orders = activations().take(CANDIDATES).map(|input| &input.order);
        orders.min_by_key(|order| (cost(order), order.is_sorted())).unwrap_or(&inputs[0].order).clone()
    }

    fn in_order(&mut self, x: &Pending, order: &[u8]) -> Result<Id> {
        let key = (x.stored, change(x, order));
        if let Some(&done) = self.transposes.get(&key) {
            return Ok(done);
        }
        let result = if self.is_free(x.stored, &key.1) {
            let shape = self.graph.shape(x.stored);
            self.graph.reshape(x.stored, &key.1.iter().map(|&axis| shape[usize::from(axis)]).collect::<Vec<_>>())?
        } else {
            self.graph.transpose(x.stored, &key.1)?
        };
        self.transposes.insert(key, result);
        Ok(result)
    }

    /// Whether a transpose moves only axes of size 1, and so no data.
    fn is_free(&self, x: Id, axes: &[u8]) -> bool {
        let shape = self.graph.shape(x);
        axes.iter().filter(|&&axis| shape[usize::from(axis)] != 1).is_sorted()
    }

    /// A reshape splits and merges groups of axes. Each group must be stored in one piece and in order, but the
    /// groups themselves can stay where they are.
    fn reshape(&mut self, x: &Pending, dims: &[u32]) -> Result<Pending> {
        let shape = self.graph.shape(x.stored);
        let from: Vec<u32> = x.order.iter().map(|&axis| shape[usize::from(axis)]).collect();
        let (from_groups, to_groups) = (groups(&from, dims), groups(dims, &from));
        let place = |group: usize| {
            let members = (0..from.len()).filter(|&axis| from_groups[axis] == group && from[axis] > 1);
            members.map(|axis| x.order[axis]).min()
        };
        let order_of = |groups: &[usize]| {
            let mut axes = identity(groups.len());
            axes.sort_by_key(|&axis| place(groups[usize::from(axis)]));
            scattered(&identity(groups.len()), &axes)
        };
        let (stored, order) = (self.in_order(x, &order_of(&from_groups))?, order_of(&to_groups));
        Ok(Pending { stored: self.graph.reshape(stored, &scattered(dims, &order))?, order })
    }
}

/// A number for the group of each axis of `dims`. A group ends where both shapes have spanned as many elements.
/// An axis of size 1 joins the group before it.
fn groups(dims: &[u32], other: &[u32]) -> Vec<usize> {
    let spans = |dims: &[u32]| -> BTreeSet<u32> { (0..=dims.len()).map(|end| dims[..end].iter().product()).collect() };
    let ends = &spans(dims) & &spans(other);
    (1..=dims.len()).map(|end| ends.range(..dims[..end].iter().product::<u32>()).count()).collect()
}

fn stay_together(axes: Axes, order: &[u8]) -> bool {
    let moved = order[axes.range()].iter();
    moved.clone().max().zip(moved.min()).is_some_and(|(last, first)| last - first + 1 == axes.count)
}

/// The transpose of `x.stored` after which it is in `order`.
fn change(x: &Pending, order: &[u8]) -> Order {
    scattered(&x.order, order)
}

/// Moves item `i` to position `order[i]`.
pub(super) fn scattered<T: Copy>(items: &[T], order: &[u8]) -> Vec<T> {
    let mut result = items.to_vec();
    items.iter().zip(order).for_each(|(&item, &position)| result[usize::from(position)] = item);
    result
}

fn identity(rank: usize) -> Order {
    (0..rank as u8).collect()
}
