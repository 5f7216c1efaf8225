//! A graph as it will run: a list of nodes in their final order, which may be strips of the graph's own.

use std::collections::HashSet;

use cbm_runtime::Needs;
use cbm_writer::format::TensorType;
use cbm_writer::format::op::Op;
use cbm_writer::format::wire::U32;
use cbm_writer::plan::Step;
use cbm_writer::{OwnedOp, Scratch};

use crate::network::ir::{Graph, Id};
use crate::network::problem::Result;
use crate::{Family, pack};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operand {
    Constant(Id),
    /// The result of the node at this position.
    Node(usize),
}

/// What a node's result is of the graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Whole(Id),
    StripOf(Id),
    /// It only moves data.
    Glue,
}

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub(crate) ty: TensorType,
    /// `None` for a graph input.
    pub(crate) op: Option<OwnedOp>,
    pub(crate) inputs: Vec<Operand>,
    pub(crate) role: Role,
    /// In multiply-accumulates.
    pub(super) work: u64,
}

#[derive(Clone)]
pub(crate) struct Program<'g> {
    pub(crate) graph: &'g Graph,
    family: Family,
    /// The inputs come first.
    pub(crate) nodes: Vec<Node>,
    pub(crate) outputs: Vec<usize>,
}

impl Node {
    pub(super) fn glue(op: Op<'_>, inputs: Vec<Operand>, ty: TensorType) -> Self {
        Self { ty, op: Some(op.into()), inputs, role: Role::Glue, work: 0 }
    }

    pub(super) fn activations(&self) -> impl Iterator<Item = usize> {
        self.inputs.iter().filter_map(|input| input.position())
    }
}

impl Role {
    pub(crate) fn value(self) -> Option<Id> {
        match self {
            Self::Whole(id) | Self::StripOf(id) => Some(id),
            Self::Glue => None,
        }
    }
}

impl Operand {
    fn position(self) -> Option<usize> {
        if let Self::Node(position) = self { Some(position) } else { None }
    }
}

impl<'g> Program<'g> {
    /// What the outputs need of `graph`, in its order.
    pub(super) fn new(graph: &'g Graph, family: Family) -> Result<Self> {
        let mut program = Self { graph, family, nodes: Vec::new(), outputs: Vec::new() };
        let mut operands: Vec<Operand> = graph.values().map(|(id, _)| Operand::Constant(id)).collect();
        for &id in &graph.inputs {
            let input = Node { ty: graph.ty(id), op: None, inputs: Vec::new(), role: Role::Whole(id), work: 0 };
            operands[id.0] = Operand::Node(program.push(input));
        }
        for (id, value) in graph.used_values() {
            let Some((op, inputs)) = graph.producer(id) else { continue };
            let work = graph.work(&op, inputs, &value.ty).steps();
            let inputs = inputs.iter().map(|input| operands[input.0]).collect();
            let node = Node { ty: value.ty, op: Some(op.into()), inputs, role: Role::Whole(id), work };
            operands[id.0] = Operand::Node(program.push(node));
        }

        // Each output needs an activation of its own, to carry its name. A reshape to the same shape makes one.
        let mut taken: HashSet<usize> = (0..graph.inputs.len()).collect();
        for (id, name) in &graph.outputs {
            require!(graph.len(*id) > 0, "output `{name}` is empty; export the model without it");
            let output = operands[id.0].position().filter(|&position| taken.insert(position)).unwrap_or_else(|| {
                let dims: Vec<U32> = graph.shape(*id).iter().map(|&dim| dim.into()).collect();
                program.push(Node::glue(Op::Reshape(&dims), vec![operands[id.0]], graph.ty(*id)))
            });
            program.outputs.push(output);
        }
        Ok(program)
    }

    /// The same nodes, with `order` listing their present positions.
    pub(super) fn reordered(&self, order: &[usize]) -> Self {
        let (mut new, mut positions) = (self.without_nodes(), vec![0; self.nodes.len()]);
        order.iter().for_each(|&old| positions[old] = new.copy(&self.nodes[old], &positions));
        new.outputs = self.outputs.iter().map(|&output| positions[output]).collect();
        new
    }

    pub(super) fn without_nodes(&self) -> Self {
        Self { nodes: Vec::new(), outputs: Vec::new(), ..*self }
    }

    pub(super) fn push(&mut self, node: Node) -> usize {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    /// Adds a node of another program, whose nodes have these `positions` here.
    pub(super) fn copy(&mut self, node: &Node, positions: &[usize]) -> usize {
        let moved = |&input: &Operand| input.position().map_or(input, |old| Operand::Node(positions[old]));
        self.push(Node { inputs: node.inputs.iter().map(moved).collect(), op: node.op.clone(), ..*node })
    }

    pub(super) fn type_of(&self, operand: Operand) -> TensorType {
        match operand {
            Operand::Constant(id) => self.graph.ty(id),
            Operand::Node(position) => self.nodes[position].ty,
        }
    }

    /// What the target's kernels need of the node.
    pub(crate) fn needs(&self, node: &Node) -> Needs {
        let Some(op) = node.op.as_ref().map(OwnedOp::get) else { return Default::default() };
        let types: Vec<_> = node.inputs.iter().map(|&input| self.type_of(input)).collect();
        pack::needs(self.family, &op, &types, &node.ty)
    }

    fn scratch(&self, node: &Node) -> Scratch {
        let Needs { least_scratch, ideal_scratch, .. } = self.needs(node);
        Scratch { least: least_scratch.min(ideal_scratch), ideal: ideal_scratch }
    }

    pub(super) fn steps(&self) -> Vec<Step<'_>> {
        let steps = self.nodes.iter().map(|node| Step {
            ty: node.ty,
            op: node.op.as_ref().map(OwnedOp::get),
            inputs: node.inputs.iter().map(|input| input.position()).collect(),
            scratch: self.scratch(node),
            work: node.work,
        });
        steps.collect()
    }
}
