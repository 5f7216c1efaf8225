//! Making constants, and reading them back.

use std::sync::Arc;

use bytes::Bytes;
use cbm_writer::format::{Element, ElementType, Shape, TensorType};

use super::{Graph, Id, Origin};
use crate::network::problem::Result;

impl Graph {
    /// A constant that shares `data`, which is little-endian and row-major. Only constants may be empty.
    pub(crate) fn constant(&mut self, ty: TensorType, data: Bytes) -> Result<Id> {
        require!(ty.bytes() == data.len() as u64, "{ty} takes {} bytes, but its data has {}", ty.bytes(), data.len());
        // An empty tensor is sized as if it were not, so that no product of its axes can overflow.
        let filled = Shape::new(ty.shape.iter().map(|&dim| dim.max(1))).unwrap_or(ty.shape);
        ty.with_shape(filled).check_size().map_err(|kind| format!("a constant is {ty}: {kind}"))?;
        self.push(ty, Origin::Constant { data, scales: None })
    }

    /// A constant of the first elements that `elements` gives.
    pub(crate) fn collect<T: Element>(
        &mut self,
        shape: impl Into<Shape>,
        elements: impl IntoIterator<Item = T>,
    ) -> Result<Id> {
        let ty = TensorType::new(T::TYPE, shape);
        self.spend_bytes(ty.bytes())?;
        let mut data = Vec::with_capacity(ty.bytes() as usize);
        elements.into_iter().take(ty.shape.elements() as usize).for_each(|x| data.extend(x.to_le().as_ref()));
        self.constant(ty, data.into())
    }

    pub(crate) fn vector<T: Element>(&mut self, elements: &[T]) -> Result<Id> {
        self.collect([elements.len() as u32], elements.iter().copied())
    }

    /// A scalar with the element type and quantisation of `like`, whose stored value is `number`.
    pub(crate) fn scalar_like(&mut self, like: Id, number: f64) -> Result<Id> {
        let scalar = self.collect([], [number])?;
        self.cast_quantized(scalar, self.element(like), self.ty(like).quantization)
    }

    pub(crate) fn data(&self, id: Id) -> Option<&Bytes> {
        match &self.values[id.0].origin {
            Origin::Constant { data, .. } => Some(data),
            _ => None,
        }
    }

    pub(crate) fn is_constant(&self, id: Id) -> bool {
        self.data(id).is_some()
    }

    pub(crate) fn scales(&self, id: Id) -> Option<&Arc<[f32]>> {
        match &self.values[id.0].origin {
            Origin::Constant { scales, .. } => scales.as_ref(),
            _ => None,
        }
    }

    /// Notes that a constant was made from integers with these scales.
    pub(crate) fn set_scales(&mut self, id: Id, used: &[f32]) {
        if let Origin::Constant { scales, .. } = &mut self.values[id.0].origin {
            *scales = Some(used.into());
        }
    }

    /// The elements of a constant of type `T`.
    pub(crate) fn elements<T: Element>(&self, id: Id) -> Option<impl ExactSizeIterator<Item = T> + Clone> {
        self.data(id).filter(|_| self.element(id) == T::TYPE).map(|data| T::decode(data))
    }

    /// The one number that a constant holds.
    pub(crate) fn scalar(&self, id: Id) -> Option<f64> {
        self.element(id).number_at(self.data(id).filter(|_| self.len(id) == 1)?, 0)
    }

    /// The numbers in a parameter, which `what` names.
    pub(crate) fn numbers(&mut self, id: Id, what: &str) -> Result<Vec<f64>> {
        self.parameter(id, what, ElementType::number_at)
    }

    /// The integers in a parameter, which `what` names.
    pub(crate) fn integers(&mut self, id: Id, what: &str) -> Result<Vec<i64>> {
        self.parameter(id, what, ElementType::integer_at)
    }

    pub(crate) fn integer(&mut self, id: Id, what: &str) -> Result<i64> {
        let [only] = self.integers(id, what)?[..] else { refuse!("{what} should be one number") };
        Ok(only)
    }

    fn parameter<T>(&mut self, id: Id, what: &str, at: fn(ElementType, &[u8], usize) -> Option<T>) -> Result<Vec<T>> {
        let Some(data) = self.data(id).cloned() else { refuse!("{what} must be constant, not computed from an input") };
        self.spend_bytes(self.len(id) * size_of::<T>() as u64)?;
        let values: Option<_> = (0..self.len(id) as usize).map(|index| at(self.element(id), &data, index)).collect();
        values.ok_or_else(|| format!("{what} should be integers, not {}", self.element(id)).into())
    }
}
