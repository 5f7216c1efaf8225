//! Gives a converted network its contracts, labels and metadata: from the options, or else from the source.

mod labels;
mod literal;
mod onnx;
mod tflite;
mod ultralytics;

use std::collections::BTreeMap;

use bytes::Bytes;
use cbm_runtime::format::{Shape, TensorType};
use cbm_writer::{Builder, Handle};

pub use self::labels::Labels;
use crate::network::Format;
use crate::{Error, ImageOptions, Options};

/// The most bytes of labels or of an exporter's description.
const MAX_TEXT_BYTES: u64 = 4 << 20;

/// What a source says of itself. It is optional, so a fault in it is a note and not an error.
#[derive(Default)]
pub(crate) struct Hints {
    /// By input.
    images: BTreeMap<usize, ImageOptions>,
    /// Each with its output, if the source tells which.
    labels: Vec<(Option<usize>, Labels)>,
    metadata: BTreeMap<String, String>,
    pub(crate) notes: Vec<String>,
}

impl Hints {
    pub(crate) fn read(format: Format, file: &Bytes, properties: &[(String, Bytes)]) -> Self {
        let mut hints = Self::default();
        match format {
            Format::Onnx => onnx::read(properties, &mut hints),
            Format::Tflite => {
                if let Err(error) = tflite::read(file, properties, &mut hints) {
                    hints.notes.push(format!("some of the source's metadata is left out: {error}"));
                }
            }
        }
        hints
    }

    pub(crate) fn annotate(
        &mut self,
        options: &Options,
        builder: &mut Builder<'_>,
        inputs: &[Handle],
        outputs: &[Handle],
    ) -> Result<(), Error> {
        self.metadata.iter().for_each(|(key, value)| builder.set_metadata(key, value));
        self.set_contracts(&options.image, builder, inputs)?;
        self.set_labels(options.labels.as_ref(), builder, outputs)
    }

    /// What the flags and the source together say of an image input.
    pub(crate) fn image(&self, flags: &ImageOptions, input: usize) -> ImageOptions {
        flags.clone().or(self.images.get(&input).cloned().unwrap_or_default())
    }

    fn add_image(&mut self, input: usize, image: ImageOptions) {
        let known = self.images.entry(input).or_default();
        *known = known.clone().or(image);
    }

    /// The flags describe every input that can be an image.
    fn set_contracts(
        &mut self,
        flags: &ImageOptions,
        builder: &mut Builder<'_>,
        inputs: &[Handle],
    ) -> Result<(), Error> {
        let (mut contracts, mut first_error) = (0, None);
        for (index, &input) in inputs.iter().enumerate() {
            let ty = builder.type_of(input)?;
            let image = self.image(flags, index);
            if flags.is_empty() && !image.has_values() {
                continue;
            }
            match image.resolve(&ty).and_then(|preprocessing| check_rank(&ty).map(|()| preprocessing)) {
                Ok(preprocessing) => {
                    builder.set_contract(input, &preprocessing.contract());
                    self.notes.extend(preprocessing.notes);
                    contracts += 1;
                }
                Err(error) if flags.is_empty() || inputs.len() > 1 => {
                    self.notes.push(format!("input {index} gets no image contract: {error}"));
                    first_error.get_or_insert(error);
                }
                Err(error) => return Err(error),
            }
        }
        first_error.filter(|_| contracts == 0 && !flags.is_empty()).map_or(Ok(()), Err)
    }

    fn set_labels(
        &mut self,
        given: Option<&Labels>,
        builder: &mut Builder<'_>,
        outputs: &[Handle],
    ) -> Result<(), Error> {
        let shapes = outputs.iter().map(|&output| Ok(builder.type_of(output)?.shape));
        let shapes = shapes.collect::<Result<Vec<_>, Error>>()?;
        if let Some(labels) = given {
            let (output, names) = place(labels, &shapes)?;
            if labels.matching(&shapes).is_none() {
                self.notes
                    .push(format!("no output has an axis of {} classes; the labels go with output 0", names.len()));
            }
            builder.set_labels(outputs[output], names);
            return Ok(());
        }
        for (output, labels) in &self.labels {
            let candidates = output.map_or(0..outputs.len(), |output| output..output + 1);
            match place(labels, shapes.get(candidates.clone()).unwrap_or_default()) {
                Ok((output, names)) => builder.set_labels(outputs[candidates.start + output], names),
                Err(error) => self.notes.push(format!("the source's labels are left out: {error}")),
            }
        }
        Ok(())
    }
}

fn check_rank(ty: &TensorType) -> Result<(), Error> {
    if ty.shape.rank() == 4 {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "a file's contract needs four axes, and the input is {ty}; give the flags to `cbm run`"
    )))
}

/// The output that the labels name. A detector's classes have no axis of their own, but a classifier's must match.
fn place<'a>(labels: &'a Labels, outputs: &[Shape]) -> Result<(usize, &'a [String]), Error> {
    let names = labels.likeliest();
    match (labels.matching(outputs), outputs) {
        (Some(found), _) => Ok(found),
        (None, []) => Err(Error::Invalid("the output that they name does not exist".into())),
        (None, [only]) if only.elements() > 1 && only.iter().any(|&dim| u64::from(dim) == only.elements()) => {
            let remedy = match only.elements() as i64 - names.len() as i64 {
                1 => "if class 0 is the background, add a first line for it",
                -1 => "if the first line is a title or the background, remove it",
                _ => "give one label to a line, for each class in order",
            };
            let (labels, classes) = (names.len(), only.elements());
            Err(Error::Invalid(format!(
                "the number of labels is {labels}, but the model has {classes} classes; {remedy}"
            )))
        }
        (None, _) => Ok((0, names)),
    }
}
