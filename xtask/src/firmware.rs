//! Builds the firmwares of `devices/stm32/harness` around a model.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use cbm_runtime::format::Checksum;
use cbm_runtime::{Model, kernels};
use object::read::elf::{ElfFile32, ProgramHeader};

use crate::board::{Board, Memory};

/// The RAM that is kept free for the stack.
const STACK_BYTES: u64 = 2048;

/// A binary of the harness.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Program {
    Infer,
    SelfTest,
    Trace,
    Validate,
}

impl Program {
    fn name(self) -> &'static str {
        match self {
            Self::Infer => "infer",
            Self::SelfTest => "self_test",
            Self::Trace => "trace",
            Self::Validate => "validate",
        }
    }
}

/// What a firmware holds.
pub(crate) struct Job<'a> {
    pub(crate) board: Board,
    pub(crate) model: &'a Model<'a>,
    /// The bytes of each input; `None` for the self-test's.
    pub(crate) inputs: Option<&'a [Vec<u8>]>,
}

pub(crate) struct Firmware {
    pub(crate) elf: PathBuf,
    pub(crate) flash_bytes: u64,
    /// Flash, less the model, the inputs and an empty firmware.
    pub(crate) code_bytes: u64,
}

impl Job<'_> {
    /// Builds `program` around the model, unless it does not fit the board.
    pub(crate) fn build(&self, program: Program) -> Result<Firmware> {
        let (board, memory) = (self.board, self.board.memory());
        let (arena, data) = (self.arena_bytes() as u64, self.data_bytes());
        ensure!(
            arena + STACK_BYTES <= memory.ram && data <= memory.flash,
            "the model does not fit the {board}: it needs {data} bytes of flash before any code, of {}, and {arena} \
             bytes of RAM for its arena and {STACK_BYTES} for the stack, of {}",
            memory.flash,
            memory.ram,
        );

        let folder = crate::target_dir().join("mcu");
        let job = folder.join("job");
        fs::create_dir_all(&job).with_context(|| format!("cannot create {}", job.display()))?;
        // Commands that run side by side share the job's folder and Cargo's output.
        let lock = File::create(folder.join("lock"))?;
        lock.lock()?;
        self.write(&job)?;
        self.compile(&folder, &job, program)?;
        let built = folder.join(board.rust_target()).join("release");
        let image = fs::read(built.join(program.name()))?;
        let (flash_bytes, empty_bytes) = (flash_bytes(&image)?, flash_bytes(&fs::read(built.join("empty"))?)?);
        ensure!(
            flash_bytes <= memory.flash,
            "the model does not fit the {board}: it needs {flash_bytes} bytes of flash ({data} of data and {} of \
             code), of {}",
            flash_bytes - data,
            memory.flash,
        );

        let elf = folder.join(format!("{}-{board}-{:08x}.elf", program.name(), Checksum::of(&image)));
        if !elf.exists() {
            fs::rename(built.join(program.name()), &elf)?;
        }
        Ok(Firmware { elf, flash_bytes, code_bytes: flash_bytes.saturating_sub(data + empty_bytes) })
    }

    fn arena_bytes(&self) -> usize {
        self.model.graphs().map(|graph| graph.arena_len()).max().unwrap_or(0)
    }

    fn data_bytes(&self) -> u64 {
        (self.model.bytes().len() + self.inputs.into_iter().flatten().map(Vec::len).sum::<usize>()) as u64
    }

    fn write(&self, folder: &Path) -> Result<()> {
        let mut inputs = String::new();
        for (index, input) in self.inputs.into_iter().flatten().enumerate() {
            write_if_changed(&folder.join(format!("input{index}.bin")), input)?;
            inputs += &format!("include_bytes!(\"input{index}.bin\"), ");
        }
        let inputs = if self.inputs.is_some() { format!("Some(&[{inputs}])") } else { "None".into() };
        let kernels: String = kernels::needed_by(self.model).map(|name| format!("kernels::{name}, ")).collect();
        let source = format!(
            "#[allow(unused_imports)]\n\
             use cbm_runtime::{{Kernel, include_model, kernels}};\n\
             pub static MODEL: &[u8] = include_model!(\"model.cbm\");\n\
             pub const ARENA_BYTES: usize = {};\n\
             pub const KERNELS: &[Kernel] = &[{kernels}];\n\
             pub const INPUTS: Option<&[&[u8]]> = {inputs};\n",
            self.arena_bytes(),
        );
        // The flash has room to spare here, so that a firmware that is too large can be measured and then refused.
        let Memory { flash_origin, ram, .. } = self.board.memory();
        let memory = format!(
            "MEMORY {{\n  FLASH : ORIGIN = {flash_origin:#x}, LENGTH = 16M\n  RAM : ORIGIN = 0x20000000, LENGTH = {ram}\n}}\n"
        );
        write_if_changed(&folder.join("model.cbm"), self.model.bytes())?;
        write_if_changed(&folder.join("job.rs"), source.as_bytes())?;
        write_if_changed(&folder.join("memory.x"), memory.as_bytes())
    }

    fn compile(&self, target_dir: &Path, job: &Path, program: Program) -> Result<()> {
        let target = self.board.rust_target();
        let mut cargo = crate::cross_cargo("build");
        cargo.current_dir(crate::root().join("devices/stm32")).env("CBM_JOB", job);
        cargo.args(["--release", "--package", "cbm-stm32-harness", "--target", target]);
        cargo.args(["--bin", program.name(), "--bin", "empty", "--target-dir"]).arg(target_dir);
        if program == Program::Trace {
            cargo.args(["--features", "observe"]);
        }
        let status = cargo.status().context("cannot start cargo")?;
        ensure!(status.success(), "the firmware did not build; it needs `rustup target add {target}`");
        Ok(())
    }
}

/// Leaves an equal file alone, so that Cargo does not build it again.
fn write_if_changed(path: &Path, bytes: &[u8]) -> Result<()> {
    if fs::read(path).is_ok_and(|old| old == bytes) {
        return Ok(());
    }
    fs::write(path, bytes).with_context(|| format!("cannot write {}", path.display()))
}

/// The bytes that a programmer would write to the chip.
pub(crate) fn flash_bytes(image: &[u8]) -> Result<u64> {
    let elf = ElfFile32::<object::Endianness>::parse(image)?;
    let loaded = elf.elf_program_headers().iter().filter(|header| header.p_type(elf.endian()) == object::elf::PT_LOAD);
    Ok(loaded.map(|header| u64::from(header.p_filesz(elf.endian()))).sum())
}
