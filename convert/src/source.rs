//! Tells from a file's content what it is, and what to do with one that does not convert.

use std::path::Path;

use bytes::Bytes;
use cbm_runtime::format::MAGIC;

use crate::archive::Archive;
use crate::{Error, npy};

/// A kind of file that converts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Onnx,
    Tflite,
    Safetensors,
    Npy,
    Npz,
}

const PYTORCH: &str = "this is a PyTorch checkpoint, which only Python can load; export the model with \
    torch.onnx.export(model, example_input, \"model.onnx\"), or with `yolo export format=onnx` if it is from \
    Ultralytics, or save its weights alone with safetensors.torch.save_file";
const KERAS: &str = "this is a Keras model or an HDF5 file, which only Python can load; export the model with \
    tf.lite.TFLiteConverter.from_keras_model(model).convert(), or with model.export(\"model.onnx\", format=\"onnx\")";
const SAVED_MODEL: &str = "this is a TensorFlow SavedModel; export it with \
    tf.lite.TFLiteConverter.from_saved_model(folder).convert(), or with `python -m tf2onnx.convert --saved-model`";
const FROZEN_GRAPH: &str = "this looks like a TensorFlow frozen graph; export it with \
    tf.compat.v1.lite.TFLiteConverter.from_frozen_graph, or with `python -m tf2onnx.convert --graphdef`";
const ARCHIVE: &str = "this is an archive or a compressed file; unpack it, and convert the model inside";
const FORMATS: &str = "give an ONNX, TFLite, safetensors, .npy or .npz file";

impl Source {
    pub(crate) fn of(file: &Bytes) -> Result<Self, Error> {
        let refuse = |message: &str| Err(Error::Invalid(message.into()));
        if let Some(mishap) = download_mishap(file) {
            return refuse(mishap);
        }
        match **file {
            [_, _, _, _, b'T', b'F', b'L', b'3', ..] => Ok(Self::Tflite),
            // A header length, then JSON. The length can start with any other format's first bytes.
            [_, _, _, _, 0, 0, 0, 0, b'{', ..] => Ok(Self::Safetensors),
            _ if file.starts_with(npy::MAGIC) => Ok(Self::Npy),
            _ if file.starts_with(&MAGIC[..4]) => {
                refuse("this is already a .cbm file; to change its options, convert the original model again")
            }
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Self::of_zip(file),
            [0x89, b'H', b'D', b'F', ..] => refuse(KERAS),
            [0x80, 2, 0x8A, ..] => refuse(PYTORCH),
            [0x80, 2..=5, ..] => {
                refuse("this is a Python pickle, which only Python can load; export the model to ONNX")
            }
            [_, _, _, _, b'O', b'R', b'T', b'M', ..] => {
                refuse("this is ONNX Runtime's own format; convert the .onnx file that it was made from")
            }
            [b'G', b'G', b'U', b'F', ..] => refuse(&format!("this is a GGUF file; {FORMATS}")),
            _ if is_archive(file) => refuse(ARCHIVE),
            _ if is_text(file) => refuse(&format!("this is a text file, not a model; {FORMATS}")),
            // Protobuf has no magic number, so the first field decides: a SavedModel's schema version, which is 1,
            // a graph's first node, or one of the fields of an ONNX model.
            [0x08, 1, 0x12, ..] => refuse(SAVED_MODEL),
            [0x0A, ..] => refuse(FROZEN_GRAPH),
            [0x08 | 0x12 | 0x1A | 0x22 | 0x28 | 0x32 | 0x3A | 0x42 | 0x72, ..] => Ok(Self::Onnx),
            _ => refuse(&format!("the file's first bytes are not those of a model; {FORMATS}")),
        }
    }

    fn of_zip(file: &Bytes) -> Result<Self, Error> {
        let names = Archive::open(file.clone())?.names()?;
        let holds = |ending: &str| names.iter().any(|name| name.ends_with(ending));
        if names.iter().all(|name| name.ends_with(".npy")) {
            Ok(Self::Npz)
        } else if holds("data.pkl") || holds("archive_format") {
            Err(Error::Invalid(PYTORCH.into()))
        } else if names.iter().any(|name| name == "model.weights.h5") {
            Err(Error::Invalid(KERAS.into()))
        } else {
            Err(Error::Invalid(ARCHIVE.into()))
        }
    }
}

/// What went wrong and what to do, if `file` is what a failed download or clone leaves in a model's place.
pub fn download_mishap(file: &[u8]) -> Option<&'static str> {
    let start = start_of(file).to_ascii_lowercase();
    let holds = |tag: &str| start.windows(tag.len()).any(|window| window == tag.as_bytes());
    if file.is_empty() {
        Some("the file is empty; download or export it again")
    } else if file.starts_with(b"version https://git-lfs") {
        Some("this is a Git LFS pointer, not the file itself; run `git lfs pull` in its repository")
    } else if is_text(file) && (holds("<!doctype html") || holds("<html")) {
        Some("this is an HTML page, not a model; download the file again from its raw or download link")
    } else {
        None
    }
}

pub(crate) fn refuse_folder(folder: &Path) -> Error {
    if folder.join("saved_model.pb").exists() {
        Error::Invalid(SAVED_MODEL.into())
    } else {
        Error::Invalid(format!("this is a folder; {FORMATS}"))
    }
}

fn start_of(file: &[u8]) -> &[u8] {
    &file[..file.len().min(1024)]
}

fn is_text(file: &[u8]) -> bool {
    start_of(file).iter().all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace())
}

fn is_archive(file: &[u8]) -> bool {
    const GZIP_BZIP2_XZ_ZSTD_7Z_RAR: [&[u8]; 6] =
        [b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf", b"Rar!"];
    let is_tar = file.get(257..262) == Some(b"ustar");
    is_tar || GZIP_BZIP2_XZ_ZSTD_7Z_RAR.iter().any(|magic| file.starts_with(magic))
}
