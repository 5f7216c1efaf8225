//! Imports TFLite files.

mod elementwise;
mod filters;
pub(crate) mod flatbuffer;
mod movement;
mod node;
pub(super) mod operators;
mod ordering;
mod reductions;
mod resize;
mod schema;
mod signal;
mod sparse;
mod tensors;
#[cfg(test)]
mod tests;

use bytes::Bytes;
use cbm_writer::format::ElementType;
use flatbuffer::Table;
use node::Node;
use tensors::Tensors;

use super::Imported;
use super::inputs::{self, DeclaredInput};
use super::ir::{Graph, Id};
use super::problem::Result;
use crate::{Error, Options, Refusal};

pub(super) fn import(source: &Bytes, mut graph: Graph, options: &Options) -> Result<Imported, Error> {
    let model = Table::root(source)?;
    let version = model.scalar(schema::model::VERSION, 0u32)?;
    require!(version == 3, "the TFLite file has schema version {version}, not 3; export the model again");
    let subgraphs = model.tables(schema::model::SUBGRAPHS)?;
    let Some(main) = subgraphs.first() else { refuse!("the TFLite file has no graph; export the model again") };
    let mut tensors = Tensors::new(source, &model, main)?;

    let inputs = tensors.list(&mut graph, main, schema::sub_graph::INPUTS)?;
    let declared = inputs.iter().map(|&index| {
        let tensor = tensors.get(index)?;
        Ok(DeclaredInput { name: tensor.name()?, dims: Some(tensor.declared_dims()?) })
    });
    let shapes = inputs::settle(&declared.collect::<Result<Vec<_>>>()?, &options.input_shapes)?;
    for (&index, shape) in inputs.iter().zip(shapes) {
        let tensor = tensors.get(index)?;
        let input = graph.input(tensor.name()?, tensor.stored_type(shape)?)?;
        tensors.set(index, graph.with_signedness(input, ElementType::I8)?);
    }

    let names = operator_names(&model, &mut graph)?;
    let mut refusals = Vec::new();
    for operator in main.tables(schema::sub_graph::OPERATORS)? {
        let name = names.get(operator.scalar(schema::operator::OPCODE_INDEX, 0u32)? as usize);
        let name =
            name.ok_or_else(|| Error::Invalid("an operator of the TFLite file has no code; export it again".into()))?;
        let mut node = Node::new(&mut graph, &mut tensors, &operator)?;
        if let Err(problem) = node.import(name) {
            refusals.push(Refusal { operator: name.clone(), node: node.give_up()?, reason: problem.0 });
        }
    }
    if !refusals.is_empty() {
        return Err(Error::Unsupported(refusals));
    }
    // Control flow is refused above, so any other graph is an entry point of its own.
    require!(
        subgraphs.len() == 1,
        "the TFLite file has {} signatures; export each to a file of its own",
        subgraphs.len()
    );

    for index in tensors.list(&mut graph, main, schema::sub_graph::OUTPUTS)? {
        let (tensor, value) = (tensors.get(index)?, tensors.value(&mut graph, index)?);
        let output: Id = graph.with_signedness(value, tensor.element()?)?;
        graph.outputs.push((output, tensor.name()?.into()));
    }
    let mut metadata = Vec::new();
    for entry in model.tables(schema::model::METADATA)? {
        let name = entry.string(schema::metadata::NAME)?;
        graph.spend_bytes(name.len() as u64)?;
        metadata.push((name.to_owned(), tensors.buffer(entry.scalar(schema::metadata::BUFFER, 0)?)?));
    }
    Ok(Imported { graph, metadata, producer: model.string(schema::model::DESCRIPTION)?.to_owned() })
}

fn operator_names(model: &Table<'_>, graph: &mut Graph) -> Result<Vec<String>> {
    use schema::operator_code::{BUILTIN_CODE, CUSTOM_CODE, DEPRECATED_BUILTIN_CODE};
    let name = |entry: Table<'_>| {
        let code = entry.scalar(BUILTIN_CODE, 0i32)?.max(entry.scalar(DEPRECATED_BUILTIN_CODE, 0i8)?.into());
        let custom = entry.string(CUSTOM_CODE)?;
        graph.spend_bytes(custom.len() as u64)?;
        Ok(match schema::operator_name(code) {
            Some("CUSTOM") => format!("custom operator {custom:.100}"),
            Some(name) => name.to_owned(),
            None => format!("operator {code}"),
        })
    };
    model.tables(schema::model::OPERATOR_CODES)?.into_iter().map(name).collect()
}
