//! Every check beyond `cargo test`. `.ci/run` installs what they need.

use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The stages to run [default: all]
    stages: Vec<Stage>,
}

/// The longest come first, so that the lanes end together.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Stage {
    /// Kernels, models and the detector on an emulated Cortex-A76 and Cortex-A53
    Aarch64,
    /// Clippy on the fuzz targets, and a few seconds of each
    Fuzz,
    /// Kernels, models and the C library on emulated microcontrollers
    Emulator,
    /// rustfmt, clippy, rustdoc, ruff, mypy and packaging
    Lints,
    /// Cortex-M0 and Windows builds, links that prove no panic, and the format's tests on big-endian and 32-bit emulators and in the second reader
    Cross,
    /// Real models with known answers, from ../shared/corpus
    Corpus,
    /// Comparisons with ONNX Runtime and TFLite
    Oracles,
}

/// Most commands keep only one core busy, and some wait for another's lock on Cargo's folder.
const LANES: usize = 3;

/// How Cargo links and runs programs for the emulated Linux targets.
const CROSS: [(&str, &str); 6] = [
    ("CARGO_TARGET_I686_UNKNOWN_LINUX_GNU_LINKER", "i686-linux-gnu-gcc"),
    ("CARGO_TARGET_I686_UNKNOWN_LINUX_GNU_RUNNER", "qemu-i386 -L /usr/i686-linux-gnu"),
    ("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", "aarch64-linux-gnu-gcc"),
    ("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER", "qemu-aarch64 -L /usr/aarch64-linux-gnu"),
    ("CARGO_TARGET_POWERPC64_UNKNOWN_LINUX_GNU_LINKER", "powerpc64-linux-gnu-gcc"),
    ("CARGO_TARGET_POWERPC64_UNKNOWN_LINUX_GNU_RUNNER", "qemu-ppc64 -L /usr/powerpc64-linux-gnu"),
];

/// Sends errors to standard output, and defines `cross`, which is Cargo for a build for another processor.
const PRELUDE: &str = r#"exec 2>&1
cross() { cargo ${CBM_CROSS_TOOLCHAIN:+"+$CBM_CROSS_TOOLCHAIN"} "$1" --quiet --ignore-rust-version "${@:2}"; }"#;

impl Stage {
    /// Shell commands, to be run from the root.
    ///
    /// `$CBM` is the command, `$XTASK` this program, `$TARGET` where Cargo builds, and `$WORK` an empty folder.
    fn commands(self) -> &'static [&'static str] {
        match self {
            Self::Lints => &[
                "for folder in . devices/stm32 fuzz; do (cd $folder && cargo fmt --all --check); done",
                "ruff check . && ruff format --check .",
                "mypy $(git ls-files '*.py')",
                // Building the packages would take minutes. xtask needs a crate that is not published.
                "cargo package -q --workspace --exclude xtask --locked --no-verify --allow-dirty --target-dir $WORK",
                "cargo clippy -q --workspace --all-targets -- -D warnings
                cargo clippy -q --workspace --no-default-features --all-targets -- -D warnings",
                "cross clippy -p cbm-runtime -p cbm-vision -p cbm-detect --no-default-features \
                    --target aarch64-unknown-linux-gnu -- -D warnings
                cross clippy -p cbm-runtime --target thumbv7em-none-eabihf -- -D warnings
                cross clippy -p cbm-runtime --target thumbv6m-none-eabi -- -D warnings
                cd devices/stm32
                cross clippy --release --target thumbv7em-none-eabihf --target-dir $TARGET/mcu -- -D warnings",
                "RUSTDOCFLAGS='-D warnings' cargo doc -q --workspace --lib --no-deps",
            ],
            Self::Cross => &[
                "cross build -p cbm-reader -p cbm-runtime --target thumbv6m-none-eabi",
                "cross check -p cbm-cli --target x86_64-pc-windows-gnu",
                // `cargo xtask mcu` builds the same dependencies in that folder.
                "cd devices/stm32
                for target in thumbv7m-none-eabi thumbv7em-none-eabihf; do
                    cross build --release -p cbm-stm32-harness --bin no_panic --features no-panic \
                        --target $target --target-dir $TARGET/mcu
                done",
                "for target in powerpc64-unknown-linux-gnu i686-unknown-linux-gnu; do
                    cross test -p cbm-tests --target $target --test reader --test vectors --test frozen --test writer
                done",
                "python tests/second_reader/check.py spec/vectors",
            ],
            Self::Aarch64 => &[
                "for cpu in cortex-a76 cortex-a53; do
                    QEMU_CPU=$cpu CBM_KERNEL_CASES=1000 \
                        cross test -p cbm-runtime --target aarch64-unknown-linux-gnu --lib --test threads
                done",
                "cross build --profile device -p cbm-runtime --example repeat --target aarch64-unknown-linux-gnu
                repeat=$TARGET/aarch64-unknown-linux-gnu/device/examples/repeat
                python oracles/emulated_arm.py $CBM $repeat ../shared/corpus
                python oracles/quantized_everywhere.py $CBM $repeat $XTASK",
                "cross rustc -p cbm-detect --bin cbm-detect --no-default-features --profile device \
                    --target aarch64-unknown-linux-gnu -- -C target-feature=+crt-static
                $CBM convert ../shared/corpus/yolov8n-int8-tflite/model.tflite -o $WORK/yolo.cbm --target rk3588 \
                    --scale 1/255 --resize letterbox
                head -c 12288 /dev/zero | qemu-aarch64 $TARGET/aarch64-unknown-linux-gnu/device/cbm-detect \
                    $WORK/yolo.cbm --raw rgb --size 64x64 | grep objects",
            ],
            Self::Emulator => &[
                "$CBM convert ../shared/corpus/kws/model.tflite -o $WORK/kws.cbm --target stm32f405
                for case in ../shared/corpus/kws/case*; do
                    $XTASK mcu $WORK/kws.cbm --board stm32f405 --input $case/input0.npy --output-dir $WORK
                    python oracles/same_arrays.py $WORK/output0.npy $case/output0.npy
                done",
                "$XTASK c-example $WORK/kws.cbm",
                "$CBM convert ../shared/corpus/kws/model.tflite -o $WORK/kws.cbm --target stm32f103
                $XTASK mcu $WORK/kws.cbm --board stm32f103",
                "$XTASK mcu-test",
                "$XTASK mcu-models",
                "$XTASK c-test",
            ],
            Self::Corpus => &[
                "for target in generic rk3588 cortex-m4; do
                    python ../shared/tools/check-corpus $CBM --convert-flags=--target=$target
                done",
                "python oracles/labelled_samples.py $CBM ../shared/corpus/kws/model.tflite \
                    ../shared/corpus/labelled/kws_inputs.npy ../shared/corpus/labelled/kws_outputs.npy",
                "python oracles/doc_commands.py $CBM ../shared/corpus",
                "python oracles/file_sizes.py $CBM ../shared/corpus",
                "python oracles/detections.py $CBM ../shared/corpus/yolov8n/model.onnx \
                    ../shared/corpus/images/detections.json",
            ],
            Self::Oracles => &[
                "python oracles/onnx_node_tests.py $CBM",
                "python oracles/onnx_differential.py $CBM",
                "python oracles/tflite_differential.py $CBM",
            ],
            // Clippy stands in for the compiler, since a run of its own would go through every dependency again.
            Self::Fuzz => &["RUSTC_WORKSPACE_WRAPPER=clippy-driver CARGO_BUILD_WARNINGS=deny fuzz/run 3 dev"],
        }
    }

    /// Runs every command, even after one has failed, so that one run shows all that is wrong. Gives those that failed.
    fn run(self, cbm: Option<&Path>) -> Result<Vec<&'static str>> {
        let (work, mut failed) = (tempfile::tempdir()?, Vec::new());
        for &command in self.commands() {
            let start = Instant::now();
            let output = Command::new("bash")
                .args(["-euo", "pipefail", "-c", &format!("{PRELUDE}\n{command}")])
                .current_dir(crate::root())
                .envs(cbm.map(|path| ("CBM", path)))
                .env("XTASK", std::env::current_exe()?)
                .env("TARGET", crate::target_dir())
                .env("WORK", work.path())
                .envs(CROSS)
                .output()
                .context("bash cannot be started")?;
            let verdict = if output.status.success() { "passed" } else { "FAILED" };
            println!("$ {command}\n{}  {verdict} in {:.0?}", String::from_utf8_lossy(&output.stdout), start.elapsed());
            failed.extend((!output.status.success()).then_some(command));
        }
        Ok(failed)
    }
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let stages = if arguments.stages.is_empty() { Stage::value_variants() } else { &arguments.stages };
    let needs_cbm = stages.iter().any(|stage| !matches!(stage, Stage::Lints | Stage::Cross | Stage::Fuzz));
    let cbm = needs_cbm.then(crate::cbm).transpose()?;
    let next = AtomicUsize::new(0);
    let lane = || {
        let mine = std::iter::from_fn(|| stages.get(next.fetch_add(1, Ordering::Relaxed)));
        mine.map(|stage| stage.run(cbm.as_deref())).collect::<Result<Vec<_>>>().map(|failed| failed.concat())
    };
    let lanes = std::thread::scope(|scope| {
        [(); LANES].map(|()| scope.spawn(lane)).map(|lane| lane.join().expect("a lane does not panic"))
    });
    let failed = lanes.into_iter().collect::<Result<Vec<_>>>()?.concat();
    let total: usize = stages.iter().map(|stage| stage.commands().len()).sum();
    println!("ci: {} passed, {} failed", total - failed.len(), failed.len());
    ensure!(failed.is_empty(), "these failed:\n{}", failed.join("\n"));
    Ok(())
}
