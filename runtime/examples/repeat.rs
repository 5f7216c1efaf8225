//! Runs a model a given number of times on one thread, then checks it. It is for profilers and instruction counters.

use std::error::Error;

use cbm_runtime::{HeapArena, MappedFile, Model, Session, generate_input};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().collect();
    let [_, path, runs] = &arguments[..] else { return Err("usage: repeat FILE.cbm RUNS".into()) };
    let file = MappedFile::open(path)?;
    let model = Model::open(&file)?;
    let graph = model.only_graph().ok_or("the file must have one graph")?;
    let mut arena = HeapArena::new(graph.arena_len())?;
    let mut session = Session::new(graph, &mut arena)?;

    let mut inputs: Vec<_> = graph.inputs().map(|input| vec![0; input.ty().bytes() as usize]).collect();
    for (index, (input, bytes)) in graph.inputs().zip(&mut inputs).enumerate() {
        generate_input(1, index, input.element(), bytes);
    }
    for _ in 0..runs.parse::<u32>()? {
        for (index, input) in inputs.iter().enumerate() {
            session.input_bytes_mut(index)?.copy_from_slice(input);
        }
        session.run()?;
    }
    Ok(session.self_test()?)
}
