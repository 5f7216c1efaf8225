//! A generated model reads back as it was written, and computes the same under every plan.

#![no_main]

use cbm_tests::{generate, properties};
use libfuzzer_sys::arbitrary::Unstructured;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let recipe = generate(&mut Unstructured::new(bytes));
    properties::reads_back(&recipe);
    properties::rewrites_to_the_same_bytes(&recipe);
    properties::results_ignore_plan_and_packing(&recipe);
});
