//! TFLite's operators that only move elements.

use cbm_writer::format::ElementType;
use cbm_writer::format::op::{PadMode, Span};

use super::node::Node;
use crate::network::ir::{Id, Operands, axis_index, block_size, sizes, span};
use crate::network::problem::Result;

pub(super) fn reshape(n: &mut Node<'_, '_>) -> Result<Id> {
    let (x, shape) = (n.input(0)?, n.optional(1)?);
    let dims = match (shape.filter(|&shape| n.rank(shape) == 1), n.list_option(0)?) {
        (Some(shape), _) => n.integers(shape, "the shape")?,
        // Old files write a scalar's shape as [0].
        (None, Some(dims)) if dims == [0] => Vec::new(),
        (None, Some(dims)) => dims,
        (None, None) => n.declared_output()?.shape()?.iter().map(|&dim| dim.into()).collect(),
    };
    n.reshape_inferring(x, &dims)
}

pub(super) fn squeeze(n: &mut Node<'_, '_>) -> Result<Id> {
    let (x, axes) = (n.input(0)?, n.list_option(0)?.unwrap_or_default());
    n.squeeze(x, &axes)
}

pub(super) fn expand_dims(n: &mut Node<'_, '_>) -> Result<Id> {
    let (x, axis) = (n.input(0)?, n.axis(1)?);
    n.unsqueeze(x, &[axis])
}

pub(super) fn transpose(n: &mut Node<'_, '_>) -> Result<Id> {
    let (x, order) = (n.input(0)?, n.list(1, "the order")?);
    n.permute(x, &order)
}

pub(super) fn shape(n: &mut Node<'_, '_>) -> Result<Id> {
    let (x, to) = (n.input(0)?, n.declared_output()?.element()?);
    let shape = n.shape(x);
    let dims = n.vector(&shape)?;
    n.cast(dims, to)
}

pub(super) fn fill(n: &mut Node<'_, '_>) -> Result<Id> {
    let (shape, value) = (sizes(&n.list(0, "the shape")?)?, n.input(1)?);
    n.expand(value, &shape)
}

pub(super) fn zeros_like(n: &mut Node<'_, '_>) -> Result<Id> {
    let x = n.input(0)?;
    require!(!n.is_quantized(x), "it is not supported for quantised tensors");
    let (zero, shape) = (n.scalar_like(x, 0.0)?, n.shape(x));
    n.expand(zero, &shape)
}

pub(super) fn broadcast_to(n: &mut Node<'_, '_>) -> Result<Id> {
    let (x, shape) = (n.input(0)?, sizes(&n.list(1, "the shape")?)?);
    n.expand(x, &shape)
}

pub(super) fn tile(n: &mut Node<'_, '_>) -> Result<Id> {
    let (x, repeats) = (n.input(0)?, n.list(1, "the repeats")?);
    n.tile(x, &repeats)
}

pub(super) fn concatenation(n: &mut Node<'_, '_>) -> Result<Id> {
    let (parts, axis) = (on_output_scale(n)?, n.integer_option(0, 0)?);
    let whole = n.concat(&parts, axis)?;
    n.activated(whole, 1)
}

pub(super) fn pack(n: &mut Node<'_, '_>) -> Result<Id> {
    let axis = n.integer_option(1, 0)?;
    let parts = n.all()?.into_iter().map(|part| n.relabeled(part).and_then(|part| n.unsqueeze(part, &[axis])));
    let parts = parts.collect::<Result<Vec<_>>>()?;
    n.concat(&parts, axis)
}

/// All inputs. Those of the older `u8` models may each have a scale of their own, which TFLite changes in floats.
fn on_output_scale(n: &mut Node<'_, '_>) -> Result<Vec<Id>> {
    let rescaled = |n: &mut Node<'_, '_>, part| {
        let (from, to) = (n.quantization(part)?, n.output_quantization()?);
        let (ratio, zero) = (from.scale.get() * (1.0 / to.scale.get()), (from.zero_point.get() + 128) as f32);
        let convert = |steps: i32| ((steps as f32 + zero) * ratio - zero * ratio).round() as i32;
        if from == to { Ok(part) } else { n.lookup(part, to.into(), convert) }
    };
    n.all()?.into_iter().map(|part| if n.is_quantized(part) { rescaled(n, part) } else { Ok(part) }).collect()
}

pub(super) fn split(n: &mut Node<'_, '_>) -> Result<Vec<Id>> {
    let (x, count) = (n.input(1)?, n.output_count());
    let axis = axis_index(n.axis(0)?, n.rank(x))?;
    let len = i64::from(n.shape(x)[axis]) / count.max(1) as i64;
    n.split(x, axis, &vec![len; count])
}

pub(super) fn split_v(n: &mut Node<'_, '_>) -> Result<Vec<Id>> {
    let (x, mut lens) = (n.input(0)?, n.list(1, "the sizes")?);
    let axis = axis_index(n.axis(2)?, n.rank(x))?;
    let rest = lens.iter().fold(i64::from(n.shape(x)[axis]), |rest, &len| rest.saturating_sub(len.max(0)));
    lens.iter_mut().find(|len| **len == -1).into_iter().for_each(|len| *len = rest);
    n.split(x, axis, &lens)
}

pub(super) fn unpack(n: &mut Node<'_, '_>) -> Result<Vec<Id>> {
    let (x, lens) = (n.input(0)?, vec![1; n.output_count()]);
    let axis = axis_index(n.integer_option(1, 0)?, n.rank(x))?;
    n.split(x, axis, &lens)?.into_iter().map(|part| n.squeeze(part, &[axis as i64])).collect()
}

pub(super) fn slice(n: &mut Node<'_, '_>) -> Result<Id> {
    let (x, starts, lens) = (n.input(0)?, n.list(1, "the starts")?, n.list(2, "the sizes")?);
    let shape = n.shape(x);
    require!(starts.len() == shape.rank() && lens.len() == shape.rank(), "it needs a start and a size for each axis");
    let spans = shape.iter().zip(starts).zip(lens).map(|((&dim, start), len)| {
        let end = if len == -1 { dim.into() } else { start.saturating_add(len) };
        require!(0 <= start && start <= end && end <= dim.into(), "it reaches outside {shape}");
        span(start, end, 1, dim)
    });
    n.slice(x, &spans.collect::<Result<Vec<_>>>()?)
}

pub(super) fn strided_slice(n: &mut Node<'_, '_>) -> Result<Id> {
    let (x, starts, ends, steps) =
        (n.input(0)?, n.list(1, "the starts")?, n.list(2, "the ends")?, n.list(3, "the steps")?);
    let count = starts.len();
    require!(count <= 16 && ends.len() == count && steps.len() == count, "its starts, ends and steps differ in number");
    let masks = [n.option(0, 0i32)?, n.option(1, 0)?, n.option(2, 0)?, n.option(3, 0)?, n.option(4, 0)?];
    let flags = |entry: usize| masks.map(|mask| mask >> entry & 1 == 1);
    let (shape, ends_are_lens) = (n.shape(x), n.option(5, false)?);

    let (mut spans, mut dims, mut axis) = (n.whole(x), Vec::new(), 0);
    for entry in 0..count {
        let [from_start, to_end, is_ellipsis, is_new, is_shrunk] = flags(entry);
        if is_ellipsis {
            let later = (entry + 1..count).filter(|&entry| !flags(entry)[3]).count();
            let skipped = shape.get(axis..shape.rank().saturating_sub(later)).ok_or("it has too many indices")?;
            dims.extend(skipped);
            axis += skipped.len();
        } else if is_new {
            dims.push(1);
        } else {
            let (&dim, step) = (shape.get(axis).ok_or("it has too many indices")?, steps[entry]);
            let (first, last) = if step > 0 { (0, i64::MAX) } else { (i64::MAX, i64::MIN) };
            let start = if from_start { first } else { starts[entry] };
            let within = span(start, last, step, dim)?;
            spans[axis] = match (is_shrunk, to_end, ends_are_lens) {
                (true, ..) => Span::new(within.start.get(), 1, within.len.get().min(1)),
                (_, true, _) => within,
                (_, _, true) => span(start, i64::from(within.start.get()).saturating_add(ends[entry]), step, dim)?,
                _ => span(start, ends[entry], step, dim)?,
            };
            dims.extend((!is_shrunk).then_some(spans[axis].len.get()));
            axis += 1;
        }
    }
    dims.extend(&shape[axis..]);
    let sliced = n.slice(x, &spans)?;
    n.reshape(sliced, &dims)
}

pub(super) fn reverse(n: &mut Node<'_, '_>) -> Result<Id> {
    let x = n.input(0)?;
    let mut spans = n.whole(x);
    for axis in n.list(1, "the axes")? {
        let axis = axis_index(axis, n.rank(x))?;
        spans[axis] = span(-1, i64::MIN, -1, n.shape(x)[axis])?;
    }
    n.slice(x, &spans)
}

pub(super) fn gather(n: &mut Node<'_, '_>) -> Result<Id> {
    require!(n.integer_option(1, 0)? == 0, "batch_dims is not supported");
    let (x, indices) = (table(n, 0)?, n.input(1)?);
    let axis = axis_index(n.integer_option(0, 0)?, n.rank(x))?;
    n.gather(x, axis, indices)
}

pub(super) fn embedding_lookup(n: &mut Node<'_, '_>) -> Result<Id> {
    let (indices, x) = (n.input(0)?, table(n, 1)?);
    let axis = axis_index(0, n.rank(x))?;
    n.gather(x, axis, indices)
}

/// A table to gather from, which may be stored quantised though the result is not.
fn table(n: &mut Node<'_, '_>, position: usize) -> Result<Id> {
    if n.declared_output()?.element()? == ElementType::F32 { n.real_weights(position) } else { n.input(position) }
}

fn margins(n: &mut Node<'_, '_>, position: usize) -> Result<Vec<[i64; 2]>> {
    let margins = n.list(position, "the margins")?;
    require!(margins.iter().all(|margin| (0..1 << 31).contains(margin)), "a margin is negative or too large");
    Ok(margins.as_chunks().0.to_vec())
}

/// The default value is the output's zero point.
pub(super) fn pad(n: &mut Node<'_, '_>, mode: PadMode) -> Result<Id> {
    let (x, margins, fill) = (n.input(0)?, margins(n, 1)?, n.optional(2)?);
    let x = n.relabeled(x)?;
    n.pad(x, &margins, mode, fill)
}

pub(super) fn mirror_pad(n: &mut Node<'_, '_>) -> Result<Id> {
    let mode = [PadMode::REFLECT, PadMode::SYMMETRIC].get(usize::from(n.option(0, 0u8)?));
    pad(n, *mode.ok_or("its mode is neither REFLECT nor SYMMETRIC")?)
}

pub(super) fn depth_to_space(n: &mut Node<'_, '_>) -> Result<Id> {
    let (x, block) = (n.input(0)?, block_size(n.integer_option(0, 0)?)?);
    let [batch, height, width, depth] = n.dims(x)?;
    let channels = depth / (block * block);
    let merged = [batch, height.saturating_mul(block), width.saturating_mul(block), channels];
    n.regroup(x, &[batch, height, width, block, block, channels], &[0, 1, 3, 2, 4, 5], &merged)
}

pub(super) fn space_to_depth(n: &mut Node<'_, '_>) -> Result<Id> {
    let (x, block) = (n.input(0)?, block_size(n.integer_option(0, 0)?)?);
    let [batch, height, width, channels] = n.dims(x)?;
    let (lines, columns) = (height / block, width / block);
    let merged = [batch, lines, columns, channels.saturating_mul(block * block)];
    n.regroup(x, &[batch, lines, block, columns, block, channels], &[0, 1, 3, 2, 4, 5], &merged)
}

/// The input as an image, with a block size and margins for both its axes. A 1-D input is given a width of 1.
fn blocked_image(n: &mut Node<'_, '_>) -> Result<(Id, [u32; 2], [[i64; 2]; 4])> {
    let (x, blocks, margins) = (n.input(0)?, sizes(&n.list(1, "the block sizes")?)?, margins(n, 2)?);
    match (&*blocks, &margins[..]) {
        (&[block @ (1..)], &[margin]) => Ok((n.unsqueeze(x, &[2])?, [block, 1], [[0, 0], margin, [0, 0], [0, 0]])),
        (&[tall @ (1..), wide @ (1..)], &[rows, columns]) => Ok((x, [tall, wide], [[0, 0], rows, columns, [0, 0]])),
        _ => refuse!("only 1-D and 2-D blocks are supported"),
    }
}

fn with_input_rank(n: &mut Node<'_, '_>, image: Id) -> Result<Id> {
    let x = n.input(0)?;
    if n.rank(x) == 3 { n.squeeze(image, &[2]) } else { Ok(image) }
}

pub(super) fn space_to_batch(n: &mut Node<'_, '_>) -> Result<Id> {
    let (x, [tall, wide], margins) = blocked_image(n)?;
    let padded = n.pad(x, &margins, PadMode::CONSTANT, None)?;
    let [batch, height, width, channels] = n.dims(padded)?;
    let (lines, columns) = (height / tall, width / wide);
    let merged = [batch.saturating_mul(tall).saturating_mul(wide), lines, columns, channels];
    let batches = n.regroup(padded, &[batch, lines, tall, columns, wide, channels], &[2, 4, 0, 1, 3, 5], &merged)?;
    with_input_rank(n, batches)
}

pub(super) fn batch_to_space(n: &mut Node<'_, '_>) -> Result<Id> {
    let (x, [tall, wide], crops) = blocked_image(n)?;
    let [batches, lines, columns, channels] = n.dims(x)?;
    let batch = batches / tall / wide;
    let merged = [batch, lines.saturating_mul(tall), columns.saturating_mul(wide), channels];
    let image = n.regroup(x, &[tall, wide, batch, lines, columns, channels], &[2, 3, 0, 4, 1, 5], &merged)?;
    let cropped = n.pad(image, &crops.map(|crop| crop.map(|size| -size)), PadMode::CONSTANT, None)?;
    with_input_rank(n, cropped)
}
