//! The vocabulary of a `.cbm` file, shared by everything that reads or writes one.
//!
//! ```
//! use cbm_format::op::{Dense, Op, Operand};
//! use cbm_format::{ElementType, TensorType};
//!
//! let x = Operand::activation(TensorType::new(ElementType::F32, [1, 64]));
//! let weights = Operand::constant(TensorType::new(ElementType::F32, [10, 64]));
//! let bias = Operand::constant(TensorType::new(ElementType::F32, [10]));
//!
//! let output = Op::Dense(Dense::default()).output_type([x, weights, bias], None)?;
//! assert_eq!(output.to_string(), "f32[1, 10]");
//! # Ok::<(), cbm_format::ErrorKind>(())
//! ```
//!
//! | Module | Holds |
//! |---|---|
//! | [`wire`] | the structs that lie in a file, readable at any address on any host |
//! | [`op`] | the operators, their parameters and their typing rules |
//! | [`plan`] | where tensors lie in the arena, and when they may share bytes |
//! | [`limits`] | every limit that a file must respect |
//!
//! The normative text is in the repository's `spec` folder. A test holds its tables to this crate.

// Here and in the reader, `inline(never)` on bare metal marks what would otherwise be copied many times into flash.

#![no_std]
#![forbid(unsafe_code)]
#![deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[macro_use]
mod macros;

mod checksum;
mod element;
mod error;
pub mod limits;
pub mod op;
mod packing;
pub mod plan;
mod record;
mod shape;
mod tensor;
pub mod wire;

pub use checksum::Checksum;
pub use element::{Element, ElementType};
pub use error::ErrorKind;
pub use half::{bf16, f16};
pub use packing::{Packing, PackingKind};
pub use record::{RecordFlags, RecordKind};
pub use shape::Shape;
pub use tensor::{Quantization, TensorType};

/// The first bytes of every file. A text-mode or 7-bit transfer changes them.
pub const MAGIC: [u8; 8] = *b"\x89CBM\r\n\x1a\n";

/// The format version that this crate describes.
pub const VERSION: Version = Version { major: 1, minor: 0 };

/// A format version. A reader opens every file of its own major version, whatever the minor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    /// Changes when older readers could misread a file.
    pub major: u16,
    /// Changes when codes, records or header fields are added. No reader decides by it.
    pub minor: u16,
}

impl core::fmt::Display for Version {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}
