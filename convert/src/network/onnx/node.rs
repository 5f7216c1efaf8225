//! One ONNX node, while it is imported.

use std::ops::{Deref, DerefMut};

use cbm_writer::format::ElementType;

use super::proto::{self, Attribute};
use super::scope::Scope;
use super::tensors;
use crate::network::ir::{Graph, Id, axis_index};
use crate::network::problem::Result;

/// A node's inputs and attributes. It dereferences to the graph.
pub(super) struct Node<'n, 'm> {
    scope: &'n mut Scope<'m>,
    proto: &'m proto::Node,
}

impl<'n, 'm> Node<'n, 'm> {
    pub(super) fn new(scope: &'n mut Scope<'m>, proto: &'m proto::Node) -> Self {
        Self { scope, proto }
    }

    pub(super) fn opset(&self) -> i64 {
        self.scope.opset
    }

    pub(super) fn output_count(&self) -> usize {
        self.proto.output.len()
    }

    pub(super) fn optional(&mut self, position: usize) -> Result<Option<Id>> {
        self.proto.input.get(position).filter(|name| !name.is_empty()).map(|name| self.scope.value(name)).transpose()
    }

    pub(super) fn input(&mut self, position: usize) -> Result<Id> {
        self.optional(position)?.ok_or("it has too few inputs".into())
    }

    pub(super) fn first<const COUNT: usize>(&mut self) -> Result<[Id; COUNT]> {
        let mut inputs = [Id(0); COUNT];
        for (position, input) in inputs.iter_mut().enumerate() {
            *input = self.input(position)?;
        }
        Ok(inputs)
    }

    pub(super) fn all(&mut self) -> Result<Vec<Id>> {
        (0..self.proto.input.len()).map(|position| self.input(position)).collect()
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
