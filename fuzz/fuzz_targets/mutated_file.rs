//! A generated model with a few fields changed and its checksums repaired is refused, or can be read and run.

#![no_main]

use cbm_tests::{generate, mutate, plans, properties};
use libfuzzer_sys::arbitrary::Unstructured;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // The mutation has bytes of its own, so that changing it leaves the model as it is.
    let Some(([planning, mutation @ ..], model)) = bytes.split_first_chunk::<24>() else { return };
    let planning = plans::ALL[usize::from(*planning) % plans::ALL.len()];
    let mut file = generate(&mut Unstructured::new(model)).file(planning);
    mutate::file(&mut Unstructured::new(mutation), &mut file);
    if properties::reads_without_panic(&file) {
        properties::runs_if_accepted(&file);
    }
});
