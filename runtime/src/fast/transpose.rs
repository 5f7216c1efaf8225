//! Transposes, such as the one that turns a channels-first image into what the other kernels read.

use super::memory::{Cells, Memory};
use crate::call::{Call, Operand};
use crate::format::op::Op;
use crate::format::plan::{Placed, Region};
use crate::kernels::movement;
use crate::kernels::walk::{self, PerAxis};

pub(super) fn transpose(call: &mut Call<'_>) -> Option<()> {
    let (Op::Transpose(order), x, output) = (call.op, call.input(0)?, call.output) else { return None };
    // The inner loop runs along the longest axis, as the last often has only three channels.
    let longest = output.ty.shape.iter().copied().enumerate().max_by_key(|&(_, len)| len);
    let Some((along, len)) = longest.filter(|_| x.constant.is_none()) else { return movement::transpose(call) };
    let (x_steps, steps, mut source_steps) = (byte_strides(&x), byte_strides(&output), PerAxis::default());
    for (step, &axis) in source_steps.iter_mut().zip(order) {
        *step = *x_steps.get(usize::from(axis))?;
    }
    let (memory, _) = Memory::split(call.arena, 0..0)?;
    let (source, target) = (memory.rows(&x)?.cells, memory.rows(&output)?.cells);
    let inner_steps = [*source_steps.get(along)?, *steps.get(along)?];
    walk::indices(&output.ty.shape.with(along, 1)?, |_, index| {
        let (from, to) = (walk::position(index, &source_steps), walk::position(index, &steps));
        (0..x.ty.element.size() as usize)
            .try_for_each(|byte| copy(source.get(from + byte..)?, target.get(to + byte..)?, inner_steps, len))
    })
}

fn byte_strides(operand: &Operand<'_>) -> PerAxis {
    let region = Region { pitch: operand.pitch() as u32, ..Region::default() };
    Placed { ty: operand.ty, region }.strides().map(|stride| stride as usize)
}

#[inline(never)]
fn copy(source: &Cells, target: &Cells, [source_step, step]: [usize; 2], count: u32) -> Option<()> {
    let (mut from, mut to) = (0, 0);
    for _ in 0..count {
        target.get(to)?.set(source.get(from)?.get());
        (from, to) = (from + source_step, to + step);
    }
    Some(())
}
