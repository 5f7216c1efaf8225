//! `cargo xtask c-costs`: what each feature adds to a C firmware, and how that firmware compares with Rust's.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use cbm_runtime::{MappedFile, Model};

use super::{Workshop, emulator};
use crate::board::Board;
use crate::emulator::word;
use crate::firmware::flash_bytes;
use crate::inference::Inference;

const BOARD: Board = Board::Mps2An386;

/// The most that C may add to Rust's code, and to its cycles.
const MOST_EXTRA_BYTES: u64 = 2048;
const MOST_EXTRA_CYCLES: f64 = 0.02;

/// Each is a macro of `costs.c`, with a word that is in the names of its symbols and must not be in a plain firmware.
const FEATURES: [(&str, &str); 8] = [
    ("SELF_TEST", "cbm_session_self_test"),
    ("SWITCHING", "cbm_session_open_skipping"),
    ("MESSAGES", "cbm_status_message"),
    ("STAGING", "cbm_stm32"),
    ("HOT_WEIGHTS", "hot"),
    ("SIGNATURE", "ed25519"),
    ("UNSIGNED_UPDATES", "cbm_stm32"),
    ("SIGNED_UPDATES", "sha2"),
];

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A .cbm file with one graph and a self-test
    file: PathBuf,
}

struct Measured {
    flash_bytes: u64,
    symbols: String,
    steps: Vec<Step>,
}

struct Step {
    name: String,
    stack_bytes: u32,
    cycles: u64,
}

pub(crate) fn run(Arguments { file }: &Arguments) -> Result<()> {
    let workshop = Workshop::new()?;
    workshop.copy_in(file, "unsigned.cbm")?;
    workshop.cbm("keygen -o key")?;
    workshop.cbm("sign unsigned.cbm --key key -o network.cbm")?;
    workshop.cbm("embed network.cbm --lang c --incbin --public-key key.pub -o network.h")?;
    let signed = MappedFile::open(workshop.path("network.cbm"))?;
    let model = Model::open(&signed)?;
    let graph = model.only_graph().with_context(|| format!("{} does not have exactly one graph", file.display()))?;

    let (empty, base) = (measure(&workshop, "EMPTY")?, measure(&workshop, "BASE")?);
    let code_bytes = base.flash_bytes - empty.flash_bytes - signed.len() as u64;
    println!("A model of {} bytes, on an emulated Cortex-M4. Cycles are modelled.\n", signed.len());
    println!("| Feature | Flash | Step | Stack | Cycles |\n|---|--:|---|--:|--:|");
    print_rows("running a model", code_bytes.to_string(), &base.steps);
    for (feature, symbol) in FEATURES {
        let measured = measure(&workshop, feature)?;
        ensure!(measured.symbols.contains(symbol), "no symbol of {feature} has `{symbol}` in its name");
        ensure!(!base.symbols.contains(symbol), "a firmware without {feature} holds `{symbol}`");
        // Only code counts here: the compiler keeps small constants of one size in one section, whoever owns them.
        let mut code = measured.symbols.lines().filter(|line| line.to_lowercase().contains(" t "));
        ensure!(feature.starts_with("SIGN") || !code.any(|line| line.contains("ed25519")), "{feature} holds Ed25519");
        let extra = measured.flash_bytes as i64 - base.flash_bytes as i64;
        print_rows(
            &feature.to_lowercase().replace('_', " "),
            format!("{extra:+}"),
            &measured.steps[base.steps.len()..],
        );
    }

    let zeros: Vec<_> = graph.inputs().map(|input| vec![0; input.ty().bytes() as usize]).collect();
    let rust = Inference::run(emulator(BOARD, true), graph, Some(&zeros))?;
    let (rust_bytes, rust_cycles) =
        (rust.firmware.code_bytes, rust.cycles.context("no cycles were counted")?.inference);
    let cycles = base.steps.iter().find(|step| step.name == "run").context("the firmware made no run")?.cycles;
    let slowdown = cycles as f64 / rust_cycles as f64 - 1.0;
    println!("\ncode: {code_bytes} bytes from C, {rust_bytes} from Rust");
    println!("inference: {cycles} cycles from C, {rust_cycles} from Rust ({:+.2}%)", 100.0 * slowdown);
    ensure!(code_bytes <= rust_bytes + MOST_EXTRA_BYTES, "C adds more than {MOST_EXTRA_BYTES} bytes of code");
    ensure!(slowdown <= MOST_EXTRA_CYCLES, "C adds more than {}% to an inference", 100.0 * MOST_EXTRA_CYCLES);
    Ok(())
}

fn measure(workshop: &Workshop, feature: &str) -> Result<Measured> {
    let elf = workshop.firmware("tests/firmware/costs.c", &format!("-Tmps2.ld -D{feature}"))?;
    let transcript = emulator(BOARD, true).run(&elf)?;
    // Every second span lies between two steps.
    let reports = transcript.all("step").zip(transcript.all("stack")).zip(transcript.spans.iter().step_by(2));
    let steps = reports.map(|((name, stack), &cycles)| {
        Ok(Step { name: String::from_utf8_lossy(name).replace('_', " "), stack_bytes: word(stack)?, cycles })
    });
    Ok(Measured {
        flash_bytes: flash_bytes(&std::fs::read(&elf)?)?,
        symbols: super::run(workshop.command("arm-none-eabi-nm", "").arg(&elf))?,
        steps: steps.collect::<Result<_>>()?,
    })
}

fn print_rows(feature: &str, flash: String, steps: &[Step]) {
    for (index, Step { name, stack_bytes, cycles }) in steps.iter().enumerate() {
        let (feature, flash) = if index == 0 { (feature, &*flash) } else { ("", "") };
        println!("| {feature} | {flash} | {name} | {stack_bytes} | {cycles} |");
    }
}
