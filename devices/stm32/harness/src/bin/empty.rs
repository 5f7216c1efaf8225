//! The harness without CBM. Its size is taken off the others'.

#![no_std]
#![no_main]

use cbm_stm32_harness::{exit, paint_stack, report, stack_bytes, stamp};

#[cortex_m_rt::entry]
fn main() -> ! {
    paint_stack();
    stamp();
    report("stack", &stack_bytes().to_le_bytes());
    exit(true)
}
