//! Runs the self-test of the job's model, and reports the first tensor that is wrong, or nothing.

#![no_std]
#![no_main]

use core::hint::black_box;

use cbm_runtime::{Arena, Error, Model, Session};
use cbm_stm32_harness::{exit, fail, job, report};

#[cortex_m_rt::entry]
fn main() -> ! {
    static mut ARENA: Arena<{ job::ARENA_BYTES }> = Arena::new();

    let Ok(model) = &Model::open(black_box(job::MODEL)) else { fail("opening the model") };
    let Some(graph) = model.only_graph() else { fail("finding the graph") };
    let Ok(session) = &mut Session::with_kernels(graph, ARENA, job::KERNELS) else { fail("making the session") };
    match session.self_test() {
        Ok(()) => report("self_test", &[]),
        Err(Error::SelfTestFailed(tensor)) => report("self_test", &tensor.0.to_le_bytes()),
        Err(Error::NoSelfTest) => {}
        Err(_) => fail("the self-test"),
    }
    exit(true)
}
