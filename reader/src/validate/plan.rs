//! Proves a graph's memory plan safe, with no memory of its own.
//!
//! The file claims, for each activation, the last node that may read it. Every read is checked against that claim.
//! It then remains to check, for each activation, that none of the nodes that run while it lives writes over it.
//! Views write nothing, so live tensors may share bytes freely.

use cbm_format::ErrorKind::*;
use cbm_format::limits::{ARENA_ALIGNMENT, MAX_MEAN_LIFETIME};
use cbm_format::plan::{Placed, Region};
use cbm_format::wire::{PlanEntry, U32};

use crate::error::{Checked, Fault, ensure};
use crate::{Graph, TensorId};

#[inline(never)]
pub(super) fn check(graph: &Graph<'_>) -> Checked {
    let (model, ids) = (graph.model, graph.activation_ids());
    let missing = Fault::new(BadGraph, graph.head);
    let entries = model.plan.get((ids.start - model.constant_count()) as usize..).ok_or(missing)?;
    let entries = entries.get(..ids.len()).ok_or(missing)?;

    let mut placed = Placed::default();
    let mut budget = entries.len() as u64 * u64::from(MAX_MEAN_LIFETIME);
    for (id, entry) in ids.clone().zip(entries) {
        model.load_placed(TensorId(id), &mut placed).ok_or(missing)?;
        check_placement(graph, entry, &placed)?;
        ensure((id..=ids.end).contains(&entry.live_until.get()), BadLifetime, &entry.live_until)?;
        budget = budget.checked_sub((entry.live_until.get() - id).into()).ok_or(Fault::new(PlanTooDense, entry))?;
        if graph.input_ids().contains(&id) {
            check_input(graph, entry, &placed)?;
        } else if entry.is_view != 0 {
            check_view(graph, id, entry, &placed)?;
        }
    }
    for output in graph.outputs.iter().map(|output| TensorId(output.get())) {
        let entry = model.load_placed(output, &mut placed).ok_or(missing)?;
        ensure(entry.live_until == ids.end, BadLifetime, &entry.live_until)?;
        ensure(placed.is_dense(), BadPlacement, entry)?;
    }
    check_overwrites(graph, entries)
}

#[inline(never)]
fn check_overwrites(graph: &Graph<'_>, entries: &[PlanEntry]) -> Checked {
    let mut room = [Placed::default(); 2];
    let mut later = (graph.first_activation().0..).zip(entries);
    while let Some((id, entry)) = later.next() {
        let live = entry.region();
        for (writer, written) in later.clone().take((entry.live_until.get() - id) as usize) {
            ensure(written.scratch().is_disjoint(&live), LiveDataOverwritten, &written.scratch_offset)?;
            let is_safe = written.is_view != 0
                || written.region().is_disjoint(&live)
                || (entry.live_until == writer && may_overlap(graph, TensorId(id), writer, &mut room));
            ensure(is_safe, LiveDataOverwritten, written)?;
        }
    }
    Ok(())
}

fn check_placement(graph: &Graph<'_>, entry: &PlanEntry, Placed { ty, region }: &Placed) -> Checked {
    let (scratch, arena_len) = (entry.scratch(), graph.head.arena_len.get());
    ensure(region.end() <= arena_len, OutsideArena, entry)?;
    ensure(scratch.end() <= arena_len, OutsideArena, &entry.scratch_offset)?;
    let is_aligned = (region.offset | region.pitch) & ty.element.size().wrapping_sub(1) == 0;
    ensure(is_aligned && Region::pitched(ty, region.offset, region.pitch) == Some(*region), BadPlacement, entry)?;
    let scratch_fits = if scratch.len == 0 { scratch.offset == 0 } else { scratch.offset % ARENA_ALIGNMENT == 0 };
    ensure(scratch_fits, BadPlacement, &entry.scratch_offset)?;
    ensure(scratch.is_disjoint(region), LiveDataOverwritten, &entry.scratch_offset)
}

fn check_input(graph: &Graph<'_>, entry: &PlanEntry, placed: &Placed) -> Checked {
    let is_plain = placed.is_dense() && entry.is_view == 0 && entry.scratch_len == 0;
    ensure(is_plain && entry.offset.get().is_multiple_of(ARENA_ALIGNMENT), BadPlacement, entry)?;
    // The caller may write the inputs in any order, so all must be live together.
    ensure(entry.live_until.get() + 1 >= graph.input_ids().end, BadLifetime, &entry.live_until)
}

/// Checks that node `reader` may still read `input`, if that is an activation.
#[inline]
pub(super) fn check_read(graph: &Graph<'_>, reader: u32, input: TensorId) -> Checked {
    let Some(read) = graph.model.plan_entry(input) else { return Ok(()) };
    ensure(read.live_until.get() >= reader, BadLifetime, &read.live_until)
}

#[inline(never)]
fn check_view(graph: &Graph<'_>, id: u32, entry: &PlanEntry, output: &Placed) -> Checked {
    let node = graph.node_row(id)?;
    let (Ok(op), mut input, mut position) = (&node.op(), Placed::default(), 0) else {
        return Err(Fault::new(BadView, entry));
    };
    // A constant has no place, so a node that reads one is no view.
    let is_in_place = |id: &U32| {
        graph.model.load_placed(TensorId(id.get()), &mut input).is_some()
            && op.is_in_place(&input, output, &mut position)
    };
    ensure(entry.is_view == 1 && entry.scratch_len == 0 && node.inputs.iter().all(is_in_place), BadView, entry)
}

/// Whether the node that writes tensor `writer` reads `dying`, and its operator lets the two overlap as planned.
/// The last argument is only a place to work in.
#[inline(never)]
fn may_overlap(graph: &Graph<'_>, dying: TensorId, writer: u32, [input, output]: &mut [Placed; 2]) -> bool {
    let (true, Ok(node)) = (graph.node_output_ids().contains(&writer), &graph.node_row(writer)) else { return false };
    let (Ok(op), Some(position)) = (&node.op(), node.inputs.iter().position(|&input| input == dying.0)) else {
        return false;
    };
    graph.model.load_placed(dying, input).is_some()
        && graph.model.load_placed(TensorId(writer), output).is_some()
        && op.overlap(position == 0, &input.ty, &output.ty).allows(input, output)
}
