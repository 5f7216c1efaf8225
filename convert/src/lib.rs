//! Converts ONNX and TFLite models to `.cbm` files.

#![forbid(unsafe_code)]

mod array;
mod error;
mod files;
pub mod npy;
mod options;
mod target;

pub use array::Array;
pub use error::{Error, Refusal};
pub use options::{InputShape, Limits, Options};
pub use target::{Chip, Family, Target};
