//! Converts ONNX and TFLite models, and safetensors and NumPy weights, to `.cbm` files.
//!
//! ```
//! use cbm_convert::{Options, convert};
//! use cbm_runtime::Model;
//!
//! let options = Options { target: "stm32f405".parse()?, int8_edges: true, ..Options::default() };
//! let file = convert("doc/digits-int8.onnx", &options)?.into_bytes()?; // or .save("digits.cbm")
//!
//! assert_eq!(Model::open(&file)?.graph_count(), 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`Export`] gives weights back, [`npy`] reads inputs, and [`compare`] measures one model against another.
//! The `images` feature adds `Sample`, which also reads photos.

#![forbid(unsafe_code)]

mod annotate;
mod archive;
mod array;
pub mod compare;
mod converted;
mod cost;
mod error;
mod files;
mod network;
pub mod npy;
mod options;
mod pack;
#[cfg(feature = "images")]
mod picture;
mod preprocess;
mod samples;
mod source;
mod target;
mod weights;

pub use annotate::Labels;
pub use array::Array;
pub use converted::{Converted, convert, convert_bytes};
pub use cost::Cost;
pub use error::{Error, Refusal};
pub use network::quantize::{
    FloatNode, Footprint, LayerError, Method, OutputError, Precision, QuantizeOptions, Report,
};
pub use options::{InputShape, Limits, Options};
#[cfg(feature = "images")]
pub use picture::{Picture, Sample};
pub use preprocess::ImageOptions;
pub use samples::{Accuracy, Progress, Samples};
pub use source::download_mishap;
pub use target::{Chip, Family, Target};
pub use weights::{Export, ExportFormat, Weights};
