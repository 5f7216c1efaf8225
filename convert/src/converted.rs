//! From a source file to a result that is ready to save.

use std::io::{self, Write};
use std::path::Path;

use bytes::Bytes;
use cbm_writer::{AlignedBytes, save_with};

use crate::annotate::Hints;
use crate::network::{self, Format};
use crate::source::{Source, refuse_folder};
use crate::{Error, Options, Report, Weights, files};

/// A converted model.
#[derive(Debug)]
pub enum Converted {
    /// A graph with its weights.
    Network {
        /// The whole file. Its self-test has passed, and it fits the target.
        file: AlignedBytes,
        /// What was assumed or left out, for the user to see.
        notes: Vec<String>,
        /// What quantising cost, if it was asked for.
        report: Option<Box<Report>>,
    },
    /// Tensors alone. They are streamed when saved, so they may be larger than memory.
    Weights(Weights),
}

/// Converts the file at `path`. Its content decides its format, whatever its name. Errors start with the path.
pub fn convert(path: impl AsRef<Path>, options: &Options) -> Result<Converted, Error> {
    let path = path.as_ref();
    if path.is_dir() {
        return Err(refuse_folder(path).in_file(path));
    }
    convert_from(Some(path), files::map(path)?, options).map_err(|error| error.in_file(path))
}

/// Converts a file in memory. It opens no other file, so an ONNX model with external data is refused.
pub fn convert_bytes(source: impl Into<Bytes>, options: &Options) -> Result<Converted, Error> {
    convert_from(None, source.into(), options)
}

fn convert_from(path: Option<&Path>, file: Bytes, options: &Options) -> Result<Converted, Error> {
    let weights = match Source::of(&file)? {
        Source::Onnx => return convert_network(Format::Onnx, path, file, options),
        Source::Tflite => return convert_network(Format::Tflite, path, file, options),
        Source::Safetensors => Weights::from_safetensors(file)?,
        Source::Npy => Weights::from_npy(file)?,
        Source::Npz => Weights::from_npz(file, &options.limits)?,
    };
    let graph_options = [
        ("--input-shape", !options.input_shapes.is_empty()),
        ("--io", options.int8_edges),
        ("--quantize", options.quantize.is_some()),
        ("--labels", options.labels.is_some()),
        ("the image flags", !options.image.is_empty()),
    ];
    if let Some((flag, _)) = graph_options.iter().find(|(_, is_given)| *is_given) {
        return Err(Error::Invalid(format!("the file holds weights but no graph; leave out {flag}")));
    }
    if options.target.chip.is_some() {
        options.target.check_fit(weights.builder()?.encode()?.file_len(), 0)?;
    }
    Ok(Converted::Weights(weights))
}

fn convert_network(format: Format, path: Option<&Path>, file: Bytes, options: &Options) -> Result<Converted, Error> {
    let mut network = network::import(format, file.clone(), path, options)?;
    let mut hints = Hints::read(format, &file, network.source_metadata());
    let (image, mut notes) = (|input| hints.image(&options.image, input), Vec::new());
    let quantize = |choices| network.quantize(options, choices, image, &mut notes).map(Box::new);
    let report = options.quantize.as_ref().map(quantize).transpose()?;
    let file = network.build(options, |builder, inputs, outputs| hints.annotate(options, builder, inputs, outputs))?;
    Ok(Converted::Network { file, notes: [hints.notes, notes].concat(), report })
}

impl Converted {
    /// Writes the file to `path`, whole or not at all, and gives its size.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<u64, Error> {
        let path = path.as_ref();
        let mut len = 0;
        let saved = save_with(path, |out| self.write_to(out).map(|written| len = written));
        saved.map(|()| len).map_err(|cause| Error::Invalid(format!("cannot be written: {cause}")).in_file(path))
    }

    /// Streams the file to `out`, and gives its size.
    pub fn write_to(&self, mut out: impl Write) -> io::Result<u64> {
        match self {
            Self::Network { file, .. } => out.write_all(file).map(|()| file.len() as u64),
            Self::Weights(weights) => {
                let builder = weights.builder().map_err(io::Error::other)?;
                let encoded = builder.encode().map_err(io::Error::other)?;
                encoded.write_to(out).map(|()| encoded.file_len())
            }
        }
    }

    /// The file, in memory.
    pub fn into_bytes(self) -> Result<AlignedBytes, Error> {
        match self {
            Self::Network { file, .. } => Ok(file),
            Self::Weights(weights) => Ok(weights.builder()?.encode()?.to_bytes()),
        }
    }
}
