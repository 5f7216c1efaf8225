//! Runs a validated model where it lies, in flash or in a mapping, with one arena and no heap.
//!
//! ```
//! use cbm_runtime::{Arena, Model, Session, include_model};
//!
//! static FILE: &[u8] = include_model!("../doc/digits.cbm");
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
//! The `std` feature adds `MappedFile`, `HeapArena`, the vector kernels and `Threads`.
//! The `observe` feature adds `Session::run_observed`.

#![no_std]
#![deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic)]
#![cfg_attr(test, allow(clippy::unwrap_used, clippy::expect_used))]

#[cfg(feature = "std")]
extern crate std;

mod arena;
mod call;
mod error;
mod evaluate;
mod fast;
pub mod fixed;
#[cfg(feature = "std")]
mod host;
pub mod kernels;
#[cfg(feature = "observe")]
mod observe;
mod self_test;
mod session;
#[cfg(feature = "std")]
mod simd;
#[cfg(feature = "std")]
mod threads;
mod value;

pub use arena::Arena;
pub use cbm_reader as reader;
pub use cbm_reader::{Model, format, include_model};
pub use error::Error;
pub use evaluate::{evaluate, evaluate_with};
pub use fast::{Needs, needs};
#[cfg(feature = "std")]
pub use host::{HeapArena, MappedFile};
pub use kernels::Kernel;
#[cfg(feature = "observe")]
pub use observe::{Observation, Observer};
pub use self_test::generate_input;
pub use session::Session;
#[cfg(feature = "std")]
pub use simd::{InstructionSet, vector_needs};
#[cfg(feature = "std")]
pub use threads::{MemoryClock, Sysfs, Threads};
pub use value::Value;
