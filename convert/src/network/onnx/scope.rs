//! The names of an ONNX graph, and the values that they stand for.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use cbm_writer::format::ElementType;

use super::node::Node;
use super::side_files::SideFiles;
use super::{operators, proto, tensors};
use crate::Refusal;
use crate::network::ir::{Graph, Id};
use crate::network::problem::{Problem, Result};
use crate::network::remedies;

#[derive(Clone, Copy)]
enum Binding<'m> {
    /// An initializer that nothing has used yet.
    Stored(&'m proto::Tensor),
    /// A value, with the element type that the source gives it.
    Value(Id, ElementType),
    /// The output of a node that was refused.
    Lost,
}

/// One scope serves subgraphs too, since ONNX does not let them reuse an outer name.
pub(super) struct Scope<'m> {
    pub(super) graph: Graph,
    pub(super) side_files: SideFiles<'m>,
    pub(super) opset: i64,
    bindings: HashMap<&'m str, Binding<'m>>,
    four_bit: HashSet<&'m str>,
}

impl<'m> Scope<'m> {
    pub(super) fn new(graph: Graph, path: Option<&'m Path>, opset: i64) -> Self {
        Self { graph, side_files: SideFiles::new(path), opset, bindings: HashMap::new(), four_bit: HashSet::new() }
    }

    /// Makes a graph's initializers known.
    pub(super) fn store(&mut self, source: &'m proto::Graph) -> Result<()> {
        require!(source.sparse_initializer.is_empty(), "sparse initializers are not supported; export dense weights");
        for tensor in &source.initializer {
            self.bindings.insert(&tensor.name, Binding::Stored(tensor));
            self.four_bit.extend(tensors::is_four_bit(tensor).then_some(&*tensor.name));
            // A missing side file is reported once, as that, not by every node that needs it.
            if tensor.data_location == 1 {
                self.side_files.read(&mut self.graph, &tensor.external_data, 0)?;
            }
        }
        Ok(())
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.bindings.contains_key(name)
    }

    /// `width` is the type that the source gives an `f32` value.
    pub(super) fn define(&mut self, name: &'m str, value: Id, width: Option<ElementType>) -> Result<Id> {
        let (element, working) = (self.graph.element(value), tensors::working(&mut self.graph, value)?);
        self.graph.suggest_name(working, name);
        let declared = width.filter(|_| element == ElementType::F32).unwrap_or(element);
        self.bindings.insert(name, Binding::Value(working, declared));
        Ok(working)
    }

    pub(super) fn value(&mut self, name: &str) -> Result<Id> {
        match self.bindings.get(name).copied() {
            Some(Binding::Value(value, _)) => Ok(value),
            Some(Binding::Stored(tensor)) => {
                let stored = tensors::constant(&mut self.graph, tensor, &mut self.side_files)?;
                self.define(&tensor.name, stored, None)
            }
            _ => refuse!("`{name}` is read before anything writes it"),
        }
    }

    /// The element type that the source gives a name which has been read.
    pub(super) fn source_element(&self, name: &str) -> Option<ElementType> {
        if let Some(&Binding::Value(_, element)) = self.bindings.get(name) { Some(element) } else { None }
    }

    /// Adds the nodes that a graph's outputs need, or gives every reason why not.
    pub(super) fn import_nodes(&mut self, source: &'m proto::Graph) -> Vec<Refusal> {
        let mut refusals = Vec::new();
        let (nodes, needed) = needed_nodes(source);
        for node in nodes {
            let operator = match &*node.domain {
                domain if operators::is_standard(domain) => node.op_type.clone(),
                domain => format!("{domain}.{}", node.op_type),
            };
            let name = [&node.name].into_iter().chain(&node.output).find(|name| !name.is_empty());
            let name = crate::network::names::shortened(name.map_or("", |name| name));
            for Problem(reason) in self.import(&operator, node, &needed) {
                refusals.push(Refusal { operator: format!("{operator:.100}"), node: name.to_owned(), reason });
            }
        }
        refusals
    }

    /// A node after a refused one has no inputs, but its operator and attributes are still checked.
    fn import(&mut self, operator: &str, source: &'m proto::Node, needed: &HashSet<&str>) -> Vec<Problem> {
        let Some(found) = operators::find(operator) else {
            return self.lose(source, vec![remedies::unsupported(operator)]);
        };
        let mut problems: Vec<_> =
            source.attribute.iter().filter_map(|attribute| found.check(attribute).err()).collect();
        if operator != "DequantizeLinear" && source.input.iter().any(|input| self.four_bit.contains(&**input)) {
            problems.push("4-bit integers are supported only as the weights of DequantizeLinear".into());
        }
        if !problems.is_empty() || source.input.iter().any(|input| self.is_lost(input)) {
            return self.lose(source, problems);
        }
        let mut node = Node::new(self, source);
        let (outputs, width) = ((found.import)(&mut node), node.width());
        let defined = outputs.and_then(|outputs| {
            let is_read = |name: &str| !name.is_empty() && needed.contains(name);
            for (position, name) in source.output.iter().enumerate().filter(|(_, name)| is_read(name)) {
                let value =
                    outputs.get(position).ok_or_else(|| format!("its output number {position} is not supported"))?;
                self.define(name, *value, width)?;
            }
            Ok(())
        });
        defined.map_or_else(|problem| self.lose(source, vec![problem]), |()| Vec::new())
    }

    fn is_lost(&self, name: &str) -> bool {
        matches!(self.bindings.get(name), Some(Binding::Lost))
    }

    fn lose(&mut self, node: &'m proto::Node, problems: Vec<Problem>) -> Vec<Problem> {
        self.bindings.extend(node.output.iter().filter(|name| !name.is_empty()).map(|name| (&**name, Binding::Lost)));
        problems
    }
}

/// The nodes that the outputs depend on, and the names that they read. The others may use any operator.
fn needed_nodes(graph: &proto::Graph) -> (Vec<&proto::Node>, HashSet<&str>) {
    let mut needed: HashSet<&str> = graph.output.iter().map(|output| &*output.name).collect();
    let mut nodes = Vec::new();
    for node in graph.node.iter().rev() {
        if node.output.iter().any(|output| !output.is_empty() && needed.contains(&**output)) {
            note_reads(node, &mut needed);
            nodes.push(node);
        }
    }
    nodes.reverse();
    (nodes, needed)
}

fn note_reads<'m>(node: &'m proto::Node, names: &mut HashSet<&'m str>) {
    names.extend(node.input.iter().map(|input| &**input));
    for subgraph in node.attribute.iter().filter_map(|attribute| attribute.g.as_ref()) {
        names.extend(subgraph.output.iter().map(|output| &*output.name));
        subgraph.node.iter().for_each(|node| note_reads(node, names));
    }
}
