//! The validator. Each stage may rely on those before it, and all are linear in the metadata.

mod annotations;
mod graphs;
mod plan;
mod records;
mod tensors;

use crate::error::Checked;
use crate::{Error, Model};

/// Fills an empty model from its container, checking every rule that needs only the metadata.
pub(crate) fn metadata(model: &mut Model<'_>) -> Result<(), Error> {
    check(model).map_err(|fault| model.container.locate(fault))
}

#[inline(never)]
fn check(model: &mut Model<'_>) -> Checked {
    let data_offset = model.container.check_frame()?;
    records::collect(model)?;
    tensors::check_blobs(model, data_offset)?;
    tensors::check(model)?;
    graphs::check(model)?;
    annotations::check(model)
}
