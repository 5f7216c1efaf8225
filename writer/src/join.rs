//! Joins the contents of two builders, so that several models can share one file.

use std::borrow::Cow;

use crate::builder::Annotations;
use crate::{Builder, Error, Handle};

impl<'a> Builder<'a> {
    /// Moves all of `other` into this builder. Data that is equal in both is then stored once.
    ///
    /// If `other` has one graph, that is called `name`; several keep their names. Its tensors' names and its keys
    /// get `name/` in front. After an error, this builder is as it was.
    pub fn join(&mut self, name: &str, other: Builder<'a>) -> Result<(), Error> {
        let is_only_graph = other.graphs.len() == 1;
        let graph_name = |own: &str| if is_only_graph { name.to_owned() } else { own.to_owned() };
        if let Some(taken) = other.graphs.keys().map(|own| graph_name(own)).find(|new| self.graphs.contains_key(new)) {
            return Err(Error::DuplicateName(taken));
        }
        if !other.checks.is_empty() {
            if !self.checks.is_empty() && self.seed != other.seed {
                return Err(Error::DifferentSeeds);
            }
            self.seed = other.seed;
        }

        let first = self.tensors.len();
        let moved = |handle: Handle| Handle(handle.0 + first);
        let prefixed = |own: &str| format!("{name}/{own}");
        for tensor in other.tensors {
            let name = if tensor.name.is_empty() { tensor.name } else { Cow::Owned(prefixed(&tensor.name)) };
            self.push(name, tensor.kind);
        }
        for (own, mut graph) in other.graphs {
            let in_nodes = graph.nodes.iter_mut().flat_map(|node| node.inputs.iter_mut().chain([&mut node.output]));
            in_nodes.chain(&mut graph.inputs).chain(&mut graph.outputs).for_each(|handle| *handle = moved(*handle));
            self.graphs.insert(graph_name(&own), graph);
        }
        let moved_rows = |rows: Annotations| rows.into_iter().map(|(handle, row)| (moved(handle), row));
        self.labels.extend(moved_rows(other.labels));
        self.contracts.extend(moved_rows(other.contracts));
        self.checks.extend(moved_rows(other.checks));
        self.metadata.extend(other.metadata.into_iter().map(|(key, value)| (prefixed(&key), value)));
        self.provenance.extend(other.provenance.into_iter().map(|(key, value)| (prefixed(&key), value)));
        self.custom_records.extend(other.custom_records);
        self.alignment = self.alignment.max(other.alignment);
        Ok(())
    }
}
