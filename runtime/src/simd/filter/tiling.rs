//! Cuts a filter's output into patches whose inputs fit in a thread's workspace.

use core::ops::Range;

use crate::fast::axis::Axis;
use crate::format::op::{Op, Window};
use crate::format::{ElementType, Packing, TensorType};
use crate::simd::isa::{BLOCK_STEP, LANES, STEP};

/// A multiple of the rows of every tile.
pub(super) const MOST_PIXELS: usize = 240;
const MOST_COLUMNS: usize = 40;
/// The bytes of each pixel that a depthwise patch holds.
const DEPTHWISE_PIXEL: usize = 128;
/// Staged inputs are read once for each block of weights, or once for each tap, from the second or the first cache.
const MOST_STAGED: usize = 192 << 10;
const MOST_STAGED_DEPTHWISE: usize = 32 << 10;

/// How a patch's inputs are laid out for the inner loops.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Staging {
    /// They are read where they lie.
    None,
    /// The lines under the patch are copied, with their padding.
    Lines,
    /// Each pixel's window is copied, and filled out to whole steps.
    Windows,
    /// The same, by way of the lines, which is quicker where the windows leave no gaps.
    WindowsOfLines,
}

/// A filter's sizes, and what follows from them on any processor.
pub(super) struct Layer {
    pub(super) images: usize,
    pub(super) lines: Axis,
    pub(super) columns: Axis,
    /// The input channels that each output channel reads.
    pub(super) inputs: usize,
    pub(super) channels: usize,
    groups: usize,
    /// Whether each output pixel reads just the input pixel of the same number. All then count as one line.
    pub(super) is_pointwise: bool,
    /// The bytes of an input or an output.
    pub(super) size: usize,
    pub(super) is_depthwise: bool,
    /// Whether the weights have fewer bits than the inputs, and so are widened before use.
    pub(super) has_short_weights: bool,
    /// Whether its input is one row of whole steps, and its weights can be used as they are stored.
    pub(super) is_row: bool,
}

impl Layer {
    pub(super) fn new(op: &Op<'_>, x: &TensorType, weights: &TensorType, output: &TensorType) -> Option<Self> {
        let (channels, inputs) = (output.shape.row_len() as usize, weights.shape.row_len() as usize);
        let groups = (x.shape.row_len() as usize).checked_div(inputs)?;
        let mut layer = Self {
            images: 1,
            lines: Axis::pointwise(1),
            columns: Axis::pointwise((output.shape.elements() as usize).checked_div(channels)?),
            inputs,
            channels,
            groups,
            is_pointwise: true,
            size: x.element.size() as usize,
            is_depthwise: inputs == 1 && groups == channels,
            has_short_weights: matches!(weights.element, ElementType::F16 | ElementType::I4),
            is_row: false,
        };
        if let (Some(window), &[images, height, width, _], &[_, tap_lines, tap_columns, _], &[_, lines, columns, _]) =
            (op.window(), &*x.shape, &*weights.shape, &*output.shape)
            // Parts are staged one by one, so under a trailing plan they need the true lines to keep to.
            && ([tap_lines, tap_columns] != [1, 1] || *window != Window::default() || groups > 1)
        {
            layer.lines = Axis::new(window, false, height, lines, tap_lines);
            layer.columns = Axis::new(window, true, width, columns, tap_columns);
            (layer.images, layer.is_pointwise) = (images as usize, false);
        }
        layer.is_depthwise &= !layer.is_pointwise;
        let has_weight_zero_point = op.quantized_filter().is_some_and(|(filter, _)| filter.weight_zero_point != 0);
        let is_whole_row = layer.is_pointwise && layer.pixels() == 1 && (inputs * layer.size).is_multiple_of(STEP);
        layer.is_row = is_whole_row && !layer.has_short_weights && !has_weight_zero_point;
        Some(layer)
    }

    pub(super) fn taps(&self) -> usize {
        self.lines.taps * self.columns.taps
    }

    pub(super) fn pixels(&self) -> usize {
        self.images * self.lines.outputs * self.columns.outputs
    }

    /// The output channels in a stored block. A row's few outputs are not filled out, which could multiply a file's size.
    pub(super) fn block_channels(&self) -> usize {
        if self.is_row { self.channels.min(LANES) } else { LANES }
    }

    pub(super) fn packing(&self) -> Packing {
        Packing::blocked(self.block_channels() as u8, if self.is_depthwise { 1 } else { (STEP / self.size) as u8 })
    }

    /// The steps of a whole window.
    pub(super) fn steps(&self) -> usize {
        (self.taps() * self.inputs * self.size).div_ceil(STEP)
    }

    /// The bytes of a block of weights, once it is widened.
    pub(super) fn block_len(&self) -> usize {
        if self.is_depthwise { self.taps() * LANES * self.size } else { self.steps() * self.block_channels() * STEP }
    }

    /// The input channels and the output channels of each part, which is a group or a depthwise chunk.
    pub(super) fn part(&self) -> [usize; 2] {
        let Layer { inputs, channels, groups, .. } = *self;
        if self.is_depthwise { [channels.min(DEPTHWISE_PIXEL / self.size); 2] } else { [inputs, channels / groups] }
    }

    pub(super) fn parts(&self) -> usize {
        self.channels.div_ceil(self.part()[1])
    }

    /// Whether it is a depthwise layer that has a kernel of its own, if its weights have no zero point.
    pub(super) fn slides(&self) -> bool {
        let suits = |axis: &Axis| [axis.taps, axis.stride, axis.dilation] == [self.lines.taps, self.lines.stride, 1];
        let has_kernel = matches!((self.lines.taps, self.size), (3, _) | (5, STEP)) && self.lines.stride <= 2;
        self.is_depthwise && suits(&self.lines) && suits(&self.columns) && has_kernel
    }

    /// Whether its kernel reads nothing past a pixel. A depthwise one reads a vector at a time.
    pub(super) fn has_whole_vectors(&self) -> bool {
        !self.is_depthwise || self.channels.is_multiple_of(LANES)
    }

    pub(super) fn staging(&self, may_read_in_place: bool) -> Staging {
        let Layer { lines, columns, inputs, .. } = self;
        let has_gaps = |axis: &Axis| axis.stride > axis.taps || (axis.dilation > 1 && axis.taps > 1);
        let has_whole_steps = self.is_depthwise || (inputs * self.size).is_multiple_of(STEP);
        let is_one_pixel = |axis: &Axis| axis.taps == 1 && axis.interior == (0..axis.outputs);
        if may_read_in_place
            && has_whole_steps
            && self.has_whole_vectors()
            && is_one_pixel(lines)
            && is_one_pixel(columns)
        {
            Staging::None
        } else if has_gaps(lines) || has_gaps(columns) {
            Staging::Windows
        } else if !has_whole_steps {
            Staging::WindowsOfLines
        } else {
            Staging::Lines
        }
    }
}

/// Where a patch lies in the output.
#[derive(Clone)]
pub(super) struct Place {
    pub(super) image: usize,
    pub(super) lines: Range<usize>,
    pub(super) columns: Range<usize>,
    pub(super) part: usize,
}

/// The patches of a layer. They are equal, but for those at its far edges.
#[derive(Clone, Copy)]
pub(super) struct Tiling {
    pub(super) staging: Staging,
    /// The bytes that a staged input byte becomes.
    pub(super) growth: usize,
    pub(super) lines: usize,
    pub(super) columns: usize,
}

impl Tiling {
    /// The largest patches that are worth having.
    pub(super) fn ideal(layer: &Layer, staging: Staging, growth: usize) -> Self {
        let Layer { lines, columns, .. } = layer;
        let width = if lines.outputs == 1 { MOST_PIXELS } else { evenly(columns.outputs, MOST_COLUMNS) };
        let width = width.min(columns.outputs);
        let ideal = Self { staging, growth, lines: evenly(lines.outputs, MOST_PIXELS / width), columns: width };
        let most = if layer.is_depthwise { MOST_STAGED_DEPTHWISE } else { MOST_STAGED };
        ideal.shrunk_until(layer, |tiling| tiling.staged_len(layer) <= most)
    }

    /// Stops at a single pixel, whether that suits or not.
    pub(super) fn shrunk_until(mut self, layer: &Layer, suits: impl Fn(&Self) -> bool) -> Self {
        let Layer { lines, columns, .. } = layer;
        while !suits(&self) && self.pixels() > 1 {
            match self.columns {
                wide if wide > 6 * self.lines && lines.outputs > 1 => self.columns = evenly(columns.outputs, wide - 1),
                _ if self.lines > 1 => self.lines = evenly(lines.outputs, self.lines - 1),
                wide => self.columns = wide / 2,
            }
        }
        self
    }

    pub(super) fn pixels(&self) -> usize {
        self.lines * self.columns
    }

    /// How many there are down and across an image.
    pub(super) fn grid(&self, layer: &Layer) -> [usize; 2] {
        [layer.lines.outputs.div_ceil(self.lines), layer.columns.outputs.div_ceil(self.columns)]
    }

    pub(super) fn count(&self, layer: &Layer) -> usize {
        layer.images * self.grid(layer).iter().product::<usize>() * layer.parts()
    }

    /// The lines of an image come in order.
    pub(super) fn place(&self, layer: &Layer, patch: usize) -> Place {
        if patch == 0 {
            // Many small layers have no other, and the divisions below would be a good part of their time.
            return Place { image: 0, lines: 0..self.lines, columns: 0..self.columns, part: 0 };
        }
        let (Layer { lines, columns, .. }, [down, across]) = (layer, self.grid(layer));
        let (cell, part) = (patch / layer.parts(), patch % layer.parts());
        let (line, column) = (cell / across % down * self.lines, cell % across * self.columns);
        let (lines, columns) =
            (line..lines.outputs.min(line + self.lines), column..columns.outputs.min(column + self.columns));
        Place { image: cell / across / down, lines, columns, part }
    }

    /// The workspace that a thread needs: staged inputs, then a block of widened weights.
    pub(super) fn workspace_len(&self, layer: &Layer) -> usize {
        let widened = if layer.has_short_weights { layer.block_len() } else { 0 };
        self.staged_len(layer).saturating_add(widened.next_multiple_of(BLOCK_STEP))
    }

    /// In whole vectors, with one to spare for reads past the last pixel. It saturates.
    pub(super) fn staged_len(&self, layer: &Layer) -> usize {
        let Layer { lines, columns, .. } = layer;
        let pixels = reach(lines, self.lines).saturating_mul(reach(columns, self.columns));
        let of_lines = pixels.saturating_mul(layer.part()[0] * layer.size);
        let len = match self.staging {
            Staging::None => return 0,
            Staging::Lines => of_lines,
            Staging::Windows => self.pixels() * window_len(layer),
            Staging::WindowsOfLines => of_lines.saturating_add(self.pixels() * window_len(layer) + LANES),
        };
        (len.div_ceil(BLOCK_STEP) + 1).saturating_mul(BLOCK_STEP * self.growth)
    }
}

/// The bytes of a window that is staged on its own.
pub(super) fn window_len(layer: &Layer) -> usize {
    (layer.taps() * layer.part()[0] * layer.size).next_multiple_of(STEP)
}

/// The inputs that some neighbouring outputs cover, when there is no dilation.
pub(super) fn reach(axis: &Axis, outputs: usize) -> usize {
    (outputs - 1) * axis.stride + axis.taps
}

/// The size of the fewest equal pieces of `len` that are no larger than `most`.
pub(super) fn evenly(len: usize, most: usize) -> usize {
    len.div_ceil(len.div_ceil(most))
}
