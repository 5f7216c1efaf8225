//! Stores pixel levels as an input's elements. Normalising and quantising are one look-up.

use cbm_runtime::format::op::{Op, Quantize, Rounding};
use cbm_runtime::format::wire::Normalization;
use cbm_runtime::format::{ElementType, TensorType};

use crate::Error;

/// For each channel, the element of `SIZE` bytes that each level becomes.
type Tables<const SIZE: usize> = Vec<[[u8; SIZE]; 256]>;

pub(crate) enum Levels {
    Bytes(Tables<1>),
    Floats(Tables<4>),
}

impl Levels {
    pub(crate) fn new(ty: &TensorType, normalization: &[Normalization]) -> Result<Self, Error> {
        let reals = normalization.iter().map(|channel| {
            std::array::from_fn(|level| ((level as f32 - channel.mean.get()) * channel.scale.get()).to_le_bytes())
        });
        match ty.element {
            ElementType::F32 => Ok(Self::Floats(reals.collect())),
            ElementType::I8 | ElementType::U8 => {
                reals.map(|reals| as_bytes(ty, &reals)).collect::<Result<_, _>>().map(Self::Bytes)
            }
            _ => Err(Error::ElementType(*ty)),
        }
    }

    /// Writes pixels side by side. Line `i` holds channel `first_channel + i`.
    pub(crate) fn store<const LINES: usize>(&self, first_channel: usize, lines: [&[f32]; LINES], pixels: &mut [u8]) {
        match self {
            Self::Bytes(tables) => store(&tables[first_channel..], lines, pixels),
            Self::Floats(tables) => store(&tables[first_channel..], lines, pixels),
        }
    }
}

fn store<const SIZE: usize, const LINES: usize>(tables: &[[[u8; SIZE]; 256]], lines: [&[f32]; LINES], to: &mut [u8]) {
    let pixels = to.as_chunks_mut::<SIZE>().0.as_chunks_mut::<LINES>().0;
    let (tables, lines) = (&tables[..LINES], lines.map(|line| &line[..pixels.len()]));
    for (column, pixel) in pixels.iter_mut().enumerate() {
        *pixel = std::array::from_fn(|line| tables[line][usize::from(nearest(lines[line][column]))]);
    }
}

/// Adding 2²³ leaves the nearest integer in the low bits, for less than a saturating cast costs.
fn nearest(level: f32) -> u8 {
    (level + 8_388_608.0).to_bits() as u8
}

fn as_bytes(ty: &TensorType, reals: &[[u8; 4]; 256]) -> Result<[[u8; 1]; 256], Error> {
    let mut table = [[0]; 256];
    if ty.quantization.is_some() {
        let quantize = Op::Quantize(Quantize { to: ty.element, rounding: Rounding::TO_EVEN });
        let input = (TensorType::new(ElementType::F32, [256]), reals.as_flattened());
        cbm_runtime::evaluate_with(
            &[cbm_runtime::kernels::QUANTIZE],
            quantize,
            &[input],
            (ty.with_shape([256]), table.as_flattened_mut()),
        )?;
        return Ok(table);
    }
    for (element, real) in table.iter_mut().zip(reals.map(f32::from_le_bytes)) {
        *element = [real as i32 as u8];
        if ty.element.number_at(element, 0) != Some(real.into()) {
            return Err(Error::Unrepresentable(real));
        }
    }
    Ok(table)
}
