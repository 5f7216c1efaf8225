//! The names of an ONNX graph, and the values that they stand for.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use cbm_writer::format::ElementType;

use super::node::Node;
use super::side_files::SideFiles;
use super::{operators, proto, tensors};
use crate::network::ir::{Graph, Id};
use crate::network::problem::{Problem, Result};

#[derive(Clone, Copy)]
enum Binding<'m> {
    /// An initializer that nothing has used yet.
    Stored(&'m proto::Tensor),
    /// A value, with the element type that the source gives it.
    Value(Id, ElementType),
    /// The output of a node that was refused.
    Lost,
}

pub(super) struct Scope<'m> {
    pub(super) graph: Graph,
    pub(super) side_files: SideFiles<'m>,
    pub(super) opset: i64,
    bindings: HashMap<&'m str, Binding<'m>>,
    four_bit: HashSet<&'m str>,
}

impl<'m> Scope<'m> {
    pub(super) fn new(
        graph: Graph,
        initializers: &'m [proto::Tensor],
        path: Option<&'m Path>,
        opset: i64,
    ) -> Result<Self> {
        let bindings = initializers.iter().map(|tensor| (&*tensor.name, Binding::Stored(tensor))).collect();
        let four_bit =
            initializers.iter().filter(|tensor| tensors::is_four_bit(tensor)).map(|tensor| &*tensor.name).collect();
        let mut scope = Self { graph, side_files: SideFiles::new(path), opset, bindings, four_bit };
        // A missing side file is reported once, as that, not by every node that needs it.
        for tensor in initializers.iter().filter(|tensor| tensor.data_location == 1) {
            scope.side_files.read(&mut scope.graph, &tensor.external_data, 0)?;
        }
        Ok(scope)
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.bindings.contains_key(name)
    }

    pub(super) fn define(&mut self, name: &'m str, value: Id) -> Result<Id> {
        let working = tensors::working(&mut self.graph, value)?;
        self.graph.suggest_name(working, name);
        self.bindings.insert(name, Binding::Value(working, self.graph.element(value)));
        Ok(working)
    }

    pub(super) fn value(&mut self, name: &str) -> Result<Id> {
        match self.bindings.get(name).copied() {
            Some(Binding::Value(value, _)) => Ok(value),
            Some(Binding::Stored(tensor)) => {
                let stored = tensors::constant(&mut self.graph, tensor, &mut self.side_files)?;
                self.define(&tensor.name, stored)
            }
            _ => refuse!("`{name}` is read before anything writes it"),
        }
    }

    /// The element type that the source gives a name which has been read, as far as that is known.
    pub(super) fn source_element(&self, name: &str) -> Option<ElementType> {
        if let Some(&Binding::Value(_, element)) = self.bindings.get(name) { Some(element) } else { None }
    }

    /// Adds a node to the graph, or gives every reason why not. A node after a refused one is checked as far as it can be.
    pub(super) fn import(&mut self, operator: &str, node: &'m proto::Node) -> Vec<Problem> {
        let (found, mut problems) = (operators::find(operator), Vec::new());
        match found {
            Some(found) => problems.extend(node.attribute.iter().filter_map(|attribute| found.check(attribute).err())),
            None => problems.push("the operator is not supported".into()),
        }
        if operator != "DequantizeLinear" && node.input.iter().any(|input| self.four_bit.contains(&**input)) {
            problems.push("4-bit integers are supported only as the weights of DequantizeLinear".into());
        }
        let has_inputs = !node.input.iter().any(|input| matches!(self.bindings.get(&**input), Some(Binding::Lost)));
        let outputs =
            found.filter(|_| has_inputs && problems.is_empty()).map(|found| (found.import)(&mut Node::new(self, node)));
        let outputs = outputs.transpose().unwrap_or_else(|problem| {
            problems.push(problem);
            None
        });

        for (position, name) in node.output.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
            self.bindings.insert(name, Binding::Lost);
            match outputs.as_ref().map(|outputs| outputs.get(position)) {
                Some(Some(&value)) => problems.extend(self.define(name, value).err()),
                Some(None) => problems.push(format!("its output number {position} is not supported").into()),
                None => {}
            }
        }
        problems
    }
}
