//! Builds C programs against `libcbm`, and runs them here or on an emulated board.

pub(crate) mod costs;
pub(crate) mod example;
pub(crate) mod test;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::board::Board;
use crate::emulator::Emulator;

const RUST_TARGET: &str = "thumbv7em-none-eabihf";
const CORE_FLAGS: &str = "-mcpu=cortex-m4 -mthumb -mfpu=fpv4-sp-d16 -mfloat-abi=hard";
const WARNINGS: &str = "-Wall -Wextra -Wpedantic -Werror";

/// A folder to work in, with the `cbm` command and the library for a Cortex-M4.
struct Workshop {
    folder: TempDir,
    cbm: PathBuf,
    library: PathBuf,
}

impl Workshop {
    fn new() -> Result<Self> {
        let mut cargo = crate::cross_cargo("rustc");
        cargo.args(words("--package cbm-capi --profile firmware --crate-type staticlib"));
        run(cargo.args(["--target", RUST_TARGET, "--target-dir"]).arg(crate::target_dir()))
            .with_context(|| format!("the library needs `rustup target add {RUST_TARGET}`"))?;
        Ok(Self {
            folder: TempDir::new()?,
            cbm: crate::cbm()?,
            library: crate::target_dir().join(RUST_TARGET).join("firmware/libcbm.a"),
        })
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Gives a file a plain name in the folder, so that command lines can be split at spaces.
    fn copy_in(&self, source: &Path, name: &str) -> Result<()> {
        let bytes = std::fs::read(source).with_context(|| format!("cannot read {}", source.display()))?;
        Ok(std::fs::write(self.path(name), bytes)?)
    }

    fn command(&self, program: impl AsRef<OsStr>, line: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.folder).args(words(line));
        command
    }

    fn cbm(&self, line: &str) -> Result<String> {
        run(&mut self.command(&self.cbm, line))
    }

    /// Links `source`, a path in `capi`, with the example's start-up code.
    fn firmware(&self, source: &str, options: &str) -> Result<PathBuf> {
        let (board, elf) = (capi("examples/stm32"), self.path("firmware.elf"));
        let linking = "-ffunction-sections -fdata-sections -Wl,--gc-sections -nostartfiles --specs=nano.specs";
        let mut gcc = self.command("arm-none-eabi-gcc", &format!("{CORE_FLAGS} {WARNINGS} -Os -I. {linking}"));
        for folder in [&board, &capi("include"), &capi("tests/firmware"), &crate::root().join("devices/stm32/lib")] {
            gcc.arg("-I").arg(folder).arg("-L").arg(folder);
        }
        run(gcc.args(words(options)).args([&capi(source), &board.join("board.c"), &self.library]).arg("-o").arg(&elf))?;
        Ok(elf)
    }
}

fn capi(path: &str) -> PathBuf {
    crate::root().join("capi").join(path)
}

fn emulator(board: Board, counts_cycles: bool) -> Emulator {
    Emulator { board, timeout: Duration::from_secs(300), counts_cycles }
}

fn words(line: &str) -> impl Iterator<Item = &str> {
    line.split_whitespace()
}

/// Gives the standard output of a command that succeeds. The error of one that fails has all that it printed.
fn run(command: &mut Command) -> Result<String> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = command.stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("cannot start {program}; is it installed?"))?;
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    ensure!(output.status.success(), "{program} failed ({}):\n{stdout}{}", output.status, stderr.trim_end());
    Ok(stdout.into_owned())
}
