//! Runs a model a given number of times on one thread, then checks it. It is for profilers and emulators.
//!
//! Given a file with the bytes of each input, it prints the bytes of the outputs instead of running the self-test.

use std::error::Error;
use std::fs::File;
use std::io::{Read, Write, stdout};

use cbm_runtime::{HeapArena, MappedFile, Model, Session, generate_input};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().collect();
    let [_, path, runs, input_files @ ..] = &arguments[..] else {
        return Err("usage: repeat FILE.cbm RUNS [INPUT.bin]...".into());
    };
    let file = MappedFile::open(path)?;
    let model = Model::open(&file)?;
    let graph = model.only_graph().ok_or("the file must have one graph")?;
    let mut arena = HeapArena::new(graph.arena_len())?;
    let mut session = Session::new(graph, &mut arena)?;

    let mut inputs: Vec<_> = graph.inputs().map(|input| vec![0; input.ty().bytes() as usize]).collect();
    for (index, (input, bytes)) in graph.inputs().zip(&mut inputs).enumerate() {
        match input_files.get(index) {
            Some(path) => File::open(path)?.read_exact(bytes)?,
            None => generate_input(1, index, input.element(), bytes),
        }
    }
    for _ in 0..runs.parse::<u32>()? {
        for (index, input) in inputs.iter().enumerate() {
            session.input_bytes_mut(index)?.copy_from_slice(input);
        }
        session.run()?;
    }
    if input_files.is_empty() {
        return Ok(session.self_test()?);
    }
    (0..graph.output_count()).try_for_each(|index| Ok(stdout().write_all(session.output_bytes(index)?)?))
}
