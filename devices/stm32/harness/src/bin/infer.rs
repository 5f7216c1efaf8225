//! Loads the job's model, runs it once, and reports its outputs.
//!
//! The first two spans between time stamps are the load and the weights' checksums. The last is the inference.

#![no_std]
#![no_main]

use core::hint::black_box;

use cbm_runtime::{Arena, Model, Session};
use cbm_stm32_harness::{exit, fail, job, paint_stack, report, set_inputs, stack_bytes, stamp};

#[cortex_m_rt::entry]
fn main() -> ! {
    static mut ARENA: Arena<{ job::ARENA_BYTES }> = Arena::new();

    paint_stack();
    // The model must stay data: the compiler is not to validate it at build time.
    infer(black_box(job::MODEL), ARENA);
    report("stack", &stack_bytes().to_le_bytes());
    exit(true)
}

#[inline(never)]
fn infer(file: &[u8], arena: &mut [u8]) {
    stamp();
    let Ok(model) = &Model::open(file) else { fail("opening the model") };
    let Some(graph) = model.only_graph() else { fail("opening the model") };
    let Ok(session) = &mut Session::skipping_weight_checksums(graph, arena, job::KERNELS) else {
        fail("making the session")
    };
    stamp();
    model.verify_data().unwrap_or_else(|_| fail("checking the weights"));
    stamp();

    set_inputs(session);
    stamp();
    let outcome = session.run();
    stamp();
    outcome.unwrap_or_else(|_| fail("running the model"));
    for index in 0..graph.output_count() {
        report("output", session.output_bytes(index).unwrap_or_else(|_| fail("reading an output")));
    }
}
