//! The header of a `.npy` file.

use std::collections::HashMap;

use cbm_runtime::format::{ElementType, TensorType};
use npyz::{DType, Endianness, NpyHeader, Order};

use crate::Error;
use crate::array::shape_of;

pub(crate) const MAGIC: &[u8] = b"\x93NUMPY";

/// NumPy's own limit on the header's text.
const MAX_TEXT_BYTES: usize = 10_000;

const TYPE_CODES: [(ElementType, &str); 12] = [
    (ElementType::F16, "f2"),
    (ElementType::F32, "f4"),
    (ElementType::F64, "f8"),
    (ElementType::I8, "i1"),
    (ElementType::I16, "i2"),
    (ElementType::I32, "i4"),
    (ElementType::I64, "i8"),
    (ElementType::U8, "u1"),
    (ElementType::U16, "u2"),
    (ElementType::U32, "u4"),
    (ElementType::U64, "u8"),
    (ElementType::BOOL, "b1"),
];

pub(super) fn type_code(element: ElementType) -> Option<&'static str> {
    TYPE_CODES.iter().find(|(known, _)| *known == element).map(|&(_, code)| code)
}

/// The headers parsed so far. Parsing one costs more than all else about a small array, and an archive repeats them.
#[derive(Default)]
pub(crate) struct Headers(HashMap<Vec<u8>, Header>);

impl Headers {
    pub(crate) fn of(&mut self, file: &[u8]) -> Result<Header, Error> {
        let bytes = &file[..checked_len(file)?];
        if !self.0.contains_key(bytes) {
            self.0.insert(bytes.into(), Header::parse(bytes)?);
        }
        Ok(self.0[bytes])
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Header {
    pub(crate) ty: TensorType,
    /// Where the data starts.
    pub(crate) len: usize,
    pub(crate) is_big_endian: bool,
    pub(crate) is_column_major: bool,
}

impl Header {
    /// The most bytes that a header takes.
    pub(crate) const MAX_LEN: u64 = 12 + MAX_TEXT_BYTES as u64;

    fn parse(bytes: &[u8]) -> Result<Self, Error> {
        let header = NpyHeader::from_reader(bytes).map_err(|_| damaged())?;
        let DType::Plain(dtype) = header.dtype() else { return Err(not_numbers("records")) };
        let code = format!("{}{}", dtype.type_char(), dtype.size_field());
        let &(element, _) = TYPE_CODES
            .iter()
            .find(|(_, known)| *known == code)
            .ok_or_else(|| not_numbers(&format!("elements of type `{dtype}`")))?;
        Ok(Self {
            ty: TensorType::new(element, shape_of(header.shape().iter().copied())?),
            len: bytes.len(),
            is_big_endian: dtype.endianness() == Endianness::Big,
            is_column_major: header.order() == Order::Fortran,
        })
    }
}

/// The header's length. npyz allocates, recurses and multiplies as the header says, so this bounds all three first.
fn checked_len(file: &[u8]) -> Result<usize, Error> {
    let (start, text_len) = match *file.strip_prefix(MAGIC).ok_or_else(|| not_npy(file))? {
        [1, _, a, b, ..] => (10, u16::from_le_bytes([a, b]).into()),
        [2 | 3, _, a, b, c, d, ..] => (12, u32::from_le_bytes([a, b, c, d]) as usize),
        _ => return Err(damaged()),
    };
    let text = file[start..].get(..text_len).filter(|text| text.len() <= MAX_TEXT_BYTES).ok_or_else(damaged)?;
    if text.contains(&b'[') {
        return Err(not_numbers("records"));
    }
    let text = str::from_utf8(text).map_err(|_| damaged())?;
    let (dims, _) = text.split_once('(').and_then(|(_, rest)| rest.split_once(')')).ok_or_else(damaged)?;
    let mut dims = dims.split(',').map(str::trim).filter(|dim| !dim.is_empty());
    let elements = dims.try_fold(1u64, |product, dim| product.checked_mul(dim.parse::<u64>().ok()?.max(1)));
    if elements.is_none() || text.matches(['{', '(']).count() != 2 {
        return Err(damaged());
    }
    Ok(start + text_len)
}

fn not_npy(file: &[u8]) -> Error {
    Error::Invalid(match file {
        [] => "the file is empty; write an array to it with numpy.save".into(),
        [b'P', b'K', ..] => "this is a .npz or zip archive, not one array; write the array with numpy.save".into(),
        _ => "this is not a .npy file; write the array with numpy.save".into(),
    })
}

fn damaged() -> Error {
    Error::Invalid("the .npy header is damaged or cut short; write the array again with numpy.save".into())
}

fn not_numbers(what: &str) -> Error {
    Error::Invalid(format!(
        "the array holds {what}, not real numbers; convert it first, as in array.astype(\"float32\")"
    ))
}
