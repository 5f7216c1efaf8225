//! Writes a frame into an input, as the input's contract says.

use std::ops::Range;

use cbm_runtime::format::TensorType;
use cbm_runtime::format::wire::{Color, Layout, Resize};
use cbm_runtime::reader::{Contract, Graph};

use crate::error::check_length;
use crate::frame::check_size;
use crate::levels::Levels;
use crate::resample::Resampler;
use crate::{Error, Frame, FrameFormat, Pixels, Placement, Yuv, color};

/// Resizes, converts, normalises and quantises frames in one pass, a row at a time.
pub struct Preprocessor {
    input: Input,
    resize: Resize,
    /// One row of the input that is all border.
    border: Vec<f32>,
    source: Option<Source>,
}

impl Preprocessor {
    /// A preprocessor for a graph's input, by the file's contract.
    pub fn for_input(graph: Graph<'_>, index: usize) -> Result<Self, Error> {
        let input = graph.input(index).ok_or(cbm_runtime::Error::NoSuchIndex(index))?;
        Self::new(&input.ty(), &graph.model().contract(input.id()).ok_or(Error::NoContract)?)
    }

    /// A preprocessor for an `f32`, `i8` or `u8` input of four axes.
    pub fn new(ty: &TensorType, contract: &Contract<'_>) -> Result<Self, Error> {
        let &Contract { layout, color, resize, fill, normalization } = contract;
        if !(layout.is_known() && color.is_known() && resize.is_known()) {
            return Err(Error::UnknownContract);
        }
        let channels = if color == Color::GRAY { 1 } else { 3 };
        let size = match (layout, &*ty.shape) {
            (Layout::CHANNELS_LAST, &[1, height, width, depth])
            | (Layout::CHANNELS_FIRST, &[1, depth, height, width])
                if depth as usize == channels && normalization.len() == channels =>
            {
                [width, height]
            }
            _ => return Err(Error::InputShape(*ty)),
        };
        check_size(size)?;
        let input = Input { ty: *ty, size, layout, color, levels: Levels::new(ty, normalization)? };
        Ok(Self { input, resize, border: vec![fill.into(); size[0] as usize], source: None })
    }

    /// Fills all of `tensor`, the input's bytes. It allocates only when the format differs from the last frame's.
    pub fn write(&mut self, frame: Frame<'_>, tensor: &mut [u8]) -> Result<Placement, Error> {
        let input = &self.input;
        check_length(&input.ty, tensor)?;
        let placement = Placement::new(frame.format.size, input.size, self.resize)?;
        self.source.take_if(|source| source.format != frame.format);
        let source = self.source.get_or_insert_with(|| Source::new(frame.format, &placement));
        let ([columns, rows], [width, height]) = (placement.target.clone(), input.size.map(|side| side as usize));
        let (border, mut border_row) = ([&self.border[..]; 3], None);
        for row in 0..height {
            if rows.contains(&row) {
                input.store(tensor, row, 0..columns.start, border);
                input.store(tensor, row, columns.clone(), source.row(frame, row - rows.start, input.color));
                input.store(tensor, row, columns.end..width, border);
            } else if let Some(border_row) = border_row {
                input.copy_row(tensor, border_row, row);
            } else {
                input.store(tensor, row, 0..width, border);
                border_row = Some(row);
            }
        }
        Ok(placement)
    }
}

/// Where an input keeps each pixel.
struct Input {
    ty: TensorType,
    size: [u32; 2],
    layout: Layout,
    color: Color,
    levels: Levels,
}

impl Input {
    fn store(&self, tensor: &mut [u8], row: usize, columns: Range<usize>, lines: [&[f32]; 3]) {
        if self.is_interleaved() {
            return self.levels.store(0, lines, &mut tensor[self.place(0, row, columns)]);
        }
        for (plane, line) in lines.into_iter().enumerate().take(self.planes()) {
            self.levels.store(plane, [line], &mut tensor[self.place(plane, row, columns.clone())]);
        }
    }

    fn copy_row(&self, tensor: &mut [u8], from: usize, to: usize) {
        for plane in 0..self.planes() {
            let [from, to] = [from, to].map(|row| self.place(plane, row, 0..self.size[0] as usize));
            tensor.copy_within(from, to.start);
        }
    }

    fn is_interleaved(&self) -> bool {
        self.layout == Layout::CHANNELS_LAST && self.color != Color::GRAY
    }

    fn planes(&self) -> usize {
        if self.is_interleaved() || self.color == Color::GRAY { 1 } else { 3 }
    }

    fn place(&self, plane: usize, row: usize, columns: Range<usize>) -> Range<usize> {
        let pixel_len = self.ty.element.size() as usize * if self.is_interleaved() { 3 } else { 1 };
        let start = (plane * self.size[1] as usize + row) * self.size[0] as usize;
        (start + columns.start) * pixel_len..(start + columns.end) * pixel_len
    }
}

/// The filters and working memory for frames of one format.
struct Source {
    format: FrameFormat,
    planes: Planes,
    lines: [Vec<f32>; 3],
}

enum Planes {
    Packed(Resampler<3>),
    /// Resized before they are converted, which leaves fewer pixels to convert.
    Nv12(Resampler<1>, Resampler<2>, Yuv),
}

impl Source {
    fn new(format: FrameFormat, placement: &Placement) -> Self {
        let planes = match format.pixels {
            Pixels::Rgb | Pixels::Bgr => Planes::Packed(Resampler::new(placement, 1)),
            Pixels::Nv12(yuv) => Planes::Nv12(Resampler::new(placement, 1), Resampler::new(placement, 2), yuv),
        };
        let lines = std::array::from_fn(|_| vec![0.0; placement.target[0].len()]);
        Self { format, planes, lines }
    }

    /// One resized row, with its channels in the order of `color`.
    fn row(&mut self, frame: Frame<'_>, row: usize, color: Color) -> [&[f32]; 3] {
        let ([red, green, blue], stride) = (&mut self.lines, self.format.stride);
        match &mut self.planes {
            Planes::Packed(pixels) if self.format.pixels == Pixels::Bgr => {
                pixels.row(frame.bytes, stride, row, [blue, green, red]);
            }
            Planes::Packed(pixels) => pixels.row(frame.bytes, stride, row, [red, green, blue]),
            Planes::Nv12(luma, chroma, yuv) => {
                luma.row(frame.bytes, stride, row, [red]);
                chroma.row(frame.chroma(), stride, row, [green, blue]);
                yuv.to_rgb([red, green, blue]);
            }
        }
        if color == Color::GRAY {
            color::to_gray([red, green, blue]);
        }
        if color == Color::BGR { [blue, green, red] } else { [red, green, blue] }
    }
}
