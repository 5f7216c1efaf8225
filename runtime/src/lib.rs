//! Runs a validated model where it lies, in flash or in a mapping, with one arena and no heap.
//!
//! ```
//! use cbm_runtime::{Arena, Model, Session, include_model};
//!
//! static FILE: &[u8] = include_model!("../../examples/digits/digits.cbm");
//!
//! let model = Model::open(FILE)?;
//! let mut arena = Arena::<2048>::new(); // `cbm convert` prints the exact size
//! let mut session = Session::new(model.only_graph().expect("one graph"), &mut arena)?;
//!
//! session.self_test()?; // this machine computes what the converter's did
//!
//! session.set_input(0, &[-128i8; 64])?;
//! session.run()?;
//! let scores: &[i8] = session.output(0)?;
//! assert_eq!(scores.len(), 10);
//! # Ok::<(), cbm_runtime::Error>(())
//! ```
//!
//! [`Session::new`] links every kernel. Firmware names the ones it needs with [`Session::with_kernels`].
//! The `std` feature adds `MappedFile` and `HeapArena`.

#![no_std]
#![deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[cfg(feature = "std")]
extern crate std;

mod arena;
mod call;
mod error;
mod evaluate;
pub mod fixed;
#[cfg(feature = "std")]
mod host;
pub mod kernels;
mod self_test;
mod session;
mod value;

pub use arena::Arena;
pub use cbm_reader as reader;
pub use cbm_reader::{Model, format, include_model};
pub use error::Error;
pub use evaluate::evaluate;
#[cfg(feature = "std")]
pub use host::{HeapArena, MappedFile};
pub use kernels::Kernel;
pub use self_test::generate_input;
pub use session::Session;
pub use value::Value;
