//! Operators that move elements without changing them. Their outputs never lie on their inputs.

use super::isa::{BLOCK_STEP, Isa, LANES, copy, enter, load, store};
use super::node::{Address, Node, steps};
use super::plane::{Axis, Plane, Walk};
use super::tasks::share_stretches;
use crate::format::limits::MAX_RANK;
use crate::format::op::{Op, Pad, PadMode};

type Steps = [isize; MAX_RANK];

/// The channels of a photo.
const COLOURS: usize = 3;

pub(super) fn reshape<V: Isa>(v: V, node: &Node<'_>) -> Option<()> {
    let (x, output) = (node.input(0)?, &node.output);
    // A dense tensor can be seen in the other's shape.
    let dims = [(x.is_dense(), output), (output.is_dense(), &x)].into_iter().find(|(is_dense, _)| *is_dense)?.1;
    let seen = |is_dense| steps(dims.dims(), x.element_size(), if is_dense { dims.row_bytes() } else { dims.pitch });
    // SAFETY: both sets of steps cover their tensors, which have as many elements.
    unsafe { transfer(v, node, dims.dims(), (x.start, seen(x.is_dense())), (output.start, seen(output.is_dense()))) }
}

pub(super) fn transpose<V: Isa>(v: V, node: &Node<'_>) -> Option<()> {
    let (Op::Transpose(order), x, output) = (node.op, node.input(0)?, &node.output) else { return None };
    let mut steps = [0; MAX_RANK];
    for (step, &axis) in steps.iter_mut().zip(order) {
        *step = *x.steps().get(usize::from(axis))?;
    }
    // SAFETY: by the operator's rules, each axis of the output is as long as the input's that it is.
    unsafe { transfer(v, node, output.dims(), (x.start, steps), (output.start, output.steps())) }
}

pub(super) fn slice<V: Isa>(v: V, node: &Node<'_>) -> Option<()> {
    let (Op::Slice(spans), x, output) = (node.op, node.input(0)?, &node.output) else { return None };
    let (mut steps, mut offset) = (x.steps(), 0);
    for (step, span) in steps.iter_mut().zip(spans) {
        offset += span.start.get() as usize * *step as usize;
        *step *= span.step.get() as isize;
    }
    // SAFETY: by the operator's rules, each span starts and ends in its axis.
    unsafe { transfer(v, node, output.dims(), (Address(x.start.at(offset)), steps), (output.start, output.steps())) }
}

pub(super) fn concat<V: Isa>(v: V, node: &Node<'_>) -> Option<()> {
    let (Op::Concat(along), output) = (node.op, &node.output) else { return None };
    let (axis, mut to) = (usize::from(along.axis), output.start);
    for index in (0..).take_while(|&index| node.operand(index).is_some()) {
        let x = node.input(index)?;
        // SAFETY: by the operator's rules, the inputs fill the output's axis and match its others.
        unsafe { transfer(v, node, x.dims(), (x.start, x.steps()), (to, output.steps()))? };
        to = Address(to.at(*x.dims().get(axis)? as usize * *output.steps().get(axis)? as usize));
    }
    Some(())
}

/// Constant padding. Each stretch of output lines is filled, and then given its inputs while it is in the cache.
pub(super) fn pad<V: Isa>(v: V, node: &Node<'_>) -> Option<()> {
    let (Op::Pad(Pad { mode: PadMode::CONSTANT, value }, margins), x, output) = (node.op, node.input(0)?, node.output)
    else {
        return None;
    };
    let (size, mut pattern) = (output.element_size(), [0; 4 * BLOCK_STEP]);
    pattern
        .as_chunks_mut()
        .0
        .fill(core::array::from_fn::<_, 8, _>(|byte| value.get(byte % size).copied().unwrap_or(0)));
    let rank = margins.len();
    // A line is the last two axes.
    let before = |axis: usize| margins.get(axis).map_or(0, |margin| margin.before.get() as usize);
    let [x_rows, rows] =
        [&x, &output].map(|tensor| tensor.dims().get(rank.wrapping_sub(2)).map_or(1, |&dim| dim as usize));
    let corner = before(rank.wrapping_sub(2)) * output.pitch + before(rank.wrapping_sub(1)) * size;
    let mut sources = [(0, 0, 0); MAX_RANK];
    for (source, (axis, (&x_len, &len))) in
        sources.iter_mut().zip(x.dims().iter().zip(output.dims()).enumerate().rev().skip(2))
    {
        *source = (before(axis), x_len as usize, len as usize);
    }
    let source_of = |line: usize| {
        let (mut rest, mut source, mut step) = (line, 0, x_rows);
        for &(before, x_len, len) in sources.iter().take(rank.saturating_sub(2)) {
            source += step * Some((rest % len).wrapping_sub(before)).filter(|&index| index < x_len)?;
            (rest, step) = (rest / len, step * x_len);
        }
        Some(source)
    };
    let (runs, run) = if output.is_dense() { (1, rows * output.row_bytes()) } else { (rows, output.row_bytes()) };
    let is_joined = x.is_dense() && x.row_bytes() == output.pitch;
    let (x_runs, x_run) = if is_joined { (1, x_rows * x.row_bytes()) } else { (x_rows, x.row_bytes()) };
    share_stretches(node.workers(output.rows * output.row_bytes() / LANES * 2), output.rows / rows, &|lines| {
        // SAFETY: each piece lies in a row of this task's. By the operator's rules, the input fits inside the margins.
        enter!(v, unsafe {
            for line in lines {
                let to = output.row(line * rows);
                for to in (0..runs).map(|row| to.add(row * output.pitch)) {
                    for at in (0..run).step_by(pattern.len()) {
                        copy::<V>(pattern.as_ptr(), to.add(at), pattern.len().min(run - at));
                    }
                }
                if let Some(first) = source_of(line) {
                    for row in 0..x_runs {
                        copy::<V>(x.row(first + row), to.add(corner + row * output.pitch), x_run);
                    }
                }
            }
        })
    });
    Some(())
}

/// Copies the element at each index into `dims`.
///
/// # Safety
/// Each index must lead to an element of an input, and to one of the output that no other leads to.
unsafe fn transfer<V: Isa>(
    v: V,
    node: &Node<'_>,
    dims: &[u32],
    from: (Address, Steps),
    to: (Address, Steps),
) -> Option<()> {
    let size = node.output.element_size();
    let mut walk = Walk::new([to.0, from.0, from.0], dims, [to.1, from.1, from.1]);
    let is_next = |step: isize| step == size as isize;
    if !walk.axes[0].steps.into_iter().all(is_next) {
        // Rows that run along the input let both sides be read and written a vector at a time.
        if let Some(along_input) = walk.axes.iter().skip(1).position(|axis| is_next(axis.steps[1])) {
            walk.axes.swap(1, along_input + 1);
        }
    }
    // SAFETY: the caller's promise.
    walk.planes(node, 2 * size, &|plane| unsafe {
        match size {
            _ if plane.columns.steps.into_iter().all(is_next) => enter!(v, copy_rows::<V>(plane, size)),
            1 => enter!(v, scatter::<V, 1, 16>(v, plane)),
            4 => enter!(v, scatter::<V, 4, 4>(v, plane)),
            2 => copy_elements::<2>(plane),
            _ => copy_elements::<8>(plane),
        }
    });
    Some(())
}

/// # Safety
/// The plane must lie in its operands, with each row's elements side by side.
#[inline(always)]
unsafe fn copy_rows<V: Isa>(plane: &Plane, size: usize) {
    for row in 0..plane.rows.len {
        let [to, from, _] = plane.row(row);
        // SAFETY: the caller's promise.
        unsafe { copy::<V>(from, to, plane.columns.len * size) };
    }
}

/// Transposes squares of `SIDE` elements in registers, if the plane is a transposition and has room for one.
///
/// # Safety
/// The plane must lie in its operands, whose elements are `SIZE` bytes.
#[inline(always)]
unsafe fn scatter<V: Isa, const SIZE: usize, const SIDE: usize>(v: V, plane: &Plane) {
    let Plane { starts: [to, from, _], rows, columns } = *plane;
    let (to_pitch, from_pitch) = (rows.steps[0], columns.steps[1]);
    let is_transposition = [columns.steps[0], rows.steps[1]] == [SIZE as isize; 2];
    if is_transposition && columns.len == COLOURS && to_pitch == (COLOURS * SIZE) as isize {
        // SAFETY: the caller's promise.
        return unsafe { weave::<SIZE>(from, from_pitch, to, rows.len) };
    }
    if !is_transposition || rows.len.min(columns.len) < SIDE {
        // SAFETY: the caller's promise.
        return unsafe { copy_elements::<SIZE>(plane) };
    }
    // Bands of rows keep the lines being written in the cache. The last square of an axis may repeat some work.
    for band in (0..rows.len).step_by(4 * LANES) {
        for column in (0..columns.len).step_by(SIDE).map(|column| column.min(columns.len - SIDE)) {
            for row in (band..rows.len.min(band + 4 * LANES)).step_by(SIDE).map(|row| row.min(rows.len - SIDE)) {
                let mut square = [v.splat_byte(0); SIDE];
                for (vector, column) in square.iter_mut().zip(column as isize..) {
                    // SAFETY: the square lies in the plane.
                    *vector = unsafe { load(from.offset(column * from_pitch).add(row * SIZE)) };
                }
                for _ in 0..SIDE.ilog2() {
                    let before = square;
                    let (first, second) = before.split_at(SIDE / 2);
                    for (pair, (&a, &b)) in square.as_chunks_mut().0.iter_mut().zip(first.iter().zip(second)) {
                        *pair = v.interleave::<SIZE>(a, b);
                    }
                }
                for (&vector, row) in square.iter().zip(row as isize..) {
                    let to = to.wrapping_offset(row * to_pitch).wrapping_add(column * SIZE);
                    // A band writes more lines at once than the processor follows by itself.
                    v.prefetch_near(to.wrapping_add(2 * BLOCK_STEP));
                    // SAFETY: the square lies in the plane.
                    unsafe { store(to, vector) };
                }
            }
        }
    }
}

/// Makes pixels of the planes of a channels-first photo, which are too few for a square.
///
/// # Safety
/// Each plane must have `len` elements of `SIZE` bytes, and `to` room for them all.
#[inline(always)]
unsafe fn weave<const SIZE: usize>(from: *const u8, pitch: isize, to: *mut u8, len: usize) {
    // With a fixed number of planes, the compiler makes shuffles or interleaving stores of this.
    for pixel in 0..len {
        for colour in 0..COLOURS {
            // SAFETY: the caller's promise.
            unsafe {
                let (from, to) =
                    (from.offset(colour as isize * pitch).add(pixel * SIZE), to.add((pixel * COLOURS + colour) * SIZE));
                if SIZE == 1 { *to = *from } else { store(to, load::<u32>(from)) }
            }
        }
    }
}

/// Goes along the longer axis, in stretches that stay in the cache while the shorter one is crossed.
///
/// # Safety
/// The plane must lie in its operands, whose elements are `SIZE` bytes.
#[inline(never)]
unsafe fn copy_elements<const SIZE: usize>(plane: &Plane) {
    const STRETCH: usize = 256;
    let Plane { starts: [to, from, _], rows, columns } = *plane;
    let [short, long]: [Axis; 2] = if rows.len < columns.len { [rows, columns] } else { [columns, rows] };
    for start in (0..long.len).step_by(STRETCH) {
        for across in 0..short.len as isize {
            for along in start as isize..long.len.min(start + STRETCH) as isize {
                // SAFETY: the element is in the plane.
                unsafe {
                    let element: [u8; SIZE] = load(from.offset(across * short.steps[1] + along * long.steps[1]));
                    store(to.offset(across * short.steps[0] + along * long.steps[0]), element);
                }
            }
        }
    }
}
