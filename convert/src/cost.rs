//! What a run takes, and how much of that a file of a given size may ask for.
//!
//! A real model's work comes from its weights. A few hundred valid bytes can ask for gigabytes and hours.

use cbm_runtime::reader::Graph;

use crate::Error;
use crate::network::Work;

/// A reference kernel takes about this many multiply-accumulates' time to reach one element.
const OPERATIONS_PER_VISIT: u64 = 16;

const ALLOWED_ANY_FILE: Cost = Cost { memory: 1 << 28, operations: 1 << 33 };
const ALLOWED_PER_BYTE: Cost = Cost { memory: 64, operations: 1 << 15 };

pub(crate) const OVERRIDE: &str = "if you trust the model, give --allow-costly";

/// What it takes to run some graphs once each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    /// The bytes of the largest arena, or of one graph's outputs if copies of those take more.
    pub memory: u64,
    /// The multiply-accumulates, and 16 for each element that is written or each tap of its window. It saturates.
    pub operations: u64,
}

impl Cost {
    /// Counts without running anything.
    pub fn of<'m>(graphs: impl IntoIterator<Item = Graph<'m>>) -> Self {
        let mut cost = Self::default();
        for graph in graphs {
            let output_bytes = graph.outputs().map(|output| output.ty().bytes()).sum();
            cost.memory = cost.memory.max(graph.arena_len() as u64).max(output_bytes);
            let inputs = graph.inputs().map(|input| input.shape().elements() * OPERATIONS_PER_VISIT);
            let nodes = graph.nodes().filter_map(|node| {
                let (first, output) = (node.input(0)?, graph.model().tensor(node.output())?);
                let second = node.input(1).unwrap_or(first);
                Some(operations(Work::of(node.op(), &first.ty(), &second.ty(), &output.ty())))
            });
            cost.operations = inputs.chain(nodes).fold(cost.operations, u64::saturating_add);
        }
        cost
    }

    /// The most that is in proportion to a file of this size.
    pub fn allowed_for(file_bytes: u64) -> Self {
        let allowed = |any_file: u64, per_byte| any_file.saturating_add(file_bytes.saturating_mul(per_byte));
        Self {
            memory: allowed(ALLOWED_ANY_FILE.memory, ALLOWED_PER_BYTE.memory),
            operations: allowed(ALLOWED_ANY_FILE.operations, ALLOWED_PER_BYTE.operations),
        }
    }

    /// Refuses a cost that is above what a file of this size is [allowed](Self::allowed_for).
    pub fn check(self, file_bytes: u64) -> Result<(), Error> {
        let allowed = Self::allowed_for(file_bytes);
        let amounts =
            [(self.memory, allowed.memory, "bytes of memory"), (self.operations, allowed.operations, "operations")];
        match amounts.into_iter().find(|(needed, allowed, _)| needed > allowed) {
            Some((needed, allowed, unit)) => Err(Error::Invalid(format!(
                "a run takes {needed} {unit}, and the limit for a model of {file_bytes} bytes is {allowed}; {OVERRIDE}"
            ))),
            None => Ok(()),
        }
    }
}

/// One node's share of [`Cost::operations`].
pub(crate) fn operations(Work { macs, visits }: Work) -> u64 {
    visits.saturating_mul(OPERATIONS_PER_VISIT).saturating_add(macs)
}
