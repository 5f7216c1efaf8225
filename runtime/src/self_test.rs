//! Runs a graph on generated inputs, and compares what it computes with what its file expects.

use cbm_reader::{Expected, SelfTest, TensorId};

use crate::format::{Element, ElementType};
use crate::{Error, Session, Value};

/// Fills `bytes` with the self-test's values for input number `index`, whose elements are of type `element`.
///
/// Floats are from 1/16 up to 1, integers are random bytes, and booleans are random bits. It needs no FPU.
pub fn generate_input(seed: u32, index: usize, element: ElementType, bytes: &mut [u8]) {
    let mut state = seed.wrapping_add((index as u32).wrapping_mul(0x9E37_79B9));
    // The high bits of this generator are its best, so each type keeps those.
    let (base, dropped_bits) = match element.bits() {
        _ if element == ElementType::BOOL => (0, 31),
        _ if !element.is_float() => (0, 24),
        64 => (0x3FB0_0000, 10),
        32 => (0x3D80_0000, 7),
        _ if element == ElementType::BF16 => (0x3D80, 23),
        _ => (0x2C00, 20),
    };
    let (last_byte, mut bits) = (element.size().max(1) as usize - 1, 0);
    let whole = bytes.len() & !last_byte;
    for (position, byte) in bytes.iter_mut().enumerate().take(whole) {
        if position & last_byte == 0 {
            state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            bits = u64::from(base + (state >> dropped_bits));
            if element == ElementType::F64 {
                bits = bits << 32 | u64::from(state << 22);
            }
        }
        (*byte, bits) = (bits as u8, bits >> 8);
    }
}

impl Session<'_> {
    /// Sets every input to what the self-test's generator gives for `seed`.
    pub fn generate_inputs(&mut self, seed: u32) -> Result<(), Error> {
        for (index, input) in self.graph().inputs().enumerate() {
            generate_input(seed, index, input.element(), self.input_bytes_mut(index)?);
        }
        Ok(())
    }

    /// Runs the graph once on generated inputs, and checks that this machine computes what the converter's did.
    pub fn self_test(&mut self) -> Result<(), Error> {
        let graph = self.graph();
        let first = graph.first_activation().0;
        let ids = first..first + (graph.input_count() + graph.node_count()) as u32;
        let covers_graph = |test: &SelfTest<'_>| ids.clone().any(|id| test.expected(TensorId(id)).is_some());
        let test = graph.model().self_test().filter(covers_graph).ok_or(Error::NoSelfTest)?;
        self.generate_inputs(test.seed())?;
        ids.take(graph.input_count()).try_for_each(|id| self.check(&test, TensorId(id)))?;
        while let Some(node) = self.step()? {
            self.check(&test, node.output())?;
        }
        Ok(())
    }

    fn check(&self, test: &SelfTest<'_>, tensor: TensorId) -> Result<(), Error> {
        let Some(expected) = test.expected(tensor) else { return Ok(()) };
        match &self.value(tensor) {
            Some(value) if matches(value, expected) => Ok(()),
            _ => Err(Error::SelfTestFailed(tensor)),
        }
    }
}

fn matches(value: &Value<'_>, expected: Expected<'_>) -> bool {
    match expected {
        Expected::Checksum(checksum) => value.checksum() == checksum,
        Expected::Samples { values, tolerance } => {
            let step = value.ty().shape.elements_u32() as usize / values.len().max(1);
            values.iter().map(|wanted| wanted.get()).enumerate().all(|(sample, wanted)| {
                sample_at(value, sample * step)
                    .is_some_and(|found| is_close(found, wanted.to_bits(), tolerance.to_bits()))
            })
        }
    }
}

/// The bits of an element as an `f32`. Here and below there are only integers, so that firmware for an integer
/// graph links no floating-point code.
fn sample_at(value: &Value<'_>, index: usize) -> Option<u32> {
    let bytes = value.element(index)?;
    let integer = match value.ty().element {
        ElementType::I8 => i32::from(i8::at(bytes, 0)?),
        ElementType::U8 => i32::from(u8::at(bytes, 0)?),
        _ => return u32::at(bytes, 0),
    };
    let Some(exponent) = integer.unsigned_abs().checked_ilog2() else { return Some(0) };
    // The leading bit carries into the exponent, whose bias is therefore one less than 127.
    Some((integer as u32 & SIGN) + ((126 + exponent) << 23) + (integer.unsigned_abs() << (23 - exponent)))
}

const SIGN: u32 = 1 << 31;
const INFINITY: u32 = f32::INFINITY.to_bits();

/// Whether two floats are equal, or both NaN, or differ in `f32` arithmetic by at most a finite `tolerance`.
fn is_close(a: u32, b: u32, tolerance: u32) -> bool {
    let (large, small) = ((a & !SIGN).max(b & !SIGN), (a & !SIGN).min(b & !SIGN));
    if large >= INFINITY {
        return a == b || small > INFINITY;
    }
    // Significands get six more bits, of which the last says whether any were shifted out.
    let parts = |bits: u32| {
        let exponent = (bits >> 23).max(1);
        (exponent, (bits - ((exponent - 1) << 23)) << 6)
    };
    let ((mut exponent, large), (small_exponent, small)) = (parts(large), parts(small));
    let shift = (exponent - small_exponent).min(31);
    let small = small >> shift | u32::from(small.trailing_zeros() < shift);
    let difference = if (a ^ b) & SIGN == 0 { large - small } else { large + small };
    // Bring the leading bit to bit 30, as far as the exponent allows, and round to even.
    let shift = (difference.leading_zeros() - 1).min(exponent);
    exponent -= shift;
    let normal = difference << shift;
    difference == 0 || (exponent << 23) + ((normal + 63 + (normal >> 7 & 1)) >> 7) <= tolerance
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn closeness_is_that_of_f32_arithmetic() {
        let mut rng = fastrand::Rng::with_seed(0);
        let special = [0, 1, 0x7F_FFFF, 0x80_0000, 0x3F80_0000, INFINITY - 1, INFINITY, INFINITY + 1];
        for _ in 0..200_000 {
            let a = if rng.bool() { rng.u32(..) } else { rng.choice(special).unwrap() | rng.u32(..) & SIGN };
            let b = a.wrapping_add_signed(rng.i32(..) >> rng.u32(..32)) ^ rng.u32(..) & SIGN;
            let (x, y) = (f32::from_bits(a), f32::from_bits(b));
            let edge = (x - y).abs().to_bits();
            for tolerance in [0, edge.saturating_sub(1), edge].map(|bits| bits.min(INFINITY - 1)) {
                let expected = (x - y).abs() <= f32::from_bits(tolerance) || x == y || (x.is_nan() && y.is_nan());
                assert_eq!(is_close(a, b, tolerance), expected, "{x:e}, {y:e}, {tolerance:#x}");
            }
        }
    }

    #[test]
    fn bytes_are_sampled_as_floats() {
        use crate::call::Operand;
        use crate::format::TensorType;
        for byte in 0..=u8::MAX {
            for (element, number) in [(ElementType::U8, f32::from(byte)), (ElementType::I8, f32::from(byte as i8))] {
                let operand = Operand::dense(TensorType::new(element, [1]), 0);
                assert_eq!(sample_at(&Value::new(operand, &[byte]), 0), Some(number.to_bits()));
            }
        }
    }
}
