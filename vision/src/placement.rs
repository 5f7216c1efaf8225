//! Which part of a frame goes to which part of an input.

use std::ops::Range;

use cbm_runtime::format::wire::Resize;

use crate::frame::check_size;
use crate::{Bounds, Error};

/// Where a frame went in an input, so that positions can be traced back.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    frame: [u32; 2],
    /// The columns and rows of the frame that were used.
    pub(crate) source: [Range<usize>; 2],
    /// The columns and rows of the input that they became.
    pub(crate) target: [Range<usize>; 2],
}

impl Placement {
    /// Where a frame of one width and height goes in an input of another.
    pub fn new(frame: [u32; 2], input: [u32; 2], resize: Resize) -> Result<Self, Error> {
        check_size(frame)?;
        check_size(input)?;
        let (source, target) = match resize {
            Resize::CROP => (largest_within(input, frame), input),
            Resize::LETTERBOX => (frame, largest_within(frame, input)),
            _ => (frame, input),
        };
        Ok(Self { frame, source: centered(source, frame), target: centered(target, input) })
    }

    /// The frame's width and height.
    pub fn frame_size(&self) -> [u32; 2] {
        self.frame
    }

    /// A box in the input's pixels as one in the frame's, cut off at the frame's edges.
    pub fn to_frame(&self, bounds: Bounds) -> Bounds {
        let traced = |position: f32, axis: usize| {
            let (source, target) = (&self.source[axis], &self.target[axis]);
            let offset = (position - target.start as f32) * source.len() as f32 / target.len() as f32;
            (source.start as f32 + offset).max(0.0).min(self.frame[axis] as f32)
        };
        let Bounds { left, top, right, bottom } = bounds;
        Bounds { left: traced(left, 0), top: traced(top, 1), right: traced(right, 0), bottom: traced(bottom, 1) }
    }
}

/// The largest size with the proportions of `shape` that fits in `bounds`.
fn largest_within(shape: [u32; 2], bounds: [u32; 2]) -> [u32; 2] {
    let ratio = (f64::from(bounds[0]) / f64::from(shape[0])).min(f64::from(bounds[1]) / f64::from(shape[1]));
    [0, 1].map(|axis| ((f64::from(shape[axis]) * ratio).round() as u32).max(1).min(bounds[axis]))
}

fn centered(inner: [u32; 2], outer: [u32; 2]) -> [Range<usize>; 2] {
    [0, 1].map(|axis| {
        let start = (outer[axis] - inner[axis]) as usize / 2;
        start..start + inner[axis] as usize
    })
}
