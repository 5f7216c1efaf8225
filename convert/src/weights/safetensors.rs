//! safetensors files.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use bytes::Bytes;
use cbm_runtime::format::{ElementType, TensorType};
use safetensors::tensor::TensorInfo;
use safetensors::{Dtype, SafeTensorError, SafeTensors};
use serde::Serializer;
use serde::ser::SerializeMap;

use super::Weights;
use super::export::Plain;
use crate::array::shape_of;
use crate::{Array, Error};

const TYPES: [(ElementType, Dtype); 13] = [
    (ElementType::F16, Dtype::F16),
    (ElementType::BF16, Dtype::BF16),
    (ElementType::F32, Dtype::F32),
    (ElementType::F64, Dtype::F64),
    (ElementType::I8, Dtype::I8),
    (ElementType::I16, Dtype::I16),
    (ElementType::I32, Dtype::I32),
    (ElementType::I64, Dtype::I64),
    (ElementType::U8, Dtype::U8),
    (ElementType::U16, Dtype::U16),
    (ElementType::U32, Dtype::U32),
    (ElementType::U64, Dtype::U64),
    (ElementType::BOOL, Dtype::BOOL),
];

pub(super) const METADATA_KEY: &str = "__metadata__";

impl Weights {
    pub(crate) fn from_safetensors(file: Bytes) -> Result<Self, Error> {
        let (header_len, header) = SafeTensors::read_metadata(&file).map_err(damaged)?;
        let data = file.slice(size_of::<u64>() + header_len..);
        let mut infos: Vec<_> = header.tensors().into_iter().collect();
        // Empty tensors can share an offset, and the order must not depend on a hash.
        infos.sort_by(|(a_name, a), (b_name, b)| (a.data_offsets, a_name).cmp(&(b.data_offsets, b_name)));
        let read = |(name, info): (String, &TensorInfo)| match type_of(info) {
            Ok(ty) => Ok((name, Array { ty, data: data.slice(info.data_offsets.0..info.data_offsets.1) })),
            Err(error) => Err(error.within(format_args!("`{name}`"))),
        };
        Ok(Self {
            tensors: infos.into_iter().map(read).collect::<Result<_, _>>()?,
            metadata: header.metadata().clone().into_iter().flatten().collect(),
        })
    }
}

fn type_of(info: &TensorInfo) -> Result<TensorType, Error> {
    let &(element, _) = TYPES.iter().find(|(_, dtype)| *dtype == info.dtype).ok_or_else(|| {
        Error::Invalid(format!("CBM has no {} elements; save the tensor as float16 or float32", info.dtype))
    })?;
    Ok(TensorType::new(element, shape_of(info.shape.iter().map(|&dim| dim as u64))?))
}

fn damaged(cause: SafeTensorError) -> Error {
    let cause = match cause {
        SafeTensorError::InvalidHeaderLength | SafeTensorError::MetadataIncompleteBuffer => {
            "is cut short, or longer than its header says".into()
        }
        cause => format!("is damaged ({cause})"),
    };
    Error::Invalid(format!("the safetensors file {cause}; download or save it again"))
}

/// The crate's own writer holds the file in memory or picks its own path, and orders metadata by a hash.
pub(super) fn write(mut out: impl Write, tensors: &[Plain<'_>], metadata: &BTreeMap<&str, &str>) -> io::Result<()> {
    let mut tensors: Vec<_> = tensors.iter().collect();
    // The format has no padding, so only this order aligns every tensor.
    tensors.sort_by_key(|tensor| Reverse(tensor.ty.element.size()));

    let mut json = serde_json::Serializer::new(Vec::new());
    let mut entries = json.serialize_map(None)?;
    if !metadata.is_empty() {
        entries.serialize_entry(METADATA_KEY, metadata)?;
    }
    let mut end = 0;
    for Plain { name, ty, data } in &tensors {
        let known = TYPES.iter().find(|(element, _)| *element == ty.element);
        let &(_, dtype) = known.ok_or_else(|| io::Error::other(format!("safetensors has no {} type", ty.element)))?;
        let shape = ty.shape.iter().map(|&dim| dim as usize).collect();
        entries.serialize_entry(name, &TensorInfo { dtype, shape, data_offsets: (end, end + data.len()) })?;
        end += data.len();
    }
    entries.end()?;

    let mut header = json.into_inner();
    header.resize(header.len().next_multiple_of(8), b' ');
    out.write_all(&(header.len() as u64).to_le_bytes())?;
    out.write_all(&header)?;
    tensors.iter().try_for_each(|tensor| out.write_all(&tensor.data))
}
