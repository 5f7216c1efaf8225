//! Names the layers that keep a model from fitting.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};

use super::Layout;
use crate::network::names::shortened;

const MOST_LAYERS: usize = 3;

/// The layers during which nearly the most bytes are in use, as a list in words.
pub(super) fn busiest_layers(Layout { program, plan }: &Layout<'_>) -> String {
    let (mut live, mut loads) = (BTreeSet::new(), Vec::new());
    for (position, (node, entry)) in program.nodes.iter().zip(&plan.entries).enumerate() {
        live.retain(|&(_, _, live_until)| live_until as usize >= position);
        live.insert((entry.offset.get(), entry.region().end(), entry.live_until.get()));
        let (mut load, mut counted) = (entry.scratch_len.get(), 0);
        for &(start, end, _) in &live {
            load += end.saturating_sub(start.max(counted));
            counted = counted.max(end);
        }
        loads.extend(node.role.value().filter(|_| entry.is_view == 0).map(|id| (load, id)));
    }
    loads.sort_by_key(|&(load, _)| Reverse(load));

    let (graph, peak, mut named) = (program.graph, loads.first().map_or(0, |&(load, _)| load), HashSet::new());
    let busiest = loads.into_iter().filter(|&(load, id)| load >= peak - peak / 8 && named.insert(id));
    let layers = busiest.take(MOST_LAYERS).map(|(_, id)| {
        let kind = graph.producer(id).map_or("input".into(), |(op, _)| op.code().to_string());
        match shortened(graph.name(id)) {
            "" => format!("{kind} {}", graph.ty(id)),
            name => format!("{kind} `{name}` {}", graph.ty(id)),
        }
    });
    let layers: Vec<String> = layers.collect();
    if layers.is_empty() { "its outputs".into() } else { layers.join(", ") }
}
