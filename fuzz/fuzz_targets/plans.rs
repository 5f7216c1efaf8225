//! The planner's plans are safe, and the validator accepts no unsafe variant of them.

#![no_main]

use cbm_tests::{generate, properties};
use libfuzzer_sys::arbitrary::Unstructured;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((mutations, model)) = bytes.split_at_checked(96) else { return };
    let recipe = generate(&mut Unstructured::new(model));
    properties::plans_are_safe(&recipe);
    properties::validator_refuses_unsafe_plans(&recipe, &mut Unstructured::new(mutations));
});
