//! Named tensors with no graph, to and from safetensors and NumPy files.

mod export;
mod numpy;
mod safetensors;

use std::collections::BTreeMap;

use cbm_writer::{Builder, Constant};

pub use self::export::{Export, ExportFormat};
use crate::{Array, Error};

/// Named tensors with no graph. Their data stays in the source's mapping wherever it can.
#[derive(Clone, Debug, Default)]
pub struct Weights {
    /// The tensors, in the source's order.
    pub tensors: Vec<(String, Array)>,
    /// The source's keys and values.
    pub metadata: BTreeMap<String, String>,
}

impl Weights {
    /// A builder that holds the tensors and the metadata, and borrows the data.
    pub(crate) fn builder(&self) -> Result<Builder<'_>, Error> {
        let mut builder = Builder::new();
        for (name, array) in &self.tensors {
            if name.is_empty() {
                return Err(Error::Invalid("a tensor's name is empty; give every tensor a name".into()));
            }
            builder.named_constant(name.as_str(), Constant::from_bytes(array.ty, &array.data[..]))?;
        }
        self.metadata.iter().for_each(|(key, value)| builder.set_metadata(key, value));
        Ok(builder)
    }
}
