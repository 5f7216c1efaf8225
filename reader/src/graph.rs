//! Graphs and their nodes.

use core::fmt;
use core::ops::Range;

use cbm_format::ErrorKind;
use cbm_format::op::Op;
use cbm_format::wire::{GraphHead, NodeHead, PlanEntry, U32};

use crate::error::{Checked, Fault};
use crate::table::Fields;
use crate::text::utf8;
use crate::{Model, Tensor, TensorId};

/// A list of nodes, in the order in which they run, with a memory plan that has been proved safe.
#[derive(Clone, Copy)]
pub struct Graph<'m> {
    pub(crate) model: &'m Model<'m>,
    pub(crate) head: &'m GraphHead,
    pub(crate) outputs: &'m [U32],
    name: &'m str,
}

impl<'m> Graph<'m> {
    pub(crate) fn parse(model: &'m Model<'m>, row: &'m [u8]) -> Checked<Self> {
        let mut fields = Fields(row);
        let head: &GraphHead = fields.one()?;
        Ok(Self { model, head, outputs: fields.many(head.output_count.get())?, name: utf8(fields.0)? })
    }

    /// The model that holds this graph.
    pub fn model(&self) -> &'m Model<'m> {
        self.model
    }

    /// Its name, which no other graph in the file has.
    pub fn name(&self) -> &'m str {
        self.name
    }

    /// All the RAM that it needs, apart from the stack.
    pub fn arena_len(&self) -> usize {
        self.head.arena_len.get() as usize
    }

    /// The number of inputs.
    pub fn input_count(&self) -> usize {
        self.head.input_count.get() as usize
    }

    /// Input number `index`.
    pub fn input(&self, index: usize) -> Option<Tensor<'m>> {
        self.model.tensor(TensorId(self.input_ids().nth(index)?))
    }

    /// The inputs, in the source model's order.
    pub fn inputs(self) -> impl Iterator<Item = Tensor<'m>> {
        (0..).map_while(move |index| self.input(index))
    }

    /// The number of outputs.
    pub fn output_count(&self) -> usize {
        self.outputs.len()
    }

    /// Output number `index`.
    pub fn output(&self, index: usize) -> Option<Tensor<'m>> {
        self.model.tensor(TensorId(self.outputs.get(index)?.get()))
    }

    /// The outputs, in the source model's order.
    pub fn outputs(self) -> impl Iterator<Item = Tensor<'m>> {
        (0..).map_while(move |index| self.output(index))
    }

    /// The number of nodes.
    pub fn node_count(&self) -> usize {
        self.head.node_count.get() as usize
    }

    /// Node number `index`.
    pub fn node(&self, index: usize) -> Option<Node<'m>> {
        self.parse_node(self.node_output_ids().nth(index)?).ok()
    }

    /// The nodes, in the order in which they run.
    pub fn nodes(self) -> impl Iterator<Item = Node<'m>> {
        (0..).map_while(move |index| self.node(index))
    }

    /// The inputs, then each node's output.
    pub fn activations(self) -> impl Iterator<Item = Tensor<'m>> {
        self.activation_ids().map_while(|id| self.model.tensor(TensorId(id)))
    }

    /// The multiply-accumulates of one run. It saturates.
    pub fn macs(&self) -> u64 {
        self.nodes().fold(0, |total, node| total.saturating_add(node.macs()))
    }

    pub(crate) fn input_ids(&self) -> Range<u32> {
        let first = self.head.first_tensor.get();
        first..first.saturating_add(self.head.input_count.get())
    }

    pub(crate) fn node_output_ids(&self) -> Range<u32> {
        let first = self.input_ids().end;
        first..first.saturating_add(self.head.node_count.get())
    }

    pub(crate) fn activation_ids(&self) -> Range<u32> {
        self.input_ids().start..self.node_output_ids().end
    }

    /// The node that writes tensor `output`.
    pub(crate) fn parse_node(&self, output: u32) -> Checked<Node<'m>> {
        let index = output.wrapping_sub(self.input_ids().end).wrapping_add(self.head.first_node.get());
        let row = self.model.nodes.row(index).zip(self.model.plan_entry(TensorId(output)));
        let (row, plan) = row.ok_or(Fault::new(ErrorKind::BadGraph, self.head))?;
        let mut fields = Fields(row);
        let head: &NodeHead = fields.one()?;
        let inputs = fields.many(head.input_count.get().into())?;
        let op = Op::decode(head.operator, fields.0);
        let op = op.map_err(|kind| Fault::new(kind, head).naming(head.operator.code()))?;
        Ok(Node { model: self.model, head, op, inputs, output: TensorId(output), plan })
    }
}

impl fmt::Debug for Graph<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Graph").field("name", &self.name).field("head", self.head).finish()
    }
}

/// One step of a graph: an operator, the tensors that it reads, and the one that it writes.
#[derive(Clone, Copy)]
pub struct Node<'m> {
    model: &'m Model<'m>,
    pub(crate) head: &'m NodeHead,
    op: Op<'m>,
    pub(crate) inputs: &'m [U32],
    output: TensorId,
    plan: &'m PlanEntry,
}

impl<'m> Node<'m> {
    /// The operator and its parameters.
    pub fn op(&self) -> &Op<'m> {
        &self.op
    }

    /// The tensors that it reads.
    pub fn inputs(&self) -> impl ExactSizeIterator<Item = TensorId> + use<'m> {
        self.inputs.iter().map(|id| TensorId(id.get()))
    }

    /// Input number `index`.
    pub fn input(&self, index: usize) -> Option<Tensor<'m>> {
        self.model.tensor(TensorId(self.inputs.get(index)?.get()))
    }

    /// The tensor that it writes.
    pub fn output(&self) -> TensorId {
        self.output
    }

    /// Where its output and its scratch range lie.
    pub fn plan(&self) -> &'m PlanEntry {
        self.plan
    }

    /// Whether its inputs already lie where its output does, so that running it does nothing.
    pub fn is_view(&self) -> bool {
        self.plan.is_view != 0
    }

    /// The multiply-accumulates of one run.
    pub fn macs(&self) -> u64 {
        let tensors = self.input(1).zip(self.model.tensor(self.output));
        tensors.map_or(0, |(second_input, output)| self.op.macs(&second_input.ty(), &output.ty()))
    }
}

impl fmt::Debug for Node<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Node").field("op", &self.op).field("output", &self.output).finish()
    }
}
