//! Only validates the job's model and checks its weights, to measure the size of the reader.

#![no_std]
#![no_main]

use core::hint::black_box;

use cbm_runtime::Model;
use cbm_stm32_harness::{exit, job, paint_stack, report, stack_bytes, stamp};

#[cortex_m_rt::entry]
fn main() -> ! {
    paint_stack();
    stamp();
    let is_valid = Model::open(black_box(job::MODEL)).is_ok_and(|model| model.verify_data().is_ok());
    report("stack", &stack_bytes().to_le_bytes());
    exit(is_valid)
}
