//! What a tensor is, apart from where it lies.

use core::fmt;

use crate::limits::MAX_ARENA_BYTES;
use crate::wire::{F32, I32};
use crate::{ElementType, ErrorKind, Shape};

wire_structs! {
    /// How stored integers stand for real numbers: `real = scale * (stored - zero_point)`.
    pub struct Quantization {
        /// The size of one step: finite and positive.
        pub scale: F32,
        /// The stored value that means zero.
        pub zero_point: I32,
    }
}

impl Quantization {
    /// A mapping with this scale and zero point.
    pub const fn new(scale: f32, zero_point: i32) -> Self {
        Self { scale: F32::new(scale), zero_point: I32::new(zero_point) }
    }

    /// Whether a tensor of `element` may carry this mapping.
    #[cfg_attr(target_os = "none", inline(never))]
    pub fn suits(&self, element: ElementType) -> bool {
        // Positive finite floats are exactly these bit patterns. Comparing them needs no FPU.
        let scale_is_valid = (1..f32::INFINITY.to_bits()).contains(&self.scale.get().to_bits());
        let zero_point = self.zero_point.get();
        scale_is_valid && element.zero_point_range().is_some_and(|(low, high)| (low..=high).contains(&zero_point))
    }

    /// The real number that `stored` stands for.
    #[inline]
    pub fn real(&self, stored: i32) -> f32 {
        self.scale.get() * stored.wrapping_sub(self.zero_point.get()) as f32
    }
}

/// A tensor's element type, shape and per-tensor quantisation.
#[derive(Clone, Copy, Debug)]
pub struct TensorType {
    /// The type of each element.
    pub element: ElementType,
    /// The size of each axis.
    pub shape: Shape,
    /// The mapping to real numbers, if one mapping serves the whole tensor.
    pub quantization: Option<Quantization>,
}

impl TensorType {
    /// A type with no quantisation.
    pub fn new(element: ElementType, shape: impl Into<Shape>) -> Self {
        Self { element, shape: shape.into(), quantization: None }
    }

    /// This type with one scale and zero point for all its elements.
    pub fn quantized(self, scale: f32, zero_point: i32) -> Self {
        Self { quantization: Some(Quantization::new(scale, zero_point)), ..self }
    }

    /// This type with another shape.
    pub fn with_shape(self, shape: impl Into<Shape>) -> Self {
        Self { shape: shape.into(), ..self }
    }

    /// The bytes that the elements fill, side by side. It saturates.
    #[inline]
    pub fn bytes(&self) -> u64 {
        self.element.bytes_for(self.shape.elements()).unwrap_or(u64::MAX)
    }

    /// Whether the elements of both types mean the same, whatever the shapes.
    #[cfg_attr(target_os = "none", inline(never))]
    pub fn same_elements(&self, other: &Self) -> bool {
        let bits = |ty: &Self| ty.quantization.map(|q| (q.scale.get().to_bits(), q.zero_point.get()));
        self.element == other.element && bits(self) == bits(other)
    }

    /// Checks that a graph may use a tensor of this type: it is neither empty nor too large.
    #[cfg_attr(target_os = "none", inline(never))]
    pub fn check_size(&self) -> Result<(), ErrorKind> {
        match self.shape.elements_times(self.element.size().max(1)) {
            0 => Err(ErrorKind::BadOperandShape),
            1..=MAX_ARENA_BYTES => Ok(()),
            _ => Err(ErrorKind::TensorTooLarge),
        }
    }
}

/// One `u8`: something to overwrite.
impl Default for TensorType {
    #[cfg_attr(target_os = "none", inline(never))]
    fn default() -> Self {
        Self::new(ElementType::U8, Shape::default())
    }
}

impl PartialEq for TensorType {
    fn eq(&self, other: &Self) -> bool {
        self.shape == other.shape && self.same_elements(other)
    }
}

impl Eq for TensorType {}

impl fmt::Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.element, self.shape)
    }
}
