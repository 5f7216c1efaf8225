//! What the drivers of quantised convolutions and fully-connected layers share.

use super::axis::Axis;
use super::inner::Inner;
use super::memory::{Memory, Rows};
use super::scale::{Channel, Scale};
use crate::call::Call;
use crate::fixed::requantize;
use crate::format::op::{Clamp, Op, Rescale, Window};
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
    pub(super) fn new(op: &Op<'_>, x: &TensorType, weights: &TensorType, output: &TensorType) -> Option<Self> {
        let size = |dim: u32| dim as usize;
        let (channels, inputs) = (size(output.shape.row_len()), size(weights.shape.row_len()));
        let groups = size(x.shape.row_len()).checked_div(inputs)?;
        if let (Some(window), &[images, height, width, _], &[_, tap_lines, tap_columns, _], &[_, lines, columns, _]) =
            (op.window(), &*x.shape, &*weights.shape, &*output.shape)
        {
            let taps = [size(tap_lines), size(tap_columns)];
            // The depthwise driver keeps to an order only between lines, so an overlapping output needs the true ones.
            if taps != [1, 1] || *window != Window::default() || inputs == 1 {
                let [lines, columns] =
                    Axis::pair(window, [size(height), size(width)], [size(lines), size(columns)], taps);
                return Some(Self {
                    images: size(images),
                    lines,
                    columns,
                    inputs,
                    channels,
                    groups,
                    is_pointwise: false,
                });
            }
        }
        let pixels = x.shape.split_last()?.1.iter().map(|&dim| size(dim)).product();
        let (lines, columns) = (Axis::pointwise(1), Axis::pointwise(pixels));
        Some(Self { images: 1, lines, columns, inputs, channels, groups, is_pointwise: true })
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

/// A quantised filter with `i8` weights that have no zero point.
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

/// The clamp and the shifts of a node that the drivers can run.
pub(super) fn parameters<'c>(op: &Op<'c>, weights: ElementType) -> Option<(Clamp, &'c [i8])> {
    let (weight_zero_point, clamp, shifts) = match *op {
        Op::QConv(ref conv, shifts) => (conv.weight_zero_point, conv.clamp, shifts),
        Op::QDense(dense, shifts) => (dense.weight_zero_point, dense.clamp, shifts),
        _ => return None,
    };
    (weight_zero_point == 0 && weights == ElementType::I8).then_some((clamp, shifts))
}

/// Runs the node with the driver that suits its packing and its scratch, or else with the reference kernel.
pub(super) fn run<I: Inner>(call: &mut Call<'_>, drivers: &[Driver]) -> Option<()> {
    let (x, weights) = (call.input(0)?, call.input(1)?);
    let geometry = Geometry::new(&call.op, &x.ty, &weights.ty, &call.output.ty)?;
    let driver = drivers.iter().find(|driver| driver.packing == weights.packing);
    let driver = driver.filter(|driver| (driver.least_scratch)(&geometry).is_some_and(|len| len <= call.scratch.len()));
    let (Some(driver), Some((clamp, shifts)), None) = (driver, parameters(&call.op, weights.ty.element), x.constant)
    else {
        return crate::kernels::filter::quantized(call);
    };
    let (bias, multipliers) = (i32::encoded(call.constant(2)?), i32::encoded(call.constant(3)?));
    let (memory, scratch) = Memory::split(call.arena, call.scratch.clone())?;
    let filter = Filter {
        geometry,
        x: memory.rows(&x)?,
        output: memory.rows(&call.output)?,
        weights: weights.constant?,
        bias,
        multipliers,
        shifts,
        input_zero: x.zero_point() as i8,
        output_zero: call.output.zero_point(),
    };
    (driver.run)(&filter, scratch)?;
    super::elementwise::clamp::<I>(call, clamp)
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

    /// Whether the inner kernels give a wrong result for this channel, which the driver must then compute again.
    pub(super) fn is_unusual(&self, channel: usize) -> bool {
        self.rescale(channel).is_some_and(|by| Scale::new(by).is_none())
    }

    /// Describes the channels from `first` on, as far as there are any. Gives whether one is unusual.
    pub(super) fn fill_table(&self, first: usize, table: &mut [Channel]) -> Option<bool> {
        let mut has_unusual = false;
        for ((entry, &bias), channel) in table.iter_mut().zip(self.bias.get(first..)?).zip(first..) {
            entry.bias = i32::from_le_bytes(bias);
            match Scale::new(self.rescale(channel)?) {
                Some(scale) => entry.scale = scale,
                None => has_unusual = true,
            }
        }
        Some(has_unusual)
    }

    /// The result of any channel, from its sum with the bias.
    pub(super) fn finish(&self, channel: usize, sum: i32) -> Option<i8> {
        Some(requantize(sum, self.rescale(channel)?, self.output_zero, Clamp::default()))
    }
}
