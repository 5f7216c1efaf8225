//! Moves padding with zeros into the convolution after it.

use cbm_writer::format::op::{Conv, Margin, Op, PadMode, QConv, Window};
use cbm_writer::format::wire::U16;

use crate::network::ir::{Graph, Id};
use crate::network::problem::Result;

pub(super) fn fold(graph: &Graph) -> Result<Graph> {
    graph.rewrite(|graph, op, inputs, ty| {
        if matches!(op, Op::Transpose(_) | Op::Reshape(_)) && graph.is_private(inputs[0]) {
            return pad_afterwards(graph, op, inputs[0], &ty.shape);
        }
        let Some((x, window)) = op.window().and_then(|window| unpadded(graph, inputs[0], window)) else {
            return Ok(None);
        };
        let op = match op {
            Op::Conv(conv) => Op::Conv(Conv { window, ..conv }),
            Op::QConv(conv, shifts) => Op::QConv(QConv { window, ..conv }, shifts),
            _ => return Ok(None),
        };
        graph.quantized_node(op, &[&[x], &inputs[1..]].concat(), ty.quantization).map(Some)
    })
}

/// Swaps a pad with the change of layout after it, which brings it next to its convolution.
fn pad_afterwards(graph: &mut Graph, op: Op<'_>, padded: Id, dims: &[u32]) -> Result<Option<Id>> {
    let Some((Op::Pad(pad, margins), &[x])) = graph.producer(padded) else { return Ok(None) };
    let (moved, margins): (_, Vec<Margin>) = if let Op::Transpose(order) = op {
        let margins = order.iter().map(|&axis| margins[usize::from(axis)]).collect();
        (graph.transpose(x, order)?, margins)
    } else {
        // Only a reshape that adds or removes axes of size 1 keeps each margin on an axis of its own.
        let shape = graph.shape(padded);
        if !shape.iter().filter(|&&dim| dim > 1).eq(dims.iter().filter(|&&dim| dim > 1)) {
            return Ok(None);
        }
        let mut kept = margins.iter().zip(shape.iter()).filter(|(_, dim)| **dim > 1).map(|(margin, _)| *margin);
        let margins: Vec<_> =
            dims.iter().map(|&dim| (dim > 1).then(|| kept.next()).flatten().unwrap_or_default()).collect();
        let inner: Vec<_> =
            dims.iter().zip(&margins).map(|(dim, margin)| dim - (margin.before + margin.after).get()).collect();
        (graph.reshape(x, &inner)?, margins)
    };
    graph.node(Op::Pad(pad, &margins), &[moved]).map(Some)
}

fn unpadded(graph: &Graph, padded: Id, window: &Window) -> Option<(Id, Window)> {
    let (Op::Pad(pad, &[batch, rows, columns, channels]), &[x]) = graph.producer(padded)? else { return None };
    let zero = graph.ty(x).quantization.map_or(0, |quantization| quantization.zero_point.get() as u8);
    let holds_zeros = pad.mode == PadMode::CONSTANT && u64::from_le_bytes(pad.value) == u64::from(zero);
    let add = |own: U16, more: u32| u16::try_from(more).ok()?.checked_add(own.get()).map(U16::new);
    let ([top, left], [bottom, right]) = (window.pad_before, window.pad_after);
    let pad_before = [add(top, rows.before.get())?, add(left, columns.before.get())?];
    let pad_after = [add(bottom, rows.after.get())?, add(right, columns.after.get())?];
    (holds_zeros && [batch, channels] == [Margin::default(); 2])
        .then_some((x, Window { pad_before, pad_after, ..*window }))
}
