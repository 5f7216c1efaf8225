//! What a node must read to make only a band of its output, and the node that does just that.

use cbm_writer::OwnedOp;
use cbm_writer::format::TensorType;
use cbm_writer::format::op::{Margin, Op, PadMode, Span};

use super::program::{Node, Operand, Program};
use crate::network::ir::filter_size;

/// A node with more inputs is never cut, which keeps the search for cuts linear.
const MOST_INPUTS: usize = 16;

/// Consecutive indices of one axis: for an image, rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Band {
    pub(super) axis: usize,
    pub(super) start: u32,
    pub(super) end: u32,
}

impl Band {
    /// The slowest axis that is longer than 1, since bands of that one are views. Channels are never cut.
    pub(super) fn all_of(ty: &TensorType) -> Option<Self> {
        let axis = ty.shape.split_last()?.1.iter().position(|&size| size > 1)?;
        Some(Self { axis, start: 0, end: ty.shape[axis] })
    }

    pub(super) fn len(self) -> u32 {
        self.end - self.start
    }

    /// The strip with this number, where each but the last has `height` indices.
    pub(super) fn strip(self, number: u32, height: u32) -> Self {
        Self { start: number * height, end: self.end.min((number + 1) * height), ..self }
    }

    /// The type of this band of a tensor.
    pub(super) fn of(self, mut ty: TensorType) -> TensorType {
        ty.shape[self.axis] = self.len();
        ty
    }

    /// Whether this band of a tensor is one run of bytes.
    pub(super) fn is_contiguous(self, ty: &TensorType) -> bool {
        ty.shape[..self.axis].iter().all(|&size| size == 1)
    }

    /// This band's share of an amount that is spread evenly over a tensor.
    pub(super) fn share(self, ty: &TensorType, amount: u64) -> u64 {
        amount / u64::from(ty.shape[self.axis]) * u64::from(self.len())
    }

    fn union(self, other: Self) -> Option<Self> {
        let (start, end) = (self.start.min(other.start), self.end.max(other.end));
        (self.axis == other.axis).then_some(Self { start, end, ..self })
    }
}

/// The band of each tensor that a strip has yet to make or fetch.
#[derive(Default)]
pub(super) struct Wanted(pub(super) Vec<(usize, Band)>);

impl Wanted {
    /// Works back through the node at `position`: gives the band that it must make, and wants what that reads.
    /// `None` if nothing of it is wanted, or it cannot make a band alone.
    pub(super) fn work_back(&mut self, program: &Program<'_>, position: usize) -> Option<Band> {
        let (_, band) = self.0.remove(self.0.iter().position(|&(wanted, _)| wanted == position)?);
        let node =
            Some(&program.nodes[position]).filter(|node| node.op.is_some() && node.inputs.len() <= MOST_INPUTS)?;
        for (index, &input) in node.inputs.iter().enumerate() {
            let is_parameter = index > 0 && node.op.as_ref().is_some_and(|op| has_parameters(&op.get()));
            if is_parameter {
                continue;
            }
            let read = reach(program, node, input, band)?.band;
            match input {
                Operand::Constant(_) if program.type_of(input).shape[read.axis] == 1 => {}
                Operand::Constant(_) => return None,
                Operand::Node(input) => match self.0.iter_mut().find(|(wanted, _)| *wanted == input) {
                    Some((_, wanted)) => *wanted = wanted.union(read)?,
                    None => self.0.push((input, read)),
                },
            }
        }
        Some(band)
    }
}

/// Whether the inputs after the first are weights or tables, which every strip reads whole.
fn has_parameters(op: &Op<'_>) -> bool {
    matches!(op, Op::Conv(_) | Op::QConv(..) | Op::Dense(_) | Op::QDense(..) | Op::Lookup)
}

/// What a band of an output reads of an input.
pub(super) struct Reach {
    pub(super) band: Band,
    /// How far it reaches past the two ends of the input.
    padding: [u32; 2],
}

/// `None` if the operator mixes the indices of the band's axis, or the band reads only padding.
pub(super) fn reach(program: &Program<'_>, node: &Node, input: Operand, band: Band) -> Option<Reach> {
    let (op, axis) = (node.op.as_ref()?.get(), band.axis);
    let size = i64::from(*program.type_of(input).shape.get(axis)?);
    let is_channels = axis + 1 == node.ty.shape.rank();
    let unpadded = |band| Some(Reach { band, padding: [0, 0] });
    // Output index `y` reads from `y * stride + offset`, and `extent` indices on.
    let (stride, offset, extent): (i64, i64, i64) = match (op, op.window()) {
        (_, Some(window)) if axis == 1 || axis == 2 => {
            let [stride, dilation, before] =
                [window.stride, window.dilation, window.pad_before].map(|pair| i64::from(pair[axis - 1].get()));
            let taps = filter_size(&op, &program.type_of(*node.inputs.get(1).unwrap_or(&input)))?[axis - 1];
            (stride, -before, i64::from(taps - 1) * dilation + 1)
        }
        (Op::Dense(_) | Op::QDense(..), _) | (_, Some(_)) if !is_channels => return unpadded(band),
        (Op::Pad(pad, margins), _) if pad.mode == PadMode::CONSTANT || margins[axis] == Margin::default() => {
            (1, -i64::from(margins[axis].before.get()), 1)
        }
        (Op::Slice(spans), _) if spans[axis].step.get() > 0 => {
            (spans[axis].step.get().into(), spans[axis].start.get().into(), 1)
        }
        (Op::Concat(along), _) if usize::from(along.axis) != axis => return unpadded(band),
        (Op::Transpose(order), _) => return unpadded(Band { axis: order[axis].into(), ..band }),
        _ if op.is_elementwise() => return unpadded(if size == 1 { Band { start: 0, end: 1, axis } } else { band }),
        _ => return None,
    };
    let (first, end) = (i64::from(band.start) * stride + offset, i64::from(band.end - 1) * stride + offset + extent);
    let (inside_start, inside_end) = (first.max(0), end.min(size));
    (inside_start < inside_end).then(|| Reach {
        band: Band { axis, start: inside_start as u32, end: inside_end as u32 },
        padding: [(inside_start - first) as u32, (end - inside_end) as u32],
    })
}

/// The operator that makes `band` of the node's output from just what [`reach`] gives of its inputs.
pub(super) fn narrowed(program: &Program<'_>, node: &Node, band: Band) -> Option<OwnedOp> {
    let (mut op, [before, after]) = (node.op.as_ref()?.get(), reach(program, node, node.inputs[0], band)?.padding);
    let window = match &mut op {
        Op::Conv(conv) => &mut conv.window,
        Op::QConv(conv, _) => &mut conv.window,
        Op::MaxPool(pool) | Op::AveragePool(pool) | Op::QMaxPool(pool) | Op::QAveragePool(pool) => &mut pool.window,
        Op::Pad(pad, margins) => {
            let mut margins = margins.to_vec();
            margins[band.axis] = Margin::new(before, after);
            return Some(Op::Pad(*pad, &margins).into());
        }
        Op::Slice(spans) => {
            let mut spans = spans.to_vec();
            spans[band.axis] = Span::new(0, spans[band.axis].step.get(), band.len());
            return Some(Op::Slice(&spans).into());
        }
        _ => return Some(op.into()),
    };
    if let Some(axis) = band.axis.checked_sub(1) {
        // A strip has no more padding than the whole had, so it fits.
        (window.pad_before[axis], window.pad_after[axis]) = ((before as u16).into(), (after as u16).into());
    }
    Some(op.into())
}
