//! Runs a model where it lies in flash, with no heap.

#![no_std]
#![no_main]

use cbm_runtime::{Arena, Error, Kernel, Model, Session, include_model, kernels};
use cortex_m_semihosting::{debug, hprintln};
use panic_semihosting as _;

static MODEL: &[u8] = include_model!("../../../../spec/vectors/valid/dense.cbm");

/// `cbm convert` prints the exact size.
const ARENA_BYTES: usize = 2048;

/// The linker drops every kernel that is not named here.
const KERNELS: &[Kernel] = &[kernels::DENSE];

#[cortex_m_rt::entry]
fn main() -> ! {
    // `entry` turns this into a `&'static mut`.
    static mut ARENA: Arena<ARENA_BYTES> = Arena::new();

    let outcome = infer(ARENA).inspect_err(|error| hprintln!("error: {}", error));
    debug::exit(outcome.map_err(drop));
    loop {
        cortex_m::asm::wfi();
    }
}

fn infer(arena: &mut [u8]) -> Result<(), Error> {
    let model = Model::open(MODEL)?;
    let graph = model.only_graph().expect("the model has one graph");
    let mut session = Session::with_kernels(graph, arena, KERNELS)?;

    // A sensor's driver can write straight into the arena.
    session.input_mut::<f32>(0)?.fill(1.0);
    session.run()?;
    hprintln!("output: {:?}", session.output::<f32>(0)?);
    Ok(())
}
