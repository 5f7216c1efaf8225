//! What the cross-crate tests and the fuzz targets share.
//!
//! Everything random is driven by [`arbitrary::Unstructured`] bytes, so seeded proptest and cargo-fuzz exercise the
//! same [`properties`].

pub mod contents;
pub mod features;
mod generate;
pub mod mutate;
pub mod oracle;
pub mod plans;
pub mod properties;
mod raw;
pub mod recipe;
pub mod vectors;

pub use generate::generate;
pub use raw::RawFile;
