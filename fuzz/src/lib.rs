//! What the importers' targets share.

use cbm_convert::{Limits, Options, Target, convert_bytes};

/// Converts `source`, which may be refused but must not reveal a bug. The limits keep each try short.
pub fn converts_or_is_refused(source: Vec<u8>) {
    let limits = Limits { tensors: 2000, folded_bytes: 1 << 18, live_bytes: 1 << 18, operations: 1 << 19 };
    let target = Target::ALL[source.len() % Target::ALL.len()];
    let options = Options { limits, target, int8_edges: source.len().is_multiple_of(5), ..Options::default() };
    if let Err(error) = convert_bytes(source, &options) {
        assert!(!error.to_string().contains("which is a bug in CBM"), "{error}");
    }
}
