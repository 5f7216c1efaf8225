//! Builds `.cbm` files: weights alone, or graphs with their memory plans.
//!
//! ```
//! use cbm_writer::format::op::{Activation, Dense, Op};
//! use cbm_writer::format::{ElementType, TensorType};
//! use cbm_writer::{Builder, Constant};
//!
//! let mut builder = Builder::new();
//! let weights = builder.named_constant("weights", Constant::new([2, 3], &[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0]))?;
//! let bias = builder.named_constant("bias", Constant::new([2], &[0.5f32, -0.5]))?;
//!
//! let mut graph = builder.graph("main");
//! let x = graph.input(TensorType::new(ElementType::F32, [1, 3]))?;
//! let y = graph.node(Op::Dense(Dense { activation: Activation::RELU }), &[x, weights, bias])?;
//! graph.finish(&[y])?;
//!
//! let bytes = builder.encode()?.to_bytes(); // or .save("model.cbm"), or .write_to(any_writer)
//!
//! let model = cbm_reader::Model::open(&bytes)?;
//! assert_eq!(model.graph_named("main").map(|graph| graph.macs()), Some(6));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The same calls give the same bytes on every machine. Equal data is stored once. Data is borrowed until it is
//! written, so a file far larger than memory can be made from a mapping. [`Builder::encode`] ends by running the
//! reader's validator, so it cannot give a file that a reader would refuse.

#![forbid(unsafe_code)]

mod blobs;
mod builder;
mod constant;
mod encode;
mod encoded;
mod error;
mod graph;
mod join;
pub mod plan;
mod rewrite;
mod save;
mod table;

pub use builder::{Builder, Handle};
pub use cbm_format as format;
pub use cbm_reader::{Contract, Expected};
pub use constant::Constant;
pub use encoded::{AlignedBytes, Encoded};
pub use error::Error;
pub use graph::{GraphBuilder, OwnedOp};
pub use plan::{Goal, Plan, Scratch};
pub use save::save_with;
