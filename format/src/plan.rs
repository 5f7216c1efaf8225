//! Where activations lie in the arena, and when they may share bytes. Planner and validator both use these rules.

use crate::limits::MAX_RANK;
use crate::op::{Conv, Op, QConv, Window};
use crate::wire::PlanEntry;
use crate::{Shape, TensorType};

/// The arena bytes of a tensor: equal rows, `pitch` apart, within `len` bytes from `offset`.
///
/// The gaps between rows are what lets a range of channels be a view of a wider tensor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Region {
    /// Where the first element lies.
    pub offset: u32,
    /// The distance from there to the end of the last element.
    pub len: u32,
    /// The distance from one row to the next.
    pub pitch: u32,
}

impl Region {
    /// A tensor of type `ty` at `offset`, with no gaps. `None` if it ends past 4 GiB.
    pub fn dense(ty: &TensorType, offset: u32) -> Option<Self> {
        Self::pitched(ty, offset, ty.shape.row_len().checked_mul(ty.element.size())?)
    }

    /// A tensor of type `ty` at `offset`, with rows `pitch` apart. `None` if rows would overlap or end past 4 GiB.
    pub fn pitched(ty: &TensorType, offset: u32, pitch: u32) -> Option<Self> {
        let row_bytes = ty.shape.row_len().checked_mul(ty.element.size()).filter(|&bytes| bytes <= pitch)?;
        let rows = u32::try_from(ty.shape.elements()).ok()?.checked_div(ty.shape.row_len())?;
        let len = rows.checked_sub(1)?.checked_mul(pitch)?.checked_add(row_bytes)?;
        offset.checked_add(len).map(|_| Self { offset, len, pitch })
    }

    /// One past the last byte. It saturates.
    #[inline]
    pub fn end(&self) -> u32 {
        self.offset.saturating_add(self.len)
    }

    /// Whether the regions certainly share no byte: they lie apart, or their rows interleave at one pitch.
    #[inline]
    pub fn is_disjoint(&self, other: &Self) -> bool {
        let (low, high) = if self.offset <= other.offset { (self, other) } else { (other, self) };
        if low.end() <= high.offset || low.len == 0 || high.len == 0 {
            return true;
        }
        if low.pitch != high.pitch || low.pitch == 0 {
            return false;
        }
        let row_bytes = |region: &Self| (region.len - 1) % low.pitch + 1;
        let column = (high.offset - low.offset) % low.pitch;
        column >= row_bytes(low) && row_bytes(high) <= low.pitch - column
    }
}

impl PlanEntry {
    /// The bytes of the activation.
    #[inline]
    pub fn region(&self) -> Region {
        Region { offset: self.offset.get(), len: self.len.get(), pitch: self.pitch.get() }
    }

    /// The bytes that the node may use while it runs.
    #[inline]
    pub fn scratch(&self) -> Region {
        Region { offset: self.scratch_offset.get(), len: self.scratch_len.get(), pitch: 0 }
    }
}

/// An activation at its place in the arena.
#[derive(Clone, Copy, Debug)]
pub struct Placed {
    /// Its type.
    pub ty: TensorType,
    /// Its bytes.
    pub region: Region,
}

impl Placed {
    /// Whether the elements lie side by side.
    pub fn is_dense(&self) -> bool {
        u64::from(self.region.len) == self.ty.bytes()
    }

    /// The distance in bytes between neighbours along each axis.
    pub fn strides(&self) -> [u32; MAX_RANK] {
        let mut strides = [0; MAX_RANK];
        let mut next = self.ty.element.size();
        for (from_last, (stride, &dim)) in strides.iter_mut().zip(self.ty.shape.iter()).rev().enumerate() {
            *stride = next;
            next = if from_last == 0 { self.region.pitch } else { next.saturating_mul(dim) };
        }
        strides
    }

    /// Whether `part` lies exactly on the elements of this tensor from index `start` on.
    fn holds(&self, part: &Self, start: impl Iterator<Item = u32>) -> bool {
        let mut offset = self.region.offset;
        let axes = self.strides().into_iter().zip(part.strides()).zip(part.ty.shape.iter());
        for (((stride, part_stride), &part_dim), start) in axes.zip(start) {
            if part_dim > 1 && stride != part_stride {
                return false;
            }
            offset = offset.saturating_add(start.saturating_mul(stride));
        }
        offset == part.region.offset
    }
}

/// How a node's output may share bytes with an input that nothing reads afterwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overlap {
    /// Not at all.
    Never,
    /// The output may lie exactly on the input.
    InPlace,
    /// With neither tensor pitched, the output may start this many bytes before the input, or more.
    Trailing(u32),
}

impl Op<'_> {
    /// Whether every input already lies where the output needs it, so that the node has nothing to do.
    pub fn is_view(&self, mut inputs: impl Iterator<Item = Placed>, output: &Placed) -> bool {
        match self {
            Op::Reshape(_) => inputs.all(|x| {
                let same_rows = x.ty.shape.row_len() == output.ty.shape.row_len() && x.region == output.region;
                same_rows || (x.is_dense() && output.is_dense() && x.region.offset == output.region.offset)
            }),
            Op::Slice(spans) => {
                spans.iter().all(|span| span.step.get() == 1)
                    && inputs.all(|x| x.holds(output, spans.iter().map(|span| span.start.get())))
            }
            Op::Concat(along) => {
                let (axis, mut position) = (usize::from(along.axis), 0u32);
                inputs.all(|x| {
                    let start = position;
                    position = position.saturating_add(x.ty.shape.get(axis).copied().unwrap_or(0));
                    output.holds(&x, (0..MAX_RANK).map(|other| if other == axis { start } else { 0 }))
                })
            }
            _ => false,
        }
    }

    /// How the output may overlap an input of type `input`, given as the node's first input or as a later one.
    pub fn overlap(&self, is_first: bool, input: &TensorType, output: &TensorType) -> Overlap {
        if self.is_elementwise() && input.shape == output.shape && input.element.size() == output.element.size() {
            return Overlap::InPlace;
        }
        let lead = self.window().filter(|_| is_first).and_then(|window| {
            let [stride, _] = window.stride;
            let [pad, _] = window.pad_before;
            let mut images = [*input, *output];
            if self.is_pointwise(input, output) {
                images.iter_mut().for_each(make_each_pixel_a_line);
            }
            lead(&images[0], &images[1], stride.get().into(), pad.get().into())
        });
        lead.map_or(Overlap::Never, Overlap::Trailing)
    }

    /// Whether this is an ungrouped convolution that makes each pixel from the input's pixel at the same place.
    fn is_pointwise(&self, input: &TensorType, output: &TensorType) -> bool {
        let (Op::Conv(Conv { window, groups, .. }) | Op::QConv(QConv { window, groups, .. }, _)) = self else {
            return false;
        };
        *groups == 1 && *window == Window::default() && input.shape.get(1..3) == output.shape.get(1..3)
    }
}

fn make_each_pixel_a_line(image: &mut TensorType) {
    if let [_, height, width, _] = &mut *image.shape {
        (*height, *width) = (height.saturating_mul(*width), 1);
    }
}

impl Overlap {
    /// Whether this rule lets a node write `output` over `input`.
    pub fn allows(self, input: &Placed, output: &Placed) -> bool {
        match self {
            Self::Never => false,
            Self::InPlace => input.region == output.region,
            Self::Trailing(lead) => {
                let head_start = input.region.offset.checked_sub(output.region.offset);
                input.is_dense() && output.is_dense() && head_start.is_some_and(|start| start >= lead)
            }
        }
    }
}

/// The least head start at which no line of the output reaches the first input line that its windows cover.
fn lead(input: &TensorType, output: &TensorType, stride: u32, pad: u32) -> Option<u32> {
    let lines_and_bytes = |shape: &Shape| match **shape {
        [1, height, width, channels] => Some((height, width.checked_mul(channels)?.checked_mul(input.element.size())?)),
        _ => None,
    };
    let ((_, input_line), (lines, output_line)) = (lines_and_bytes(&input.shape)?, lines_and_bytes(&output.shape)?);
    let needed = |line: u32| {
        let written = line.saturating_add(1).saturating_mul(output_line);
        written.saturating_sub(line.saturating_mul(stride).saturating_sub(pad).saturating_mul(input_line))
    };
    // `needed` rises while the windows are in the top padding, and is linear after that.
    let (last, bend) = (lines.checked_sub(1)?, pad.checked_div(stride)?);
    Some(needed(bend.min(last)).max(needed((bend + 1).min(last))).max(needed(last)))
}
