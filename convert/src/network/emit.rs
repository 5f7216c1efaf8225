//! Hands a graph to the writer, with its weights packed and its arena planned.

use std::collections::{HashMap, HashSet};

use cbm_runtime::Needs;
use cbm_writer::format::Packing;
use cbm_writer::format::op::Op;
use cbm_writer::{Builder, Constant, GraphBuilder, Handle};

use super::ir::{Graph, Id};
use super::memory::{self, Layout, Node, Operand, Program, Role};
use super::names::{Names, shortened};
use super::self_test;
use crate::{Error, Options, pack};

pub(super) struct Emitted {
    pub(super) inputs: Vec<Handle>,
    pub(super) outputs: Vec<Handle>,
    /// The activation that each input and node became, unless it exists only in strips.
    pub(super) activations: HashMap<Id, Handle>,
    pub(super) arena_len: u32,
}

pub(super) fn emit<'g>(graph: &'g Graph, builder: &mut Builder<'g>, options: &Options) -> Result<Emitted, Error> {
    write(lay_out(graph, options)?, builder)
}

pub(super) fn lay_out<'g>(graph: &'g Graph, options: &Options) -> Result<Layout<'g>, Error> {
    memory::lay_out(graph, &self_test::checked(graph), options)
}

pub(super) fn write<'g>(Layout { program, plan }: Layout<'g>, builder: &mut Builder<'g>) -> Result<Emitted, Error> {
    let graph = program.graph;
    let mut emitter = Emitter { graph, file: builder.graph("main"), handles: Vec::new(), constants: HashMap::new() };
    emitter.nodes(&program)?;
    let inputs = emitter.handles[..graph.inputs.len()].to_vec();
    let outputs: Vec<Handle> = program.outputs.iter().map(|&output| emitter.handles[output]).collect();
    emitter.name(&program, &outputs)?;

    let Emitter { file, handles, .. } = emitter;
    let activations = program.nodes.iter().zip(handles).filter_map(|(node, handle)| match node.role {
        Role::Whole(id) => Some((id, handle)),
        _ => None,
    });
    let emitted = Emitted { inputs, outputs, activations: activations.collect(), arena_len: plan.arena_len };
    file.finish_with_plan(&emitted.outputs, plan)?;
    Ok(emitted)
}

struct Emitter<'b, 'g> {
    graph: &'g Graph,
    file: GraphBuilder<'b, 'g>,
    /// One for each node of the program.
    handles: Vec<Handle>,
    constants: HashMap<(Id, Packing), Handle>,
}

impl Emitter<'_, '_> {
    fn nodes(&mut self, program: &Program<'_>) -> Result<(), Error> {
        for node in &program.nodes {
            let handle = match &node.op {
                Some(op) => self.node(op.get(), node, program.needs(node))?,
                None => self.file.input(node.ty)?,
            };
            self.handles.push(handle);
        }
        Ok(())
    }

    fn node(&mut self, op: Op<'_>, node: &Node, needs: Needs) -> Result<Handle, Error> {
        let mut inputs = Vec::new();
        for (position, &input) in node.inputs.iter().enumerate() {
            inputs.push(match (position, input, &node.inputs[..]) {
                (1, ..) => self.operand(input, needs.packing)?,
                (2, Operand::Constant(bias), &[_, Operand::Constant(weights), ..]) if needs.adds_pairs => {
                    let lessened = pack::bias_less_pairs(data(self.graph, bias), data(self.graph, weights));
                    self.file.constant(Constant::collect(self.graph.ty(bias).shape, lessened))?
                }
                _ => self.operand(input, Packing::PLAIN)?,
            });
        }
        let op = if needs.adds_pairs { op.adding_pairs() } else { op };
        Ok(self.file.quantized_node(op, &inputs, node.ty.quantization)?)
    }

    fn operand(&mut self, operand: Operand, packing: Packing) -> Result<Handle, Error> {
        let id = match operand {
            Operand::Node(position) => return Ok(self.handles[position]),
            Operand::Constant(id) => id,
        };
        if let Some(&handle) = self.constants.get(&(id, packing)) {
            return Ok(handle);
        }
        let plain = Constant::from_bytes(self.graph.ty(id), data(self.graph, id));
        let handle = self.file.constant(if packing == Packing::PLAIN { plain } else { plain.packed(packing)? })?;
        self.constants.insert((id, packing), handle);
        Ok(handle)
    }

    /// Inputs and outputs come first, so that they keep their names exactly. Strips come last, and get numbers.
    fn name(&mut self, program: &Program<'_>, outputs: &[Handle]) -> Result<(), Error> {
        let graph = self.graph;
        let inputs = self.handles.iter().zip(&graph.inputs).map(|(&handle, &id)| (handle, &**graph.name(id)));
        let outputs = outputs.iter().zip(&graph.outputs).map(|(&handle, (_, name))| (handle, &**name));
        let mut others: Vec<_> = self.handles.iter().zip(&program.nodes).collect();
        others.sort_by_key(|(_, node)| matches!(node.role, Role::StripOf(_)));
        let others =
            others.iter().filter_map(|(handle, node)| Some((**handle, shortened(graph.name(node.role.value()?)))));
        let (mut names, mut named) = (Names::default(), HashSet::new());
        for (handle, name) in inputs.chain(outputs).chain(others).filter(|&(handle, _)| named.insert(handle)) {
            self.file.set_name(handle, names.unique(name))?;
        }
        Ok(())
    }
}

fn data(graph: &Graph, constant: Id) -> &[u8] {
    graph.data(constant).map_or(&[], |data| data)
}
