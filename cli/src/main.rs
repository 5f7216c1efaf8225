//! The `cbm` command. It holds arguments and presentation; the work is done by the libraries.
//!
//! ```sh
//! cbm convert model.onnx -o model.cbm --scale 1/255
//! cbm run model.cbm --input photo.jpg
//! ```

mod accuracy;
mod boxes;
mod commands;
mod draw;
mod embed;
mod engine;
mod examples;
mod files;
mod fit;
mod flags;
mod graphs;
mod inputs;
mod inspect;
mod keys;
mod output;
mod progress;
mod quantize;
mod rewrite;
#[cfg(unix)]
mod signals;
mod source;
mod statistics;
mod terminal;
mod wording;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

use crate::commands::{bench, compare, completions, convert, export, keygen, pack, run, sign, validate};
use crate::terminal::Stdout;

/// Converts, checks and runs Compact Binary Model files.
#[derive(Parser)]
#[command(name = "cbm", version)]
#[command(after_help = "Exit status: 0 success, 1 bad input or a failed check, 2 wrong usage.")]
enum Command {
    /// Convert an ONNX, TFLite, safetensors, .npy or .npz file
    Convert(convert::Args),
    /// Show a file's records, layers, costs and tensors, even if it is damaged
    Inspect(inspect::Args),
    /// Check every byte of some files, and run their self-tests
    Validate(validate::Args),
    /// Run a model on .npy files or images
    Run(run::Args),
    /// Time loading and inference
    Bench(bench::Args),
    /// Measure a model's error against another model or reference arrays, layer by layer
    Compare(compare::Args),
    /// Write a file's weights as safetensors, .npz or .npy
    Export(export::Args),
    /// Write a model, its arena size and its kernel set as C or Rust source
    Embed(embed::Args),
    /// Join models into one file, with equal weights stored once
    Pack(pack::Args),
    /// Create a key pair for signing models
    Keygen(keygen::Args),
    /// Sign a model
    Sign(sign::Args),
    /// Print a script that completes these commands in a shell
    Completions(completions::Args),
}

fn usage() -> clap::Command {
    Command::command().mut_subcommands(examples::add)
}

fn main() -> ExitCode {
    #[cfg(unix)]
    signals::install();
    let command = Command::from_arg_matches(&usage().get_matches()).unwrap_or_else(|error| error.exit());
    let mut out = Stdout::new();
    let result = match command {
        Command::Convert(args) => convert::main(args, &mut out),
        Command::Inspect(args) => inspect::main(args, &mut out),
        Command::Validate(args) => validate::main(args, &mut out),
        Command::Run(args) => run::main(args, &mut out),
        Command::Bench(args) => bench::main(args, &mut out),
        Command::Compare(args) => compare::main(args, &mut out),
        Command::Export(args) => export::main(args, &mut out),
        Command::Embed(args) => embed::main(args, &mut out),
        Command::Pack(args) => pack::main(args, &mut out),
        Command::Keygen(args) => keygen::main(args, &mut out),
        Command::Sign(args) => sign::main(args, &mut out),
        Command::Completions(args) => completions::main(args, &mut out),
    };
    match result.and(out.flush().map_err(Into::into)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            terminal::report(&error);
            ExitCode::FAILURE
        }
    }
}
