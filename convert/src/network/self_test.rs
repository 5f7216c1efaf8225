//! Chooses what the self-test checks, and records what it must find.

use std::collections::{BTreeMap, BTreeSet};

use cbm_writer::format::op::{BinaryFn, Op, UnaryFn};
use cbm_writer::format::wire::F32;
use cbm_writer::format::{Checksum, Element, ElementType};
use cbm_writer::{Builder, Expected};

use super::emit::Emitted;
use super::ir::{Graph, Id, moves_elements};
use super::non_finite;
use super::problem::Result;

const SEED: u32 = 1;
const SAMPLES: usize = 16;
/// As a share of the tensor's largest magnitude.
const TOLERANCE: f32 = 1e-3;
/// Besides the outputs.
const MOST_INNER_CHECKS: usize = 8;

/// How far a value may differ between two correct runtimes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Agreement {
    Exact,
    /// Floats that were summed in some order.
    Close,
    /// Something that a last bit upstream can change by a whole step, such as a rounding or a comparison.
    None,
}

pub(super) fn record(graph: &Graph, builder: &mut Builder<'_>, emitted: &Emitted) -> Result<()> {
    let agreement = agreements(graph);
    let checked = choose(graph, &agreement);
    let is_close = |id: Id| agreement[id.0] == Agreement::Close;
    let results = |is_disturbed: bool| -> Result<BTreeMap<Id, Vec<u8>>> {
        let (mut results, mut unsettled) = (BTreeMap::new(), BTreeSet::new());
        graph.run(SEED, |id, data| {
            let inputs = graph.producer(id).map(|(_, inputs)| inputs).unwrap_or_default();
            let follows_unsettled = inputs.iter().any(|input| unsettled.contains(input));
            if follows_unsettled || (!is_disturbed && non_finite::unsettles(graph, id, data)) {
                unsettled.insert(id);
            }
            if is_disturbed && is_close(id) {
                disturb(data);
            }
            let is_wanted = checked.contains(&id) && !unsettled.contains(&id);
            results.extend(is_wanted.then(|| (id, data.to_vec())));
        })?;
        if let Some(&input) = graph.inputs.first().filter(|_| results.is_empty() && !checked.is_empty()) {
            // A graph needs one check to have a self-test, which then shows only that it runs.
            let data = results.entry(input).or_insert(vec![0; graph.ty(input).bytes() as usize]);
            cbm_runtime::generate_input(SEED, 0, graph.element(input), data);
        }
        Ok(results)
    };
    let (plain, disturbed) = std::thread::scope(|scope| {
        let spawn = || std::thread::Builder::new().spawn_scoped(scope, || results(true));
        let (thread, plain) = (checked.iter().any(|&id| is_close(id)).then(spawn), results(false));
        let disturbed = thread.map(|thread| match thread {
            Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            Err(_) => results(true),
        });
        (plain, disturbed)
    });
    let disturbed = disturbed.transpose()?.unwrap_or_default();

    builder.set_self_test_seed(SEED);
    for (&output, (id, _)) in emitted.outputs.iter().zip(&graph.outputs) {
        graph.data(*id).into_iter().for_each(|data| builder.expect(output, Expected::Checksum(Checksum::of(data))));
    }
    for (id, data) in plain? {
        let Some(&handle) = emitted.activations.get(&id) else { continue };
        if is_close(id) {
            let values = f32::decode(&data);
            let count = sample_count(values.len(), graph.shape(id).row_len() as usize);
            let samples: Vec<F32> = values.clone().step_by(values.len() / count).take(count).map(F32::new).collect();
            builder
                .expect(handle, Expected::Samples { values: &samples, tolerance: tolerance(&data, &disturbed[&id]) });
        } else {
            builder.expect(handle, Expected::Checksum(Checksum::of(&data)));
        }
    }
    Ok(())
}

/// Adds about the error that summing in another order would. It changes no sign, and so makes no new NaN.
fn disturb(data: &mut [u8]) {
    let error = largest(f32::decode(data)) * 2.0 * f32::EPSILON;
    for (index, slot) in f32::encoded_mut(data).iter_mut().enumerate() {
        let value = f32::from_le(*slot);
        let sign = if (index as u32).wrapping_mul(0x9E37_79B9) >> 31 == 0 { 1.0 } else { -1.0 };
        *slot = (value + sign * error.min(value.abs() / 2.0)).to_le();
    }
}

/// Some models, such as those that take the logarithm of a spectrum, magnify rounding errors. They get more room.
fn tolerance(plain: &[u8], disturbed: &[u8]) -> f32 {
    let drift = largest(f32::decode(plain).zip(f32::decode(disturbed)).map(|(plain, disturbed)| plain - disturbed));
    (largest(f32::decode(plain)) * TOLERANCE + 1e-6).max(drift * 16.0).min(f32::MAX)
}

fn largest(values: impl Iterator<Item = f32>) -> f32 {
    values.map(f32::abs).filter(|value| value.is_finite()).fold(0.0, f32::max)
}

/// The values that the self-test looks at.
pub(super) fn checked(graph: &Graph) -> BTreeSet<Id> {
    choose(graph, &agreements(graph))
}

/// A count whose step does not land in the same column of every row, if there is one.
fn sample_count(len: usize, row_len: usize) -> usize {
    let most = len.min(SAMPLES);
    (most.div_ceil(2)..=most).rev().find(|count| !(len / count).is_multiple_of(row_len)).unwrap_or(most)
}

fn agreements(graph: &Graph) -> Vec<Agreement> {
    let mut agreement = Vec::with_capacity(graph.values().len());
    for (id, value) in graph.values() {
        let Some((op, inputs)) = graph.producer(id) else {
            agreement.push(Agreement::Exact);
            continue;
        };
        let inherited = inputs.iter().map(|input| agreement[input.0]).max().unwrap_or(Agreement::Exact);
        let is_float = value.ty.element == ElementType::F32;
        let is_exact = moves_elements(&op) || matches!(op, Op::Concat(_) | Op::Dequantize | Op::Select) || !is_float;
        agreement.push(match inherited {
            Agreement::Exact if is_exact => Agreement::Exact,
            Agreement::Exact => Agreement::Close,
            Agreement::Close if is_float && !jumps(&op) => Agreement::Close,
            _ => Agreement::None,
        });
    }
    agreement
}

fn jumps(op: &Op<'_>) -> bool {
    let activation = match op {
        Op::Binary(binary) if matches!(binary.function, BinaryFn::REM | BinaryFn::MOD) => return true,
        Op::Unary(activation) => activation,
        Op::Binary(binary) => &binary.activation,
        Op::Conv(conv) => &conv.activation,
        Op::Dense(dense) => &dense.activation,
        _ => return false,
    };
    matches!(activation.function, UnaryFn::SIGN | UnaryFn::FLOOR | UnaryFn::CEIL | UnaryFn::ROUND | UnaryFn::TAN)
}

/// The outputs, the last values that can be checked before those that cannot, and what feeds a softmax or an
/// arg-max, since on noise those often hide all but the winner.
fn choose(graph: &Graph, agreement: &[Agreement]) -> BTreeSet<Id> {
    let uses = graph.uses();
    let can_check = |id: &Id| agreement[id.0] != Agreement::None && !graph.is_constant(*id);
    let hides_inputs = |&(id, (op, _)): &(Id, (Op<'_>, &[Id]))| {
        agreement[id.0] == Agreement::None || matches!(op, Op::Softmax(_) | Op::QSoftmax(_) | Op::ArgMax(_))
    };
    let nodes =
        graph.values().rev().filter(|(id, _)| uses[id.0] > 0).filter_map(|(id, _)| Some((id, graph.producer(id)?)));
    let inner = nodes.filter(hides_inputs).flat_map(|(_, (_, inputs))| inputs).copied().filter(can_check);
    graph.outputs.iter().map(|(id, _)| *id).filter(can_check).chain(inner.take(MOST_INNER_CHECKS)).collect()
}
