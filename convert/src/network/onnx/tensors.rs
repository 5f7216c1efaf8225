//! ONNX's element types and constants.
//!
//! Inside the graph all floats are `f32`, whatever width the source gives them.

use bytes::Bytes;
use cbm_writer::format::{ElementType, TensorType};

use super::proto::Tensor;
use super::side_files::SideFiles;
use crate::network::ir::{Graph, Id, sizes};
use crate::network::problem::Result;

const UINT4: i32 = 21;
const INT4: i32 = 22;

pub(super) fn element_type(code: i64) -> Result<ElementType> {
    Ok(match code {
        1 => ElementType::F32,
        2 => ElementType::U8,
        3 => ElementType::I8,
        4 => ElementType::U16,
        5 => ElementType::I16,
        6 => ElementType::I32,
        7 => ElementType::I64,
        9 => ElementType::BOOL,
        10 => ElementType::F16,
        11 => ElementType::F64,
        12 => ElementType::U32,
        13 => ElementType::U64,
        16 => ElementType::BF16,
        8 => refuse!("string tensors are not supported"),
        14 | 15 => refuse!("complex tensors are not supported"),
        17..=20 | 23 | 24 => refuse!("floats of 8 bits or fewer are not supported"),
        21 | 22 => refuse!("4-bit integers are supported only as the weights of DequantizeLinear"),
        _ => refuse!("tensors of type {code} are not supported"),
    })
}

/// `x` as the graph works on it.
pub(super) fn working(graph: &mut Graph, x: Id) -> Result<Id> {
    if graph.element(x).is_float() { graph.cast(x, ElementType::F32) } else { Ok(x) }
}

/// Whether [`constant`] widens the tensor to bytes.
pub(super) fn is_four_bit(tensor: &Tensor) -> bool {
    matches!(tensor.data_type, UINT4 | INT4)
}

/// A constant of the tensor's own type; 4-bit integers become `i8`.
pub(super) fn constant(graph: &mut Graph, tensor: &Tensor, side_files: &mut SideFiles<'_>) -> Result<Id> {
    let element = if is_four_bit(tensor) { ElementType::I4 } else { element_type(tensor.data_type.into())? };
    let ty = TensorType::new(element, sizes(&tensor.dims)?);
    let data = match tensor.data_location {
        1 => side_files.read(graph, &tensor.external_data, ty.bytes())?,
        _ if tensor.raw_data.is_empty() => listed_data(tensor, element.size().max(1) as usize),
        _ => tensor.raw_data.clone(),
    };
    if element != ElementType::I4 || ty.bytes() != data.len() as u64 {
        return graph.constant(ty, data);
    }
    let mask = if tensor.data_type == UINT4 { 0xF } else { -1 };
    graph.collect(ty.shape, (0..).map_while(|index| element.integer_at(&data, index)).map(|value| (value & mask) as i8))
}

/// Data that is given as a list of numbers. Narrow types, `f16` among them, lie in the low bits of wider integers.
fn listed_data(tensor: &Tensor, size: usize) -> Bytes {
    let floats = tensor.float_data.iter().map(|value| value.to_bits().into());
    let doubles = tensor.double_data.iter().map(|value| value.to_bits());
    let narrow = tensor.int32_data.iter().map(|&value| value as u64);
    let wide = tensor.int64_data.iter().map(|&value| value as u64).chain(tensor.uint64_data.iter().copied());
    let bits = floats.chain(doubles).chain(narrow).chain(wide);
    bits.flat_map(|bits: u64| bits.to_le_bytes().into_iter().take(size)).collect()
}
