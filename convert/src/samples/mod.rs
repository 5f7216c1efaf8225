//! Many inputs for one model, read one at a time, so that memory does not grow with their number.

mod accuracy;
#[cfg(feature = "images")]
mod folder;
mod progress;
mod stack;

use std::path::PathBuf;

use cbm_runtime::Session;
use cbm_runtime::format::{Element, ElementType, TensorType};
use cbm_runtime::reader::Graph;

pub use self::accuracy::Accuracy;
pub(crate) use self::accuracy::best;
pub use self::progress::Progress;
use self::stack::Stack;
use crate::{Error, ImageOptions};

/// An input that samples must suit.
#[derive(Clone, Debug)]
pub(crate) struct Input {
    pub(crate) name: String,
    pub(crate) ty: TensorType,
    /// How a photo becomes this input.
    #[cfg_attr(not(feature = "images"), expect(dead_code))]
    pub(crate) image: ImageOptions,
}

/// The samples of one input.
enum Source {
    Stack(Stack),
    #[cfg(feature = "images")]
    Folder(folder::Folder),
    /// The self-test's generator, for the input at this position.
    Noise(usize),
}

/// Samples for all the inputs of a model.
pub struct Samples {
    inputs: Vec<(Input, Source)>,
    count: usize,
    progress: Progress,
    /// What was skipped or assumed, for the user to see.
    pub notes: Vec<String>,
}

impl Samples {
    /// Opens one path for each input, or one `.npz` file for them all. A path is a folder of images or of `.npy`
    /// files, or an array that stacks samples in place of the batch axis. `image` overrides the graph's contracts.
    pub fn for_graph(
        paths: &[PathBuf],
        graph: Graph<'_>,
        image: &ImageOptions,
        progress: &Progress,
    ) -> Result<Self, Error> {
        let inputs = graph.inputs().map(|input| Input {
            name: input.name().unwrap_or_default().into(),
            ty: input.ty(),
            image: image.clone().or(graph.model().contract(input.id()).map(Into::into).unwrap_or_default()),
        });
        Self::open(paths, inputs.collect(), progress)
    }

    pub(crate) fn open(paths: &[PathBuf], inputs: Vec<Input>, progress: &Progress) -> Result<Self, Error> {
        let mut notes = Vec::new();
        let sources = match paths {
            [only] if inputs.len() > 1 && stack::is_archive(only) => {
                Stack::open(only, &inputs, &mut notes)?.into_iter().map(Source::Stack).collect()
            }
            _ if paths.len() == inputs.len() => (paths.iter().zip(&inputs))
                .map(|(path, input)| Source::open(path, input, progress, &mut notes))
                .collect::<Result<Vec<_>, _>>()?,
            _ => {
                return Err(Error::Invalid(format!(
                    "give the samples once for each of the model's inputs, in this order, or as one .npz file with an \
                     array of each name:{}",
                    inputs.iter().map(|input| format!("\n{} {}", input.ty, input.name)).collect::<String>()
                )));
            }
        };
        let counts: Vec<usize> = sources.iter().map(Source::count).collect();
        let count = counts.first().copied().unwrap_or(0);
        if counts.iter().any(|&other| other != count) {
            return Err(Error::Invalid(format!("the inputs have {counts:?} samples; give as many for each")));
        }
        Ok(Self { inputs: inputs.into_iter().zip(sources).collect(), count, progress: progress.clone(), notes })
    }

    /// Seeded random inputs, for when the user has given none.
    pub(crate) fn noise(inputs: Vec<Input>, progress: &Progress) -> Self {
        let inputs = inputs.into_iter().zip((0..).map(Source::Noise)).collect();
        Self { inputs, count: NOISE_SAMPLES, progress: progress.clone(), notes: Vec::new() }
    }

    /// How many runs of the model they fill.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Shows the bytes of every input to `visit`, for at most `most` evenly spread samples.
    pub(crate) fn each(
        &self,
        stage: &'static str,
        most: usize,
        mut visit: impl FnMut(&[Vec<u8>]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let wanted = most.min(self.count);
        let chosen = || (0..wanted).map(|position| (position as u128 * self.count as u128 / wanted as u128) as usize);
        let readers = self.inputs.iter().map(|(input, source)| source.reader(input));
        let mut readers = readers.collect::<Result<Vec<_>, _>>()?;
        for index in self.progress.over(stage, chosen()) {
            let sample = readers.iter_mut().map(|read| read(index)).collect::<Result<Vec<_>, _>>()?;
            visit(&sample)?;
        }
        Ok(())
    }
}

const NOISE_SAMPLES: usize = 2;

/// Gives the sample of an index. Each index must be higher than the last.
type Reader<'s> = Box<dyn FnMut(usize) -> Result<Vec<u8>, Error> + 's>;

impl Source {
    #[cfg_attr(not(feature = "images"), expect(unused_variables))]
    fn open(
        path: &std::path::Path,
        input: &Input,
        progress: &Progress,
        notes: &mut Vec<String>,
    ) -> Result<Self, Error> {
        if !path.is_dir() {
            return Ok(Self::Stack(Stack::open(path, std::slice::from_ref(input), notes)?.remove(0)));
        }
        #[cfg(feature = "images")]
        return folder::Folder::open(path, input, progress, notes).map(Self::Folder);
        #[cfg(not(feature = "images"))]
        Err(Error::Invalid("reading a folder needs the `images` feature of cbm-convert".into()).in_file(path))
    }

    fn count(&self) -> usize {
        match self {
            Self::Stack(stack) => stack.count(),
            #[cfg(feature = "images")]
            Self::Folder(folder) => folder.count(),
            Self::Noise(_) => NOISE_SAMPLES,
        }
    }

    fn reader<'s>(&'s self, input: &'s Input) -> Result<Reader<'s>, Error> {
        Ok(match self {
            Self::Stack(stack) => stack.reader(input.ty)?,
            #[cfg(feature = "images")]
            Self::Folder(folder) => Box::new(|index| folder.read(index, input)),
            Self::Noise(position) => Box::new(|index| {
                let mut bytes = vec![0; input.ty.bytes() as usize];
                cbm_runtime::generate_input(index as u32 + 1, *position, input.ty.element, &mut bytes);
                Ok(bytes)
            }),
        })
    }
}

/// One NaN or infinity would spoil every statistic that is gathered.
fn require_finite(bytes: Vec<u8>, ty: &TensorType) -> Result<Vec<u8>, Error> {
    let floats = if ty.element == ElementType::F32 { &bytes[..] } else { &[] };
    let fault = f32::decode(floats).enumerate().find(|(_, value)| !value.is_finite());
    match fault {
        Some((index, value)) => {
            Err(Error::Invalid(format!("element {index} is {value}; remove the sample, or use numpy.nan_to_num")))
        }
        None => Ok(bytes),
    }
}

pub(crate) fn set_inputs(session: &mut Session<'_>, sample: &[Vec<u8>]) -> Result<(), Error> {
    for (index, bytes) in sample.iter().enumerate() {
        session.input_bytes_mut(index)?.copy_from_slice(bytes);
    }
    Ok(())
}
