//! Ways to plan a graph: the writer's, and two that it does not use.

use cbm_format::limits::ARENA_ALIGNMENT;
use cbm_format::plan::{Overlap, Region};
use cbm_format::wire::PlanEntry;
use cbm_writer::{Goal, Plan};

use crate::recipe::{GraphRecipe, Planning, Source};

/// Every way to plan a graph. The first shares no bytes, so it is the one to compare the others with.
pub const ALL: [Planning<'static>; 6] = [
    Planning::Function(separate),
    Planning::Planner(Goal::Speed),
    Planning::Planner(Goal::Balance),
    Planning::Planner(Goal::Memory),
    Planning::Planner(Goal::Within(0)),
    Planning::Function(overlapping),
];

/// A plan in which no two tensors share a byte.
pub fn separate(graph: &GraphRecipe) -> Plan {
    chains(graph, |_, _| None)
}

/// A plan in which every node that may overlap a dying input does so, as closely as the rules allow.
pub fn overlapping(graph: &GraphRecipe) -> Plan {
    chains(graph, |position, entries| {
        let (output, node) = (&graph.activations[position], graph.activations[position].node.as_ref()?);
        let input = node.activations().find(|&input| entries[input].live_until == position as u32)?;
        let is_first = node.inputs[0] == Source::Activation(input);
        let offset = entries[position].offset.get();
        let alignment = if input < graph.input_count() { ARENA_ALIGNMENT } else { 1 };
        match node.op.get().overlap(is_first, &graph.activations[input].ty, &output.ty) {
            Overlap::InPlace if offset.is_multiple_of(alignment) => Some((input, offset)),
            Overlap::Trailing(lead) => Some((input, (offset + lead).next_multiple_of(alignment))),
            _ => None,
        }
    })
}

/// Works from the last tensor to the first. Each gets fresh bytes, unless `link` has put it on the node that reads it.
fn chains(graph: &GraphRecipe, link: impl Fn(usize, &[PlanEntry]) -> Option<(usize, u32)>) -> Plan {
    let mut plan = unplaced(graph);
    let mut is_placed = vec![false; plan.entries.len()];
    for last in (0..plan.entries.len()).rev() {
        let mut next = (!is_placed[last]).then_some((last, plan.arena_len.next_multiple_of(ARENA_ALIGNMENT)));
        while let Some((position, offset)) = next {
            (is_placed[position], plan.entries[position].offset) = (true, offset.into());
            plan.arena_len = plan.arena_len.max(plan.entries[position].region().end());
            next = link(position, &plan.entries);
        }
    }
    for entry in plan.entries.iter_mut().filter(|entry| entry.scratch_len != 0) {
        entry.scratch_offset = plan.arena_len.next_multiple_of(ARENA_ALIGNMENT).into();
        plan.arena_len = entry.scratch().end();
    }
    plan
}

/// Lengths and lifetimes, with every offset zero.
fn unplaced(graph: &GraphRecipe) -> Plan {
    let mut entries: Vec<PlanEntry> = Vec::new();
    for (position, activation) in graph.activations.iter().enumerate() {
        let Region { len, pitch, .. } = Region::dense(&activation.ty, 0).expect("generated tensors are small");
        let live_until = (position.max(graph.input_count().saturating_sub(1)) as u32).into();
        entries.push(PlanEntry { len: len.into(), pitch: pitch.into(), live_until, ..PlanEntry::default() });
        if let Some(node) = &activation.node {
            entries[position].scratch_len = node.scratch.ideal.into();
            node.activations().for_each(|input| entries[input].live_until = live_until);
        }
    }
    graph.outputs.iter().for_each(|&output| entries[output].live_until = (graph.activations.len() as u32).into());
    Plan { arena_len: 0, entries }
}
