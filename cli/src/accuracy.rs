//! `cbm run --classes`.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use cbm_convert::{Accuracy, npy};
use cbm_runtime::Session;

use crate::files::ModelFile;
use crate::inputs::InputFlags;
use crate::progress::with_bar;
use crate::terminal::{Stdout, note};

pub(crate) fn show(
    out: &mut Stdout,
    file: &ModelFile,
    session: &mut Session<'_>,
    inputs: &InputFlags,
    classes: &Path,
) -> Result<()> {
    let truth = npy::read(classes)?;
    let (Accuracy { samples, right }, notes) = with_bar(|progress| {
        let samples = inputs.stacks(session.graph(), &progress)?;
        anyhow::Ok((Accuracy::measure(session, &samples, &truth)?, samples.notes))
    })?;
    file.check_unchanged()?;
    notes.iter().for_each(note);
    Ok(writeln!(out, "accuracy {:.2}%: {right} of {samples} right", 100.0 * right as f64 / samples as f64)?)
}
