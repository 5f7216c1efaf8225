//! `cbm-detect`: finds objects in images or raw camera frames, and says where its start-up time goes.

#![forbid(unsafe_code)]

mod options;
mod pipeline;
mod report;
mod source;

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use cbm_runtime::{HeapArena, MappedFile, MemoryClock, Model, Session, Sysfs, Threads, kernels};
use cbm_vision::{Decoder, Preprocessor};

use crate::options::{Options, USAGE};
use crate::pipeline::{Pipeline, Reader};
use crate::report::{Line, Startup, to_stderr};

/// Every error is a message for the user.
type Error = Box<dyn std::error::Error + Send + Sync>;
type Result<T, E = Error> = std::result::Result<T, E>;

fn main() -> ExitCode {
    let startup = Startup::begin();
    let (error, status) = match Options::parse(lexopt::Parser::from_env()) {
        Ok(None) => return io::stdout().write_all(USAGE.as_bytes()).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS),
        Ok(Some(options)) => match detect(options, startup) {
            Ok(()) => return ExitCode::SUCCESS,
            Err(error) => (error.to_string(), 1),
        },
        Err(error) => (format!("{error}; see cbm-detect --help"), 2),
    };
    to_stderr(format_args!("error: {error}"));
    ExitCode::from(status)
}

fn detect(options: Options, mut startup: Startup) -> Result<()> {
    // First, so that the camera or the image decoder works while the model is checked.
    let reader = Reader::start(options.source)?;
    let of_model = |error: &dyn std::fmt::Display| format!("{}: {error}", options.model.display());
    let refusal = |error: cbm_runtime::reader::Error| of_model(&format_args!("{error}; {}", error.kind().remedy()));

    let file = forever(MappedFile::open(&options.model).map_err(|error| of_model(&error))?);
    startup.finish("map");
    let model = forever(Model::open(file).map_err(refusal)?);
    let graph = model.only_graph().ok_or_else(|| of_model(&"the file must hold one graph; convert the model alone"))?;
    startup.finish("validate");
    if let Some(timeout) = options.memory_wait {
        wait_for_memory(timeout);
        startup.finish("memory clock");
    }
    let mut decoder = Decoder::new(graph, options.thresholds).map_err(|error| of_model(&error))?;
    let preprocessor = Preprocessor::for_input(graph, 0).map_err(|error| of_model(&error))?;
    let labels = graph.output(0).and_then(|output| model.labels(output.id()));
    let threads = &*forever(Threads::on(Sysfs::default(), options.threads));
    let new_session = || -> Result<_> {
        // The weights are checked once below, rather than once for each session.
        let arena = forever(HeapArena::new(graph.arena_len())?);
        let mut session = Session::skipping_weight_checksums(graph, arena, kernels::HOST)?;
        session.set_threads(threads);
        Ok(session)
    };
    let sessions = [new_session()?, new_session()?];
    startup.finish("set up");
    model.verify_data().map_err(refusal)?;
    startup.finish("checksums");

    let (mut out, mut startup) = (io::stdout().lock(), Some(startup));
    Pipeline::start(reader, preprocessor, sessions)?.finish(|job| {
        let objects = decoder.decode(job.session.output_bytes(0)?, &job.placement).map_err(|error| of_model(&error))?;
        let line = Line { frame: job.frame, size: job.placement.frame_size(), objects, labels };
        writeln!(out, "{line}").map_err(|error| format!("the results cannot be written: {error}"))?;
        if let Some(startup) = startup.take() {
            startup.print(&job.times);
        }
        Ok(())
    })
}

/// Keeps a value until the program ends. The pipeline's threads can then be left behind on an error, even one that is
/// waiting for a silent camera.
fn forever<T>(value: T) -> &'static mut T {
    Box::leak(Box::new(value))
}

fn wait_for_memory(timeout: Duration) {
    match Sysfs::default().wait_for_memory_clock(timeout) {
        MemoryClock::Highest(_) => {}
        MemoryClock::Unknown => to_stderr("note: this system reports no memory clock, so there is none to wait for"),
        MemoryClock::TimedOut { current, highest } => to_stderr(format_args!(
            "note: the memory clock is still {current} Hz of {highest}; set its governor to `performance`"
        )),
    }
}
