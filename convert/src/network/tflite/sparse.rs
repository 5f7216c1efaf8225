//! Expands the weights of pruned models.
//!
//! TFLite splits some axes into blocks, orders all the resulting levels, and stores each level either densely or as
//! compressed rows: for each entry of the level above, a range in a list of the indices that are present.

use bytes::Bytes;
use cbm_writer::format::TensorType;

use super::flatbuffer::Table;
use super::schema::{dimension_metadata as dimension, sparsity_parameters as sparsity};
use crate::network::ir::Graph;
use crate::network::problem::Result;

const INVALID: &str = "a sparse tensor's indices are invalid";

pub(super) fn densify(graph: &mut Graph, table: &Table<'_>, ty: &TensorType, values: &[u8]) -> Result<Bytes> {
    ty.check_size().map_err(|kind| kind.to_string())?;
    let (levels, size) = (table.tables(sparsity::DIM_METADATA)?, ty.element.size() as usize);
    let order: Vec<usize> =
        table.numbers::<i32>(sparsity::TRAVERSAL_ORDER)?.take(17).map(|level| level as usize).collect();
    require!(size > 0 && order.len() == levels.len(), "{INVALID}");
    let axes = split_axes(table, ty, &order, &levels)?;

    // Where each entry of the current level starts in the dense tensor.
    let mut starts = vec![0];
    for (level, axis) in levels.iter().zip(order) {
        let &(len, stride) = axes.get(axis).ok_or(INVALID)?;
        let is_dense = level.scalar(dimension::FORMAT, 0i8)? == 0;
        let [segments, indices] =
            [dimension::ARRAY_SEGMENTS_TYPE, dimension::ARRAY_INDICES_TYPE].map(|slot| list(graph, level, slot));
        let (segments, indices, mut next) = (segments?, indices?, Vec::new());
        for (entry, start) in starts.into_iter().enumerate() {
            if is_dense {
                graph.spend_bytes(8 * len as u64)?;
                next.extend((0..len).map(|index| start + index * stride));
            } else {
                let present =
                    segments.get(entry..entry + 2).and_then(|ends| indices.get(ends[0]..ends[1])).ok_or(INVALID)?;
                graph.spend_bytes(8 * present.len() as u64)?;
                require!(present.iter().all(|&index| index < len), "{INVALID}");
                next.extend(present.iter().map(|index| start + index * stride));
            }
        }
        starts = next;
    }

    require!(starts.len() * size == values.len(), "{INVALID}");
    graph.spend_bytes(ty.bytes())?;
    let mut dense = vec![0; ty.bytes() as usize];
    for (start, value) in starts.into_iter().zip(values.chunks_exact(size)) {
        dense.get_mut(start * size..(start + 1) * size).ok_or(INVALID)?.copy_from_slice(value);
    }
    Ok(dense.into())
}

/// The length and stride of each axis, counted in blocks, and then of each axis within a block.
fn split_axes(
    table: &Table<'_>,
    ty: &TensorType,
    order: &[usize],
    levels: &[Table<'_>],
) -> Result<Vec<(usize, usize)>> {
    let stride = |axis: usize| ty.shape[axis + 1..].iter().product::<u32>() as usize;
    let mut axes: Vec<_> = (0..ty.shape.rank()).map(|axis| (ty.shape[axis] as usize, stride(axis))).collect();
    for blocked in table.numbers::<i32>(sparsity::BLOCK_MAP)? {
        let level = order.iter().position(|&axis| axis == axes.len()).ok_or(INVALID)?;
        let block = levels[level].scalar(dimension::DENSE_SIZE, 0u32)? as usize;
        let axis = axes.get_mut(blocked as usize).filter(|(len, _)| len.is_multiple_of(block)).ok_or(INVALID)?;
        let stride = axis.1;
        *axis = (axis.0 / block, stride * block);
        axes.push((block, stride));
    }
    Ok(axes)
}

/// A union of three tables, each with one vector of another width.
fn list(graph: &mut Graph, level: &Table<'_>, type_slot: usize) -> Result<Vec<usize>> {
    let numbers: Vec<usize> = match (level.scalar(type_slot, 0u8)?, level.table(type_slot + 1)?) {
        (1, Some(table)) => table.numbers::<u32>(0)?.map(|number| number as usize).collect(),
        (2, Some(table)) => table.numbers::<u16>(0)?.map(usize::from).collect(),
        (3, Some(table)) => table.bytes(0)?.iter().copied().map(usize::from).collect(),
        _ => Vec::new(),
    };
    graph.spend_bytes(8 * numbers.len() as u64).map(|()| numbers)
}
