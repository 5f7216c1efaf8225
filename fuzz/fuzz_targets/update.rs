//! A device takes any stream of updates, with any cuts of its power, and boots only a model that it accepted.

#![no_main]
// The device's own tests use the rest of these modules.
#![allow(dead_code)]

#[path = "../../devices/stm32/lib/tests/device/device.rs"]
mod device;
#[path = "../../devices/stm32/lib/tests/device/models.rs"]
mod models;
#[path = "../../devices/stm32/lib/tests/device/nor.rs"]
mod nor;
#[path = "../../devices/stm32/lib/tests/device/stream.rs"]
mod stream;

libfuzzer_sys::fuzz_target!(|script: &[u8]| {
    stream::boots_only_what_was_accepted(script);
});
