//! ONNX's Fourier transforms. A signal's last axis holds its real part, and perhaps its imaginary part.

use cbm_writer::format::op::BinaryFn;

use super::node::Node;
use crate::network::ir::{Axis, Fourier, Id, Operands, Sliding, axis_index, sizes};
use crate::network::problem::Result;

fn optional_integer(n: &mut Node<'_, '_>, position: usize, what: &str) -> Result<Option<i64>> {
    n.optional(position)?.map(|input| n.integer(input, what)).transpose()
}

pub(super) fn dft(n: &mut Node<'_, '_>) -> Result<Id> {
    let (x, is_one_sided, is_inverse) = (n.input(0)?, n.flag("onesided", false)?, n.flag("inverse", false)?);
    require!(!(is_one_sided && is_inverse), "the inverse of a one-sided transform is not supported");
    let default = n.int("axis", if n.opset() < 20 { 1 } else { -2 })?;
    let (axis, rank) = (optional_integer(n, 2, "the axis")?.unwrap_or(default), n.rank(x));
    let axis = axis_index(axis, rank)?;
    require!(axis + 1 < rank, "its axis is the one that holds the real and imaginary parts");
    let len = optional_integer(n, 1, "the length")?.unwrap_or(n.shape(x)[axis].into());

    let mut swap: Vec<u8> = (0..rank as u8).collect();
    swap.swap(axis, rank - 2);
    let signal = n.transpose(x, &swap)?;
    let spectrum = n.fourier(signal, Fourier { len: sizes(&[len])?[0], is_one_sided, is_inverse })?;
    n.transpose(spectrum, &swap)
}

/// A convolution with the windowed basis.
pub(super) fn stft(n: &mut Node<'_, '_>) -> Result<Id> {
    let ([x, step], window) = (n.first()?, n.optional(2)?);
    // PyTorch leaves out the last axis of a real signal.
    let x = if n.rank(x) == 2 { n.unsqueeze(x, &[2])? } else { x };
    let [batch, samples, parts] = n.dims(x)?;
    let default = window.map_or(samples.into(), |window| n.len(window) as i64);
    let len = optional_integer(n, 3, "the frame length")?.unwrap_or(default);
    let along = Axis::new(len, n.integer(step, "the frame step")?, 1)?;

    let transform = Fourier { len: len as u32, is_one_sided: n.flag("onesided", true)?, is_inverse: false };
    let mut weights = n.fourier_basis(transform, transform.len, parts)?;
    if let Some(window) = window {
        let column = n.reshape(window, &[transform.len, 1])?;
        weights = n.binary(BinaryFn::MUL, weights, column)?;
    }
    let image = n.unsqueeze(x, &[1])?;
    let frames = n.conv(image, weights, None, Sliding([Axis::FLAT, along]).window()?)?;
    n.reshape_inferring(frames, &[batch.into(), -1, transform.bins().into(), 2])
}
