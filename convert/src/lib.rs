//! Converts ONNX and TFLite models to `.cbm` files.

#![forbid(unsafe_code)]

mod error;
mod options;
mod target;

pub use error::{Error, Refusal};
pub use options::{InputShape, Limits, Options};
pub use target::{Chip, Family, Target};
