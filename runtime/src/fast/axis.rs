//! Which taps of a window lie on the image, and which on its padding.

use core::ops::Range;

use crate::format::op::Window;

/// A window's movement along the lines or the columns of an image.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub(super) inputs: usize,
    pub(super) outputs: usize,
    pub(super) taps: usize,
    pub(super) stride: usize,
    pub(super) dilation: usize,
    pad: usize,
}

impl Axis {
    /// The vertical and the horizontal axis, from the height and the width of the input, the output and the filter.
    pub(super) fn pair(window: &Window, inputs: [usize; 2], outputs: [usize; 2], taps: [usize; 2]) -> [Self; 2] {
        let Window { stride: [stride_y, stride_x], dilation: [gap_y, gap_x], pad_before: [top, left], .. } = *window;
        [
            Self {
                inputs: inputs[0],
                outputs: outputs[0],
                taps: taps[0],
                stride: stride_y.into(),
                dilation: gap_y.into(),
                pad: top.into(),
            },
            Self {
                inputs: inputs[1],
                outputs: outputs[1],
                taps: taps[1],
                stride: stride_x.into(),
                dilation: gap_x.into(),
                pad: left.into(),
            },
        ]
    }

    /// An axis along which each output has its own input.
    pub(super) const fn pointwise(len: usize) -> Self {
        Self { inputs: len, outputs: len, taps: 1, stride: 1, dilation: 1, pad: 0 }
    }

    /// The input under `tap` of the window of `output`. Before the image, it wraps.
    #[inline(always)]
    pub(super) fn input(&self, output: usize, tap: usize) -> usize {
        (output * self.stride + tap * self.dilation).wrapping_sub(self.pad)
    }

    /// The taps of the window of `output` that lie on the image.
    pub(super) fn taps_inside(&self, output: usize) -> Range<usize> {
        let start = output * self.stride;
        let taps_before = |edge: usize| edge.saturating_sub(start).div_ceil(self.dilation.max(1)).min(self.taps);
        taps_before(self.pad)..taps_before(self.pad + self.inputs)
    }

    /// The outputs whose windows lie wholly on the image.
    pub(super) fn interior(&self) -> Range<usize> {
        let outputs_before = |start: usize| start.div_ceil(self.stride.max(1)).min(self.outputs);
        let reach = (self.taps - 1) * self.dilation;
        outputs_before(self.pad)..outputs_before((self.pad + self.inputs).saturating_sub(reach))
    }
}
