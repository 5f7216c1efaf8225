//! What the cross-crate tests and the fuzz targets share.

mod raw;
pub mod vectors;

pub use raw::RawFile;
