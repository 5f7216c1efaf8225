//! Any bytes that start as an ONNX file does are refused, or convert.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // The tag of the IR version, which is an ONNX file's first field.
    cbm_fuzz::converts_or_is_refused([&[8], bytes.get(1..).unwrap_or_default()].concat());
});
