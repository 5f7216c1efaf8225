//! Reads and validates `.cbm` files in place: no heap, no `unsafe`, no panic.
//!
//! ```
//! use cbm_reader::{Model, include_model};
//!
//! static FILE: &[u8] = include_model!("../doc/weights.cbm");
//!
//! let model = Model::open(FILE)?;
//! let bias = model.tensor_named("bias").expect("the file has it");
//! assert_eq!(bias.as_slice::<i8>()?, [1, -2, 3]);
//! # Ok::<(), cbm_reader::Error>(())
//! ```
//!
//! There are two layers:
//!
//! - [`Container`] walks the header and the records, and judges nothing. It works on damaged files.
//! - [`Model`] exists only once every rule of the spec has been checked, the memory plan included.
//!
//! Opening reads the metadata alone, because nothing that safety depends on is kept in the data section.
//! A tensor's data is checked against its own checksum when it is asked for, or all at once by
//! [`Model::verify_data`].

#![no_std]
#![forbid(unsafe_code)]
#![deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod blob;
mod container;
mod contract;
mod error;
mod graph;
#[doc(hidden)]
pub mod include;
mod model;
mod names;
mod self_test;
mod table;
mod tensor;
mod text;
mod validate;

pub use blob::Blob;
pub use cbm_format as format;
pub use cbm_format::ErrorKind;
pub use container::{Container, Record, Records};
pub use contract::Contract;
pub use error::Error;
pub use graph::{Graph, Node};
pub use model::{Model, validate_metadata};
pub use self_test::{Check, Expected, SelfTest};
pub use tensor::{Tensor, TensorId};
pub use text::{Properties, Texts};
