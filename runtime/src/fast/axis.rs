//! Which taps of a window lie on the image, and which on its padding.

use core::ops::Range;

use crate::format::op::Window;

/// A window's movement along the lines or the columns of an image.
#[derive(Clone)]
pub(crate) struct Axis {
    pub(crate) inputs: usize,
    pub(crate) outputs: usize,
    pub(crate) taps: usize,
    pub(crate) stride: usize,
    pub(crate) dilation: usize,
    pad: usize,
    /// The outputs whose windows lie wholly on the image.
    pub(crate) interior: Range<usize>,
}

impl Axis {
    /// The horizontal axis of `window` if `is_across`, and otherwise the vertical one.
    #[inline(never)]
    pub(crate) fn new(window: &Window, is_across: bool, inputs: u32, outputs: u32, taps: u32) -> Self {
        let [stride, dilation, pad] = [&window.stride, &window.dilation, &window.pad_before];
        let pick = |[down, across]: &[_; 2]| usize::from(if is_across { *across } else { *down });
        let (stride, dilation, pad) = (pick(stride), pick(dilation), pick(pad));
        let (inputs, outputs, taps) = (inputs as usize, outputs as usize, taps as usize);
        let last_start = (pad + inputs).saturating_sub((taps - 1) * dilation);
        let interior = steps_before(pad, stride, outputs)..steps_before(last_start, stride, outputs);
        Self { inputs, outputs, taps, stride, dilation, pad, interior }
    }

    /// An axis along which each output has its own input.
    pub(crate) const fn pointwise(len: usize) -> Self {
        Self { inputs: len, outputs: len, taps: 1, stride: 1, dilation: 1, pad: 0, interior: 0..len }
    }

    /// The input under `tap` of the window of `output`. Before the image, it wraps.
    #[inline(always)]
    pub(crate) fn input(&self, output: usize, tap: usize) -> usize {
        (output * self.stride + tap * self.dilation).wrapping_sub(self.pad)
    }

    /// The taps of the window of `output` that lie on the image.
    #[inline(never)]
    pub(crate) fn taps_inside(&self, output: usize) -> Range<usize> {
        let start = output * self.stride;
        let taps_before = |edge: usize| steps_before(edge.saturating_sub(start), self.dilation, self.taps);
        let first = if output >= self.interior.start { 0 } else { taps_before(self.pad) };
        first..if output < self.interior.end { self.taps } else { taps_before(self.pad + self.inputs) }
    }
}

/// How many of the first `most` multiples of `step`, from zero on, are below `edge`.
#[inline(always)]
fn steps_before(edge: usize, step: usize, most: usize) -> usize {
    (edge + step - 1).checked_div(step).unwrap_or(0).min(most)
}
