//! Tensors: their types, and the data of those that are constants.

use core::fmt;

use cbm_format::wire::{TensorHead, U32};
use cbm_format::{Element, ElementType, ErrorKind, Packing, Quantization, Shape, TensorType};
use zerocopy::FromBytes;

use crate::error::{Checked, Fault};
use crate::table::Fields;
use crate::{Blob, Error, Texts};

/// A tensor's number in its file. Constants come first, then each graph's activations in the order of writing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TensorId(pub u32);

impl fmt::Display for TensorId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{}", self.0)
    }
}

/// A row of the `tensors` record, split into its parts.
#[derive(Clone, Copy)]
pub(crate) struct TensorRow<'a> {
    pub(crate) head: &'a TensorHead,
    pub(crate) dims: &'a [U32],
    pub(crate) quantization: &'a [Quantization],
}

impl<'a> TensorRow<'a> {
    #[inline]
    pub(crate) fn parse(row: &'a [u8]) -> Checked<Self> {
        let mut fields = Fields(row);
        let head: &TensorHead = fields.one()?;
        Ok(Self { head, dims: fields.many(head.rank.into())?, quantization: fields.rest()? })
    }

    #[inline]
    pub(crate) fn ty(&self) -> TensorType {
        let mut ty = TensorType::default();
        self.load(&mut ty);
        ty
    }

    #[inline(always)]
    pub(crate) fn load(&self, ty: &mut TensorType) {
        ty.element = self.head.element;
        ty.quantization = if let [one] = self.quantization { Some(*one) } else { None };
        // The validator checks the rank first, so this cannot fail.
        let _ = ty.shape.assign(self.dims);
    }
}

/// A tensor of a validated model: a *constant*, whose data is in the file, or an *activation*, which a graph
/// keeps in its arena.
#[derive(Clone, Copy)]
pub struct Tensor<'a> {
    pub(crate) id: TensorId,
    pub(crate) row: TensorRow<'a>,
    /// Every tensor's, since few callers want this one's.
    pub(crate) names: Texts<'a>,
    pub(crate) blob: Option<Blob<'a>>,
    pub(crate) file: &'a [u8],
}

impl<'a> Tensor<'a> {
    /// Its number.
    pub fn id(&self) -> TensorId {
        self.id
    }

    /// Its name, which no other tensor in the file has.
    pub fn name(&self) -> Option<&'a str> {
        self.names.get(self.id.0).filter(|name| !name.is_empty())
    }

    /// Its element type, shape and per-tensor quantisation.
    pub fn ty(&self) -> TensorType {
        self.row.ty()
    }

    /// The type of its elements.
    pub fn element(&self) -> ElementType {
        self.row.head.element
    }

    /// The size of each axis.
    pub fn shape(&self) -> Shape {
        self.ty().shape
    }

    /// If it is quantised per channel: the channel axis, and each channel's mapping.
    pub fn channel_quantization(&self) -> Option<(u8, &'a [Quantization])> {
        (self.row.quantization.len() > 1).then_some((self.row.head.channel_axis, self.row.quantization))
    }

    /// The order in which its elements are stored.
    pub fn packing(&self) -> Packing {
        self.row.head.packing
    }

    /// Its data, if it is a constant.
    pub fn blob(&self) -> Option<Blob<'a>> {
        self.blob
    }

    /// The stored bytes, once they have matched their checksum.
    pub fn bytes(&self) -> Result<&'a [u8], Error> {
        self.blob.ok_or(self.error(ErrorKind::NotConstant))?.bytes()
    }

    /// The checked elements, in place. A big-endian host can view only bytes this way: see [`values`](Self::values).
    pub fn as_slice<T: Element>(&self) -> Result<&'a [T], Error> {
        if self.element() != T::TYPE || self.packing() != Packing::PLAIN {
            return Err(self.error(ErrorKind::WrongElementType));
        }
        if cfg!(target_endian = "big") && size_of::<T>() > 1 {
            return Err(self.error(ErrorKind::BigEndianHost));
        }
        <[T]>::ref_from_bytes(self.bytes()?).map_err(|_| self.error(ErrorKind::Misaligned))
    }

    /// The checked elements in row-major order, whatever the packing and the host.
    pub fn values<T: Element>(&self) -> Result<impl Iterator<Item = T> + use<'a, T>, Error> {
        if self.element() != T::TYPE {
            return Err(self.error(ErrorKind::WrongElementType));
        }
        let bytes = self.bytes()?;
        Ok(self.packing().positions(&self.shape()).map_while(move |position| T::at(bytes, position)))
    }

    /// Like [`values`](Self::values), for any element type: each stored value as the nearest `f64`.
    pub fn numbers(&self) -> Result<impl Iterator<Item = f64> + use<'a>, Error> {
        let (element, bytes) = (self.element(), self.bytes()?);
        Ok(self.packing().positions(&self.shape()).map_while(move |position| element.number_at(bytes, position)))
    }

    fn error(&self, kind: ErrorKind) -> Error {
        Fault::new(kind, self.row.head).locate(self.file)
    }
}

impl fmt::Debug for Tensor<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tensor").field("id", &self.id).field("name", &self.name()).field("ty", &self.ty()).finish()
    }
}
