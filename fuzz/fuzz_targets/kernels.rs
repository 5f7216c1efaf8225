//! A model that is packed for the tuned or the vector kernels, with a few fields changed, is refused or runs.

#![no_main]

use cbm_tests::{RawFile, mutate, properties};
use libfuzzer_sys::arbitrary::Unstructured;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&seed, mutation)) = bytes.split_first_chunk() else { return };
    let seed = u32::from_le_bytes(seed).into();
    let model = if seed % 2 == 0 { cbm_kernel_cases::model } else { cbm_kernel_cases::wide_model };
    let mut file = RawFile(model(seed, 1).to_vec());
    mutate::file(&mut Unstructured::new(mutation), &mut file);
    properties::runs_if_accepted(&file);
});
