//! Builds the conformance vectors that `spec/vectors` holds.

mod invalid;
pub mod valid;

pub use invalid::{Invalid, invalid};
pub use valid::valid;
