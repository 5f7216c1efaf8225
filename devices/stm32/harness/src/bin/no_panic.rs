//! Uses the reader, the validator and the runtime with every kernel, on a model that the compiler cannot see.
//!
//! With the `no-panic` feature, it links only if no panic can be reached.

#![no_std]
#![no_main]

use core::hint::black_box;

use cbm_runtime::{Arena, Error, Model, Session, kernels};
use cbm_stm32_harness::{exit, job};

#[cortex_m_rt::entry]
fn main() -> ! {
    static mut ARENA: Arena<{ job::ARENA_BYTES }> = Arena::new();

    exit(use_all(black_box(job::MODEL), black_box(ARENA)).is_ok())
}

fn use_all(file: &[u8], arena: &mut [u8]) -> Result<(), Error> {
    let model = Model::open(file).or_else(|_| Model::open_prefix(file))?;
    let (name, index) = black_box(("name", 0));
    for tensor in model.tensors().chain(model.tensor_named(name)) {
        black_box((tensor.name(), tensor.ty(), tensor.bytes()?, model.labels(tensor.id())));
    }
    for graph in model.graphs().chain(model.graph_named(name)) {
        for kernels in [kernels::ALL, kernels::REFERENCE] {
            let mut session = Session::with_kernels(graph, arena, kernels)?;
            session.self_test()?;
            session.set_input::<i8>(index, black_box(&[]))?;
            black_box(session.input_mut::<f32>(index)?);
            black_box(session.step()?);
            session.run()?;
            black_box(session.output::<i8>(index)?);
        }
    }
    Ok(())
}
