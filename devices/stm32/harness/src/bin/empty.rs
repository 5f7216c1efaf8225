//! The harness without CBM. Its size is taken off the others'.

#![no_std]
#![no_main]

#[cortex_m_rt::entry]
fn main() -> ! {
    cbm_stm32_harness::exit(true)
}
