//! Records what the self-test must find.

mod choice;

use std::collections::{BTreeMap, BTreeSet};

use cbm_writer::format::wire::F32;
use cbm_writer::format::{Checksum, Element};
use cbm_writer::{Builder, Expected};

use super::emit::Emitted;
use super::ir::{Graph, Id};
use super::non_finite;
use super::problem::Result;
use choice::Choice;

const SEED: u32 = 1;
const SAMPLES: usize = 16;
/// As a share of the tensor's largest magnitude.
const TOLERANCE: f32 = 1e-3;

type Results = BTreeMap<Id, Vec<u8>>;

/// The values that the self-test looks at.
pub(super) fn checked(graph: &Graph) -> BTreeSet<Id> {
    Choice::new(graph).values
}

pub(super) fn record(graph: &Graph, builder: &mut Builder<'_>, emitted: &Emitted) -> Result<()> {
    let choice = Choice::new(graph);
    let (plain, disturbed) = std::thread::scope(|scope| {
        let spawn = || std::thread::Builder::new().spawn_scoped(scope, || disturbed_results(graph, &choice));
        let thread = choice.values.iter().any(|&id| choice.is_close(id)).then(spawn);
        let plain = plain_results(graph, &choice);
        let disturbed = thread.map(|thread| match thread {
            Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            Err(_) => disturbed_results(graph, &choice),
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
        if choice.is_close(id) {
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

/// The data of each value that is checked.
fn plain_results(graph: &Graph, choice: &Choice) -> Result<Results> {
    let (mut results, mut unsettled) = (Results::new(), BTreeSet::new());
    graph.run(SEED, |id, data| {
        let inputs = graph.producer(id).map(|(_, inputs)| inputs).unwrap_or_default();
        if inputs.iter().any(|input| unsettled.contains(input)) || non_finite::unsettles(graph, id, data) {
            unsettled.insert(id);
        }
        results.extend(choice.may_check(id).then(|| (id, data.to_vec())));
    })?;
    let checked = choice.without(&unsettled);
    results.retain(|id, _| checked.contains(id));
    Ok(results)
}

/// The chosen values when every inexact float on the way is a little off.
fn disturbed_results(graph: &Graph, choice: &Choice) -> Result<Results> {
    let mut results = Results::new();
    graph.run(SEED, |id, data| {
        if choice.is_close(id) {
            disturb(data);
            results.extend(choice.values.contains(&id).then(|| (id, data.to_vec())));
        }
    })?;
    Ok(results)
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

/// A count whose step does not land in the same column of every row, if there is one.
fn sample_count(len: usize, row_len: usize) -> usize {
    let most = len.min(SAMPLES);
    (most.div_ceil(2)..=most).rev().find(|count| !(len / count).is_multiple_of(row_len)).unwrap_or(most)
}
