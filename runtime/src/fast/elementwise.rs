//! Operators that make each byte of their output from one byte of each input.

use core::cell::Cell;

use zerocopy::FromBytes;

use super::inner::Inner;
use super::memory::{Cells, Memory, Rows};
use super::scale::Scale;
use crate::call::{Call, Operand};
use crate::fixed::rescale;
use crate::format::op::{Clamp, Op};
use crate::kernels::{convert, elementwise};

/// Each input's term of the sum, for every byte.
type Terms = [[i32; 256]; 2];

/// The scratch that speeds up an addition with this many results.
pub(super) fn add_scratch(results: usize) -> usize {
    /// About how many results it takes to win back the making of the tables.
    const BREAK_EVEN: usize = 400;
    if results < BREAK_EVEN { 0 } else { size_of::<Terms>() }
}

pub(super) fn add<I: Inner>(call: &mut Call<'_>) -> Option<()> {
    let (Op::QAdd(add), a, b) = (call.op, call.input(0)?, call.input(1)?) else { return None };
    let Some(scale) = Scale::new(add.output).filter(|_| can_walk(call, &a) && can_walk(call, &b)) else {
        return elementwise::quantized_add(call);
    };
    let (a_zero, b_zero, zero_point) = (a.zero_point(), b.zero_point(), call.output.zero_point());
    let sign = if add.subtract == 0 { 1 } else { -1 };
    let a_term = |byte: u8| rescale((i32::from(byte.cast_signed()) - a_zero) << 20, add.a);
    let b_term = |byte: u8| sign * rescale((i32::from(byte.cast_signed()) - b_zero) << 20, add.b);

    let (memory, scratch) = Memory::split(call.arena, call.scratch.clone())?;
    let terms = Terms::mut_from_prefix(scratch).ok().map(|(terms, _)| {
        let [a_terms, b_terms] = terms;
        for ((a, b), byte) in a_terms.iter_mut().zip(b_terms).zip(0..=u8::MAX) {
            (*a, *b) = (a_term(byte), b_term(byte));
        }
        &*terms
    });
    for_each_run(&memory, [&a, &b, &call.output], |[a, b, output]| match terms {
        Some(terms) => add_by_table(a, b, output, terms, scale, zero_point),
        None => {
            for ((a, b), output) in a.iter().zip(b).zip(output) {
                output.set(scale.apply(a_term(a.get()) + b_term(b.get()), zero_point) as u8);
            }
        }
    })?;
    if add.clamp == Clamp::default() { Some(()) } else { clamp::<I>(call, add.clamp) }
}

#[inline(never)]
fn add_by_table(a: &Cells, b: &Cells, output: &Cells, [a_terms, b_terms]: &Terms, scale: Scale, zero_point: i32) {
    let term = |terms: &[i32; 256], byte: u8| terms.get(usize::from(byte)).copied().unwrap_or(0);
    let result =
        |a: &Cell<u8>, b: &Cell<u8>| scale.apply(term(a_terms, a.get()) + term(b_terms, b.get()), zero_point) as u8;
    let ((a_pairs, a), (b_pairs, b), (pairs, last)) = (a.as_chunks(), b.as_chunks(), output.as_chunks());
    for (([a0, a1], [b0, b1]), [first, second]) in a_pairs.iter().zip(b_pairs).zip(pairs) {
        let results = [result(a0, b0), result(a1, b1)];
        first.set(results[0]);
        second.set(results[1]);
    }
    if let ([a], [b], [last]) = (a, b, last) {
        last.set(result(a, b));
    }
}

pub(super) fn multiply<I: Inner>(call: &mut Call<'_>) -> Option<()> {
    let (Op::QMul(mul), a, b) = (call.op, call.input(0)?, call.input(1)?) else { return None };
    let Some(scale) = Scale::new(mul.output).filter(|_| can_walk(call, &a) && can_walk(call, &b)) else {
        return elementwise::quantized_mul(call);
    };
    let zero_points = [a.zero_point(), b.zero_point(), call.output.zero_point()];
    let (memory, _) = Memory::split(call.arena, 0..0)?;
    for_each_run(&memory, [&a, &b, &call.output], |cells| multiply_run(cells, zero_points, scale))?;
    if mul.clamp == Clamp::default() { Some(()) } else { clamp::<I>(call, mul.clamp) }
}

#[inline(never)]
fn multiply_run([a, b, output]: [&Cells; 3], [a_zero, b_zero, zero_point]: [i32; 3], scale: Scale) {
    let centered = |cell: &Cell<u8>, zero: i32| i32::from(cell.get().cast_signed()) - zero;
    for ((a, b), output) in a.iter().zip(b).zip(output) {
        output.set(scale.apply(centered(a, a_zero) * centered(b, b_zero), zero_point) as u8);
    }
}

pub(super) fn lookup(call: &mut Call<'_>) -> Option<()> {
    let (x, table) = (call.input(0)?, call.constant(1)?.first_chunk::<256>()?);
    if x.constant.is_some() {
        return convert::lookup(call);
    }
    let image = |byte: u8| table.get(usize::from(byte)).copied().unwrap_or(0);
    for_each_run(&Memory::split(call.arena, 0..0)?.0, [&x, &call.output], |[x, output]| {
        let ((words, rest), (output_words, output_rest)) = (x.as_chunks(), output.as_chunks());
        for ([a, b, c, d], [p, q, r, s]) in words.iter().zip(output_words) {
            let [a, b, c, d] = [image(a.get()), image(b.get()), image(c.get()), image(d.get())];
            p.set(a);
            q.set(b);
            r.set(c);
            s.set(d);
        }
        rest.iter().zip(output_rest).for_each(|(x, output)| output.set(image(x.get())));
    })
}

/// Narrows a node's results from the range of `i8`, to which inner kernels saturate for free. Few layers need it.
#[inline(never)]
pub(super) fn clamp<I: Inner>(call: &mut Call<'_>, clamp: Clamp) -> Option<()> {
    let (output, min, max) = (&call.output, [clamp.min as u8; 4], [clamp.max as u8; 4]);
    for row in 0..output.len().checked_div(output.row_len())? {
        let row = call.arena.get_mut(output.offset() + row * output.pitch()..)?.get_mut(..output.row_len())?;
        let (words, rest) = row.as_chunks_mut();
        words.iter_mut().for_each(|word| *word = I::min(I::max(*word, min), max));
        rest.iter_mut().for_each(|byte| *byte = byte.cast_signed().max(clamp.min).min(clamp.max) as u8);
    }
    Some(())
}

/// Whether [`for_each_run`] takes this input: an activation of the output's shape, or one row that repeats.
fn can_walk(call: &Call<'_>, x: &Operand<'_>) -> bool {
    x.constant.is_none() && x.row_len() == call.output.row_len() && [x.row_len(), call.output.len()].contains(&x.len())
}

/// Walks over the inputs and the output, which comes last: by rows, or in one run if none has gaps or repeats.
fn for_each_run<const N: usize>(
    memory: &Memory<'_>,
    operands: [&Operand<'_>; N],
    mut visit: impl FnMut([&Cells; N]),
) -> Option<()> {
    let (len, row_len) = operands.last().map(|output| (output.len(), output.row_len()))?;
    let mut all_rows = [Rows { cells: &[], pitch: 0 }; N];
    for (rows, operand) in all_rows.iter_mut().zip(operands) {
        *rows = memory.rows(operand)?;
        rows.pitch *= usize::from(operand.len() == len);
    }
    let is_dense = all_rows.iter().all(|rows| rows.pitch == row_len);
    let (count, len) = if is_dense { (1, len) } else { (len.checked_div(row_len)?, row_len) };
    for run in 0..count {
        let mut cells: [&Cells; N] = [&[]; N];
        for (cells, rows) in cells.iter_mut().zip(&all_rows) {
            *cells = rows.from(run, 0)?.cells.get(..len)?;
        }
        visit(cells);
    }
    Some(())
}
