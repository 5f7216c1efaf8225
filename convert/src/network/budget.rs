//! Keeps the converter's own time and memory in proportion to the model.

use super::ir::{Graph, Id};
use crate::cost::{self, OVERRIDE};
use crate::{Cost, Error, Limits, Options};

/// The steps of constant folding that any source may take, and those that each of its bytes adds.
const FOLDING_STEPS: u64 = 1 << 31;
const FOLDING_STEPS_PER_BYTE: u64 = 1 << 10;

pub(super) fn for_import(source_len: usize, options: &Options) -> Limits {
    let steps = (source_len as u64).saturating_mul(FOLDING_STEPS_PER_BYTE).saturating_add(FOLDING_STEPS);
    let operations = if options.allow_costly { u64::MAX } else { options.limits.operations.min(steps) };
    Limits { operations, ..options.limits }
}

/// To be called before anything runs the graph.
pub(super) fn check(graph: &Graph, source_len: usize, options: &Options) -> Result<(), Error> {
    if options.allow_costly {
        return Ok(graph.check_cost(&Limits { operations: u64::MAX, ..options.limits })?);
    }
    // Weights may have come from side files.
    let weight_bytes: usize = graph.used_values().filter_map(|(id, _)| graph.data(id)).map(|data| data.len()).sum();
    let model_bytes = source_len.max(weight_bytes) as u64;

    let live_bytes = options.limits.live_bytes.min(Cost::allowed_for(model_bytes).memory);
    let within_limits = graph.check_cost(&Limits { live_bytes, ..options.limits });
    within_limits.map_err(|problem| Error::Invalid(format!("{}, or, {OVERRIDE}", problem.0)))?;
    let operations = graph.used_values().filter_map(|(id, _)| operations(graph, id)).fold(0, u64::saturating_add);
    Cost { memory: 0, operations }.check(model_bytes)
}

fn operations(graph: &Graph, id: Id) -> Option<u64> {
    let (op, inputs) = graph.producer(id)?;
    Some(cost::operations(graph.work(&op, inputs, &graph.ty(id))))
}

#[cfg(test)]
mod tests {
    use cbm_writer::format::op::{Op, Pool, Window};
    use cbm_writer::format::{ElementType, TensorType};

    use super::*;
    use crate::network::random_cnn::Cnn;

    fn pool(taps: u16) -> Op<'static> {
        Op::MaxPool(Pool { window: Window::default(), size: [taps.into(); 2] })
    }

    #[test]
    fn a_small_source_may_ask_for_much_only_if_that_is_allowed() {
        for (side, taps, what) in [(8192, 2, "bytes at once"), (1024, 32, "operations")] {
            let mut cnn = Cnn::new(1);
            let x = cnn.input(ElementType::F32, [1, side, side, 1]).unwrap();
            let y = cnn.graph.node(pool(taps), &[x]).unwrap();
            let graph = cnn.finish(&[y]);
            let message = check(&graph, 100, &Options::default()).unwrap_err().to_string();
            assert!(message.contains(what) && message.contains("--allow-costly"), "{message}");
            assert!(check(&graph, 10 << 20, &Options::default()).is_ok());
            assert!(check(&graph, 100, &Options { allow_costly: true, ..Options::default() }).is_ok());
        }
    }

    #[test]
    fn a_small_source_cannot_fold_for_long() {
        let mut graph = Graph::new(for_import(100, &Options::default()));
        let ty = TensorType::new(ElementType::F32, [1, 512, 512, 1]);
        let zeros = graph.constant(ty, vec![0; ty.bytes() as usize].into()).unwrap();
        assert!(graph.node(pool(256), &[zeros]).unwrap_err().0.contains("too long"));
    }
}
