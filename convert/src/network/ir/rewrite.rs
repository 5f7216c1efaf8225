//! How a pass works: it copies a graph node by node, and may put something better in a node's place.
//!
//! A pass never edits or removes a node. To fuse two, it adds one that does the work of both; the first, now unused,
//! is left out of the next copy. So no pass can break a second user of a value.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use cbm_writer::format::TensorType;
use cbm_writer::format::op::Op;

use super::{Graph, Id, Origin, Value};
use crate::network::problem::Result;

/// The new graph, to which it dereferences.
pub(crate) struct Rewriter {
    graph: Graph,
    /// For each new value, how many nodes and outputs used the old values that it stands for.
    uses: Vec<usize>,
}

impl Rewriter {
    /// Whether only the node being rewritten needs `id`, so that redoing its work in that node costs nothing.
    pub(crate) fn is_private(&self, id: Id) -> bool {
        self.uses.get(id.0).is_none_or(|&uses| uses <= 1)
    }
}

impl Graph {
    /// Copies what the outputs need. `replace` gets each node's operator, new inputs and type; `None` keeps the node.
    pub(crate) fn rewrite(
        &self,
        mut replace: impl FnMut(&mut Rewriter, Op<'_>, &[Id], TensorType) -> Result<Option<Id>>,
    ) -> Result<Self> {
        let uses = self.uses();
        let mut new = Rewriter { graph: self.without_values(), uses: Vec::new() };
        let mut new_ids = vec![Id(usize::MAX); self.values.len()];
        for (id, value) in self.values() {
            let first_fresh = new.values.len();
            let new_id = match &value.origin {
                Origin::Input => new.input(&value.name, value.ty)?,
                _ if uses[id.0] == 0 => continue,
                Origin::Constant { .. } => new.push(value.ty, value.origin.clone())?,
                Origin::Node { op, inputs } => {
                    let inputs: Vec<Id> = inputs.iter().map(|input| new_ids[input.0]).collect();
                    match replace(&mut new, op.get(), &inputs, value.ty)? {
                        Some(replacement) => replacement,
                        None => new.quantized_node(op.get(), &inputs, value.ty.quantization)?,
                    }
                }
            };
            require!(new.ty(new_id) == value.ty, "a pass changed the type of `{}`, which is a bug in CBM", value.name);
            if new_id.0 >= first_fresh {
                new.suggest_name(new_id, Arc::clone(&value.name));
            }
            new.uses.resize(new.graph.values.len(), 0);
            // A node that became one of its own inputs no longer uses it.
            let own_use = self.producer(id).is_some_and(|(_, inputs)| inputs.iter().any(|x| new_ids[x.0] == new_id));
            new.uses[new_id.0] = (new.uses[new_id.0] + uses[id.0]).saturating_sub(own_use.into());
            new_ids[id.0] = new_id;
        }
        new.graph.outputs = self.outputs.iter().map(|(id, name)| (new_ids[id.0], Arc::clone(name))).collect();
        Ok(new.graph)
    }

    /// An empty graph with what is left of this one's limits.
    pub(crate) fn without_values(&self) -> Self {
        Self::new(self.budget)
    }

    /// Copies an input or a constant of another graph.
    pub(crate) fn adopt(&mut self, other: &Self, id: Id) -> Result<Id> {
        let value = &other.values[id.0];
        match value.origin {
            Origin::Input => self.input(&value.name, value.ty),
            _ => self.push(value.ty, value.origin.clone()),
        }
    }

    /// For each value, how many outputs, and nodes that the outputs need, use it.
    pub(crate) fn uses(&self) -> Vec<usize> {
        let mut uses = vec![0; self.values.len()];
        self.outputs.iter().for_each(|(output, _)| uses[output.0] += 1);
        for (id, _) in self.values().rev() {
            if let Some((_, inputs)) = self.producer(id).filter(|_| uses[id.0] > 0) {
                inputs.iter().for_each(|input| uses[input.0] += 1);
            }
        }
        uses
    }

    /// The values that the outputs need, in order.
    pub(crate) fn used_values(&self) -> impl DoubleEndedIterator<Item = (Id, &Value)> {
        let uses = self.uses();
        self.values().filter(move |(id, _)| uses[id.0] > 0)
    }
}

impl Deref for Rewriter {
    type Target = Graph;

    fn deref(&self) -> &Graph {
        &self.graph
    }
}

impl DerefMut for Rewriter {
    fn deref_mut(&mut self) -> &mut Graph {
        &mut self.graph
    }
}
