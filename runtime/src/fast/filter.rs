//! What the drivers of quantised convolutions and fully-connected layers share.

use super::axis::Axis;
use super::fallback::{self, Unusual};
use super::inner::Inner;
use super::memory::{Memory, Rows};
use super::scale::{Channel, Scale};
use crate::call::Call;
use crate::fixed::requantize;
use crate::format::op::{Clamp, Op, Rescale};
use crate::format::{Element, ElementType, Packing, TensorType};

/// The sizes of a filter. A fully-connected layer is one line of pixels under one tap.
pub(super) struct Geometry {
    pub(super) images: usize,
    pub(super) lines: Axis,
    pub(super) columns: Axis,
    /// The input channels that each output channel reads.
    pub(super) inputs: usize,
    pub(super) channels: usize,
    pub(super) groups: usize,
    /// Whether each output pixel reads just the input pixel of the same number. All then count as one line.
    pub(super) is_pointwise: bool,
}

impl Geometry {
    #[inline(always)]
    pub(super) fn new(op: &Op<'_>, x: &TensorType, weights: &TensorType, output: &TensorType) -> Option<Self> {
        let (channels, inputs) = (output.shape.row_len() as usize, weights.shape.row_len() as usize);
        let (&x_channels, leading) = x.shape.split_last()?;
        let mut geometry = Self {
            images: 1,
            lines: Axis::pointwise(1),
            columns: Axis::pointwise(leading.iter().map(|&dim| dim as usize).product()),
            inputs,
            channels,
            groups: (x_channels as usize).checked_div(inputs)?,
            is_pointwise: true,
        };
        if let (
            Op::QConv(conv, _),
            &[images, height, width],
            &[_, tap_lines, tap_columns, _],
            &[_, lines, columns, _],
        ) = (op, leading, &*weights.shape, &*output.shape)
        {
            // A grouped filter's output may trail its input only by whole lines, so it must keep its true ones.
            if tap_lines * tap_columns > 1 || !conv.window.is_default() || geometry.groups > 1 {
                geometry.lines = Axis::new(&conv.window, false, height, lines, tap_lines);
                geometry.columns = Axis::new(&conv.window, true, width, columns, tap_columns);
                (geometry.images, geometry.is_pointwise) = (images as usize, false);
            }
        }
        Some(geometry)
    }

    pub(super) fn taps(&self) -> usize {
        self.lines.taps * self.columns.taps
    }

    /// The number of weights of each output channel.
    pub(super) fn depth(&self) -> usize {
        self.taps() * self.inputs
    }

    pub(super) fn pixels(&self) -> usize {
        self.images * self.lines.outputs * self.columns.outputs
    }
}

/// One way to run a filter, for weights in one packing.
pub(super) struct Driver {
    pub(super) packing: Packing,
    /// The least scratch with which it runs this filter, unless it cannot.
    pub(super) least_scratch: fn(&Geometry) -> Option<usize>,
    pub(super) run: fn(&Filter<'_>, &mut [u8]) -> Option<()>,
}

/// A quantised filter, about to run. Drivers get only those with `i8` weights that have no zero point.
pub(super) struct Filter<'c> {
    pub(super) geometry: Geometry,
    pub(super) x: Rows<'c>,
    pub(super) output: Rows<'c>,
    pub(super) weights: &'c [u8],
    /// It has the input's zero point folded in, so padding counts as that zero point.
    pub(super) bias: &'c [[u8; 4]],
    multipliers: &'c [[u8; 4]],
    shifts: &'c [i8],
    pub(super) input_zero: i8,
    pub(super) output_zero: i32,
}

/// The weights' zero point, the clamp and the shifts.
pub(super) fn parameters<'c>(op: &Op<'c>) -> Option<(i8, Clamp, &'c [i8])> {
    match *op {
        Op::QConv(ref conv, shifts) => Some((conv.weight_zero_point, conv.clamp, shifts)),
        Op::QDense(dense, shifts) => Some((dense.weight_zero_point, dense.clamp, shifts)),
        _ => None,
    }
}

/// Runs the node with the driver that suits its packing and its scratch, or else with the fallback.
#[inline(never)]
pub(super) fn run<I: Inner>(call: &mut Call<'_>, drivers: &[Driver]) -> Option<()> {
    let (Some(x), Some(weights)) = (&call.input(0), &call.input(1)) else { return None };
    if cfg!(not(target_os = "none")) && weights.packing == Packing::PLAIN {
        // A host's compiler vectorises the reference kernel, and its size does not matter there.
        return crate::kernels::filter::quantized(call);
    }
    let (weight_zero_point, clamp, shifts) = parameters(&call.op)?;
    let (bias, multipliers) = (i32::encoded(call.constant(2)?), i32::encoded(call.constant(3)?));
    let (memory, scratch) = Memory::split(call.arena, call.scratch.clone())?;
    let filter = Filter {
        geometry: Geometry::new(&call.op, &x.ty, &weights.ty, &call.output.ty)?,
        x: memory.rows(x)?,
        output: memory.rows(&call.output)?,
        weights: weights.constant?,
        bias,
        multipliers,
        shifts,
        input_zero: x.zero_point() as i8,
        output_zero: call.output.zero_point(),
    };
    let has_nibbles = weights.ty.element == ElementType::I4;
    let is_usual = weight_zero_point == 0 && !has_nibbles && x.constant.is_none();
    let driver = drivers.iter().find(|driver| is_usual && driver.packing == weights.packing);
    match driver.filter(|driver| (driver.least_scratch)(&filter.geometry).is_some_and(|len| len <= scratch.len())) {
        Some(driver) => (driver.run)(&filter, scratch)?,
        None => {
            let unusual =
                Unusual { packing: weights.packing, has_nibbles, weight_zero_point, constant_input: x.constant };
            fallback::run(&filter, &unusual)?;
        }
    }
    if clamp == Clamp::default() { Some(()) } else { super::elementwise::clamp::<I>(call, clamp) }
}

impl Filter<'_> {
    /// The scale of every channel, if they share one and it is usual.
    pub(super) fn common_scale(&self) -> Option<Scale> {
        self.rescale(0).filter(|_| self.shifts.len() == 1).and_then(Scale::new)
    }

    #[inline(always)]
    fn rescale(&self, channel: usize) -> Option<Rescale> {
        let entry = if self.shifts.len() == 1 { 0 } else { channel };
        Some(Rescale::new(i32::from_le_bytes(*self.multipliers.get(entry)?), *self.shifts.get(entry)?))
    }

    /// Describes the channels from `first` on, as far as there are any. Gives whether one is unusual: its scale is
    /// then blank, and the driver must compute it again after the inner loop.
    #[inline(never)]
    pub(super) fn fill_table(&self, first: usize, table: &mut [Channel]) -> Option<bool> {
        let (mut has_unusual, step) = (false, usize::from(self.shifts.len() > 1));
        let (shifts, mut index) = (self.shifts, first * step);
        let multipliers = self.multipliers.get(..shifts.len())?;
        for (entry, &bias) in table.iter_mut().zip(self.bias.get(first..)?) {
            let scale = Scale::new(Rescale::new(i32::from_le_bytes(*multipliers.get(index)?), *shifts.get(index)?));
            *entry = Channel { bias: i32::from_le_bytes(bias), scale: scale.unwrap_or(Scale::BLANK) };
            (has_unusual, index) = (has_unusual || scale.is_none(), index + step);
        }
        Some(has_unusual)
    }

    /// Writes the result of any channel, from its sum with the bias.
    #[inline(never)]
    pub(super) fn finish(&self, pixel: usize, channel: usize, sum: i32) -> Option<()> {
        self.output.set(pixel, channel, requantize(sum, self.rescale(channel)?, self.output_zero, Clamp::default()))
    }
}
