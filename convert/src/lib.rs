//! Converts ONNX and TFLite models to `.cbm` files.

#![forbid(unsafe_code)]

mod array;
mod error;
mod files;
mod network;
pub mod npy;
mod options;
mod pack;
mod target;

pub use array::Array;
pub use error::{Error, Refusal};
pub use options::{InputShape, Limits, Options};
pub use target::{Chip, Family, Target};
