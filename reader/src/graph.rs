//! Graphs and their nodes.

use core::fmt;
use core::ops::Range;

use cbm_format::ErrorKind;
use cbm_format::op::{Op, OpCode};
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
    /// Tensor numbers. They saturate.
    first_node_output: u32,
    end: u32,
}

impl<'m> Graph<'m> {
    pub(crate) fn parse(model: &'m Model<'m>, row: &'m [u8]) -> Checked<Self> {
        let mut fields = Fields(row);
        let head: &GraphHead = fields.one()?;
        let first_node_output = head.first_tensor.get().saturating_add(head.input_count.get());
        let end = first_node_output.saturating_add(head.node_count.get());
        let outputs = fields.many(head.output_count.get())?;
        Ok(Self { model, head, outputs, name: utf8(fields.0)?, first_node_output, end })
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
        self.model.tensor(self.output_id(index)?)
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
    #[cfg_attr(target_os = "none", inline(never))]
    pub fn node(&self, index: usize) -> Option<Node<'m>> {
        let output = TensorId(self.node_output_ids().nth(index)?);
        let (row, plan) = (self.node_row(output.0).ok()?, self.model.plan_entry(output)?);
        Some(Node { model: self.model, op: row.op().ok()?, inputs: row.inputs, output, plan })
    }

    /// The nodes, in the order in which they run.
    pub fn nodes(self) -> impl Iterator<Item = Node<'m>> {
        (0..).map_while(move |index| self.node(index))
    }

    /// The operator of each node that is not a view. It is quicker than decoding the nodes.
    pub fn operators(self) -> impl Iterator<Item = OpCode> {
        let does_work = move |&id: &u32| self.model.plan_entry(TensorId(id)).is_some_and(|entry| entry.is_view == 0);
        self.node_output_ids().filter(does_work).map_while(move |id| Some(self.node_row(id).ok()?.head.operator))
    }

    /// The number of the first input. The other inputs follow it, and then each node's output.
    pub fn first_activation(&self) -> TensorId {
        TensorId(self.head.first_tensor.get())
    }

    /// The number of output `index`.
    pub fn output_id(&self, index: usize) -> Option<TensorId> {
        self.outputs.get(index).map(|id| TensorId(id.get()))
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
        self.head.first_tensor.get()..self.first_node_output
    }

    pub(crate) fn node_output_ids(&self) -> Range<u32> {
        self.first_node_output..self.end
    }

    pub(crate) fn activation_ids(&self) -> Range<u32> {
        self.head.first_tensor.get()..self.end
    }

    /// The node that writes tensor `output`, with its parameters not yet decoded.
    #[cfg_attr(target_os = "none", inline(never))]
    pub(crate) fn node_row(&self, output: u32) -> Checked<NodeRow<'m>> {
        let index = output.wrapping_sub(self.input_ids().end).wrapping_add(self.head.first_node.get());
        let mut fields = Fields(self.model.nodes.row(index).ok_or(Fault::new(ErrorKind::BadGraph, self.head))?);
        let head: &NodeHead = fields.one()?;
        Ok(NodeRow { head, inputs: fields.many(head.input_count.get().into())?, parameters: fields.0 })
    }
}

/// A row of the `nodes` record, split into its parts.
pub(crate) struct NodeRow<'m> {
    pub(crate) head: &'m NodeHead,
    pub(crate) inputs: &'m [U32],
    parameters: &'m [u8],
}

impl<'m> NodeRow<'m> {
    #[inline]
    pub(crate) fn op(&self) -> Result<Op<'m>, ErrorKind> {
        Op::decode(self.head.operator, self.parameters)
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
    op: Op<'m>,
    inputs: &'m [U32],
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
        self.model.tensor(self.input_id(index)?)
    }

    /// The number of input `index`.
    #[inline]
    pub fn input_id(&self, index: usize) -> Option<TensorId> {
        self.inputs.get(index).map(|id| TensorId(id.get()))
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
