//! Developer commands. Run them with `cargo xtask`.

mod board;
mod c;
mod ci;
mod corpus;
mod emulator;
mod firmware;
mod inference;
mod mcu;
mod mcu_bench;
mod mcu_test;
mod trace;

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use clap::Parser;

/// Developer commands for CBM.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run every check beyond `cargo test`: lints, cross builds, emulators, the corpus and the oracles
    Ci(ci::Arguments),
    /// Build a firmware around a model, and run it on an emulated board
    Mcu(mcu::Arguments),
    /// Test the tuned kernels against the reference kernels on emulated Cortex-M3, M4 and M7
    McuTest(mcu_test::Cases),
    /// Run the corpus's int8 models on emulated Cortex-M3, M4 and M7, and compare each node with the host
    McuModels(mcu_test::Models),
    /// Measure cycles, arena, code, stack and load on an emulated Cortex-M4, beside TFLite Micro
    McuBench(mcu_bench::Arguments),
    /// Build the C firmware example around a model, and run its self-test on an emulated STM32F405
    CExample(c::example::Arguments),
    /// Test the C library, its examples and its CMake targets, and updates on an emulated STM32F405
    CTest,
    /// Measure the flash, stack and modelled cycles of staging, signatures and updates, and C against Rust
    CCosts(c::costs::Arguments),
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Ci(arguments) => ci::run(&arguments),
        Task::Mcu(arguments) => mcu::run(&arguments),
        Task::McuTest(arguments) => mcu_test::cases(&arguments),
        Task::McuModels(arguments) => mcu_test::models(&arguments),
        Task::McuBench(arguments) => mcu_bench::run(&arguments),
        Task::CExample(arguments) => c::example::run(&arguments),
        Task::CTest => c::test::all(),
        Task::CCosts(arguments) => c::costs::run(&arguments),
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

/// The `cbm` command: the one that `CBM` names, or else a release build.
fn cbm() -> Result<PathBuf> {
    if let Some(path) = env::var_os("CBM") {
        return Path::new(&path).canonicalize().context("CBM does not name a file");
    }
    let mut build = cargo("build");
    build.args(["--release", "--package", "cbm-cli", "--target-dir"]).arg(target_dir());
    ensure!(build.status().context("cannot start cargo")?.success(), "cbm did not build");
    Ok(target_dir().join("release/cbm"))
}

/// Cargo, at the root of the repository.
fn cargo(subcommand: &str) -> Command {
    let mut cargo = Command::new("cargo");
    cargo.current_dir(root()).args([subcommand, "--quiet"]);
    cargo
}

/// Cargo, for a build for another processor.
fn cross_cargo(subcommand: &str) -> Command {
    let mut cargo = cargo(subcommand);
    cargo.arg(ANY_TOOLCHAIN).envs(cross_toolchain());
    cargo
}

/// Lets [`cross_toolchain`] be older than the crates require.
const ANY_TOOLCHAIN: &str = "--ignore-rust-version";

/// `CBM_CROSS_TOOLCHAIN` names a toolchain for cross builds, on a machine where the default one cannot get targets.
fn cross_toolchain() -> Option<(&'static str, OsString)> {
    env::var_os("CBM_CROSS_TOOLCHAIN").map(|name| ("RUSTUP_TOOLCHAIN", name))
}
