//! A tensor with its data.

use std::borrow::Cow;

use cbm_format::{Element, ElementType, ErrorKind, Packing, Quantization, Shape, TensorType};
use zerocopy::IntoBytes;

use crate::Error;

/// A tensor whose data goes into the file. It borrows the data where it can.
#[derive(Clone, Debug)]
pub struct Constant<'a> {
    pub(crate) ty: TensorType,
    pub(crate) per_channel: Option<(u8, Vec<Quantization>)>,
    pub(crate) packing: Packing,
    pub(crate) data: Cow<'a, [u8]>,
}

impl<'a> Constant<'a> {
    /// A constant with these elements, in row-major order.
    pub fn new<T: Element>(shape: impl Into<Shape>, elements: &'a [T]) -> Self {
        if cfg!(target_endian = "little") {
            Self::from_bytes(TensorType::new(T::TYPE, shape), elements.as_bytes())
        } else {
            Self::collect(shape, elements.iter().copied())
        }
    }

    /// Like [`new`](Self::new), but it owns its data.
    pub fn collect<T: Element>(shape: impl Into<Shape>, elements: impl IntoIterator<Item = T>) -> Self {
        let encoded: Vec<T::Bytes> = elements.into_iter().map(T::to_le).collect();
        Self::from_bytes(TensorType::new(T::TYPE, shape), encoded.as_bytes().to_vec())
    }

    /// A constant of any type, from little-endian bytes in row-major order.
    pub fn from_bytes(ty: TensorType, bytes: impl Into<Cow<'a, [u8]>>) -> Self {
        Self { ty, per_channel: None, packing: Packing::PLAIN, data: bytes.into() }
    }

    /// Gives all elements one scale and zero point.
    pub fn quantized(self, scale: f32, zero_point: i32) -> Self {
        Self { ty: self.ty.quantized(scale, zero_point), per_channel: None, ..self }
    }

    /// Gives each index of `axis` its own scale and zero point.
    pub fn quantized_per_channel(mut self, axis: u8, channels: impl IntoIterator<Item = Quantization>) -> Self {
        let channels: Vec<_> = channels.into_iter().collect();
        (self.ty.quantization, self.per_channel) = match channels[..] {
            [only] if self.ty.shape.get(usize::from(axis)) == Some(&1) => (Some(only), None),
            _ => (None, Some((axis, channels))),
        };
        self
    }

    /// Rearranges the elements into another storage order.
    pub fn packed(self, packing: Packing) -> Result<Self, Error> {
        self.check()?;
        self.ty.check_size()?;
        let mut data = vec![0; usize::try_from(self.len_in(packing)?).map_err(|_| ErrorKind::TensorTooLarge)?];
        let size = self.ty.element.size() as usize;
        for (from, to) in self.packing.positions(&self.ty.shape).zip(packing.positions(&self.ty.shape)) {
            if self.ty.element == ElementType::I4 {
                data[to / 2] |= (self.data[from / 2] >> (from % 2 * 4) & 0xF) << (to % 2 * 4);
            } else {
                data[to * size..][..size].copy_from_slice(&self.data[from * size..][..size]);
            }
        }
        Ok(Self { packing, data: data.into(), ..self })
    }

    /// Finds the likely mistakes early, where the caller can tell which constant is meant.
    pub(crate) fn check(&self) -> Result<(), Error> {
        if !self.ty.element.is_known() {
            return Err(ErrorKind::UnknownElementType.into());
        }
        let (expected, found) = (self.len_in(self.packing)?, self.data.len());
        if expected != found as u64 {
            return Err(Error::DataLength { ty: self.ty, expected, found });
        }
        match &self.per_channel {
            Some((axis, channels)) if self.ty.shape.get(usize::from(*axis)) != Some(&(channels.len() as u32)) => {
                Err(ErrorKind::BadQuantization.into())
            }
            _ => Ok(()),
        }
    }

    fn len_in(&self, packing: Packing) -> Result<u64, ErrorKind> {
        let stored = packing.stored_elements(self.ty.shape.iter().copied())?;
        self.ty.element.bytes_for(stored).ok_or(ErrorKind::TensorTooLarge)
    }
}
