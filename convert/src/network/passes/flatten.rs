//! Where a transposed image is flattened for a fully-connected layer, reorders the weights instead of the image.

use cbm_writer::format::limits::MAX_RANK;
use cbm_writer::format::op::Op;

use super::layout::scattered;
use crate::network::ir::{Graph, Id};
use crate::network::problem::Result;

pub(super) fn reorder_weights(graph: &Graph) -> Result<Graph> {
    graph.rewrite(|graph, op, inputs, ty| {
        let (Op::Dense(_) | Op::QDense(..), &[flat, weights, ..]) = (op, inputs) else { return Ok(None) };
        let Some((image, row_dims, row_order)) = transposed_rows(graph, flat) else { return Ok(None) };
        let (flat_shape, weight_shape) = (graph.shape(flat), graph.shape(weights));
        // The weights' first axis stays; the others undo the transpose.
        let order: Vec<u8> = [0].into_iter().chain(row_order.iter().map(|axis| axis + 1)).collect();
        let undo = scattered(&(0..order.len() as u8).collect::<Vec<_>>(), &order);
        let weights = graph.regroup(weights, &[&weight_shape[..1], &row_dims].concat(), &undo, &weight_shape)?;
        let flat = graph.reshape(image, &flat_shape)?;
        graph.quantized_node(op, &[&[flat, weights], &inputs[2..]].concat(), ty.quantization).map(Some)
    })
}

/// If `flat` is an image with only the axes within each row transposed: the image, and those axes' sizes and order.
fn transposed_rows(graph: &Graph, flat: Id) -> Option<(Id, Vec<u32>, Vec<u8>)> {
    let (Op::Reshape(_), &[transposed]) = graph.producer(flat)? else { return None };
    let (Op::Transpose(order), &[image]) = graph.producer(transposed)? else { return None };
    let (shape, row_len) = (graph.shape(transposed), graph.shape(flat).row_len());
    let first = (0..shape.rank()).find(|&first| shape[first..].iter().product::<u32>() == row_len)?;
    let row_order: Option<Vec<u8>> = order[first..].iter().map(|axis| axis.checked_sub(first as u8)).collect();
    (order[..first].is_sorted() && shape.rank() - first < MAX_RANK).then_some((
        image,
        shape[first..].to_vec(),
        row_order?,
    ))
}
