//! Quantised softmax. There are only 256 exponentials, so they are tabulated.

use core::mem::MaybeUninit;
use core::ops::Range;

use super::isa::{Isa, LANES, enter, keep_as_written, load, store};
use super::node::{Node, Tensor};
use super::tasks::share_stretches;
use crate::fixed::RECIPROCAL_LINE as LINE;
use crate::format::op::Op;
use crate::kernels::softmax::{Divisor, exp_below};

/// The table costs as much as the reference kernel does on half its entries.
const FEWEST_ELEMENTS: usize = 128;
/// The exponentials of a batch of rows. The total of a row as long as this may saturate.
const MOST_ELEMENTS: usize = 4096;
/// Rows that go through each pass together, since one short row is a single chain of slow instructions.
const MOST_ROWS: usize = LANES;

pub(super) fn run<V: Isa>(v: V, node: &Node<'_>) -> Option<()> {
    let (Op::QSoftmax(to_q5), x, output) = (node.op, node.input(0)?, node.output) else { return None };
    if x.operand.len() < FEWEST_ELEMENTS || x.operand.row_len() >= MOST_ELEMENTS {
        return None;
    }
    let table = core::array::from_fn(|below| exp_below(i8::MAX, i8::MAX.wrapping_sub_unsigned(below as u8), &to_q5));
    let at_once = MOST_ROWS.min(MOST_ELEMENTS / x.operand.row_len().next_multiple_of(LANES));
    share_stretches(node.workers(x.operand.len() * 2), x.rows, &|rows| {
        for first in rows.clone().step_by(at_once) {
            // SAFETY: the operator's rules make both tensors bytes of one shape, apart. Each task has its own rows.
            enter!(v, unsafe { batch(v, &table, &x, &output, first..rows.end.min(first + at_once)) });
        }
    });
    Some(())
}

/// # Safety
/// The rows must be bytes that can be read and written, and be within both limits once filled out to whole vectors.
#[inline(always)]
unsafe fn batch<V: Isa>(v: V, table: &[i32; 256], x: &Tensor<'_>, output: &Tensor<'_>, rows: Range<usize>) {
    let mut buffer = MaybeUninit::<[[i32; LANES]; MOST_ELEMENTS / LANES]>::uninit();
    let (buffer, len) = (buffer.as_mut_ptr().cast::<[i32; LANES]>(), x.operand.row_len());
    let vectors = len.div_ceil(LANES);
    // SAFETY: the caller's promise. The first pass writes each vector that the others read.
    unsafe {
        for (index, row) in rows.clone().enumerate() {
            let values = core::slice::from_raw_parts(x.row(row).cast::<i8>(), len);
            let (largest, (whole, rest)) = (largest_of(v, values), values.as_chunks::<LANES>());
            // Volatile, or these would become gather instructions, which are several times as slow.
            let entry = |x: i8| table.as_ptr().add(usize::from(largest.wrapping_sub(x) as u8)).read_volatile();
            let mut to = buffer.add(index * vectors);
            for values in whole {
                values.iter().enumerate().for_each(|(lane, &x)| to.cast::<i32>().add(lane).write_volatile(entry(x)));
                to = to.add(1);
            }
            if !rest.is_empty() {
                to.write([0; LANES]);
                (*to).iter_mut().zip(rest).for_each(|(exp, &x)| *exp = entry(x));
            }
        }
        let exps = core::slice::from_raw_parts(buffer, rows.len() * vectors).chunks(vectors);
        let mut totals = [0; MOST_ROWS];
        for (total, exps) in totals.iter_mut().zip(exps.clone()) {
            let mut lanes = v.splat_integer(0);
            for exps in exps {
                let term = v.shift_right(load(exps.as_ptr().cast()), v.splat_integer(Divisor::TERM_SHIFT as i32));
                lanes = v.wrapping_add(lanes, term);
            }
            *total = load::<[i32; LANES]>((&raw const lanes).cast()).into_iter().sum();
            keep_as_written();
        }
        let (reciprocals, shifts) = divisors(v, totals);
        for (((row, exps), reciprocal), bits) in rows.zip(exps).zip(reciprocals).zip(shifts) {
            for (exps, at) in exps.iter().zip((0..).step_by(LANES)) {
                let steps = v.scale_down::<false>(
                    load(exps.as_ptr().cast()),
                    v.splat_integer(reciprocal),
                    v.splat_integer(bits),
                );
                let (to, shares) = (output.row(row).add(at), v.saturate(steps, i8::MIN));
                if len - at >= LANES { store(to, shares) } else { v.store_part(to, shares, 0..len - at) }
            }
        }
    }
}

/// The multiplier and the shift of [`Divisor::new`], for each lane.
#[inline(always)]
fn divisors<V: Isa>(v: V, totals: [i32; LANES]) -> ([i32; LANES], [i32; LANES]) {
    let (mut halves, mut shifts) = ([0; LANES], [0; LANES]);
    for ((half, shift), total) in halves.iter_mut().zip(&mut shifts).zip(totals) {
        let (fraction, to_steps) = Divisor::normalized(total);
        (*half, *shift) = ((fraction >> 1) + (1 << 30), to_steps as i32);
    }
    // SAFETY: a vector is sixteen of these integers.
    let half: V::Integers = unsafe { load(halves.as_ptr().cast()) };
    // Estimates stay positive, and their errors too small to saturate.
    let mut estimate = v.wrapping_add(v.splat_integer(LINE[0]), v.multiply(v.splat_integer(LINE[1]), half));
    for _ in 0..3 {
        let error = v.wrapping_sub(v.splat_integer(1 << 29), v.multiply(half, estimate));
        estimate = v.wrapping_add(estimate, v.shift_left(v.multiply(error, estimate), v.splat_integer(2)));
    }
    // SAFETY: as above.
    let mut reciprocals: [i32; LANES] = unsafe { load((&raw const estimate).cast()) };
    for (reciprocal, shift) in reciprocals.iter_mut().zip(&mut shifts) {
        // Past 31 bits of shift, every share is zero.
        (*reciprocal, *shift) = if *shift > 31 { (0, 31) } else { (reciprocal.saturating_add(*reciprocal), *shift) };
    }
    (reciprocals, shifts)
}

#[inline(always)]
fn largest_of<V: Isa>(v: V, values: &[i8]) -> i8 {
    let ((vectors, rest), mut lanes) = (values.as_chunks::<LANES>(), v.splat_byte(i8::MIN));
    // SAFETY: a vector of bytes is sixteen of them.
    unsafe {
        for vector in vectors {
            lanes = v.max_bytes(lanes, load(vector.as_ptr().cast()));
        }
        for _ in 0..LANES.ilog2() {
            let [low, high] = v.interleave::<1>(lanes, lanes);
            lanes = v.max_bytes(low, high);
        }
        rest.iter().copied().fold(load((&raw const lanes).cast()), i8::max)
    }
}
