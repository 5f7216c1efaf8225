//! Runs the float and the quantised graph side by side, and compares their outputs.

use cbm_runtime::Session;
use cbm_writer::format::TensorType;

use super::OutputError;
use super::parts::Parts;
use super::probe::Probe;
use crate::network::ir::{Graph, Id};
use crate::samples::{Samples, best, set_inputs};
use crate::{Array, Error, Progress, compare};

/// How many samples are compared: as many as this work and this memory allow, within these bounds.
const MOST_MACS: u64 = 1 << 33;
const USUAL_BYTES: u64 = 4 << 20;
const SAMPLES: (u64, u64) = (16, 1000);
/// They are held with their outputs, so even fewer are taken if they would fill more than this.
const MOST_BYTES: u64 = 128 << 20;
/// An output has collapsed if its error is this share of its own deviation. A constant output has 1 or more.
const COLLAPSED: f64 = 0.7;

/// Sums over the values of one part of one output.
#[derive(Clone, Default)]
struct Tally {
    count: f64,
    mean: f64,
    /// Of the float values, about their mean.
    scatter: f64,
    magnitudes: f64,
    error_magnitudes: f64,
    error_squares: f64,
    max_error: f64,
    differing: f64,
}

/// Some samples, with the float graph's outputs for each.
pub(super) struct Reference<'r> {
    float: &'r Graph,
    /// For each output.
    parts: &'r [Parts],
    runs: Vec<Run>,
    progress: &'r Progress,
}

struct Run {
    inputs: Vec<Array>,
    outputs: Vec<Array>,
}

/// How one output compares.
struct Comparison {
    parts: Vec<Tally>,
    same_best: usize,
}

impl<'r> Reference<'r> {
    pub(super) fn new(
        float: &'r Graph,
        parts: &'r [Parts],
        samples: &Samples,
        progress: &'r Progress,
    ) -> Result<Self, Error> {
        let edges = float.inputs.iter().chain(float.outputs.iter().map(|(id, _)| id));
        let (bytes, mut runs) = (edges.map(|&id| float.ty(id).bytes()).sum::<u64>(), Vec::new());
        Probe::new(float)?.with_session(|session| {
            let most = (MOST_MACS / session.graph().macs().max(1)).min(USUAL_BYTES / bytes.max(1));
            let most = most.clamp(SAMPLES.0, SAMPLES.1);
            samples.each("Running the float model", most.min(MOST_BYTES.div_ceil(bytes.max(1))) as usize, |sample| {
                let inputs = session.graph().inputs().zip(sample);
                let inputs =
                    inputs.map(|(input, bytes)| Array { ty: input.ty(), data: bytes.clone().into() }).collect();
                runs.push(Run { inputs, outputs: run(session, sample)? });
                Ok(())
            })
        })?;
        Ok(Self { float, parts, runs, progress })
    }

    pub(super) fn samples(&self) -> usize {
        self.runs.len()
    }

    /// One number by which to choose between graphs. It adds absolute errors, as a few outliers would decide a sum of
    /// squares.
    pub(super) fn distance(&self, quantized: &Graph) -> Result<f64, Error> {
        let outputs = self.compare(quantized, "Trying ranges")?.into_iter().zip(&self.float.outputs);
        let of_output = |(Comparison { parts, .. }, (id, _)): (_, &(Id, _))| {
            parts.iter().map(|tally| tally.distance(is_real(&self.float.ty(*id)))).sum::<f64>()
        };
        Ok(outputs.map(of_output).sum())
    }

    /// The error of each part of each output.
    pub(super) fn errors(&self, quantized: &Graph) -> Result<Vec<OutputError>, Error> {
        let (Self { float, parts, .. }, comparisons) = (self, self.compare(quantized, "Measuring the error")?);
        let mut errors = Vec::new();
        for (output, (id, name)) in float.outputs.iter().enumerate() {
            let (ty, is_whole) = (float.ty(*id), parts[output].count() == 1);
            for (part, tally) in comparisons[output].parts.iter().enumerate() {
                let (relative_error, lost) = tally.errors(is_real(&ty));
                let is_vector =
                    ty.shape.elements() > 1 && ty.shape.iter().any(|&dim| u64::from(dim) == ty.shape.elements());
                errors.push(OutputError {
                    name: name.to_string(),
                    part: (!is_whole).then(|| parts[output].describe(part)),
                    relative_error,
                    max_error: tally.max_error,
                    same_best: (is_whole && is_vector && is_real(&ty)).then_some(comparisons[output].same_best),
                    has_collapsed: lost >= COLLAPSED,
                });
            }
        }
        Ok(errors)
    }

    fn compare(&self, quantized: &Graph, stage: &'static str) -> Result<Vec<Comparison>, Error> {
        let empty = |parts: &Parts| Comparison { parts: vec![Tally::default(); parts.count()], same_best: 0 };
        let mut comparisons: Vec<_> = self.parts.iter().map(empty).collect();
        Probe::new(quantized)?.with_session(|session| {
            for Run { inputs, outputs } in self.progress.over(stage, self.runs.iter()) {
                let fitted = inputs.iter().zip(session.graph().inputs()).map(|(input, to)| input.fit(&to.ty()));
                let found = run(session, &fitted.collect::<Result<Vec<_>, _>>()?)?;
                for (output, comparison) in comparisons.iter_mut().enumerate() {
                    let [wanted, found] = [outputs, &found].map(|arrays| Vec::from_iter(arrays[output].reals()));
                    for (element, (&wanted, &found)) in wanted.iter().zip(&found).enumerate() {
                        comparison.parts[self.parts[output].of_element(element)].add(wanted, found);
                    }
                    comparison.same_best += usize::from(best(&wanted) == best(&found));
                }
            }
            Ok(comparisons)
        })
    }
}

fn run(session: &mut Session<'_>, sample: &[Vec<u8>]) -> Result<Vec<Array>, Error> {
    set_inputs(session, sample)?;
    session.run()?;
    compare::outputs(session)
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
        self.magnitudes += wanted.abs();
        self.error_magnitudes += error;
        self.error_squares += error * error;
        self.max_error = self.max_error.max(error);
        self.differing += f64::from(error > 0.0);
    }

    fn distance(&self, is_real: bool) -> f64 {
        if is_real && self.magnitudes > 0.0 { self.error_magnitudes / self.magnitudes } else { self.errors(false).0 }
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
