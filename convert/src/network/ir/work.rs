//! How much a node has to do. The limits on time and the search for strips are all measured from this.

use cbm_writer::format::TensorType;
use cbm_writer::format::op::Op;

use super::image::filter_size;
use super::{Graph, Id};

#[derive(Clone, Copy)]
pub(crate) struct Work {
    pub(crate) macs: u64,
    /// One for each element that is written, or for each tap of its window.
    pub(crate) visits: u64,
}

impl Work {
    /// A node with one input has that as its `second` too.
    pub(crate) fn of(op: &Op<'_>, first: &TensorType, second: &TensorType, output: &TensorType) -> Self {
        let taps = match (op, filter_size(op, second)) {
            (Op::Conv(_) | Op::QConv(..), Some(size)) => size.into_iter().map(u64::from).product(),
            // A pool skips its padding.
            (_, Some(size)) => {
                size.iter().zip(first.shape.iter().skip(1)).map(|(&taps, &len)| u64::from(taps.min(len))).product()
            }
            (Op::Interpolate(_), _) => second.shape.row_len().into(),
            (Op::Reduce(_) | Op::QSum(_) | Op::ArgMax(_), _) => first.shape.elements() / output.shape.elements().max(1),
            _ => 1,
        };
        Self { macs: op.macs(second, output), visits: output.shape.elements().saturating_mul(taps) }
    }

    /// How often its innermost loop runs.
    pub(crate) fn steps(self) -> u64 {
        self.macs.max(self.visits)
    }
}

impl Graph {
    pub(crate) fn work(&self, op: &Op<'_>, inputs: &[Id], output: &TensorType) -> Work {
        Work::of(op, &self.ty(inputs[0]), &self.ty(*inputs.get(1).unwrap_or(&inputs[0])), output)
    }

    /// What a node counts against [`Limits::operations`](crate::Limits::operations): its time in multiply-accumulates,
    /// which are far quicker than other steps.
    pub(super) fn effort(&self, op: &Op<'_>, inputs: &[Id], output: &TensorType) -> u64 {
        const MACS_PER_STEP: u64 = 32;
        let Work { macs, visits } = self.work(op, inputs, output);
        let steps = if macs == 0 { visits } else { output.shape.elements() };
        macs.max(steps.saturating_mul(MACS_PER_STEP))
    }
}
