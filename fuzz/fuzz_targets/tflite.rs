//! Any bytes with TFLite's identifier are refused, or convert.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let (Some(root), Some(rest)) = (bytes.get(..4), bytes.get(8..)) {
        cbm_fuzz::converts_or_is_refused([root, b"TFL3", rest].concat());
    }
});
