//! An image as it lies in a camera's or a decoder's buffer.

use crate::{Error, Yuv};

/// The most pixels along a side of a frame or an input.
pub const MAX_SIDE: u32 = 65_535;

const MAX_FRAME_BYTES: u64 = 1 << 30;

/// How a frame stores its colours.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pixels {
    /// Three bytes to a pixel, red first.
    Rgb,
    /// Three bytes to a pixel, blue first.
    Bgr,
    /// A plane of luma bytes, then a plane with a U and a V byte for each two by two pixels. Both have one stride.
    Nv12(Yuv),
}

/// A frame's size and layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameFormat {
    pub(crate) pixels: Pixels,
    pub(crate) size: [u32; 2],
    pub(crate) stride: usize,
    plane_rows: u32,
}

impl FrameFormat {
    /// A format with no padding, unless NV12 of an odd width needs a byte of it. A frame may take up to 1 GiB.
    pub fn new(pixels: Pixels, width: u32, height: u32) -> Result<Self, Error> {
        check_size([width, height])?;
        let format = Self { pixels, size: [width, height], stride: 0, plane_rows: height };
        format.with_stride(format.row_len())
    }

    /// This format with `stride` bytes from the start of one row to the next.
    pub fn with_stride(self, stride: usize) -> Result<Self, Error> {
        if stride < self.row_len() {
            return Err(Error::Stride { needed: self.row_len(), given: stride });
        }
        Self { stride, ..self }.within_limit()
    }

    /// This format with its first plane padded to `rows`, as video decoders pad 1080 to 1088. Chroma gets half as many.
    pub fn with_plane_rows(self, rows: u32) -> Result<Self, Error> {
        if rows < self.size[1] {
            return Err(Error::PlaneRows { needed: self.size[1], given: rows });
        }
        Self { plane_rows: rows, ..self }.within_limit()
    }

    /// The bytes of one frame, with all its padding.
    pub fn frame_len(&self) -> usize {
        self.rows_of(self.plane_rows) as usize * self.stride
    }

    fn within_limit(self) -> Result<Self, Error> {
        let len = self.rows_of(self.plane_rows).saturating_mul(self.stride as u64);
        if len <= MAX_FRAME_BYTES { Ok(self) } else { Err(Error::FrameTooLarge) }
    }

    fn row_len(&self) -> usize {
        match self.pixels {
            Pixels::Rgb | Pixels::Bgr => 3 * self.size[0] as usize,
            Pixels::Nv12(_) => self.size[0].next_multiple_of(2) as usize,
        }
    }

    /// The rows of the buffer, up to the end of an image of this height.
    fn rows_of(&self, height: u32) -> u64 {
        match self.pixels {
            Pixels::Rgb | Pixels::Bgr => height.into(),
            Pixels::Nv12(_) => u64::from(self.plane_rows) + u64::from(height.div_ceil(2)),
        }
    }
}

pub(crate) fn check_size([width, height]: [u32; 2]) -> Result<(), Error> {
    let fits = |side| (1..=MAX_SIDE).contains(&side);
    if fits(width) && fits(height) { Ok(()) } else { Err(Error::Size(width, height)) }
}

/// Borrowed pixels, known to be as many as their format says.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub(crate) format: FrameFormat,
    pub(crate) bytes: &'a [u8],
}

impl<'a> Frame<'a> {
    /// Views `bytes` as a frame. They may stop at the last pixel, or go on past the frame.
    pub fn new(format: FrameFormat, bytes: &'a [u8]) -> Result<Self, Error> {
        let needed = (format.rows_of(format.size[1]) as usize - 1) * format.stride + format.row_len();
        if bytes.len() < needed {
            return Err(Error::ShortFrame { needed, given: bytes.len() });
        }
        Ok(Self { format, bytes })
    }

    /// The second plane of an NV12 frame.
    pub(crate) fn chroma(&self) -> &'a [u8] {
        &self.bytes[self.format.plane_rows as usize * self.format.stride..]
    }
}
