//! Where activations lie in the arena, and when they may share bytes. Planner and validator both use these rules.

use crate::TensorType;
use crate::limits::MAX_RANK;
use crate::op::{Conv, Op, QConv, Window};
use crate::wire::PlanEntry;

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
        let rows = Some(ty.shape.elements_u32()).filter(|&count| count < u32::MAX)?.checked_div(ty.shape.row_len())?;
        let len = rows.checked_sub(1)?.checked_mul(pitch)?.checked_add(row_bytes)?;
        offset.checked_add(len).map(|_| Self { offset, len, pitch })
    }

    /// One past the last byte. It saturates.
    #[inline]
    pub fn end(&self) -> u32 {
        self.offset.saturating_add(self.len)
    }

    /// Whether the regions certainly share no byte: they lie apart, or their rows interleave at one pitch.
    #[cfg_attr(target_os = "none", inline(never))]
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
#[derive(Clone, Copy, Debug, Default)]
pub struct Placed {
    /// Its type.
    pub ty: TensorType,
    /// Its bytes.
    pub region: Region,
}

impl Placed {
    /// Whether the elements lie side by side.
    #[cfg_attr(target_os = "none", inline(never))]
    pub fn is_dense(&self) -> bool {
        self.ty.shape.elements_u32().checked_mul(self.ty.element.size()) == Some(self.region.len)
    }

    /// The distance in bytes between neighbours along each axis. Entries past the rank mean nothing.
    #[cfg_attr(target_os = "none", inline(never))]
    pub fn strides(&self) -> [u32; MAX_RANK] {
        let mut next = self.ty.element.size();
        let mut strides = [next; MAX_RANK];
        for (from_last, (stride, &dim)) in strides.iter_mut().zip(self.ty.shape.iter()).rev().enumerate() {
            *stride = next;
            next = if from_last == 0 { self.region.pitch } else { next.saturating_mul(dim) };
        }
        strides
    }

    /// Whether `part` lies exactly on the elements of this tensor from index `start` on.
    fn holds(&self, part: &Self, start: impl Fn(usize) -> u32) -> bool {
        let (strides, part_strides, mut offset) = (self.strides(), part.strides(), self.region.offset);
        for (axis, ((&stride, &part_stride), &part_dim)) in
            strides.iter().zip(&part_strides).zip(&*part.ty.shape).enumerate()
        {
            if part_dim > 1 && stride != part_stride {
                return false;
            }
            offset = offset.saturating_add(start(axis).saturating_mul(stride));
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
        let mut position = 0;
        inputs.all(|input| self.is_in_place(&input, output, &mut position))
    }

    /// [`is_view`](Self::is_view) for one input at a time. `position` starts at zero, and counts along a concatenation.
    pub fn is_in_place(&self, x: &Placed, output: &Placed, position: &mut u32) -> bool {
        let (whole, part, spans, along) = match *self {
            Op::Slice(spans) if spans.iter().all(|span| span.step.get() == 1) => (x, output, spans, MAX_RANK),
            Op::Concat(along) => (output, x, &[][..], usize::from(along.axis)),
            Op::Reshape(_) => {
                let same_rows = x.ty.shape.row_len() == output.ty.shape.row_len() && x.region == output.region;
                return same_rows || (x.is_dense() && output.is_dense() && x.region.offset == output.region.offset);
            }
            _ => return false,
        };
        let first = *position;
        *position = first.saturating_add(x.ty.shape.get(along).copied().unwrap_or(0));
        whole.holds(part, |axis| if axis == along { first } else { spans.get(axis).map_or(0, |span| span.start.get()) })
    }

    /// How the output may overlap an input of type `input`, given as the node's first input or as a later one.
    pub fn overlap(&self, is_first: bool, input: &TensorType, output: &TensorType) -> Overlap {
        if self.is_elementwise() && input.shape == output.shape && input.element.size() == output.element.size() {
            return Overlap::InPlace;
        }
        let window = self.window().filter(|_| is_first);
        window.and_then(|window| self.lead(window, input, output)).map_or(Overlap::Never, Overlap::Trailing)
    }

    /// The least head start at which no line of the output reaches the first input line that its windows cover.
    fn lead(&self, window: &Window, input: &TensorType, output: &TensorType) -> Option<u32> {
        let (&[1, input_lines, input_width, input_channels], &[1, mut lines, width, channels]) =
            (&*input.shape, &*output.shape)
        else {
            return None;
        };
        let size = input.element.size();
        let (mut input_line, mut output_line) = (input_channels.saturating_mul(size), channels.saturating_mul(size));
        // Where an ungrouped convolution makes each pixel from the input's at the same place, each pixel is a line.
        let is_ungrouped =
            matches!(self, Op::Conv(Conv { groups, .. }) | Op::QConv(QConv { groups, .. }, _) if *groups == 1);
        if is_ungrouped && window.is_default() && (input_lines, input_width) == (lines, width) {
            lines = lines.checked_mul(width)?;
        } else {
            (input_line, output_line) = (input_line.checked_mul(input_width)?, output_line.checked_mul(width)?);
        }
        let (stride, pad) = (u32::from(window.stride[0].get()), u32::from(window.pad_before[0].get()));
        let need = |line: u32| {
            let written = (line + 1).saturating_mul(output_line);
            written.saturating_sub(line.saturating_mul(stride).saturating_sub(pad).saturating_mul(input_line))
        };
        // The need rises while the windows are in the top padding, and is linear after that.
        let (last, bend) = (lines.checked_sub(1)?, pad.checked_div(stride)?);
        let (mut lead, mut line) = (0, bend);
        loop {
            lead = lead.max(need(line.min(last)));
            if line >= last {
                return Some(lead);
            }
            line = if line == bend { bend + 1 } else { last };
        }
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
