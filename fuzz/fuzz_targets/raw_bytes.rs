//! Any bytes, as they are and with their checksums repaired, are refused or can be read and run.

#![no_main]

use cbm_tests::{RawFile, properties};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut file = RawFile(bytes.to_vec());
    properties::reads_without_panic(&file);
    file.reseal();
    if properties::reads_without_panic(&file) {
        properties::runs_if_accepted(&file);
    }
});
