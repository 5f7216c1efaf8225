//! Runs every graph of the job's model under an observer, and reports each node's checksum and guards.
//!
//! Every other span between time stamps, from the first on, is a node.

#![no_std]
#![no_main]

use core::hint::black_box;

use cbm_runtime::{Arena, Model, Observation, Observer, Session};
use cbm_stm32_harness::{exit, fail, job, report, set_inputs, stamp};

/// Spare bytes on both sides of the arena, which nothing may change.
const GUARD_BYTES: usize = 64;
const DIRT: u8 = 0xA7;

struct Reporter;

impl Observer for Reporter {
    fn now(&mut self) -> u32 {
        stamp();
        0
    }

    fn observe(&mut self, seen: &Observation<'_>) {
        let [a, b, c, d] = seen.output.checksum().to_le_bytes();
        report("node", &[a, b, c, d, seen.guards_held.into()]);
    }
}

#[cortex_m_rt::entry]
fn main() -> ! {
    static mut MEMORY: Arena<{ job::ARENA_BYTES + 2 * GUARD_BYTES }> = Arena::new();

    let Ok(model) = &Model::open(black_box(job::MODEL)) else { fail("opening the model") };
    for graph in model.graphs() {
        let memory = &mut MEMORY[..graph.arena_len() + 2 * GUARD_BYTES];
        memory.fill(DIRT);
        let (guard, arena) = memory.split_at_mut(GUARD_BYTES);
        let Ok(session) = &mut Session::skipping_weight_checksums(graph, arena, job::KERNELS) else {
            fail("making the session")
        };
        set_inputs(session);
        session.run_observed(&mut Reporter).unwrap_or_else(|_| fail(graph.name()));
        if black_box(guard) != [DIRT; GUARD_BYTES] {
            fail("the guard before the arena");
        }
    }
    exit(true)
}
