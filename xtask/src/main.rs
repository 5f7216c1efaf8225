//! Developer commands. Run them with `cargo xtask`.

mod board;
mod emulator;
mod firmware;
mod inference;
mod mcu;

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use clap::Parser;

/// Developer commands for CBM.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build a firmware around a model, and run it on an emulated board
    Mcu(mcu::Arguments),
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Mcu(arguments) => mcu::run(&arguments),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// The root of the repository.
fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask lies in the repository")
}

/// Where Cargo builds, as an absolute path.
fn target_dir() -> PathBuf {
    let chosen = env::var_os("CARGO_TARGET_DIR").and_then(|folder| std::path::absolute(folder).ok());
    chosen.unwrap_or_else(|| root().join("target"))
}

/// The Cargo that started this program.
fn cargo() -> Command {
    Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
}
