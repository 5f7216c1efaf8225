//! `libcbm`. The doc comments of its functions are the text of `include/cbm.h`, which a test generates.
//!
//! # Safety
//!
//! Every function has one contract, stated at the top of the header: a pointer is null or points to as much memory as
//! its type or length says, and what a handle was given stays in place while the handle is in use. Null and misaligned
//! pointers, and handles that are not open or have been moved, are errors.

#![cfg_attr(target_os = "none", no_std)]
#![allow(unsafe_code, non_camel_case_types, non_upper_case_globals, clippy::missing_safety_doc)]
#![cfg_attr(not(test), deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod arguments;
pub mod graph;
mod handle;
#[cfg(feature = "runtime")]
pub mod hardware;
#[cfg(test)]
mod header;
#[cfg(feature = "runtime")]
pub mod kernels;
pub mod model;
#[cfg(feature = "runtime")]
pub mod session;
#[cfg(feature = "runtime")]
pub mod stage;
pub mod status;
pub mod tensor;
#[cfg(all(test, feature = "runtime"))]
mod tests;
#[cfg(all(feature = "runtime", not(target_os = "none")))]
pub mod threads;
#[cfg(feature = "runtime")]
pub mod update;

/// No input should reach this. If a bug does, the firmware's fault handler learns of it.
#[cfg(target_os = "none")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    // SAFETY: an undefined instruction touches no memory, and does not return.
    unsafe { core::arch::asm!("udf #0", options(noreturn, nomem, nostack)) }
}
