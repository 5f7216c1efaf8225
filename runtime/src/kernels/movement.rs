//! Operators that move elements without changing them.

use super::walk;
use crate::call::{Call, Operand};
use crate::format::op::{Op, PadMode};

pub(super) fn reshape(call: &mut Call<'_>) -> Option<()> {
    let (x, len, mut done) = (call.input(0)?, call.output.len(), 0);
    while done < len {
        let left_in = |row_len: usize| Some(row_len - done.checked_rem(row_len)?);
        let count = left_in(x.row_len())?.min(left_in(call.output.row_len())?);
        call.copy(&x, done, done, count)?;
        done += count;
    }
    Some(())
}

pub(crate) fn transpose(call: &mut Call<'_>) -> Option<()> {
    let (Op::Transpose(order), x) = (call.op, call.input(0)?) else { return None };
    let strides = walk::strides(&x.ty.shape);
    let keeps_rows = order.last().is_none_or(|&last| usize::from(last) + 1 == order.len());
    rearrange(call, &x, keeps_rows, 0, |_, axis, i| Some(i * strides.get(usize::from(*order.get(axis)?))?))
}

pub(super) fn slice(call: &mut Call<'_>) -> Option<()> {
    let (Op::Slice(spans), x) = (call.op, call.input(0)?) else { return None };
    let strides = walk::strides(&x.ty.shape);
    let keeps_rows = spans.last().is_none_or(|span| span.step.get() == 1);
    rearrange(call, &x, keeps_rows, 0, |_, axis, i| {
        let span = spans.get(axis)?;
        Some(span.start.get().wrapping_add_signed(i as i32 * span.step.get()) as usize * strides.get(axis)?)
    })
}

pub(crate) fn pad(call: &mut Call<'_>) -> Option<()> {
    let (Op::Pad(pad, margins), x) = (call.op, call.input(0)?) else { return None };
    let strides = walk::strides(&x.ty.shape);
    rearrange(call, &x, x.row_len() == call.output.row_len(), u64::from_le_bytes(pad.value), |_, axis, i| {
        let index = i as i32 - margins.get(axis)?.before.get() as i32;
        Some(source_of_margin(pad.mode, index, *x.ty.shape.get(axis)?)? as usize * strides.get(axis)?)
    })
}

/// Which of `len` elements is shown at `index`, which may lie outside them; `None` for the constant.
fn source_of_margin(mode: PadMode, index: i32, len: u32) -> Option<u32> {
    let mirrored = |distance: u32, period: u32, far_edge: u32| {
        let phase = distance.checked_rem(period).unwrap_or(0);
        if phase < len { phase } else { far_edge - phase }
    };
    Some(match mode {
        _ if (index as u32) < len => index as u32,
        PadMode::EDGE => (index.max(0) as u32).min(len - 1),
        PadMode::REFLECT => mirrored(index.unsigned_abs(), 2 * len - 2, 2 * len - 2),
        PadMode::SYMMETRIC => mirrored(index.max(!index) as u32, 2 * len, 2 * len - 1),
        PadMode::WRAP => index.checked_rem_euclid(len as i32)? as u32,
        _ => return None,
    })
}

pub(super) fn gather(call: &mut Call<'_>) -> Option<()> {
    let (Op::Gather(along), x, indices) = (call.op, call.input(0)?, call.input(1)?) else { return None };
    let (along, strides) = (usize::from(along.axis), walk::strides(&x.ty.shape));
    let len = i64::from(*x.ty.shape.get(along)?);
    rearrange(call, &x, along + 1 < x.ty.shape.rank(), 0, |call, axis, mut i| {
        if axis == along {
            i = gathered_index(call.integer(&indices, i)?, len);
        }
        Some(i * strides.get(axis)?)
    })
}

/// Indices are data, which validation never reads, so any value must be safe.
pub(crate) fn gathered_index(index: i64, len: i64) -> usize {
    (if index < 0 { (index + len).max(0) } else { index.min(len - 1) }) as usize
}

pub(super) fn concat(call: &mut Call<'_>) -> Option<()> {
    let Op::Concat(along) = call.op else { return None };
    let (axis, strides, mut start) = (usize::from(along.axis), walk::strides(&call.output.ty.shape), 0);
    for x in (0..).map_while(call.inputs) {
        walk::indices(walk::leading(&x.ty.shape), |row, index| {
            call.copy(&x, row * x.row_len(), start + walk::position(index, &strides), x.row_len())
        })?;
        start += *x.ty.shape.get(axis)? as usize * strides.get(axis)?;
    }
    Some(())
}

/// Fills the output from `x`. For an index on one axis of the output, `distance` gives how many elements into `x`
/// that leads, or `None` where the output is to hold `fill`. With `keeps_rows`, rows are copied whole.
fn rearrange(
    call: &mut Call<'_>,
    x: &Operand<'_>,
    keeps_rows: bool,
    fill: u64,
    distance: impl Fn(&Call<'_>, usize, usize) -> Option<usize>,
) -> Option<()> {
    let (shape, row_len) = (call.output.ty.shape, call.output.row_len());
    let run = if keeps_rows { row_len } else { 1 };
    walk::indices(walk::leading(&shape), |row, index| {
        let start: Option<usize> = index.iter().enumerate().map(|(axis, &i)| distance(call, axis, i)).sum();
        for column in (0..row_len).step_by(run.max(1)) {
            let within = if shape.is_empty() { Some(0) } else { distance(call, index.len(), column) };
            let to = row * row_len + column;
            match start.zip(within) {
                Some((start, within)) => call.copy(x, start + within, to, run)?,
                None => (to..to + run).try_for_each(|to| call.set_bits(to, fill))?,
            }
        }
        Some(())
    })
}
