//! The validator. Each stage may rely on those before it, and all are linear in the metadata.

mod annotations;
mod graphs;
mod plan;
mod records;
mod tensors;

use crate::{Error, Model};

/// Fills an empty model from its container, checking every rule that needs only the metadata.
pub(crate) fn metadata(model: &mut Model<'_>) -> Result<(), Error> {
    let data_offset = model.container.check_frame()?;
    records::collect(model)
        .and_then(|()| tensors::check_blobs(model, data_offset))
        .and_then(|()| tensors::check(model))
        .and_then(|()| graphs::check(model))
        .and_then(|()| annotations::check(model))
        .map_err(|fault| fault.locate(model.bytes()))
}
