//! How many labelled samples a classifier gets right.

use cbm_runtime::Session;

use super::{Samples, set_inputs};
use crate::{Array, Error, compare};

/// The score of a classifier's first output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Accuracy {
    /// How many samples were classified.
    pub samples: usize,
    /// For how many the true class had the highest score. Of equal scores, the first counts.
    pub right: usize,
}

impl Accuracy {
    /// Runs every sample. `truth` has the number of each sample's class, or a one-hot row for each.
    ///
    /// The output may be a score for each class, the number of a class, or one probability of class 1.
    pub fn measure(session: &mut Session<'_>, samples: &Samples, truth: &Array) -> Result<Self, Error> {
        let output = session.graph().output(0).ok_or(cbm_runtime::Error::NoSuchIndex(0))?.ty();
        let has_batch = |ty: &cbm_runtime::format::TensorType| ty.shape.first() == output.shape.first();
        let is_class = output.element.is_integer() && output.quantization.is_none();
        let is_batched = (is_class || output.shape.rank() > 1) && session.graph().inputs().all(|x| has_batch(&x.ty()));
        let batch = output.shape.first().filter(|_| is_batched).map_or(1, |&batch| batch as usize);
        let width = output.shape.elements() as usize / batch;
        if width > 1 && !output.shape.contains(&(width as u32)) {
            return Err(Error::Invalid(format!(
                "the output is {output}, not a classifier's scores; leave out the classes"
            )));
        }
        let class_count = if width == 1 && is_class { usize::MAX } else { width.max(2) };
        let truth = true_classes(truth, class_count)?;
        if truth.len() / batch != samples.count() {
            let (classes, samples) = (truth.len(), samples.count() * batch);
            return Err(Error::Invalid(format!(
                "there are {samples} samples but {classes} classes; give one for each"
            )));
        }

        let mut accuracy = Self::default();
        samples.each("Running", usize::MAX, |sample| {
            set_inputs(session, sample)?;
            session.run()?;
            for scores in compare::outputs(session)?[0].reals().collect::<Vec<_>>().chunks(width) {
                let found = match *scores {
                    [class] if is_class => class as usize,
                    [probability] => usize::from(probability > 0.5),
                    _ => best(scores),
                };
                accuracy.right += usize::from(found == truth[accuracy.samples]);
                accuracy.samples += 1;
            }
            Ok(())
        })?;
        Ok(accuracy)
    }
}

/// The position of the first of the highest scores.
pub(crate) fn best(scores: &[f64]) -> usize {
    (0..scores.len()).fold(0, |best, index| if scores[index] > scores[best] { index } else { best })
}

fn true_classes(truth: &Array, class_count: usize) -> Result<Vec<usize>, Error> {
    let numbers: Vec<f64> = truth.numbers().collect();
    if matches!(*truth.ty.shape, [rows, width] if rows > 1 && width as usize == class_count) {
        return Ok(numbers.chunks(class_count).map(best).collect());
    }
    let class = |(index, &number): (usize, &f64)| match number as usize {
        class if class as f64 == number && class < class_count => Ok(class),
        _ => Err(Error::Invalid(format!(
            "the true class of sample {index} is {number}, which the model does not have; number the classes from 0"
        ))),
    };
    numbers.iter().enumerate().map(class).collect()
}
