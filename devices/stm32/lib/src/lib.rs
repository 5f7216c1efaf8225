//! Models on a microcontroller, beyond running one from flash. Nothing here needs a heap.
//!
//! ```
//! use cbm_runtime::{Arena, Session, include_model};
//! use cbm_stm32::{NoHooks, Region, stage};
//!
//! static IN_FLASH: &[u8] = include_model!("../doc/digits.cbm");
//!
//! let (mut region, mut arena) = (Region::<16384>::new(), Arena::<4096>::new());
//! let model = stage(IN_FLASH, &mut region, &mut NoHooks)?;
//! Session::new(model.only_graph().expect("one graph"), &mut arena)?.self_test()?;
//! # Ok::<(), cbm_stm32::Error>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | run a model from RAM, or load it from external flash | [`stage`], [`ExternalFlash`] |
//! | see whether that copy survived sleep | [`is_whole`], [`restage`] |
//! | keep only the busiest weights in RAM | [`HotWeights`] |
//! | replace the model in the field | [`Slots`] |
//! | use the CRC unit and the Cortex-M7's cache | [`Hooks`] |

#![no_std]
#![deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod error;
mod flash;
mod hooks;
mod interface;
mod stage;
mod update;

pub use cbm_signature::PublicKey;
pub use error::Error;
pub use flash::{Flash, FlashMap, MemoryMap, ReadFlash};
pub use hooks::{Hooks, NoHooks, Words, checksum_by_words};
pub use interface::Interface;
pub use stage::{ExternalFlash, HotWeights, Region, Restaged, Source, is_whole, restage, stage};
pub use update::{Boot, Requirements, Slots, Standing, Trust};
