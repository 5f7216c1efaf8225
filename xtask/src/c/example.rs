//! `cargo xtask c-example`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::{Workshop, emulator};
use crate::board::Board;
use crate::firmware::flash_bytes;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A .cbm file with one graph and a self-test
    file: PathBuf,
}

pub(crate) fn run(Arguments { file }: &Arguments) -> Result<()> {
    let workshop = Workshop::new()?;
    workshop.copy_in(file, "network.cbm")?;
    let embedded = workshop.cbm("embed network.cbm --lang c -o network.h");
    embedded.with_context(|| format!("cannot embed {}", file.display()))?;
    let header = std::fs::read_to_string(workshop.path("network.h"))?;
    ensure!(header.contains("#define NETWORK_GRAPH_NAME "), "{} does not have exactly one graph", file.display());

    let elf = workshop.firmware("examples/stm32/main.c", "-Tstm32f405.ld");
    let elf = elf.context("the firmware did not build; it must fit 1 MiB of flash and 128 KiB of RAM")?;
    let transcript = emulator(Board::Stm32f405, false).run(&elf)?;
    ensure!(transcript.all("self_test").count() == 1, "the firmware did not run the self-test");
    println!("self-test passed on an emulated STM32F405, in {} bytes of flash", flash_bytes(&std::fs::read(elf)?)?);
    Ok(())
}
