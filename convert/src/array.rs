//! A tensor that a user brings, and how it becomes a graph's input.

use bytes::Bytes;
use cbm_runtime::format::limits::MAX_RANK;
use cbm_runtime::format::op::{Cast, Op, Quantize, Rounding};
use cbm_runtime::format::{ElementType, Shape, TensorType};

use crate::Error;

/// A tensor outside any model.
#[derive(Clone, Debug)]
pub struct Array {
    /// Its type.
    pub ty: TensorType,
    /// Its elements, little-endian and row-major.
    pub data: Bytes,
}

impl Array {
    /// Each stored value, as the nearest `f64`.
    pub fn numbers(&self) -> impl Iterator<Item = f64> + Clone + '_ {
        (0..self.ty.shape.elements() as usize).map_while(|index| self.ty.element.number_at(&self.data, index))
    }

    /// Each value, dequantised if the array is quantised.
    pub fn reals(&self) -> impl Iterator<Item = f64> + Clone + '_ {
        self.numbers().map(|stored| self.ty.quantization.map_or(stored, |mapping| mapping.real(stored as i32).into()))
    }

    /// The array's bytes as a graph input of type `ty`.
    ///
    /// The shapes must agree but for axes of size 1. For a quantised input, floats are real values and are quantised,
    /// while integers are stored values. Any other conversion must keep each value, up to the rounding of floats.
    pub fn fit(&self, ty: &TensorType) -> Result<Vec<u8>, Error> {
        self.check_shape(ty)?;
        if self.ty.quantization.is_some() && !self.ty.same_elements(ty) {
            return self.apply(Op::Dequantize, TensorType::new(ElementType::F32, self.ty.shape))?.fit(ty);
        }
        let is_quantized = ty.quantization.is_some();
        let fitted = if self.ty.element == ty.element {
            self.clone()
        } else if is_quantized && self.ty.element.is_float() {
            self.require(ty, |value| !value.is_nan(), "remove it from the data")?;
            let quantize = Op::Quantize(Quantize { to: ty.element, rounding: Rounding::TO_EVEN });
            self.cast(ElementType::F32)?.apply(quantize, ty.with_shape(self.ty.shape))?
        } else if is_quantized && self.ty.element.size() == 1 {
            return Err(Error::Invalid(format!(
                "the array is {}, but the input is quantised {}, so its values could be real or stored ones; save real \
                 values as float32, or stored values as {}",
                self.ty, ty.element, ty.element
            )));
        } else {
            let cast = self.cast(ty.element)?;
            let mut results = cast.numbers();
            let is_kept = |value: f64| match results.next() {
                Some(result) if ty.element.is_float() => result.is_finite() == value.is_finite(),
                result => result == Some(value),
            };
            let remedy = if is_quantized { "save real values as float32" } else { "round or scale the data first" };
            self.require(ty, is_kept, remedy)?;
            cast.clone()
        };
        Ok(fitted.data.into())
    }

    /// Checks that the shape is that of `ty`, but for axes of size 1.
    pub(crate) fn check_shape(&self, ty: &TensorType) -> Result<(), Error> {
        let squeezed = |shape: &Shape| shape.iter().copied().filter(|&dim| dim != 1).collect::<Vec<_>>();
        let (mut given, mut needed) = (squeezed(&self.ty.shape), squeezed(&ty.shape));
        if given == needed {
            return Ok(());
        }
        let is_batch = given.get(1..) == Some(&needed);
        given.sort_unstable();
        needed.sort_unstable();
        let remedy = if is_batch {
            "give one sample at a time, as in array[0]"
        } else if given == needed {
            "its axes are in another order, so reorder them with numpy.transpose"
        } else if self.ty.shape.elements() == ty.shape.elements() {
            "if its elements are in the model's order, use numpy.reshape"
        } else {
            "save an array of the model's shape"
        };
        Err(Error::Invalid(format!(
            "the array's shape is {}, but the model's is {}; {remedy}",
            self.ty.shape, ty.shape
        )))
    }

    fn require(&self, ty: &TensorType, mut suits: impl FnMut(f64) -> bool, remedy: &str) -> Result<(), Error> {
        match self.numbers().enumerate().find(|&(_, value)| !suits(value)) {
            Some((index, value)) => Err(Error::Invalid(format!(
                "element {index} is {value:?}, which the {} input cannot hold; {remedy}",
                ty.element
            ))),
            None => Ok(()),
        }
    }

    fn cast(&self, to: ElementType) -> Result<Self, Error> {
        self.apply(Op::Cast(Cast { to }), TensorType::new(to, self.ty.shape))
    }

    /// The result of an operator with one input.
    pub(crate) fn apply(&self, op: Op<'_>, ty: TensorType) -> Result<Self, Error> {
        let refusal = || {
            Error::Invalid(format!(
                "the {} array cannot be turned into {ty} here; do it in NumPy, with numpy.ascontiguousarray or astype",
                self.ty
            ))
        };
        ty.check_size().map_err(|_| refusal())?;
        let mut data = vec![0; ty.bytes() as usize];
        cbm_runtime::evaluate(op, &[(self.ty, &self.data)], (ty, &mut data)).map_err(|_| refusal())?;
        Ok(Self { ty, data: data.into() })
    }
}

/// The shape with these sizes, if the format can hold it.
pub(crate) fn shape_of(dims: impl Iterator<Item = u64>) -> Result<Shape, Error> {
    let dims: Option<Vec<u32>> = dims.map(|dim| dim.try_into().ok()).collect();
    dims.and_then(|dims| Shape::new(dims).ok()).ok_or_else(|| {
        Error::Invalid(format!("a tensor has at most {MAX_RANK} axes, each of under 2^32 elements; reshape this one"))
    })
}
