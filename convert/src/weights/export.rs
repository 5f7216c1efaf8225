//! Gives a file's constants back in another format.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use cbm_runtime::Model;
use cbm_runtime::format::{ElementType, Packing, Quantization, Shape, TensorType};
use cbm_runtime::reader::Tensor;

use super::{numpy, safetensors};
use crate::{Error, npy};

/// A format that constants can be exported to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExportFormat {
    /// Every tensor, and the metadata.
    Safetensors,
    /// Every tensor.
    Npz,
    /// A file's only tensor.
    Npy,
}

impl ExportFormat {
    /// The format that the path's extension names.
    pub fn of_path(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "safetensors" => Some(Self::Safetensors),
            "npz" => Some(Self::Npz),
            "npy" => Some(Self::Npy),
            _ => None,
        }
    }
}

/// A row-major tensor of whole bytes.
pub(super) struct Plain<'a> {
    pub(super) name: String,
    pub(super) ty: TensorType,
    pub(super) data: Cow<'a, [u8]>,
}

/// A model's constants, checked and ready to write.
///
/// One with no name is called `constant_N`. Packed ones are unpacked, and `i4` becomes `i8`. A quantised one keeps its
/// stored values, and is followed by `NAME.scale` and `NAME.zero_point`, shaped to broadcast against it.
pub struct Export<'a> {
    format: ExportFormat,
    tensors: Vec<Plain<'a>>,
    metadata: BTreeMap<&'a str, &'a str>,
}

impl<'a> Export<'a> {
    /// Checks the model's data, and that `format` can hold it.
    pub fn new(model: &Model<'a>, format: ExportFormat) -> Result<Self, Error> {
        model.verify_data()?;
        let tensors: Vec<_> = model.constants().flat_map(plain_tensors).collect();
        let mut names = BTreeSet::from([safetensors::METADATA_KEY]);
        if let Some(Plain { name, .. }) = tensors.iter().find(|tensor| !names.insert(&tensor.name)) {
            return Err(Error::Invalid(format!("the name `{name}` would be used twice; rename that tensor")));
        }
        if format == ExportFormat::Npy && tensors.len() != 1 {
            return Err(Error::Invalid(format!(
                "a .npy file holds one tensor, but there are {}; export to .npz or .safetensors",
                tensors.len()
            )));
        }
        let bfloat = tensors.iter().find(|tensor| tensor.ty.element == ElementType::BF16);
        if let Some(Plain { name, .. }) = bfloat.filter(|_| format != ExportFormat::Safetensors) {
            return Err(Error::Invalid(format!("`{name}` is bf16, which NumPy lacks; export to .safetensors")));
        }
        Ok(Self { format, tensors, metadata: model.metadata().iter().collect() })
    }

    /// The number of tensors that will be written.
    pub fn tensor_count(&self) -> usize {
        self.tensors.len()
    }

    /// Whether the model has metadata for which the format has no place.
    pub fn drops_metadata(&self) -> bool {
        self.format != ExportFormat::Safetensors && !self.metadata.is_empty()
    }

    /// Streams the file to `out`.
    pub fn write_to(&self, out: impl Write) -> io::Result<()> {
        let mut out = BufWriter::new(out);
        match self.format {
            ExportFormat::Safetensors => safetensors::write(&mut out, &self.tensors, &self.metadata)?,
            ExportFormat::Npz => numpy::write_npz(&mut out, &self.tensors)?,
            ExportFormat::Npy => self.tensors.iter().try_for_each(|only| npy::write(&mut out, &only.ty, &only.data))?,
        }
        out.flush()
    }
}

/// The constant, then its scales and zero points if it has any.
fn plain_tensors(tensor: Tensor<'_>) -> Vec<Plain<'_>> {
    let name = tensor.name().map_or_else(|| format!("constant_{}", tensor.id().0), str::to_owned);
    let ty = tensor.ty();
    let (shape, mappings) = match tensor.channel_quantization() {
        Some((axis, channels)) => {
            let mut shape = ty.shape;
            shape.iter_mut().enumerate().filter(|&(other, _)| other != usize::from(axis)).for_each(|(_, dim)| *dim = 1);
            (shape, channels)
        }
        None => (Shape::default(), ty.quantization.as_slice()),
    };
    let companion = |suffix: &str, element, encode: fn(&Quantization) -> [u8; 4]| Plain {
        name: format!("{name}.{suffix}"),
        ty: TensorType::new(element, shape),
        data: mappings.iter().flat_map(encode).collect(),
    };
    let (element, data) = row_major(tensor);
    let mut tensors = vec![Plain { name: name.clone(), ty: TensorType::new(element, ty.shape), data }];
    if !mappings.is_empty() {
        tensors.push(companion("scale", ElementType::F32, |mapping| mapping.scale.to_bytes()));
        tensors.push(companion("zero_point", ElementType::I32, |mapping| mapping.zero_point.to_bytes()));
    }
    tensors
}

/// The caller has checked all the data, once.
fn row_major(tensor: Tensor<'_>) -> (ElementType, Cow<'_, [u8]>) {
    let (element, stored) = (tensor.element(), tensor.blob().map_or(&[][..], |blob| blob.bytes_skipping_checksum()));
    let (positions, size) = (tensor.packing().positions(&tensor.shape()), element.size() as usize);
    if element == ElementType::I4 {
        (ElementType::I8, positions.filter_map(|at| element.integer_at(stored, at)).map(|value| value as u8).collect())
    } else if tensor.packing() == Packing::PLAIN {
        (element, stored.into())
    } else {
        (element, positions.flat_map(|at| &stored[at * size..][..size]).copied().collect())
    }
}
