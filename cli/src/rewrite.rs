//! A file's contents, for the commands that write them out again.

use anyhow::Result;
use cbm_runtime::Model;
use cbm_runtime::format::RecordFlags;
use cbm_writer::{Builder, Error};

use crate::files::ModelFile;
use crate::terminal::note;

/// Checks all the data, and tells of each record that cannot be kept.
pub(crate) fn builder_of<'a>(file: &ModelFile, model: &Model<'a>) -> Result<Builder<'a>> {
    let builder = Builder::from_model(model).map_err(|error| match error {
        Error::Invalid(error) => file.refusal(error),
        error => file.error(error),
    })?;
    for record in model.records() {
        if !record.kind().is_known() && !record.flags().contains(RecordFlags::SAFE_TO_COPY) {
            note(file.error(format!("record {} is unknown and not safe to copy, so it is left out", record.kind())));
        }
    }
    Ok(builder)
}
