//! The least program that holds the whole engine: every operator, threads and vision.
//!
//! `least MODEL.cbm WIDTH HEIGHT < frame.nv12` prints a line for each object in the frame.

use std::fmt::Display;
use std::io::{Read, stdin};

use cbm_runtime::{HeapArena, MappedFile, Model, Session, Threads, kernels};
use cbm_vision::{Decoder, Frame, FrameFormat, Pixels, Preprocessor, Thresholds, Yuv};

/// Unlike a boxed error, it links no `Debug` code.
struct Message(String);

impl<E: Display> From<E> for Message {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}

fn main() {
    if let Err(Message(error)) = detect() {
        eprintln!("error: {error}");
        std::process::exit(1);
    }
}

fn detect() -> Result<(), Message> {
    let arguments: Vec<String> = std::env::args().collect();
    let [_, path, width, height] = &arguments[..] else { return Err("give a model, a width and a height".into()) };
    let format = FrameFormat::new(Pixels::Nv12(Yuv::Bt601), width.parse()?, height.parse()?)?;
    let mut frame = vec![0; format.frame_len()];
    stdin().read_exact(&mut frame)?;

    let (file, threads) = (MappedFile::open(path)?, Threads::one_per_big_core());
    let model = Model::open(&file)?;
    let graph = model.only_graph().ok_or("the file must have one graph")?;
    let mut arena = HeapArena::new(graph.arena_len())?;
    let mut session = Session::with_kernels(graph, &mut arena, kernels::HOST)?;
    session.set_threads(&threads);

    let placement =
        Preprocessor::for_input(graph, 0)?.write(Frame::new(format, &frame)?, session.input_bytes_mut(0)?)?;
    session.run()?;
    for object in Decoder::new(graph, Thresholds::default())?.decode(session.output_bytes(0)?, &placement)? {
        let [left, top] = [object.bounds.left, object.bounds.top].map(|edge| edge as u32);
        println!("class {} at {left}, {top}", object.class);
    }
    Ok(())
}
