//! The ways in which kernels walk over a tensor's elements.

use core::ops::Range;

use crate::call::{Call, Operand};
use crate::format::limits::MAX_RANK;
use crate::format::op::Window;

/// A number for each axis. Entries past the rank are zero.
pub(crate) type PerAxis = [usize; MAX_RANK];

/// The distance in elements between neighbours along each axis; zero where there is only one, so that it repeats.
pub(crate) fn strides(dims: &[u32]) -> PerAxis {
    let (mut strides, mut next) = ([0; MAX_RANK], 1);
    for (stride, &dim) in strides.iter_mut().zip(dims).rev() {
        *stride = if dim == 1 { 0 } else { next };
        next *= dim as usize;
    }
    strides
}

pub(crate) fn position(index: &[usize], strides: &PerAxis) -> usize {
    index.iter().zip(strides).map(|(index, stride)| index * stride).sum()
}

/// Visits every index into `dims`, in row-major order, with its count.
pub(crate) fn indices(dims: &[u32], mut visit: impl FnMut(usize, &[usize]) -> Option<()>) -> Option<()> {
    let mut index = [0; MAX_RANK];
    let index = index.get_mut(..dims.len())?;
    for count in 0..product(dims) {
        visit(count, index)?;
        for (index, &dim) in index.iter_mut().zip(dims).rev() {
            *index += 1;
            if *index < dim as usize {
                break;
            }
            *index = 0;
        }
    }
    Some(())
}

/// Every axis but the last.
pub(super) fn leading(dims: &[u32]) -> &[u32] {
    dims.split_last().map_or(dims, |(_, leading)| leading)
}

/// Visits each output element, with the element of each input that is broadcast to it.
pub(super) fn broadcast<'c, const N: usize>(
    call: &mut Call<'c>,
    inputs: [&Operand<'_>; N],
    mut visit: impl FnMut(&mut Call<'c>, usize, [usize; N]) -> Option<()>,
) -> Option<()> {
    let (shape, row_len) = (call.output.ty.shape, call.output.row_len());
    let strides = inputs.map(|input| (strides(&input.ty.shape), usize::from(input.row_len() > 1)));
    indices(leading(&shape), |row, index| {
        let rows = strides.each_ref().map(|(strides, step)| (position(index, strides), *step));
        (0..row_len).try_for_each(|i| visit(call, row * row_len + i, rows.map(|(start, step)| start + i * step)))
    })
}

/// The elements that differ only along some consecutive axes.
#[derive(Clone, Copy)]
pub(super) struct Lane {
    first: usize,
    step: usize,
    pub(super) len: usize,
}

impl Lane {
    #[inline]
    pub(super) fn at(self, index: usize) -> usize {
        self.first + index * self.step
    }

    pub(super) fn elements(self) -> impl Iterator<Item = usize> {
        (0..self.len).map(move |index| self.at(index))
    }
}

/// Every lane along `axes`, in the order of a tensor that lacks those axes.
pub(super) fn lanes(dims: &[u32], axes: Range<usize>) -> Option<impl Iterator<Item = Lane> + use<>> {
    let (outer, step) = (product(dims.get(..axes.start)?), product(dims.get(axes.end..)?));
    let len = product(dims.get(axes)?);
    Some((0..outer).flat_map(move |outer| (0..step).map(move |i| Lane { first: outer * len * step + i, step, len })))
}

/// A filter's movement over an image.
pub(super) struct Sweep {
    pub(super) window: Window,
    /// Batch, height and width of the input.
    pub(super) input: [usize; 3],
    /// Height and width of the output.
    pub(super) output: [usize; 2],
    pub(super) taps: [usize; 2],
}

impl Sweep {
    pub(super) fn new(window: Window, input: &Operand<'_>, output: &Operand<'_>, taps: [usize; 2]) -> Option<Self> {
        let ([batch, height, width, _], [_, lines, columns, _]) = (input.dims()?, output.dims()?);
        Some(Self { window, input: [batch, height, width], output: [lines, columns], taps })
    }

    /// Visits the output's pixels in order, which the rule for trailing overlaps relies on.
    pub(super) fn pixels(&self, mut visit: impl FnMut(usize, [usize; 3]) -> Option<()>) -> Option<()> {
        let ([batch, ..], [lines, columns]) = (self.input, self.output);
        for image in 0..batch {
            for line in 0..lines {
                for column in 0..columns {
                    visit((image * lines + line) * columns + column, [image, line, column])?;
                }
            }
        }
        Some(())
    }

    /// Visits each tap of the window of an output pixel, with the input pixel under it unless that is padding.
    #[inline]
    pub(super) fn window(
        &self,
        [image, line, column]: [usize; 3],
        mut visit: impl FnMut(usize, Option<usize>) -> Option<()>,
    ) -> Option<()> {
        let ([_, height, width], [tap_lines, tap_columns]) = (self.input, self.taps);
        let Window { stride: [stride_y, stride_x], dilation: [gap_y, gap_x], pad_before: [top, left], .. } =
            self.window;
        for i in 0..tap_lines {
            let y = (line * usize::from(stride_y) + i * usize::from(gap_y)).wrapping_sub(top.into());
            for j in 0..tap_columns {
                let x = (column * usize::from(stride_x) + j * usize::from(gap_x)).wrapping_sub(left.into());
                visit(i * tap_columns + j, (y < height && x < width).then(|| (image * height + y) * width + x))?;
            }
        }
        Some(())
    }

    /// Visits only the input pixels under that window. No weights bound a pool's taps, so its padding may be vast.
    #[inline]
    pub(super) fn window_on_image(
        &self,
        [image, line, column]: [usize; 3],
        mut visit: impl FnMut(usize) -> Option<()>,
    ) -> Option<()> {
        let [_, height, width] = self.input;
        let covered = |axis: usize, output: usize, len: usize| {
            let Window { stride, dilation, pad_before, .. } = &self.window;
            let [stride, gap, before] = [stride.get(axis)?, dilation.get(axis)?, pad_before.get(axis)?];
            let (start, gap, before) = (output * usize::from(*stride), usize::from(*gap).max(1), usize::from(*before));
            let taps_before = |edge: usize| edge.saturating_sub(start).div_ceil(gap);
            let taps = taps_before(before)..taps_before(before + len).min(*self.taps.get(axis)?);
            Some(taps.map(move |tap| start + tap * gap - before))
        };
        let columns = covered(1, column, width)?;
        covered(0, line, height)?
            .try_for_each(|y| columns.clone().try_for_each(|x| visit((image * height + y) * width + x)))
    }
}

fn product(dims: &[u32]) -> usize {
    dims.iter().map(|&dim| dim as usize).product()
}
