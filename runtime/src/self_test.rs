//! Runs a graph on generated inputs, and compares what it computes with what its file expects.

use cbm_reader::{Expected, SelfTest, TensorId};

use crate::format::{Element, ElementType};
use crate::{Error, Session, Value};

/// Fills `bytes` with the self-test's values for input number `index`, whose elements are of type `element`.
///
/// Floats are from 1/16 up to 1, integers are random bytes, and booleans are random bits. It needs no FPU.
pub fn generate_input(seed: u32, index: usize, element: ElementType, bytes: &mut [u8]) {
    let mut state = seed.wrapping_add((index as u32).wrapping_mul(0x9E37_79B9));
    for slot in bytes.chunks_exact_mut(element.size().max(1) as usize) {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        // The high bits of this generator are its best, so each type takes those.
        let random = u64::from(state);
        let bits = match element {
            ElementType::F64 => 0x3FB0_0000_0000_0000 + (random << 22),
            ElementType::F32 => 0x3D80_0000 + (random >> 7),
            ElementType::BF16 => 0x3D80 + (random >> 23),
            ElementType::F16 => 0x2C00 + (random >> 20),
            ElementType::BOOL => random >> 31,
            _ => random >> 24,
        };
        slot.iter_mut().zip(bits.to_le_bytes()).for_each(|(slot, byte)| *slot = byte);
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
        let covers_graph = |test: &SelfTest<'_>| graph.activations().any(|tensor| test.expected(tensor.id()).is_some());
        let test = graph.model().self_test().filter(covers_graph).ok_or(Error::NoSelfTest)?;
        self.generate_inputs(test.seed())?;
        graph.inputs().try_for_each(|input| self.check(&test, input.id()))?;
        while let Some(node) = self.step()? {
            self.check(&test, node.output())?;
        }
        Ok(())
    }

    fn check(&self, test: &SelfTest<'_>, tensor: TensorId) -> Result<(), Error> {
        let holds = |expected| self.value(tensor).is_some_and(|value| matches(&value, expected));
        if test.expected(tensor).is_none_or(holds) { Ok(()) } else { Err(Error::SelfTestFailed(tensor)) }
    }
}

fn matches(value: &Value<'_>, expected: Expected<'_>) -> bool {
    match expected {
        Expected::Checksum(checksum) => value.checksum() == checksum,
        Expected::Samples { values, tolerance } => {
            let step = value.ty().shape.elements() as usize / values.len().max(1);
            values.iter().map(|wanted| wanted.get()).enumerate().all(|(sample, wanted)| {
                sample_at(value, sample * step).is_some_and(|found| {
                    // Infinities and NaNs have no difference to measure.
                    (found - wanted).abs() <= tolerance || found == wanted || (found.is_nan() && wanted.is_nan())
                })
            })
        }
    }
}

fn sample_at(value: &Value<'_>, index: usize) -> Option<f32> {
    let bytes = value.element(index)?;
    match value.ty().element {
        ElementType::I8 => i8::at(bytes, 0).map(f32::from),
        ElementType::U8 => u8::at(bytes, 0).map(f32::from),
        _ => f32::at(bytes, 0),
    }
}
