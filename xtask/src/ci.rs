//! Every check beyond `cargo test`. `.ci/run` installs what they need.

use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The stages to run [default: all]
    stages: Vec<Stage>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Stage {
    /// rustfmt, clippy, rustdoc, ruff and mypy
    Lints,
    /// Bare-metal builds, and the tests on big-endian and 64-bit Arm emulators
    Cross,
    /// Kernels and models on emulated microcontrollers
    Emulator,
    /// Real models with known answers, from ../shared/corpus
    Corpus,
    /// Comparisons with ONNX Runtime and TFLite
    Oracles,
}

/// How Cargo links and runs programs for the emulated Linux targets.
const CROSS: [(&str, &str); 4] = [
    ("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", "aarch64-linux-gnu-gcc"),
    ("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER", "qemu-aarch64 -L /usr/aarch64-linux-gnu"),
    ("CARGO_TARGET_POWERPC64_UNKNOWN_LINUX_GNU_LINKER", "powerpc64-linux-gnu-gcc"),
    ("CARGO_TARGET_POWERPC64_UNKNOWN_LINUX_GNU_RUNNER", "qemu-ppc64 -L /usr/powerpc64-linux-gnu"),
];

const BUILD_CBM: &str = "cargo build --quiet --release --package cbm-cli";

impl Stage {
    /// Shell commands, to be run from the root. `$CBM` is the release binary, and `$WORK` an empty folder.
    fn commands(self) -> &'static [&'static str] {
        match self {
            Self::Lints => &[
                "for folder in . devices/stm32 fuzz; do (cd $folder && cargo fmt --all --check); done",
                "cargo clippy --quiet --workspace --all-targets -- -D warnings",
                "cargo clippy --quiet -p cbm-runtime --features std --target aarch64-unknown-linux-gnu -- -D warnings",
                "cargo clippy --quiet -p cbm-runtime --target thumbv7em-none-eabihf -- -D warnings",
                "cd devices/stm32 && cargo clippy --quiet --target thumbv7em-none-eabihf -- -D warnings",
                "cd fuzz && cargo clippy --quiet --all-targets -- -D warnings",
                "RUSTDOCFLAGS='-D warnings' cargo doc --quiet --workspace --lib --no-deps",
                "ruff check . && ruff format --check .",
                "mypy $(git ls-files '*.py')",
            ],
            Self::Cross => &[
                "cargo build --quiet -p cbm-reader -p cbm-runtime --target thumbv6m-none-eabi",
                "cargo test --quiet -p cbm-tests --target powerpc64-unknown-linux-gnu",
            ],
            Self::Emulator => &[
                BUILD_CBM,
                "$CBM convert ../shared/corpus/kws/model.tflite -o $WORK/kws.cbm --target stm32f405",
                "for case in ../shared/corpus/kws/case*; do
                    cargo xtask mcu $WORK/kws.cbm --board stm32f405 --input $case/input0.npy --output-dir $WORK
                    python oracles/same_arrays.py $WORK/output0.npy $case/output0.npy
                done",
                "cargo xtask mcu-test",
                "cargo xtask mcu-models",
            ],
            Self::Corpus => &[
                BUILD_CBM,
                "for target in generic rk3588 cortex-m4; do
                    python ../shared/tools/check-corpus $CBM --convert-flags=--target=$target
                done",
                "python oracles/labelled_samples.py $CBM ../shared/corpus/kws/model.tflite \
                    ../shared/corpus/labelled/kws_inputs.npy ../shared/corpus/labelled/kws_outputs.npy",
                "python oracles/file_sizes.py $CBM ../shared/corpus",
            ],
            Self::Oracles => &[
                BUILD_CBM,
                "python oracles/onnx_node_tests.py $CBM",
                "python oracles/onnx_differential.py $CBM",
                "python oracles/tflite_differential.py $CBM",
            ],
        }
    }
}

/// Runs every command, even after one has failed, so that one run shows all that is wrong.
pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let chosen = |stage: &&Stage| arguments.stages.is_empty() || arguments.stages.contains(stage);
    let (mut passed, mut failed) = (0, Vec::new());
    for stage in Stage::value_variants().iter().filter(chosen) {
        let work = tempfile::tempdir()?;
        for &command in stage.commands() {
            eprintln!("$ {command}");
            let start = Instant::now();
            let status = Command::new("bash")
                .args(["-euo", "pipefail", "-c", command])
                .current_dir(crate::root())
                .env("CBM", crate::target_dir().join("release/cbm"))
                .env("WORK", work.path())
                .envs(CROSS)
                .status()
                .context("bash cannot be started")?;
            eprintln!("  {} in {:.0?}", if status.success() { "passed" } else { "FAILED" }, start.elapsed());
            if status.success() { passed += 1 } else { failed.push(command) }
        }
    }
    println!("ci: {passed} passed, {} failed", failed.len());
    ensure!(failed.is_empty(), "these failed:\n{}", failed.join("\n"));
    Ok(())
}
