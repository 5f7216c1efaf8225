//! One ONNX node, while it is imported.

use std::collections::BTreeSet;
use std::ops::{Deref, DerefMut};

use cbm_writer::format::ElementType;

use super::proto::{self, Attribute};
use super::scope::Scope;
use super::tensors;
use crate::network::ir::{Graph, Id, Operands, axis_index};
use crate::network::problem::Result;

/// A node's inputs and attributes. It dereferences to the graph.
pub(super) struct Node<'n, 'm> {
    scope: &'n mut Scope<'m>,
    proto: &'m proto::Node,
    /// Stands in for the node's own inputs, where one operator is imported as another.
    substitutes: Option<Vec<Option<Id>>>,
    /// The type that the node casts to, if it does.
    cast_to: Option<ElementType>,
}

impl<'n, 'm> Node<'n, 'm> {
    pub(super) fn new(scope: &'n mut Scope<'m>, proto: &'m proto::Node) -> Self {
        Self { scope, proto, substitutes: None, cast_to: None }
    }

    /// The type that the source gives the node's floats: that of its first float input, unless it casts.
    pub(super) fn width(&self) -> Option<ElementType> {
        let mut inputs = self.proto.input.iter().filter_map(|name| self.scope.source_element(name));
        self.cast_to.or_else(|| inputs.find(|element| element.is_float()))
    }

    /// Casts the first input. A cast to the width that it already has in the source does not round it.
    pub(super) fn cast_input(&mut self, to: ElementType) -> Result<Id> {
        let (x, from) = (self.input(0)?, self.source_element(0)?);
        self.cast_to = Some(to);
        if from == to { Ok(x) } else { self.cast(x, to) }
    }

    /// Runs `import` as if the node had these inputs.
    pub(super) fn with_inputs(
        &mut self,
        inputs: Vec<Option<Id>>,
        import: impl FnOnce(&mut Self) -> Result<Id>,
    ) -> Result<Id> {
        self.substitutes = Some(inputs);
        let result = import(self);
        self.substitutes = None;
        result
    }

    /// Imports the graph in an attribute, and gives its outputs.
    pub(super) fn subgraph(&mut self, name: &str) -> Result<Vec<Id>> {
        let source = self.attribute(name, Attribute::GRAPH)?.and_then(|found| found.g.as_ref());
        let source = source.ok_or_else(|| format!("it has no {name}"))?;
        self.scope.store(source)?;
        let refusals = self.scope.import_nodes(source);
        let causes: BTreeSet<_> =
            refusals.iter().map(|inner| format!("{}: {:.400}", inner.operator, inner.reason)).collect();
        require!(causes.is_empty(), "in its {name}, {}", Vec::from_iter(causes).join("; "));
        source.output.iter().map(|output| self.scope.value(&output.name)).collect()
    }

    pub(super) fn opset(&self) -> i64 {
        self.scope.opset
    }

    pub(super) fn output_count(&self) -> usize {
        self.proto.output.len()
    }

    pub(super) fn has_optional_outputs(&self) -> bool {
        self.proto.output.iter().skip(1).any(|name| !name.is_empty())
    }

    /// An input's element type, with the width that the source gives its floats.
    pub(super) fn source_element(&mut self, position: usize) -> Result<ElementType> {
        let input = self.input(position)?;
        Ok(self.scope.source_element(&self.proto.input[position]).unwrap_or(self.element(input)))
    }

    fn attribute(&self, name: &str, kind: i32) -> Result<Option<&'m Attribute>> {
        let found = self.proto.attribute.iter().find(|attribute| attribute.name == name);
        require!(
            found.is_none_or(|found| found.kind == kind || found.kind == 0),
            "attribute {name} has the wrong type"
        );
        Ok(found)
    }

    pub(super) fn optional_int(&self, name: &str) -> Result<Option<i64>> {
        Ok(self.attribute(name, Attribute::INT)?.map(|attribute| attribute.i))
    }

    pub(super) fn int(&self, name: &str, default: i64) -> Result<i64> {
        Ok(self.optional_int(name)?.unwrap_or(default))
    }

    pub(super) fn flag(&self, name: &str, default: bool) -> Result<bool> {
        Ok(self.int(name, default.into())? != 0)
    }

    pub(super) fn optional_float(&self, name: &str) -> Result<Option<f32>> {
        Ok(self.attribute(name, Attribute::FLOAT)?.map(|attribute| attribute.f))
    }

    pub(super) fn float(&self, name: &str, default: f32) -> Result<f32> {
        Ok(self.optional_float(name)?.unwrap_or(default))
    }

    pub(super) fn ints(&self, name: &str) -> Result<Option<&'m [i64]>> {
        Ok(self.attribute(name, Attribute::INTS)?.map(|attribute| &*attribute.ints))
    }

    pub(super) fn floats(&self, name: &str) -> Result<Option<&'m [f32]>> {
        Ok(self.attribute(name, Attribute::FLOATS)?.map(|attribute| &*attribute.floats))
    }

    /// One of the words that the operator table allows for the attribute.
    pub(super) fn word(&self, name: &str, default: &'m str) -> Result<&'m str> {
        let text = self.attribute(name, Attribute::STRING)?.and_then(|attribute| str::from_utf8(&attribute.s).ok());
        Ok(text.filter(|text| !text.is_empty()).unwrap_or(default))
    }

    pub(super) fn tensor(&mut self, name: &str) -> Result<Option<Id>> {
        let Some(tensor) = self.attribute(name, Attribute::TENSOR)?.and_then(|found| found.t.as_ref()) else {
            return Ok(None);
        };
        tensors::element_type(tensor.data_type.into())?;
        tensors::constant(&mut self.scope.graph, tensor, &mut self.scope.side_files).map(Some)
    }

    /// The attribute `axis`, as an axis of `x`.
    pub(super) fn axis(&self, x: Id, default: i64) -> Result<usize> {
        axis_index(self.int("axis", default)?, self.rank(x))
    }

    /// Integers that older opsets give as the attribute `name`, and newer ones as a constant input.
    pub(super) fn list(&mut self, name: &str, position: usize) -> Result<Option<Vec<i64>>> {
        match self.optional(position)? {
            Some(input) => self.integers(input, &format!("input `{name}`")).map(Some),
            None => Ok(self.ints(name)?.map(<[_]>::to_vec)),
        }
    }

    pub(super) fn required_list(&mut self, name: &str, position: usize) -> Result<Vec<i64>> {
        self.list(name, position)?.ok_or_else(|| format!("it has no `{name}`").into())
    }
}

impl Operands for Node<'_, '_> {
    fn input_count(&self) -> usize {
        self.substitutes.as_ref().map_or(self.proto.input.len(), Vec::len)
    }

    fn optional(&mut self, position: usize) -> Result<Option<Id>> {
        if let Some(substitutes) = &self.substitutes {
            return Ok(substitutes.get(position).copied().flatten());
        }
        self.proto.input.get(position).filter(|name| !name.is_empty()).map(|name| self.scope.value(name)).transpose()
    }
}

impl Deref for Node<'_, '_> {
    type Target = Graph;

    fn deref(&self) -> &Graph {
        &self.scope.graph
    }
}

impl DerefMut for Node<'_, '_> {
    fn deref_mut(&mut self) -> &mut Graph {
        &mut self.scope.graph
    }
}
