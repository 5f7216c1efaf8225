//! Moves a float 1×1 convolution before the upsampling that feeds it, where it has fewer pixels to do.
//!
//! If the upsampled image is one part of a concatenation, as in a feature pyramid, the convolution becomes the sum of
//! two: one of that part, and one of the others.

use cbm_writer::format::ElementType;
use cbm_writer::format::op::{Activation, Along, Binary, BinaryFn, Conv, Op, Window};

use crate::network::ir::{Graph, Id};
use crate::network::problem::Result;

const CHANNELS: usize = 3;
/// The products that each output must save, to repay a sum and the rounding of its terms in a quantised model.
const LEAST_SAVING: u64 = 64;

pub(super) fn convolve_first(graph: &Graph) -> Result<Graph> {
    graph.rewrite(|graph, op, inputs, _| {
        let (Op::Conv(conv), &[x, weights, bias]) = (op, inputs) else { return Ok(None) };
        let is_pointwise =
            conv.window == Window::default() && graph.shape(weights)[1..] == [1, 1, graph.shape(x).row_len()];
        if !is_pointwise || graph.element(weights) != ElementType::F32 {
            return Ok(None);
        }
        let mut parts = match graph.producer(x) {
            Some((Op::Concat(along), parts)) if usize::from(along.axis) == CHANNELS => parts.to_vec(),
            _ => vec![x],
        };
        let pixels = graph.len(x) / u64::from(graph.shape(x).row_len());
        let saving = |part: Id| graph.len(part).saturating_sub(graph.len(Upsampled::of(graph, part).source)) / pixels;
        let best = (0..parts.len()).max_by_key(|&index| saving(parts[index]));
        let Some(index) = best.filter(|&index| saving(parts[index]) >= LEAST_SAVING) else { return Ok(None) };

        let widths = Vec::from_iter(parts.iter().map(|&part| graph.shape(part).row_len().into()));
        let mut shares = graph.split(weights, CHANNELS, &widths)?;
        let (upsampled, share) = (Upsampled::of(graph, parts.remove(index)), shares.remove(index));
        if parts.is_empty() {
            let small = graph.node(op, &[upsampled.source, weights, bias])?;
            return upsampled.redo(graph, small).map(Some);
        }
        let small = graph.conv(upsampled.source, share, None, conv.window)?;
        let first = upsampled.redo(graph, small)?;
        let (rest, shares) = (graph.concat(&parts, CHANNELS as i64)?, graph.concat(&shares, CHANNELS as i64)?);
        let second = graph.node(Op::Conv(Conv { activation: Activation::NONE, ..conv }), &[rest, shares, bias])?;
        graph
            .node(Op::Binary(Binary { function: BinaryFn::ADD, activation: conv.activation }), &[first, second])
            .map(Some)
    })
}

/// An image whose pixels are copies of another's.
struct Upsampled {
    source: Id,
    /// The axis and the indices of each gather, from the last to the first.
    gathers: Vec<(Along, Id)>,
}

impl Upsampled {
    fn of(graph: &Graph, image: Id) -> Self {
        let mut found = Self { source: image, gathers: Vec::new() };
        while let Some((Op::Gather(along), &[source, indices])) = graph.producer(found.source)
            && usize::from(along.axis) != CHANNELS
            && graph.is_constant(indices)
        {
            found.source = source;
            found.gathers.push((along, indices));
        }
        found
    }

    fn redo(&self, graph: &mut Graph, source: Id) -> Result<Id> {
        self.gathers.iter().try_rfold(source, |x, &(along, indices)| graph.node(Op::Gather(along), &[x, indices]))
    }
}
