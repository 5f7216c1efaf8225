//! The elements of inputs and weights.

use cbm_format::{ElementType, TensorType, bf16, f16};

/// Ties, both zeros, a number past the range of a byte, and what is not finite.
const FLOATS: [f32; 13] = [-300.75, -2.5, -1.0, -0.5, -0.0, 0.0, 0.3, 1.0, 1.5, 2.0, 7.25, f32::NAN, f32::INFINITY];

/// How many elements it takes to hold every edge case.
pub(crate) const EDGES: u32 = FLOATS.len() as u32;

/// Floats from -2 to 2, and integers of any value.
pub(crate) fn random(ty: &TensorType, seed: u64) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(seed);
    if ty.element.is_float() {
        return (0..ty.shape.elements()).flat_map(|_| float(ty.element, 4.0 * random.f32() - 2.0)).collect();
    }
    let mask = if ty.element == ElementType::BOOL { 0x81 } else { 0xFF };
    let mut bytes: Vec<u8> = (0..ty.bytes()).map(|_| random.u8(..) & mask).collect();
    if let (ElementType::I4, 1, [.., last]) = (ty.element, ty.shape.elements() % 2, &mut bytes[..]) {
        *last &= 0x0F;
    }
    bytes
}

/// Like [`random`], starting with the values at which implementations tend to differ.
pub(crate) fn edges_then_random(ty: &TensorType, seed: u64) -> Vec<u8> {
    let (size, sign) = (ty.element.size() as usize, 1i64 << (ty.element.bits() - 1));
    let integers = [0, 1, -1, 2, -3, 7, -7, 100, -100, sign, sign.wrapping_sub(1)];
    let edges: Vec<u8> = if ty.element.is_float() {
        FLOATS.iter().flat_map(|&value| float(ty.element, value)).collect()
    } else {
        integers.iter().flat_map(|value| value.to_le_bytes().into_iter().take(size)).collect()
    };
    let mut bytes = random(ty, seed);
    bytes.iter_mut().zip(edges).for_each(|(byte, edge)| *byte = edge);
    bytes
}

fn float(element: ElementType, value: f32) -> Vec<u8> {
    match element {
        ElementType::F16 => f16::from_f32(value).to_le_bytes().into(),
        ElementType::BF16 => bf16::from_f32(value).to_le_bytes().into(),
        ElementType::F64 => f64::from(value).to_le_bytes().into(),
        _ => value.to_le_bytes().into(),
    }
}
