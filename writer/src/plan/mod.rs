//! Gives each activation its place in the arena.
//!
//! First `share` joins tensors that can lie on one another (views, and elementwise results written in place)
//! into blocks. Then `place` packs the blocks, which are rectangles in time and address.

mod place;
mod share;

use cbm_format::limits::{MAX_ARENA_BYTES, MAX_MEAN_LIFETIME};
use cbm_format::op::Op;
use cbm_format::wire::PlanEntry;
use cbm_format::{ErrorKind, TensorType};

use place::Block;

/// Where a graph's activations lie.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// The size of the arena.
    pub arena_len: u32,
    /// One entry for each input, then one for each node. Here `live_until` counts positions in this list.
    pub entries: Vec<PlanEntry>,
}

/// What the planner gives up when it cannot have both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Goal {
    /// Never copy what can be a view.
    #[default]
    Speed,
    /// Copy slices and concatenations if that makes the arena smaller: a view keeps its whole tensor in place.
    Memory,
}

/// An activation, and the node that writes it unless it is a graph input. Its position in the list is its time.
pub(crate) struct Step<'g> {
    pub(crate) ty: TensorType,
    pub(crate) op: Option<Op<'g>>,
    /// The position of each input; `None` for a constant.
    pub(crate) inputs: Vec<Option<usize>>,
    pub(crate) scratch_len: u32,
}

pub(crate) fn plan(steps: &[Step<'_>], outputs: &[usize], goal: Goal) -> Result<Plan, ErrorKind> {
    let live_until = lifetimes(steps, outputs);
    let total_lifetime: u64 = live_until.iter().enumerate().map(|(born, last)| (last - born) as u64).sum();
    if total_lifetime > steps.len() as u64 * u64::from(MAX_MEAN_LIFETIME) {
        return Err(ErrorKind::PlanTooDense);
    }
    let has_parts = steps.iter().any(|step| matches!(step.op, Some(Op::Slice(_) | Op::Concat(_))));
    let with_views = attempt(steps, &live_until, true);
    let with_copies = (goal == Goal::Memory && has_parts).then(|| attempt(steps, &live_until, false)).flatten();
    with_views.into_iter().chain(with_copies).min_by_key(|plan| plan.arena_len).ok_or(ErrorKind::TensorTooLarge)
}

/// The last step that needs each activation; for an output, one past the end.
fn lifetimes(steps: &[Step<'_>], outputs: &[usize]) -> Vec<usize> {
    let last_input = steps.iter().rposition(|step| step.op.is_none()).unwrap_or(0);
    let mut live_until: Vec<usize> = (0..steps.len()).map(|position| position.max(last_input)).collect();
    for (position, step) in steps.iter().enumerate() {
        step.inputs.iter().flatten().for_each(|&input| live_until[input] = position);
    }
    outputs.iter().for_each(|&output| live_until[output] = steps.len());
    live_until
}

/// A plan, unless its arena would be too large.
fn attempt(steps: &[Step<'_>], live_until: &[usize], view_parts: bool) -> Option<Plan> {
    let homes = share::homes(steps, live_until, view_parts)?;
    let mut blocks = Vec::new();
    let mut block_of_owner = vec![None; steps.len()];
    for (position, home) in homes.iter().enumerate() {
        let block = *block_of_owner[home.owner].get_or_insert_with(|| {
            blocks.push(Block { len: steps[home.owner].ty.bytes(), first: position, last: position });
            blocks.len() - 1
        });
        blocks[block].last = blocks[block].last.max(live_until[position]);
    }
    let mut scratch_block = |position: usize, len: u32| {
        blocks.push(Block { len: len.into(), first: position, last: position });
        blocks.len() - 1
    };
    let scratch_blocks: Vec<Option<usize>> = (steps.iter().enumerate())
        .map(|(position, step)| (step.scratch_len > 0).then(|| scratch_block(position, step.scratch_len)))
        .collect();

    let (offsets, arena_len) = place::place(&blocks, steps.len() + 1);
    let arena_len = u32::try_from(arena_len).ok().filter(|&len| len <= MAX_ARENA_BYTES)?;
    let offset_of = |block: Option<usize>| block.map_or(0, |block| offsets[block] as u32);
    let entries = homes.iter().enumerate().map(|(position, home)| PlanEntry {
        offset: (offset_of(block_of_owner[home.owner]) + home.region.offset).into(),
        len: home.region.len.into(),
        pitch: home.region.pitch.into(),
        live_until: (live_until[position] as u32).into(),
        scratch_offset: offset_of(scratch_blocks[position]).into(),
        scratch_len: steps[position].scratch_len.into(),
        is_view: home.is_view.into(),
    });
    Some(Plan { arena_len, entries: entries.collect() })
}
