//! Operators that change how each element is represented.

use crate::call::Call;
use crate::format::op::{Op, Rounding};
use crate::format::{ElementType, bf16, f16};

pub(super) fn cast(call: &mut Call<'_>) -> Option<()> {
    let (x, to) = (call.input(0)?, call.output.ty.element);
    let from = x.ty.element;
    (0..x.len()).try_for_each(|i| {
        let bytes = x.read(call.arena, i, 1)?;
        let number = from.number_at(bytes, 0)?;
        let bits = match to {
            ElementType::F64 => number.to_bits(),
            ElementType::F32 => (number as f32).to_bits().into(),
            // By way of `f32`: `half` drops an `f64`'s low bits before it rounds, and so sees ties that are not there.
            ElementType::F16 => f16::from_f32_const(number as f32).to_bits().into(),
            ElementType::BF16 => bf16::from_f32_const(number as f32).to_bits().into(),
            ElementType::BOOL => (number != 0.0).into(),
            ElementType::U64 if from.is_float() => number as u64,
            _ if from.is_float() => number as i64 as u64,
            _ => from.integer_at(bytes, 0)? as u64,
        };
        call.set_bits(i, bits)
    })
}

pub(crate) fn quantize(call: &mut Call<'_>) -> Option<()> {
    let (Op::Quantize(quantize), x) = (call.op, call.input(0)?) else { return None };
    let (scale, zero_point) = (call.output.ty.quantization?.scale.get(), call.output.zero_point());
    let (lowest, highest) = quantize.to.zero_point_range()?;
    (0..x.len()).try_for_each(|i| {
        let steps = call.get::<f32>(&x, i)? / scale;
        let steps = if quantize.rounding == Rounding::TO_EVEN { libm::rintf(steps) } else { libm::roundf(steps) };
        call.set(i, (steps as i32).saturating_add(zero_point).max(lowest).min(highest) as u8)
    })
}

pub(super) fn dequantize(call: &mut Call<'_>) -> Option<()> {
    let x = call.input(0)?;
    let (quantization, is_signed) = (x.ty.quantization?, x.ty.element == ElementType::I8);
    (0..x.len()).try_for_each(|i| {
        let byte = call.get::<u8>(&x, i)?;
        call.set(i, quantization.real(if is_signed { byte.cast_signed().into() } else { byte.into() }))
    })
}

pub(crate) fn lookup(call: &mut Call<'_>) -> Option<()> {
    let (x, table) = (call.input(0)?, call.constant(1)?.first_chunk::<256>()?);
    (0..x.len()).try_for_each(|i| call.set(i, *table.get(usize::from(call.get::<u8>(&x, i)?))?))
}
