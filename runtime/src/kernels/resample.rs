//! Resizing by tables that the converter has worked out. Tables are data, so their indices are clamped.

use super::walk::{self, lanes};
use crate::call::Call;
use crate::format::Element;
use crate::format::op::Op;

pub(super) fn interpolate(call: &mut Call<'_>) -> Option<()> {
    let (Op::Interpolate(along), x) = (call.op, call.input(0)?) else { return None };
    let (taps, indices, weights) = (call.input(1)?.row_len(), call.constant(1)?, call.constant(2)?);
    let axis = usize::from(along.axis);
    let outputs = lanes(&call.output.ty.shape, axis..axis + 1)?;
    lanes(&x.ty.shape, axis..axis + 1)?.zip(outputs).try_for_each(|(source, target)| {
        target.elements().enumerate().try_for_each(|(row, to)| {
            let term = |tap| {
                let value = call.get::<f32>(&x, source.at(clamped(i32::at(indices, tap)?, source.len)))?;
                Some(f32::at(weights, tap)? * value)
            };
            call.set(to, (row * taps..(row + 1) * taps).map(term).sum::<Option<f32>>()?)
        })
    })
}

pub(super) fn quantized_bilinear(call: &mut Call<'_>) -> Option<()> {
    let (x, rows, columns, shape) = (call.input(0)?, call.constant(1)?, call.constant(2)?, call.output.ty.shape);
    let [_, height, width, channels] = x.dims()?;
    walk::indices(walk::leading(&shape), |pixel, index| {
        let &[image, line, column] = index else { return None };
        let (rows, columns) = (neighbours(rows, line, height)?, neighbours(columns, column, width)?);
        (0..channels).try_for_each(|channel| {
            let mut sum = 0i32;
            for (y, y_weight) in rows {
                for (x_index, x_weight) in columns {
                    let value = call.get::<i8>(&x, ((image * height + y) * width + x_index) * channels + channel)?;
                    sum += i32::from(value) * y_weight * x_weight;
                }
            }
            call.set(pixel * channels + channel, crate::fixed::shift_right(sum, 20) as i8)
        })
    })
}

/// The two input indices that make output `index`, each with its weight in 1024ths.
pub(crate) fn neighbours(table: &[u8], index: usize, len: usize) -> Option<[(usize, i32); 2]> {
    let entry = |field| i32::at(table, 3 * index + field);
    let weight = entry(2)?.clamp(0, 1024);
    Some([(clamped(entry(0)?, len), 1024 - weight), (clamped(entry(1)?, len), weight)])
}

pub(crate) fn clamped(index: i32, len: usize) -> usize {
    (index.max(0) as usize).min(len.saturating_sub(1))
}
