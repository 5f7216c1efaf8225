//! How much of the arena is in use at each layer.

use std::collections::BTreeMap;

use cbm_runtime::reader::Graph;

/// For each node, the bytes that live tensors and its scratch range span while it runs.
///
/// Views and overlapping outputs share bytes, so this is the size of a union and not a sum.
pub(super) fn live_bytes(graph: Graph<'_>) -> Vec<u64> {
    let mut live_until_by_range = BTreeMap::new();
    let mut totals = Vec::with_capacity(graph.node_count());
    for (position, tensor) in graph.activations().enumerate() {
        let (now, Some(plan)) = (tensor.id().0, graph.model().plan_entry(tensor.id())) else { continue };
        for (region, until) in [(plan.region(), plan.live_until.get().max(now)), (plan.scratch(), now)] {
            let known = live_until_by_range.entry((region.offset, region.end())).or_insert(until);
            *known = until.max(*known);
        }
        if position >= graph.input_count() {
            live_until_by_range.retain(|_, until| *until >= now);
            totals.push(size_of_union(live_until_by_range.keys().copied()));
        }
    }
    totals
}

fn size_of_union(sorted_ranges: impl Iterator<Item = (u32, u32)>) -> u64 {
    let (mut total, mut covered_to) = (0, 0);
    for (start, end) in sorted_ranges {
        total += u64::from(end.saturating_sub(start.max(covered_to)));
        covered_to = end.max(covered_to);
    }
    total
}
