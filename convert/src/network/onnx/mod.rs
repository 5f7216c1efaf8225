//! Imports ONNX files.

mod branch;
mod einsum;
mod elementwise;
mod filters;
mod linear;
mod movement;
mod node;
mod normalization;
pub(super) mod operators;
mod ordering;
mod products;
mod proto;
mod quantization;
mod reductions;
mod resize;
mod scope;
mod side_files;
mod signal;
mod tensors;
#[cfg(test)]
mod tests;

use std::path::Path;

use bytes::Bytes;
use cbm_writer::format::TensorType;
use prost::Message;
use scope::Scope;

use super::Imported;
use super::inputs::{self, DeclaredInput, Dim};
use super::ir::Graph;
use super::problem::{Problem, Result};
use crate::{Error, Options};

const OLDEST_OPSET: i64 = 7;
/// A later opset may change what an operator means and none of its attributes, as 13 did for `Softmax`.
const NEWEST_OPSET: i64 = 29;

pub(super) fn import(source: Bytes, path: Option<&Path>, graph: Graph, options: &Options) -> Result<Imported, Error> {
    let damaged = |cause: &dyn std::fmt::Display| {
        Error::Invalid(format!("the ONNX file is cut short or damaged ({cause}); download or export it again"))
    };
    let model = proto::Model::decode(source).map_err(|error| damaged(&error))?;
    let source = model.graph.as_ref().ok_or_else(|| damaged(&"it has no graph"))?;
    // The list of operator sets comes after the graph, so it is what a file that is cut between fields lacks.
    require!(!model.opset_import.is_empty(), "{}", damaged(&"it names no operator set"));
    let standard = model.opset_import.iter().filter(|set| operators::is_standard(&set.domain));
    let opset = standard.map(|set| set.version).max().unwrap_or(OLDEST_OPSET);
    require!(
        (OLDEST_OPSET..=NEWEST_OPSET).contains(&opset),
        "the model uses opset {opset}; export it with one from {OLDEST_OPSET} to {NEWEST_OPSET}"
    );

    let mut scope = Scope::new(graph, path, opset);
    scope.store(source)?;
    declare_inputs(&mut scope, &source.input, options)?;
    let refusals = scope.import_nodes(source);
    if !refusals.is_empty() {
        return Err(Error::Unsupported(refusals));
    }
    for output in &source.output {
        declare_output(&mut scope, output)
            .map_err(|Problem(cause)| Problem(format!("output `{}`: {cause}", output.name)))?;
    }

    let producer = format!("{} {}", model.producer_name, model.producer_version);
    let metadata = model.metadata_props.iter().map(|entry| (entry.key.clone(), entry.value.clone())).collect();
    Ok(Imported { graph: scope.graph, metadata, producer })
}

fn tensor_type(value: &proto::ValueInfo) -> Result<&proto::TensorType> {
    value
        .ty
        .as_ref()
        .and_then(|ty| ty.tensor_type.as_ref())
        .ok_or("it is a sequence, a map or an optional, not a tensor".into())
}

fn declared_dims(ty: &proto::TensorType) -> Option<Vec<Dim>> {
    let dim = |dim: &proto::Dimension| match dim.dim_value.filter(|&size| size >= 0) {
        Some(size) => Dim::Fixed(size.try_into().unwrap_or(u32::MAX)),
        None => Dim::Open(dim.dim_param.clone()),
    };
    Some(ty.shape.as_ref()?.dim.iter().map(dim).collect())
}

fn declare_inputs<'m>(scope: &mut Scope<'m>, inputs: &'m [proto::ValueInfo], options: &Options) -> Result<()> {
    let (mut declared, mut elements) = (Vec::new(), Vec::new());
    // Older exporters list the weights among the inputs too.
    for input in inputs.iter().filter(|input| !scope.has(&input.name)) {
        let named = |Problem(cause)| format!("input `{}`: {cause}", input.name);
        let ty = tensor_type(input).map_err(named)?;
        elements.push(tensors::element_type(ty.elem_type.into()).map_err(named)?);
        declared.push(DeclaredInput { name: &input.name, dims: declared_dims(ty) });
    }
    let shapes = inputs::settle(&declared, &options.input_shapes)?;
    for ((input, element), shape) in declared.iter().zip(elements).zip(shapes) {
        let value = scope.graph.input(input.name, TensorType::new(element, shape))?;
        scope.define(input.name, value, None)?;
    }
    Ok(())
}

fn declare_output(scope: &mut Scope<'_>, output: &proto::ValueInfo) -> Result<()> {
    let mut value = scope.value(&output.name)?;
    let code = if output.ty.is_some() { tensor_type(output)?.elem_type } else { 0 };
    if code != 0 {
        let (found, declared) = (scope.graph.element(value), tensors::element_type(code.into())?);
        require!(
            found == declared || (found.is_float() && declared.is_float()),
            "it is {found}, but declared as {declared}"
        );
        value = scope.graph.cast_quantized(value, declared, scope.graph.ty(value).quantization)?;
    }
    scope.graph.outputs.push((value, output.name.as_str().into()));
    Ok(())
}
