//! A filter's blocks of weights, where they lie in the file.

use super::tiling::Layer;
use crate::call::Operand;
use crate::format::ElementType;
use crate::simd::isa::LANES;

#[derive(Clone, Copy)]
pub(super) struct Weights<'w> {
    data: &'w [u8],
    element: ElementType,
    /// The stored bytes of a block.
    block_len: usize,
}

impl<'w> Weights<'w> {
    /// `None` unless they are packed for these kernels.
    pub(super) fn new(weights: &Operand<'w>, layer: &Layer) -> Option<Self> {
        let block_len = layer.block_len() / if layer.has_short_weights { 2 } else { 1 };
        let data = weights.constant?.get(..layer.channels.div_ceil(LANES) * block_len)?;
        (weights.packing == layer.packing()).then_some(Self { data, element: weights.ty.element, block_len })
    }

    pub(super) fn stored_blocks(&self) -> impl Iterator<Item = &[u8]> {
        self.data.chunks(self.block_len)
    }

    /// The block that starts at channel `first`. Those after it follow, unless it has been widened into `room`.
    #[inline(always)]
    pub(super) fn block(&self, first: usize, room: &mut [u8]) -> *const u8 {
        let stored = self.data.get(first / LANES * self.block_len..).unwrap_or_default();
        match self.element {
            ElementType::F16 => {
                let halves = stored.as_chunks().0.iter().take(self.block_len / 2);
                room.as_chunks_mut().0.iter_mut().zip(halves).for_each(|(to, &half)| *to = widened(half));
            }
            ElementType::I4 => {
                for (to, &pair) in room.as_chunks_mut().0.iter_mut().zip(stored.iter().take(self.block_len)) {
                    *to = [pair << 4, pair].map(|high| (high.cast_signed() >> 4).cast_unsigned());
                }
            }
            _ => return stored.as_ptr(),
        }
        room.as_ptr()
    }
}

/// An `f16` as an `f32`, with no branch, so that a loop of them is vectorised.
#[inline(always)]
fn widened(half: [u8; 2]) -> [u8; 4] {
    const BIAS_DIFFERENCE: f32 = (1u128 << 112) as f32;
    let half = u32::from(u16::from_le_bytes(half));
    let magnitude = (f32::from_bits((half & 0x7FFF) << 13) * BIAS_DIFFERENCE).to_bits();
    let beyond_finite = if half & 0x7C00 == 0x7C00 { f32::INFINITY.to_bits() } else { 0 };
    (magnitude | beyond_finite | ((half & 0x8000) << 16)).to_le_bytes()
}

#[cfg(test)]
mod tests {
    use crate::format::f16;

    #[test]
    fn every_half_is_widened_exactly() {
        for half in (0..=u16::MAX).map(f16::from_bits) {
            let found = f32::from_le_bytes(super::widened(half.to_le_bytes()));
            assert!(found.to_bits() == half.to_f32().to_bits() || (found.is_nan() && half.is_nan()), "{half}");
        }
    }
}
