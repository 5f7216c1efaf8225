//! The files beside an ONNX model that hold its large tensors.

use std::collections::HashMap;
use std::path::{Component, Path};

use bytes::Bytes;

use super::proto::Entry;
use crate::network::ir::Graph;
use crate::network::problem::Result;

pub(super) struct SideFiles<'p> {
    /// The path of the model, if it came from a file.
    model: Option<&'p Path>,
    mapped: HashMap<String, Bytes>,
}

impl<'p> SideFiles<'p> {
    pub(super) fn new(model: Option<&'p Path>) -> Self {
        Self { model, mapped: HashMap::new() }
    }

    /// The bytes that a tensor's `external_data` points to. Without a length there, it takes `expected_len`.
    pub(super) fn read(&mut self, graph: &mut Graph, entries: &[Entry], expected_len: u64) -> Result<Bytes> {
        let text =
            |key| entries.iter().find(|entry| entry.key == key).map(|entry| String::from_utf8_lossy(&entry.value));
        let number = |key, default| text(key).map_or(Ok(default), |text| text.parse::<usize>());
        let (Some(location), Ok(offset), Ok(len)) =
            (text("location"), number("offset", 0), number("length", expected_len as usize))
        else {
            refuse!("a tensor does not say where its external data is; export the model again")
        };
        if !self.mapped.contains_key(&*location) {
            let file = self.open(&location)?;
            graph.allow_for_source(file.len());
            self.mapped.insert(location.to_string(), file);
        }
        let file = &self.mapped[&*location];
        let Some(end) = offset.checked_add(len).filter(|&end| end <= file.len()) else {
            refuse!("the side file `{location}` is cut short, or is only a Git LFS pointer; download it again")
        };
        Ok(file.slice(offset..end))
    }

    /// A model must not be able to copy just any file of the user's into its weights.
    fn open(&self, location: &str) -> Result<Bytes> {
        let Some(model) = self.model else {
            refuse!("the model needs the side file `{location}`; convert it by its path")
        };
        let outside =
            || format!("the side file `{location}` is outside the model's folder; copy it there, and name it so");
        let is_relative =
            Path::new(location).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        require!(is_relative, "{}", outside());

        let missing = |error| format!("the side file `{location}` cannot be read ({error}); put it beside the model");
        let named_folder = model.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let (named_folder, real_model) =
            (named_folder.canonicalize().map_err(missing)?, model.canonicalize().map_err(missing)?);
        // A download cache links both files into one store, so the folder where the model really lies counts too.
        let real_folder = real_model.parent().unwrap_or(&named_folder);
        let path = named_folder.join(location).canonicalize().or_else(|_| real_folder.join(location).canonicalize());
        let path = path.map_err(missing)?;
        require!(path.starts_with(&named_folder) || path.starts_with(real_folder), "{}", outside());
        require!(path.is_file(), "the side file `{location}` is not an ordinary file");
        crate::files::map(&path).map_err(|error| error.to_string().into())
    }
}
