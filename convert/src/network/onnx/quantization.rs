//! ONNX's `QuantizeLinear` and `DequantizeLinear`, as written. A later pass makes integer nodes of what lies between.

use cbm_writer::format::op::{BinaryFn, Rounding, UnaryFn};
use cbm_writer::format::{ElementType, Quantization};

use super::node::Node;
use super::tensors::element_type;
use crate::network::ir::Id;
use crate::network::problem::Result;
use crate::network::quant::flipped;

/// The one mapping of an 8-bit tensor, if its parameters are constant scalars.
fn mapping(n: &mut Node<'_, '_>, element: ElementType) -> Result<Option<Quantization>> {
    let (scale, zero_point) = (n.input(1)?, n.optional(2)?);
    let numbers = n.scalar(scale).zip(zero_point.map_or(Some(0.0), |zero_point| n.scalar(zero_point)));
    let mapping = numbers.map(|(scale, zero_point)| Quantization::new(scale as f32, zero_point as i32));
    Ok(mapping.filter(|mapping| matches!(element, ElementType::I8 | ElementType::U8) && mapping.suits(element)))
}

/// A scale or zero point, shaped to broadcast with `x`.
fn spread(n: &mut Node<'_, '_>, parameter: Id, x: Id) -> Result<Id> {
    if n.len(parameter) == 1 {
        return n.reshape(parameter, &[]);
    }
    let (axis, block) = (n.axis(x, 1)?, n.int("block_size", 0)?);
    let len = n.shape(x)[axis];
    if block > 0 {
        require!(n.rank(parameter) == n.rank(x), "its blocks do not suit {}", n.ty(x));
        return n.resize_nearest(parameter, axis, len, |index| i64::from(index) / block);
    }
    let dims: Vec<u32> = (0..n.rank(x)).map(|other| if other == axis { len } else { 1 }).collect();
    n.reshape(parameter, &dims)
}

fn parameters(n: &mut Node<'_, '_>, x: Id) -> Result<(Id, Option<Id>)> {
    let (scales, zero_points) = (n.input(1)?, n.optional(2)?);
    Ok((spread(n, scales, x)?, zero_points.map(|zero_points| spread(n, zero_points, x)).transpose()?))
}

pub(super) fn quantize_linear(n: &mut Node<'_, '_>) -> Result<Id> {
    let x = n.input(0)?;
    let to = match (n.optional(2)?, n.int("output_dtype", 0)?) {
        (Some(zero_point), _) => n.element(zero_point),
        (None, 0) => ElementType::U8,
        (None, code) => element_type(code)?,
    };
    let x = n.cast(x, ElementType::F32)?;
    if let Some(mapping) = mapping(n, to)? {
        let signed = n.quantize(
            x,
            if to == ElementType::U8 { flipped(mapping, ElementType::I8) } else { mapping },
            Rounding::TO_EVEN,
        )?;
        return n.with_signedness(signed, to);
    }

    let Some((lowest, highest)) = to.zero_point_range().filter(|_| to.size() <= 2) else {
        refuse!("it cannot give {to}")
    };
    let (scales, zero_points) = parameters(n, x)?;
    let steps = n.binary(BinaryFn::DIV, x, scales)?;
    let mut stored = n.unary(UnaryFn::ROUND, steps)?;
    if let Some(zero_points) = zero_points {
        let zero_points = n.cast(zero_points, ElementType::F32)?;
        stored = n.binary(BinaryFn::ADD, stored, zero_points)?;
    }
    let clipped = n.clip(stored, lowest.into(), highest.into())?;
    n.cast(clipped, to)
}

pub(super) fn dequantize_linear(n: &mut Node<'_, '_>) -> Result<Id> {
    let [x, scales] = n.first()?;
    let element = n.element(x);
    require!(element.is_integer(), "its input is {element}");
    require!(
        n.optional_int("output_dtype")?.is_none_or(|code| matches!(code, 0 | 1 | 10 | 11 | 16)),
        "its output is no float"
    );
    let real = match mapping(n, element)? {
        Some(mapping) => {
            let tagged = n.cast_quantized(x, element, Some(mapping))?;
            let signed = n.with_signedness(tagged, ElementType::I8)?;
            n.dequantize(signed)?
        }
        None => {
            let (scales, zero_points) = parameters(n, x)?;
            n.dequantize_by(x, scales, zero_points)?
        }
    };
    if let Some(scales) = n.elements::<f32>(scales).filter(|_| n.is_constant(real)).map(Vec::from_iter) {
        n.set_scales(real, &scales);
    }
    Ok(real)
}
