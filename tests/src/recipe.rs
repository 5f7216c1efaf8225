//! A model as plain data: what goes into the writer, and what must come out of the reader.

use std::collections::BTreeMap;

use cbm_format::wire::{Color, F32, Layout, Normalization, Resize};
use cbm_format::{Packing, Quantization, RecordFlags, RecordKind, TensorType};
use cbm_writer::{Builder, Constant, Contract, Error, Expected, Goal, GraphBuilder, Handle, OwnedOp, Plan, Scratch};

/// A whole file.
#[derive(Clone, Debug, Default)]
pub struct Recipe {
    /// The alignment of the data.
    pub alignment: u32,
    /// The constants, in order of number.
    pub constants: Vec<ConstantRecipe>,
    /// The graphs, in no order of name.
    pub graphs: Vec<GraphRecipe>,
    /// Where the file came from.
    pub provenance: BTreeMap<String, String>,
    /// The user's keys and values.
    pub metadata: BTreeMap<String, String>,
    /// The self-test's seed.
    pub seed: u32,
    /// Vendor records, in order of kind.
    pub records: Vec<(RecordKind, RecordFlags, Vec<u8>)>,
}

/// A tensor with data.
#[derive(Clone, Debug)]
pub struct ConstantRecipe {
    /// Empty if it has none.
    pub name: String,
    /// Its type.
    pub ty: TensorType,
    /// The channel axis, and two or more mappings.
    pub per_channel: Option<(u8, Vec<Quantization>)>,
    /// The order in which it is to be stored.
    pub packing: Packing,
    /// Its elements, in row-major order.
    pub bytes: Vec<u8>,
}

/// A graph. An activation's index in `activations` is its *position*.
#[derive(Clone, Debug, Default)]
pub struct GraphRecipe {
    /// Its name.
    pub name: String,
    /// The inputs, then each node's output.
    pub activations: Vec<ActivationRecipe>,
    /// The position of each output.
    pub outputs: Vec<usize>,
}

/// A tensor in the arena.
#[derive(Clone, Debug)]
pub struct ActivationRecipe {
    /// Its type.
    pub ty: TensorType,
    /// The node that writes it; `None` for an input.
    pub node: Option<NodeRecipe>,
    /// What the optional records say of it.
    pub notes: Notes,
}

/// One step of a graph.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeRecipe {
    /// The operator.
    pub op: OwnedOp,
    /// What it reads.
    pub inputs: Vec<Source>,
    /// The scratch that it asks for.
    pub scratch: Scratch,
}

/// An input of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// The constant with this number.
    Constant(usize),
    /// The activation at this position.
    Activation(usize),
}

/// An activation's annotations.
#[derive(Clone, Debug, Default)]
pub struct Notes {
    /// Empty if it has none.
    pub name: String,
    /// Class names.
    pub labels: Option<Vec<String>>,
    /// The normalisation in its contract.
    pub normalization: Option<Vec<Normalization>>,
    /// A checksum, and samples that take its place unless there are none.
    pub check: Option<(u32, Vec<F32>)>,
}

impl Notes {
    /// The contract, if there is one.
    pub fn contract(&self) -> Option<Contract<'_>> {
        let normalization = self.normalization.as_deref()?;
        let color = if normalization.len() == 1 { Color::GRAY } else { Color::BGR };
        Some(Contract { layout: Layout::CHANNELS_LAST, color, resize: Resize::LETTERBOX, fill: 114, normalization })
    }

    /// What the self-test expects, if it checks the activation.
    pub fn expected(&self) -> Option<Expected<'_>> {
        self.check.as_ref().map(|(checksum, values)| match values[..] {
            [] => Expected::Checksum(*checksum),
            _ => Expected::Samples { values, tolerance: 0.25 },
        })
    }
}

impl NodeRecipe {
    /// The positions of the activations that it reads.
    pub fn activations(&self) -> impl Iterator<Item = usize> {
        self.inputs.iter().filter_map(|&input| match input {
            Source::Activation(position) => Some(position),
            Source::Constant(_) => None,
        })
    }
}

/// Where a graph's plan comes from.
#[derive(Clone, Copy, Debug)]
pub enum Planning<'p> {
    /// The writer's planner.
    Planner(Goal),
    /// One of the functions of [`plans`](crate::plans).
    Function(fn(&GraphRecipe) -> Plan),
    /// One plan for each graph.
    Given(&'p [Plan]),
}

impl Recipe {
    /// A builder that holds the model, and the plan of each graph.
    pub fn build(&self, planning: Planning<'_>) -> Result<(Builder<'_>, Vec<Plan>), Error> {
        let mut builder = Builder::new();
        builder.set_alignment(self.alignment)?;
        builder.set_self_test_seed(self.seed);
        self.provenance.iter().for_each(|(key, value)| builder.set_provenance(key, value));
        self.metadata.iter().for_each(|(key, value)| builder.set_metadata(key, value));
        for (kind, flags, payload) in &self.records {
            builder.record(*kind, *flags, payload)?;
        }
        let constants = self.constants.iter().map(|recipe| builder.named_constant(&recipe.name, recipe.constant()?));
        let constants = constants.collect::<Result<Vec<_>, _>>()?;

        let mut plans = Vec::new();
        for recipe in &self.graphs {
            let mut graph = builder.graph(&recipe.name);
            let outputs = recipe.add_to(&mut graph, &constants)?;
            let plan = match planning {
                Planning::Planner(goal) => graph.plan(&outputs, goal)?,
                Planning::Function(plan) => plan(recipe),
                Planning::Given(given) => given[plans.len()].clone(),
            };
            graph.finish_with_plan(&outputs, plan.clone())?;
            plans.push(plan);
        }
        Ok((builder, plans))
    }

    /// The file, which must be valid.
    pub fn file(&self, planning: Planning<'_>) -> crate::RawFile {
        crate::RawFile::of(&self.build(planning).expect("the recipe is valid").0)
    }
}

impl ConstantRecipe {
    fn constant(&self) -> Result<Constant<'_>, Error> {
        let mut constant = Constant::from_bytes(self.ty, &self.bytes);
        if let Some((axis, channels)) = &self.per_channel {
            constant = constant.quantized_per_channel(*axis, channels.iter().copied());
        }
        if self.packing == Packing::PLAIN { Ok(constant) } else { constant.packed(self.packing) }
    }
}

impl GraphRecipe {
    /// The number of inputs.
    pub fn input_count(&self) -> usize {
        self.activations.iter().take_while(|activation| activation.node.is_none()).count()
    }

    /// Adds the inputs and nodes, and gives the outputs.
    fn add_to<'a>(&'a self, graph: &mut GraphBuilder<'_, 'a>, constants: &[Handle]) -> Result<Vec<Handle>, Error> {
        let mut handles = Vec::new();
        for ActivationRecipe { ty, node, notes } in &self.activations {
            let handle = match node {
                None => graph.input(*ty)?,
                Some(NodeRecipe { op, inputs, scratch }) => {
                    let inputs = inputs.iter().map(|&input| match input {
                        Source::Constant(number) => constants[number],
                        Source::Activation(position) => handles[position],
                    });
                    let output = graph.quantized_node(op.get(), &inputs.collect::<Vec<_>>(), ty.quantization)?;
                    graph.set_scratch(output, *scratch)?;
                    output
                }
            };
            graph.set_name(handle, &notes.name)?;
            notes.labels.iter().for_each(|labels| graph.set_labels(handle, labels));
            notes.contract().iter().for_each(|contract| graph.set_contract(handle, contract));
            notes.expected().into_iter().for_each(|expected| graph.expect(handle, expected));
            handles.push(handle);
        }
        Ok(self.outputs.iter().map(|&position| handles[position]).collect())
    }
}
