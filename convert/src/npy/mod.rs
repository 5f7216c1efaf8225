//! NumPy's `.npy` files: inputs, outputs and weights.

mod header;

use std::io::{self, Write};
use std::path::Path;

use bytes::Bytes;
use cbm_runtime::format::op::Op;
use cbm_runtime::format::{ElementType, Shape, TensorType};
use npyz::{DType, WriteOptions, WriterBuilder};

pub(crate) use self::header::{Header, Headers, MAGIC};
use crate::{Array, Error};

/// Reads the file as a graph input of type `ty`, by the rules of [`Array::fit`].
pub fn read_input(path: &Path, ty: &TensorType) -> Result<Vec<u8>, Error> {
    read(path)?.fit(ty).map_err(|error| error.in_file(path))
}

/// Reads the file as it is, but for making it little-endian and row-major.
pub fn read(path: &Path) -> Result<Array, Error> {
    parse(crate::files::map(path)?).map_err(|error| error.in_file(path))
}

/// Like [`read`], for a file in memory. Data that needs no reordering is not copied.
pub fn parse(file: Bytes) -> Result<Array, Error> {
    parse_with(&mut Headers::default(), file)
}

pub(crate) fn parse_with(headers: &mut Headers, file: Bytes) -> Result<Array, Error> {
    let Header { ty, len, is_big_endian, is_column_major } = headers.of(&file)?;
    let (mut data, needed) = (file.slice(len..), ty.bytes());
    if (data.len() as u64) < needed {
        return Err(Error::Invalid(format!(
            "the array is cut short: {ty} takes {needed} bytes, but {} follow the header; save or copy it again",
            data.len()
        )));
    } else if data.len() as u64 > needed {
        return Err(Error::Invalid(format!(
            "{} more bytes follow the {ty} array; save one array to each .npy file",
            data.len() as u64 - needed
        )));
    }
    if is_big_endian {
        let mut swapped = data.to_vec();
        swapped.chunks_exact_mut(ty.element.size() as usize).for_each(<[u8]>::reverse);
        data = swapped.into();
    }
    if is_column_major && !data.is_empty() {
        let mut stored = ty;
        stored.shape.reverse();
        let order: Vec<u8> = (0..ty.shape.rank() as u8).rev().collect();
        return Array { ty: stored, data }.apply(Op::Transpose(&order), ty);
    }
    Ok(Array { ty, data })
}

/// Writes little-endian, row-major `bytes` as a `.npy` file. Quantised values are written as they are stored.
pub fn write(mut out: impl Write, ty: &TensorType, bytes: &[u8]) -> io::Result<()> {
    write_header(&mut out, ty.element, &ty.shape)?;
    out.write_all(bytes)
}

fn write_header(out: impl Write, element: ElementType, shape: &Shape) -> io::Result<()> {
    let code = header::type_code(element).ok_or_else(|| {
        io::Error::new(io::ErrorKind::InvalidInput, format!("NumPy has no type for {element} elements"))
    })?;
    let byte_order = if element.size() == 1 { '|' } else { '<' };
    let dtype = DType::new_scalar(format!("{byte_order}{code}").parse().map_err(io::Error::other)?);
    let shape: Vec<u64> = shape.iter().copied().map(u64::from).collect();
    WriteOptions::new_header_only().dtype(dtype).shape(&shape).writer(out).write_header_only().map(drop)
}
