//! Hands a graph to the writer, with its weights packed and its arena planned.

use std::collections::{HashMap, HashSet};

use cbm_writer::format::Packing;
use cbm_writer::format::op::Op;
use cbm_writer::format::wire::U32;
use cbm_writer::{Builder, Constant, Goal, GraphBuilder, Handle};

use super::ir::{Graph, Id};
use super::names::{Names, shortened};
use crate::{Error, Options, pack};

pub(super) struct Emitted {
    pub(super) inputs: Vec<Handle>,
    pub(super) outputs: Vec<Handle>,
    /// The activation that each input and node became.
    pub(super) activations: HashMap<Id, Handle>,
    pub(super) arena_len: u32,
}

pub(super) fn emit<'g>(graph: &'g Graph, builder: &mut Builder<'g>, options: &Options) -> Result<Emitted, Error> {
    let mut emitter =
        Emitter { graph, file: builder.graph("main"), activations: HashMap::new(), constants: HashMap::new() };
    for &input in &graph.inputs {
        emitter.activations.insert(input, emitter.file.input(graph.ty(input))?);
    }
    let uses = graph.uses();
    for (id, _) in graph.values().filter(|(id, _)| uses[id.0] > 0) {
        emitter.node(id, options)?;
    }
    let inputs: Vec<Handle> = graph.inputs.iter().map(|input| emitter.activations[input]).collect();
    let outputs = emitter.outputs(&inputs)?;
    emitter.name(&inputs, &outputs)?;

    let Emitter { file, activations, .. } = emitter;
    let saves_memory = options.target.family.is_microcontroller() || options.ram.is_some();
    let plan = file.plan(&outputs, if saves_memory { Goal::Memory } else { Goal::Speed })?;
    let arena_len = plan.arena_len;
    if let Some(ram) = options.ram.filter(|&ram| ram < arena_len.into()) {
        refuse!("the model needs {arena_len} bytes of RAM, and --ram allows {ram}");
    }
    file.finish_with_plan(&outputs, plan)?;
    Ok(Emitted { inputs, outputs, activations, arena_len })
}

struct Emitter<'b, 'g> {
    graph: &'g Graph,
    file: GraphBuilder<'b, 'g>,
    activations: HashMap<Id, Handle>,
    constants: HashMap<(Id, Packing), Handle>,
}

impl Emitter<'_, '_> {
    fn node(&mut self, id: Id, options: &Options) -> Result<(), Error> {
        let (Some((op, inputs)), ty) = (self.graph.producer(id), self.graph.ty(id)) else { return Ok(()) };
        let types: Vec<_> = inputs.iter().map(|&input| self.graph.ty(input)).collect();
        let needs = pack::needs(options.target.family, &op, &types, &ty);
        let packing = |position| if position == 1 { needs.packing } else { Packing::PLAIN };
        let inputs = inputs.iter().enumerate().map(|(position, &input)| self.operand(input, packing(position)));
        let inputs = inputs.collect::<Result<Vec<_>, _>>()?;
        let output = self.file.quantized_node(op, &inputs, ty.quantization)?;
        self.file.set_scratch(output, needs.scratch)?;
        self.activations.insert(id, output);
        Ok(())
    }

    fn operand(&mut self, id: Id, packing: Packing) -> Result<Handle, Error> {
        let Some(data) = self.graph.data(id) else { return Ok(self.activations[&id]) };
        if let Some(&handle) = self.constants.get(&(id, packing)) {
            return Ok(handle);
        }
        let plain = Constant::from_bytes(self.graph.ty(id), &**data);
        let handle = self.file.constant(if packing == Packing::PLAIN { plain } else { plain.packed(packing)? })?;
        self.constants.insert((id, packing), handle);
        Ok(handle)
    }

    /// Each output needs an activation of its own, to carry its name. A reshape to the same shape makes one.
    fn outputs(&mut self, inputs: &[Handle]) -> Result<Vec<Handle>, Error> {
        let (mut taken, mut outputs) = (inputs.iter().copied().collect::<HashSet<_>>(), Vec::new());
        for (id, name) in &self.graph.outputs {
            require!(self.graph.len(*id) > 0, "output `{name}` is empty; export the model without it");
            let mut output = self.operand(*id, Packing::PLAIN)?;
            if self.graph.is_constant(*id) || !taken.insert(output) {
                let dims: Vec<U32> = self.graph.shape(*id).iter().map(|&dim| dim.into()).collect();
                output = self.file.node(Op::Reshape(&dims), &[output])?;
            }
            outputs.push(output);
        }
        Ok(outputs)
    }

    /// Inputs and outputs come first, so that they keep their names exactly.
    fn name(&mut self, inputs: &[Handle], outputs: &[Handle]) -> Result<(), Error> {
        let graph = self.graph;
        let inputs = inputs.iter().zip(&graph.inputs).map(|(&handle, &id)| (handle, &**graph.name(id)));
        let outputs = outputs.iter().zip(&graph.outputs).map(|(&handle, (_, name))| (handle, &**name));
        let others =
            graph.values().filter_map(|(id, value)| Some((*self.activations.get(&id)?, shortened(&value.name))));
        let (mut names, mut named) = (Names::default(), HashSet::new());
        for (handle, name) in inputs.chain(outputs).chain(others).filter(|&(handle, _)| named.insert(handle)) {
            self.file.set_name(handle, names.unique(name))?;
        }
        Ok(())
    }
}
