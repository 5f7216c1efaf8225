//! Tensors: their types, their data and their annotations.

use core::ffi::{c_char, c_void};

use cbm_reader::format::Quantization;
use cbm_reader::format::limits::MAX_RANK;
use cbm_reader::{Model, Tensor, TensorId};

use crate::arguments::{self, output};
use crate::handle::get;
use crate::model::{cbm_model, cbm_text};
use crate::status::{Outcome, Status, cbm_status, status};

/// The most axes of a tensor.
pub const CBM_MAX_RANK: usize = 8;

const _: () = assert!(CBM_MAX_RANK == MAX_RANK);

/// real = scale * (stored - zero_point)
#[repr(C)]
pub struct cbm_quantization {
    /// Zero where there is no mapping.
    pub scale: f32,
    /// The stored value that means zero.
    pub zero_point: i32,
}

impl From<Quantization> for cbm_quantization {
    fn from(Quantization { scale, zero_point }: Quantization) -> Self {
        Self { scale: scale.get(), zero_point: zero_point.get() }
    }
}

/// A constant, whose data is in the file, or an activation, which lies in its graph's arena.
#[repr(C)]
pub struct cbm_tensor_info {
    /// Empty if it has none.
    pub name: cbm_text,
    /// A CBM_TYPE code.
    pub element_type: u16,
    /// Whether cbm_tensor_data gives its data.
    pub is_constant: bool,
    /// The number of axes.
    pub rank: u8,
    /// The slowest axis comes first.
    pub shape: [u32; CBM_MAX_RANK],
    /// The mapping, if one serves the whole tensor.
    pub quantization: cbm_quantization,
    /// How many mappings cbm_tensor_channel_quantization gives; zero unless there is one for each channel.
    pub channel_count: u32,
    /// The axis of those channels.
    pub channel_axis: u8,
    /// The channels in each tile of a packed constant, as in spec/tensors.md.
    pub output_block: u8,
    /// The weights of each channel in a tile.
    pub reduction_block: u8,
    /// A CBM_PACKING code.
    pub packing: u16,
    /// Where an activation starts in the arena.
    pub arena_offset: u32,
    /// The bytes from one run along an activation's last axis to the next.
    pub pitch: u32,
}

/// How an image becomes an input: each channel gets (pixel - mean) * scale, for pixels from 0 to 255.
#[repr(C)]
pub struct cbm_preprocessing {
    /// A CBM_LAYOUT code.
    pub layout: u16,
    /// A CBM_COLOR code.
    pub color: u16,
    /// A CBM_RESIZE code.
    pub resize: u16,
    /// The pixel value of letterbox borders.
    pub fill: u8,
    /// For each channel, in the input's order.
    pub mean: [f32; 3],
    /// Likewise. A channel that the input lacks has 0.
    pub scale: [f32; 3],
}

unsafe fn tensor_at<'m>(model: *const cbm_model, tensor: u32) -> Outcome<(&'m Model<'static>, Tensor<'m>)> {
    // SAFETY: the crate's contract.
    let model = unsafe { get(model) }?;
    Ok((model, model.tensor(TensorId(tensor)).ok_or(Status::NOT_FOUND)?))
}

/// Gives the number of the tensor with this name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cbm_tensor_find(model: *const cbm_model, name: *const c_char, tensor: *mut u32) -> cbm_status {
    status(|| {
        // SAFETY: the crate's contract.
        let (model, name, tensor) = unsafe { (get(model)?, arguments::name(name)?, output(tensor)?) };
        tensor.write(model.tensor_named(name).ok_or(Status::NOT_FOUND)?.id().0);
        Ok(())
    })
}

/// Gives a tensor's name, type and place.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cbm_tensor_describe(
    model: *const cbm_model,
    tensor: u32,
    info: *mut cbm_tensor_info,
) -> cbm_status {
    status(|| {
        // SAFETY: the crate's contract.
        let ((model, tensor), info) = unsafe { (tensor_at(model, tensor)?, output(info)?) };
        let (ty, packing, plan) = (tensor.ty(), tensor.packing(), model.plan_entry(tensor.id()));
        let (channel_axis, channels) = tensor.channel_quantization().unwrap_or_default();
        info.write(cbm_tensor_info {
            name: tensor.name().unwrap_or_default().into(),
            element_type: ty.element.code(),
            is_constant: tensor.blob().is_some(),
            rank: ty.shape.rank() as u8,
            shape: core::array::from_fn(|axis| ty.shape.get(axis).copied().unwrap_or(0)),
            quantization: ty.quantization.unwrap_or(Quantization::new(0.0, 0)).into(),
            channel_count: channels.len() as u32,
            channel_axis,
            output_block: packing.output_block,
            reduction_block: packing.reduction_block,
            packing: packing.kind.code(),
            arena_offset: plan.map_or(0, |plan| plan.offset.get()),
            pitch: plan.map_or(0, |plan| plan.pitch.get()),
        });
        Ok(())
    })
}

/// Gives a constant's data, in place and aligned, once it has matched its checksum. Each call checks it again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cbm_tensor_data(
    model: *const cbm_model,
    tensor: u32,
    data: *mut *const c_void,
    length: *mut usize,
) -> cbm_status {
    status(|| {
        // SAFETY: the crate's contract.
        let ((_, tensor), data, length) = unsafe { (tensor_at(model, tensor)?, output(data)?, output(length)?) };
        let bytes = tensor.bytes()?;
        data.write(bytes.as_ptr().cast());
        length.write(bytes.len());
        Ok(())
    })
}

/// Gives the mapping of one channel, of a tensor that has one for each.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cbm_tensor_channel_quantization(
    model: *const cbm_model,
    tensor: u32,
    channel: u32,
    quantization: *mut cbm_quantization,
) -> cbm_status {
    status(|| {
        // SAFETY: the crate's contract.
        let ((_, tensor), quantization) = unsafe { (tensor_at(model, tensor)?, output(quantization)?) };
        let (_, channels) = tensor.channel_quantization().unwrap_or_default();
        quantization.write((*channels.get(channel as usize).ok_or(Status::NOT_FOUND)?).into());
        Ok(())
    })
}

/// Gives the name of class number `index` of an output.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cbm_tensor_label(
    model: *const cbm_model,
    tensor: u32,
    index: u32,
    label: *mut cbm_text,
) -> cbm_status {
    status(|| {
        // SAFETY: the crate's contract.
        let (model, label) = unsafe { (get(model)?, output(label)?) };
        label.write(
            model.labels(TensorId(tensor)).and_then(|labels| labels.get(index)).ok_or(Status::NOT_FOUND)?.into(),
        );
        Ok(())
    })
}

/// Tells how an image becomes this input, if the file says.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cbm_tensor_preprocessing(
    model: *const cbm_model,
    tensor: u32,
    preprocessing: *mut cbm_preprocessing,
) -> cbm_status {
    status(|| {
        // SAFETY: the crate's contract.
        let (model, preprocessing) = unsafe { (get(model)?, output(preprocessing)?) };
        let contract = model.contract(TensorId(tensor)).ok_or(Status::NOT_FOUND)?;
        let channels = [0, 1, 2].map(|channel| contract.normalization.get(channel));
        preprocessing.write(cbm_preprocessing {
            layout: contract.layout.code(),
            color: contract.color.code(),
            resize: contract.resize.code(),
            fill: contract.fill,
            mean: channels.map(|channel| channel.map_or(0.0, |channel| channel.mean.get())),
            scale: channels.map(|channel| channel.map_or(0.0, |channel| channel.scale.get())),
        });
        Ok(())
    })
}
