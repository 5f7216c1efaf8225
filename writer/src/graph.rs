//! Builds one graph, checking each node as it is added.

use std::fmt;
use std::ops::{Deref, DerefMut};

use cbm_format::op::{Op, OpCode};
use cbm_format::{ErrorKind, Quantization, TensorType};

use crate::builder::TensorKind;
use crate::plan::{self, Step};
use crate::{Builder, Error, Goal, Handle, Plan, Scratch};

/// An [`Op`] that owns its parameters.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct OwnedOp {
    code: OpCode,
    pub(crate) parameters: Vec<u8>,
}

impl OwnedOp {
    /// The operator and its parameters.
    pub fn get(&self) -> Op<'_> {
        Op::decode(self.code, &self.parameters).expect("these bytes are an encoded operator")
    }
}

impl From<Op<'_>> for OwnedOp {
    fn from(op: Op<'_>) -> Self {
        let mut parameters = Vec::new();
        op.encode(|bytes| parameters.extend_from_slice(bytes));
        Self { code: op.code(), parameters }
    }
}

impl fmt::Debug for OwnedOp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.get().fmt(f)
    }
}

pub(crate) struct Node {
    pub(crate) op: OwnedOp,
    pub(crate) inputs: Vec<Handle>,
    pub(crate) output: Handle,
    scratch: Scratch,
    work: u64,
}

#[derive(Default)]
pub(crate) struct Graph {
    pub(crate) inputs: Vec<Handle>,
    pub(crate) nodes: Vec<Node>,
    pub(crate) outputs: Vec<Handle>,
    pub(crate) plan: Plan,
}

impl Graph {
    /// The inputs, then each node's output: the order of the file and of the plan.
    pub(crate) fn activations(&self) -> impl Iterator<Item = Handle> {
        self.inputs.iter().copied().chain(self.nodes.iter().map(|node| node.output))
    }

    /// Where `handle` comes in [`activations`](Self::activations).
    fn position(&self, handle: Handle) -> Option<usize> {
        let among_nodes = || self.nodes.binary_search_by_key(&handle, |node| node.output).ok();
        self.inputs.binary_search(&handle).ok().or_else(|| Some(self.inputs.len() + among_nodes()?))
    }
}

/// A graph under construction. Nodes run in the order in which they are added.
///
/// It dereferences to its [`Builder`], so constants and names can be added on the way.
#[must_use = "a graph joins the model only when it is finished"]
pub struct GraphBuilder<'b, 'a> {
    builder: &'b mut Builder<'a>,
    name: String,
    graph: Graph,
}

impl<'b, 'a> GraphBuilder<'b, 'a> {
    pub(crate) fn new(builder: &'b mut Builder<'a>, name: String) -> Self {
        Self { builder, name, graph: Graph::default() }
    }

    /// Adds an input.
    pub fn input(&mut self, ty: TensorType) -> Result<Handle, Error> {
        ty.check_size()?;
        if ty.element.size() == 0 {
            return Err(ErrorKind::BadActivation.into());
        }
        let handle = self.builder.push("".into(), TensorKind::Activation(ty));
        self.graph.inputs.push(handle);
        Ok(handle)
    }

    /// Adds a node, and gives its output, whose type follows from the operator's rules.
    pub fn node(&mut self, op: Op<'_>, inputs: &[Handle]) -> Result<Handle, Error> {
        self.quantized_node(op, inputs, None)
    }

    /// Like [`node`](Self::node), for an operator whose output has a quantisation of its own.
    pub fn quantized_node(
        &mut self,
        op: Op<'_>,
        inputs: &[Handle],
        quantization: impl Into<Option<Quantization>>,
    ) -> Result<Handle, Error> {
        let operand = |&input: &Handle| match self.builder.tensor(input)?.operand() {
            operand if operand.packing.is_some() || self.graph.position(input).is_some() => Ok(operand),
            _ => Err(Error::ForeignHandle),
        };
        let operands = inputs.iter().map(operand).collect::<Result<Vec<_>, _>>()?;
        let ty = op.output_type(operands.iter().copied(), quantization.into()).map_err(|kind| {
            let inputs = operands.iter().map(|operand| operand.ty).collect();
            Error::Node { operator: op.code(), inputs, kind }
        })?;
        let output = self.builder.push("".into(), TensorKind::Activation(ty));
        let work = operands.get(1).map_or(0, |second| op.macs(&second.ty, &ty)).max(ty.shape.elements());
        self.graph.nodes.push(Node { op: op.into(), inputs: inputs.to_vec(), output, scratch: 0.into(), work });
        Ok(output)
    }

    /// Gives the node that writes `output` a scratch range in the arena: a number of bytes, or a [`Scratch`].
    pub fn set_scratch(&mut self, output: Handle, scratch: impl Into<Scratch>) -> Result<(), Error> {
        let Scratch { least, ideal } = scratch.into();
        let node = self.graph.nodes.binary_search_by_key(&output, |node| node.output);
        self.graph.nodes[node.map_err(|_| Error::ForeignHandle)?].scratch = Scratch { least, ideal: ideal.max(least) };
        Ok(())
    }

    /// The plan that [`finish`](Self::finish) would make, for any goal.
    pub fn plan(&self, outputs: &[Handle], goal: Goal) -> Result<Plan, Error> {
        let position = |&handle: &Handle| self.graph.position(handle);
        let outputs: Option<Vec<_>> = outputs.iter().map(position).collect();
        let mut steps = Vec::new();
        for &input in &self.graph.inputs {
            steps.push(Step::input(self.type_of(input)?));
        }
        for &Node { ref op, ref inputs, output, scratch, work } in &self.graph.nodes {
            let inputs = inputs.iter().map(position).collect();
            steps.push(Step { ty: self.type_of(output)?, op: Some(op.get()), inputs, scratch, work });
        }
        Ok(plan::plan(&steps, &outputs.ok_or(Error::ForeignHandle)?, goal)?)
    }

    /// Plans the arena, and adds the graph to the model.
    pub fn finish(self, outputs: &[Handle]) -> Result<(), Error> {
        let plan = self.plan(outputs, Goal::default())?;
        self.finish_with_plan(outputs, plan)
    }

    /// Adds the graph to the model with this plan, which [`Builder::encode`] will prove safe or refuse.
    pub fn finish_with_plan(self, outputs: &[Handle], plan: Plan) -> Result<(), Error> {
        let Self { builder, name, graph } = self;
        if plan.entries.len() != graph.activations().count() {
            return Err(ErrorKind::CountMismatch.into());
        }
        if builder.graphs.contains_key(&name) {
            return Err(Error::DuplicateName(name));
        }
        builder.graphs.insert(name, Graph { outputs: outputs.to_vec(), plan, ..graph });
        Ok(())
    }
}

impl<'a> Deref for GraphBuilder<'_, 'a> {
    type Target = Builder<'a>;

    fn deref(&self) -> &Builder<'a> {
        self.builder
    }
}

impl<'a> DerefMut for GraphBuilder<'_, 'a> {
    fn deref_mut(&mut self) -> &mut Builder<'a> {
        self.builder
    }
}
