//! Runs the float and the quantised graph side by side, and compares their outputs.

use cbm_runtime::Session;
use cbm_writer::format::TensorType;

use super::OutputError;
use super::parts::Parts;
use super::probe::Probe;
use crate::network::ir::Graph;
use crate::samples::{Samples, best, set_inputs};
use crate::{Array, Error, compare};

/// How many samples are compared: as many as this work allows, within these bounds.
const MOST_MACS: u64 = 1 << 33;
const SAMPLES: (u64, u64) = (16, 1000);
/// An output has collapsed if its error is this share of its own deviation. A constant output has 1 or more.
const COLLAPSED: f64 = 0.7;

/// Sums over the values of one part of one output.
#[derive(Clone, Default)]
struct Tally {
    count: f64,
    mean: f64,
    /// Of the float values, about their mean.
    scatter: f64,
    error_squares: f64,
    max_error: f64,
    differing: f64,
}

/// The number of samples that were compared, and the error of each part of each output.
pub(super) fn outputs(
    float: &Graph,
    quantized: &Graph,
    parts: &[Parts],
    samples: &Samples,
) -> Result<(usize, Vec<OutputError>), Error> {
    let mut tallies: Vec<_> = parts.iter().map(|parts| vec![Tally::default(); parts.count()]).collect();
    let (mut compared, mut same_best) = (0, vec![0; parts.len()]);
    Probe::new(float)?.with_session(|reference| {
        Probe::new(quantized)?.with_session(|session| {
            let most = (MOST_MACS / reference.graph().macs().max(1)).clamp(SAMPLES.0, SAMPLES.1);
            samples.each("Measuring the error", most as usize, |sample| {
                let inputs = reference.graph().inputs().zip(sample).zip(session.graph().inputs());
                let fitted =
                    inputs.map(|((from, bytes), to)| Array { ty: from.ty(), data: bytes.clone().into() }.fit(&to.ty()));
                let found = run(session, &fitted.collect::<Result<Vec<_>, _>>()?)?;
                for (output, (wanted, found)) in run(reference, sample)?.iter().zip(found).enumerate() {
                    for (element, (&wanted, &found)) in wanted.iter().zip(&found).enumerate() {
                        tallies[output][parts[output].of_element(element)].add(wanted, found);
                    }
                    same_best[output] += usize::from(best(wanted) == best(&found));
                }
                compared += 1;
                Ok(())
            })
        })
    })?;

    let mut errors = Vec::new();
    for (output, (id, name)) in float.outputs.iter().enumerate() {
        let (ty, is_whole) = (float.ty(*id), parts[output].count() == 1);
        for (part, tally) in tallies[output].iter().enumerate() {
            let (relative_error, lost) = tally.errors(is_real(&ty));
            let is_vector =
                ty.shape.elements() > 1 && ty.shape.iter().any(|&dim| u64::from(dim) == ty.shape.elements());
            errors.push(OutputError {
                name: name.to_string(),
                part: (!is_whole).then(|| parts[output].describe(part)),
                relative_error,
                max_error: tally.max_error,
                same_best: (is_whole && is_vector && is_real(&ty)).then_some(same_best[output]),
                has_collapsed: lost >= COLLAPSED,
            });
        }
    }
    Ok((compared, errors))
}

fn run(session: &mut Session<'_>, sample: &[Vec<u8>]) -> Result<Vec<Vec<f64>>, Error> {
    set_inputs(session, sample)?;
    session.run()?;
    Ok(compare::outputs(session)?.iter().map(|output| output.reals().collect()).collect())
}

/// Indices and truth values are right or wrong, but never near.
fn is_real(ty: &TensorType) -> bool {
    ty.element.is_float() || ty.quantization.is_some()
}

impl Tally {
    fn add(&mut self, wanted: f64, found: f64) {
        if !wanted.is_finite() {
            return;
        }
        let error = if found.is_nan() { f64::INFINITY } else { (found - wanted).abs() };
        let deviation = wanted - self.mean;
        self.count += 1.0;
        self.mean += deviation / self.count;
        self.scatter += deviation * (wanted - self.mean);
        self.error_squares += error * error;
        self.max_error = self.max_error.max(error);
        self.differing += f64::from(error > 0.0);
    }

    /// The error relative to the values, and relative to how much they vary, if they do.
    fn errors(&self, is_real: bool) -> (f64, f64) {
        if self.differing == 0.0 {
            return (0.0, 0.0);
        } else if !is_real {
            return (self.differing / self.count, self.differing / self.count);
        }
        let relative = (self.error_squares / (self.scatter + self.count * self.mean * self.mean)).sqrt();
        (relative, if self.scatter > 0.0 { (self.error_squares / self.scatter).sqrt() } else { relative })
    }
}
