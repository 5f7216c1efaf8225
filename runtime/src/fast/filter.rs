//! What the drivers of quantised convolutions and fully-connected layers share.

use super::axis::Axis;
use super::fallback;
use super::inner::Inner;
use super::memory::{Memory, Rows};
use super::scale::{Channel, Scale};
use crate::call::Call;
use crate::fixed::requantize;
use crate::format::op::{Clamp, Op, QDense, Rescale};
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
    /// Whether the weights are `i4`.
    pub(super) has_nibbles: bool,
}

impl Geometry {
    #[inline(always)]
    pub(super) fn new(op: &Op<'_>, x: &TensorType, weights: &TensorType, output: &TensorType) -> Option<Self> {
        let (channels, inputs) = (output.shape.row_len() as usize, weights.shape.row_len() as usize);
        let (&x_channels, leading) = x.shape.split_last()?;
        let groups = (x_channels as usize).checked_div(inputs)?;
        let has_nibbles = weights.element == ElementType::I4;
        if let (Some(window), &[images, height, width], &[_, tap_lines, tap_columns, _], &[_, lines, columns, _]) =
            (op.window(), leading, &*weights.shape, &*output.shape)
        {
            // A grouped filter's output may trail its input only by whole lines, so it must keep its true ones.
            if tap_lines * tap_columns > 1 || !window.is_default() || groups > 1 {
                let lines = Axis::new(window, false, height, lines, tap_lines);
                let columns = Axis::new(window, true, width, columns, tap_columns);
                return Some(Self {
                    images: images as usize,
                    lines,
                    columns,
                    inputs,
                    channels,
                    groups,
                    is_pointwise: false,
                    has_nibbles,
                });
            }
        }
        let (lines, columns) = (Axis::pointwise(1), Axis::pointwise(leading.iter().map(|&dim| dim as usize).product()));
        Some(Self { images: 1, lines, columns, inputs, channels, groups, is_pointwise: true, has_nibbles })
    }

    /// The image, the line and the column of an output pixel.
    pub(super) fn place(&self, pixel: usize) -> Option<[usize; 3]> {
        let (row, column) = (pixel.checked_div(self.columns.outputs)?, pixel.checked_rem(self.columns.outputs)?);
        Some([row.checked_div(self.lines.outputs)?, row.checked_rem(self.lines.outputs)?, column])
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
    /// What the parameter of that name must be.
    pub(super) adds_pairs: u8,
    /// The least scratch with which it runs this filter, unless it cannot.
    pub(super) least_scratch: fn(&Geometry) -> Option<usize>,
    pub(super) run: fn(&Filter<'_>, &mut [u8]) -> Option<()>,
}

/// A quantised filter, about to run. Drivers get only those whose weights have no zero point.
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

    // Only the fallback reads these.
    pub(super) packing: Packing,
    pub(super) weight_zero_point: i8,
    pub(super) adds_pairs: u8,
    pub(super) constant_input: Option<&'c [u8]>,
}

/// Runs the node with the driver that suits its packing and its scratch, or else with the fallback.
#[inline(never)]
pub(super) fn run<I: Inner>(call: &mut Call<'_>, drivers: &[Driver]) -> Option<()> {
    let (Some(x), Some(weights)) = (&call.input(0), &call.input(1)) else { return None };
    if cfg!(not(target_os = "none")) && weights.packing == Packing::PLAIN {
        // A host's compiler vectorises the reference kernel, and its size does not matter there.
        return crate::kernels::filter::quantized::<1>(call);
    }
    let (QDense { weight_zero_point, adds_pairs, clamp }, shifts) = call.op.quantized_filter()?;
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
        packing: weights.packing,
        weight_zero_point,
        adds_pairs,
        constant_input: x.constant,
    };
    let is_usual = weight_zero_point == 0 && x.constant.is_none();
    let driver =
        drivers.iter().find(|driver| is_usual && (driver.packing, driver.adds_pairs) == (weights.packing, adds_pairs));
    match driver.filter(|driver| (driver.least_scratch)(&filter.geometry).is_some_and(|len| len <= scratch.len())) {
        Some(driver) => (driver.run)(&filter, scratch)?,
        None => fallback::run(&filter)?,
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

    /// Whether [`Scale`] cannot express this channel's rescale.
    pub(super) fn is_unusual(&self, channel: usize) -> bool {
        self.rescale(channel).and_then(Scale::new).is_none()
    }

    /// Describes the channels from `first` on, as far as there are any. Gives whether one is unusual: its scale is
    /// then blank, and the driver must compute it again after the inner loop.
    #[inline(never)]
    pub(super) fn fill_table(&self, first: usize, table: &mut [Channel]) -> Option<bool> {
        let (start, mut scale, mut has_unusual) = (if self.shifts.len() > 1 { first } else { 0 }, Scale::BLANK, false);
        let mut rescales = self.multipliers.get(start..)?.iter().zip(self.shifts.get(start..)?);
        for (entry, &bias) in table.iter_mut().zip(self.bias.get(first..)?) {
            // When channels share one rescale, it stays in force.
            if let Some((&multiplier, &shift)) = rescales.next() {
                scale = Scale::new(Rescale::new(i32::from_le_bytes(multiplier), shift)).unwrap_or_else(|| {
                    has_unusual = true;
                    Scale::BLANK
                });
            }
            *entry = Channel { bias: i32::from_le_bytes(bias), scale };
        }
        Some(has_unusual)
    }

    /// Writes the result of any channel, from its sum with the bias.
    #[inline(never)]
    pub(super) fn finish(&self, pixel: usize, channel: usize, sum: i32) -> Option<()> {
        self.output.set(pixel, channel, requantize(sum, self.rescale(channel)?, self.output_zero, Clamp::default()))
    }
}
