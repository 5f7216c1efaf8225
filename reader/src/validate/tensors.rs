//! Checks the blobs, and each tensor by itself.

use cbm_format::ErrorKind::*;
use cbm_format::limits::MAX_RANK;
use cbm_format::wire::{BlobEntry, TensorHead};
use cbm_format::{ElementType, Packing, TensorType};

use crate::Model;
use crate::error::{Checked, Fault, ensure};
use crate::tensor::TensorRow;

/// The blobs and their padding must follow one another from `data_offset` to the end of the file.
pub(super) fn check_blobs(model: &Model<'_>, data_offset: u32) -> Checked {
    let file_len = &model.container.header().file_len;
    let mask = u64::from(model.alignment() - 1);
    let mut next = u64::from(data_offset);
    for blob in model.blobs {
        ensure(blob.offset == next, BadBlobLayout, &blob.offset)?;
        ensure(blob.len.get() <= file_len.get() - next, BadBlobLayout, &blob.len)?;
        // The file's length is aligned, so this stays within it.
        next = (next + blob.len.get() + mask) & !mask;
    }
    ensure(*file_len == next, BadBlobLayout, file_len)
}

#[inline(never)]
pub(super) fn check(model: &Model<'_>) -> Checked {
    ensure(model.plan.len() <= model.tensor_count() as usize, CountMismatch, model.plan)?;
    let mut ty = TensorType::default();
    let constant_count = model.constant_count() as usize;
    for (id, row) in model.tensors.rows().enumerate() {
        let tensor = TensorRow::parse(row)?;
        let TensorHead { element, rank, channel_axis, .. } = tensor.head;
        ensure(element.is_known(), UnknownElementType, element)?;
        ensure(usize::from(*rank) <= MAX_RANK, RankTooHigh, rank)?;
        let axis_fits = match tensor.quantization.len() {
            0 | 1 => *channel_axis == 0,
            channels => tensor.dims.get(usize::from(*channel_axis)).is_some_and(|dim| dim.get() as usize == channels),
        };
        ensure(axis_fits, BadQuantization, channel_axis)?;
        for quantization in tensor.quantization {
            ensure(quantization.suits(*element), BadQuantization, quantization)?;
        }
        if id < constant_count { check_constant(&tensor, model.blobs) } else { check_activation(&tensor, &mut ty) }?;
    }
    Ok(())
}

#[inline]
fn check_constant(tensor: &TensorRow<'_>, blobs: &[BlobEntry]) -> Checked {
    let TensorHead { element, blob, packing, .. } = tensor.head;
    let entry = blobs.get(blob.get() as usize).ok_or(Fault::new(BadIndex, blob))?;
    let stored = packing.stored_elements(tensor.dims.iter().map(|dim| dim.get()));
    let stored = stored.map_err(|kind| Fault::new(kind, packing))?;
    ensure(stored < u64::MAX && element.bytes_for(stored) == Some(entry.len.get()), LengthMismatch, tensor.head)
}

/// `ty` is only a place to work in.
fn check_activation(tensor: &TensorRow<'_>, ty: &mut TensorType) -> Checked {
    let TensorHead { element, blob, packing, .. } = *tensor.head;
    let is_simple = element != ElementType::I4 && packing == Packing::PLAIN && tensor.quantization.len() <= 1;
    ensure(is_simple && blob == TensorHead::NO_BLOB, BadActivation, tensor.head)?;
    tensor.load(ty);
    let size = ty.check_size();
    size.map_err(|kind| Fault::new(if kind == TensorTooLarge { kind } else { BadActivation }, tensor.head))
}
