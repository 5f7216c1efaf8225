//! ONNX's quantisation operators, as written. A later pass makes integer nodes of what lies between them.

use cbm_writer::format::op::{BinaryFn, Rounding, UnaryFn};
use cbm_writer::format::{ElementType, Quantization};

use super::node::Node;
use super::tensors::element_type;
use crate::network::ir::{Id, Operands, axis_index};
use crate::network::problem::Result;
use crate::network::quant::flipped;

/// How integers stand for real numbers: one scale and zero point, or one for each index or block of `axis`.
#[derive(Clone, Copy)]
pub(super) struct Mapping {
    pub(super) scales: Id,
    pub(super) zero_points: Option<Id>,
    pub(super) axis: i64,
    block: i64,
}

impl Mapping {
    /// The scales in input `position`, and the zero points in the next.
    pub(super) fn at(n: &mut Node<'_, '_>, position: usize, axis: i64) -> Result<Self> {
        Ok(Self {
            scales: n.input(position)?,
            zero_points: n.optional(position + 1)?,
            axis,
            block: n.int("block_size", 0)?,
        })
    }

    /// The one mapping of an 8-bit tensor, if the parameters are constant scalars.
    fn single(&self, n: &Node<'_, '_>, element: ElementType) -> Option<Quantization> {
        let zero_point = self.zero_points.map_or(Some(0.0), |zero_point| n.scalar(zero_point))?;
        let mapping = Quantization::new(n.scalar(self.scales)? as f32, zero_point as i32);
        (matches!(element, ElementType::I8 | ElementType::U8) && mapping.suits(element)).then_some(mapping)
    }

    /// The scales and zero points, shaped to broadcast with `x`.
    fn spread(&self, n: &mut Node<'_, '_>, x: Id) -> Result<(Id, Option<Id>)> {
        let mut spread = |parameter: Id| {
            if n.len(parameter) == 1 {
                return n.reshape(parameter, &[]);
            }
            let axis = axis_index(self.axis, n.rank(x))?;
            let len = n.shape(x)[axis];
            if self.block > 0 {
                require!(n.rank(parameter) == n.rank(x), "its blocks do not suit {}", n.ty(x));
                return n.resize_nearest(parameter, axis, len, |index| i64::from(index) / self.block);
            }
            let dims: Vec<u32> = (0..n.rank(x)).map(|other| if other == axis { len } else { 1 }).collect();
            n.reshape(parameter, &dims)
        };
        Ok((spread(self.scales)?, self.zero_points.map(spread).transpose()?))
    }

    /// The result has the type of the zero points, or `default` if there are none.
    pub(super) fn quantize(&self, n: &mut Node<'_, '_>, x: Id, default: ElementType) -> Result<Id> {
        let (x, to) =
            (n.cast(x, ElementType::F32)?, self.zero_points.map_or(default, |zero_points| n.element(zero_points)));
        if let Some(mapping) = self.single(n, to) {
            let signed = if to == ElementType::U8 { flipped(mapping, ElementType::I8) } else { mapping };
            let (signed, name) = (n.quantize(x, signed, Rounding::TO_EVEN)?, n.name(x).clone());
            // Once the float is gone, its integers carry its name, by which `cbm compare` pairs layers.
            n.suggest_name(signed, name);
            return n.with_signedness(signed, to);
        }

        let Some((lowest, highest)) = to.zero_point_range().filter(|_| to.size() <= 2) else {
            refuse!("it cannot give {to}")
        };
        let (scales, zero_points) = self.spread(n, x)?;
        let steps = n.binary(BinaryFn::DIV, x, scales)?;
        let mut stored = n.unary(UnaryFn::ROUND, steps)?;
        if let Some(zero_points) = zero_points {
            let zero_points = n.cast(zero_points, ElementType::F32)?;
            stored = n.binary(BinaryFn::ADD, stored, zero_points)?;
        }
        let clipped = n.clip(stored, lowest.into(), highest.into())?;
        n.cast(clipped, to)
    }

    pub(super) fn dequantize(&self, n: &mut Node<'_, '_>, x: Id) -> Result<Id> {
        let element = n.element(x);
        require!(element.is_integer(), "{element} stands where integers must");
        let real = match self.single(n, element) {
            Some(mapping) => {
                let tagged = n.cast_quantized(x, element, Some(mapping))?;
                let signed = n.with_signedness(tagged, ElementType::I8)?;
                n.dequantize(signed)?
            }
            None => {
                let (scales, zero_points) = self.spread(n, x)?;
                n.dequantize_by(x, scales, zero_points)?
            }
        };
        if let Some(scales) = n.elements::<f32>(self.scales).filter(|_| n.is_constant(real)).map(Vec::from_iter) {
            n.set_scales(real, &scales);
        }
        Ok(real)
    }
}

pub(super) fn quantize_linear(n: &mut Node<'_, '_>) -> Result<Id> {
    let (x, axis, code) = (n.input(0)?, n.int("axis", 1)?, n.int("output_dtype", 0)?);
    Mapping::at(n, 1, axis)?.quantize(n, x, if code == 0 { ElementType::U8 } else { element_type(code)? })
}

pub(super) fn dequantize_linear(n: &mut Node<'_, '_>) -> Result<Id> {
    let (x, axis, code) = (n.input(0)?, n.int("axis", 1)?, n.int("output_dtype", 0)?);
    require!(code == 0 || element_type(code)?.is_float(), "its output_dtype is not a float");
    Mapping::at(n, 1, axis)?.dequantize(n, x)
}
