//! The one form that every source is imported to and every pass works on: the format's own operators.
//!
//! Each operator has one output, so a graph is just a list of values, each made from earlier ones. Adding a node
//! checks it against the format's rules, and computes it on the spot if all its inputs are constants.

mod arithmetic;
mod constant;
mod fourier;
mod image;
mod indexing;
mod movement;
mod operands;
mod ordering;
mod resize;
mod rewrite;
mod run;
mod work;

use std::sync::Arc;

use bytes::Bytes;
use cbm_writer::OwnedOp;
use cbm_writer::format::op::{Op, Operand};
use cbm_writer::format::{ElementType, Quantization, Shape, TensorType};
pub(crate) use fourier::Fourier;
pub(crate) use image::{Axis, Sliding, filter_size};
pub(crate) use movement::{axis_index, block_size, sizes, span};
pub(crate) use operands::Operands;
pub(crate) use resize::Tap;
pub(crate) use rewrite::Rewriter;
pub(crate) use work::Work;

use super::problem::Result;
use crate::Limits;

/// A value's position in its graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Id(pub(crate) usize);

#[derive(Clone, Debug)]
pub(crate) struct Value {
    pub(crate) ty: TensorType,
    /// What the source calls it; empty if nothing.
    pub(crate) name: Arc<str>,
    pub(crate) origin: Origin,
}

#[derive(Clone, Debug)]
pub(crate) enum Origin {
    Input,
    Constant {
        data: Bytes,
        /// The scales by which these floats were made from integers, so that a pass can get the integers back.
        scales: Option<Arc<[f32]>>,
    },
    Node {
        op: OwnedOp,
        inputs: Vec<Id>,
    },
}

#[derive(Clone, Debug)]
pub(crate) struct Graph {
    values: Vec<Value>,
    pub(crate) inputs: Vec<Id>,
    /// Each output has a name of its own, since one value may be several outputs.
    pub(crate) outputs: Vec<(Id, Arc<str>)>,
    /// What is left of the limits.
    budget: Limits,
}

impl Graph {
    pub(crate) fn new(limits: Limits) -> Self {
        Self { values: Vec::new(), inputs: Vec::new(), outputs: Vec::new(), budget: limits }
    }

    pub(crate) fn values(&self) -> impl DoubleEndedIterator<Item = (Id, &Value)> + ExactSizeIterator {
        self.values.iter().enumerate().map(|(position, value)| (Id(position), value))
    }

    pub(crate) fn ty(&self, id: Id) -> TensorType {
        self.values[id.0].ty
    }

    pub(crate) fn element(&self, id: Id) -> ElementType {
        self.ty(id).element
    }

    pub(crate) fn shape(&self, id: Id) -> Shape {
        self.ty(id).shape
    }

    pub(crate) fn rank(&self, id: Id) -> usize {
        self.shape(id).rank()
    }

    pub(crate) fn len(&self, id: Id) -> u64 {
        self.shape(id).elements()
    }

    /// The size of each axis, if there are `RANK` of them.
    pub(crate) fn dims<const RANK: usize>(&self, id: Id) -> Result<[u32; RANK]> {
        let shape = self.shape(id);
        (*shape).try_into().map_err(|_| format!("a tensor of shape {shape} should have {RANK} axes").into())
    }

    pub(crate) fn name(&self, id: Id) -> &Arc<str> {
        &self.values[id.0].name
    }

    /// Names a value, unless it has a name.
    pub(crate) fn suggest_name(&mut self, id: Id, name: impl Into<Arc<str>>) {
        if self.name(id).is_empty() {
            self.values[id.0].name = name.into();
        }
    }

    /// The operator and inputs that make a value, if a node does.
    pub(crate) fn producer(&self, id: Id) -> Option<(Op<'_>, &[Id])> {
        match &self.values[id.0].origin {
            Origin::Node { op, inputs } => Some((op.get(), inputs)),
            _ => None,
        }
    }

    /// Like [`producer`](Self::producer), as a copy, so that the graph can grow meanwhile.
    pub(crate) fn cloned_producer(&self, id: Id) -> Option<(OwnedOp, Vec<Id>)> {
        self.producer(id).map(|(op, inputs)| (op.into(), inputs.to_vec()))
    }

    pub(crate) fn input(&mut self, name: &str, ty: TensorType) -> Result<Id> {
        ty.check_size().map_err(|kind| format!("input `{name}` is {ty}: {kind}"))?;
        let id = self.push(ty, Origin::Input)?;
        self.suggest_name(id, name);
        self.inputs.push(id);
        Ok(id)
    }

    pub(crate) fn node(&mut self, op: Op<'_>, inputs: &[Id]) -> Result<Id> {
        self.quantized_node(op, inputs, None)
    }

    /// Adds a node. The result is a constant if the inputs are, and the first input if the node would change nothing.
    pub(crate) fn quantized_node(
        &mut self,
        op: Op<'_>,
        inputs: &[Id],
        quantization: impl Into<Option<Quantization>>,
    ) -> Result<Id> {
        let operand = |&id: &Id| match self.data(id) {
            Some(_) => Operand::constant(self.ty(id)),
            None => Operand::activation(self.ty(id)),
        };
        let ty = op.output_type(inputs.iter().map(operand), quantization.into()).map_err(|kind| {
            let types: Vec<_> = inputs.iter().take(8).map(|&id| self.ty(id).to_string()).collect();
            format!("{} of {}: {kind}", op.code(), types.join(" and "))
        })?;
        if ty == self.ty(inputs[0]) && keeps_values(&op) {
            return Ok(inputs[0]);
        }
        if inputs.iter().any(|&id| self.data(id).is_none()) {
            return self.push(ty, Origin::Node { op: op.into(), inputs: inputs.to_vec() });
        }
        self.spend_bytes(ty.bytes())?;
        self.spend_operations(self.effort(&op, inputs, &ty))?;
        let data = self.compute(op, inputs, ty, |id| self.data(id).map(|data| &**data))?.into();
        let scales = self.scales(inputs[0]).filter(|_| moves_elements(&op)).cloned();
        self.push(ty, Origin::Constant { data, scales })
    }

    /// Makes room for what may be computed from `len` more bytes of source.
    pub(crate) fn allow_for_source(&mut self, len: usize) {
        self.budget.folded_bytes = self.budget.folded_bytes.saturating_add((len as u64).saturating_mul(32));
    }

    /// To be called before allocating in proportion to a number from the source.
    pub(crate) fn spend_bytes(&mut self, bytes: u64) -> Result<()> {
        let Some(left) = self.budget.folded_bytes.checked_sub(bytes) else {
            refuse!("the constants that the model computes would take too much memory; store them in it instead")
        };
        self.budget.folded_bytes = left;
        Ok(())
    }

    fn spend_operations(&mut self, operations: u64) -> Result<()> {
        let Some(left) = self.budget.operations.checked_sub(operations) else {
            refuse!("the constants that the model computes would take too long; store them in it instead")
        };
        self.budget.operations = left;
        Ok(())
    }

    fn push(&mut self, ty: TensorType, origin: Origin) -> Result<Id> {
        let limit = self.budget.tensors;
        require!(self.values.len() < limit, "the graph has more than {limit} tensors; split the model");
        self.values.push(Value { ty, name: Arc::default(), origin });
        Ok(Id(self.values.len() - 1))
    }
}

/// Whether every output element is one of the first input's, or padding.
pub(crate) fn moves_elements(op: &Op<'_>) -> bool {
    matches!(op, Op::Reshape(_) | Op::Transpose(_) | Op::Slice(_) | Op::Pad(..) | Op::Gather(_))
}

/// Whether the operator is the identity when its output has its first input's type.
fn keeps_values(op: &Op<'_>) -> bool {
    match op {
        Op::Reshape(_) | Op::Concat(_) | Op::Pad(..) | Op::Cast(_) | Op::Reduce(_) => true,
        Op::Transpose(order) => order.is_sorted(),
        Op::Slice(spans) => spans.iter().all(|span| span.step == 1 || span.len == 1),
        Op::Unary(activation) => activation.is_none(),
        _ => false,
    }
}

impl From<Id> for Vec<Id> {
    /// Most of a source's operators have one output.
    fn from(only: Id) -> Self {
        vec![only]
    }
}
