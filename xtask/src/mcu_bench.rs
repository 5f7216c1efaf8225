//! `cargo xtask mcu-bench`: the table of `docs/stm32.md`.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use cbm_runtime::Model;

use crate::board::Board;
use crate::corpus::Corpus;
use crate::emulator::Emulator;
use crate::firmware::{Job, Program};
use crate::inference::Inference;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Only these models
    #[arg(value_parser = BASELINES.map(|baseline| baseline.model))]
    models: Vec<String>,
    #[command(flatten)]
    corpus: Corpus,
    /// Fail if a target is missed
    #[arg(long)]
    check: bool,
}

/// Each pair is our target, if there is one, and the figure of TFLite Micro with CMSIS-NN under the same cycle model.
struct Baseline {
    model: &'static str,
    cycles: (Option<u64>, u64),
    arena: (Option<u64>, u64),
    code: (Option<u64>, u64),
    load: (Option<u64>, u64),
}

#[rustfmt::skip]
const BASELINES: [Baseline; 6] = [
    Baseline { model: "kws", cycles: (Some(4_400_000), 8_420_000), arena: (Some(11_400), 22_820),
               code: (Some(34_000), 68_040), load: (Some(91_000), 910_000) },
    Baseline { model: "vww", cycles: (Some(9_500_000), 26_800_000), arena: (Some(42_000), 100_708),
               code: (None, 68_040), load: (Some(405_000), 4_050_000) },
    Baseline { model: "resnet8", cycles: (Some(17_000_000), 29_670_000), arena: (Some(36_000), 54_996),
               code: (None, 61_396), load: (None, 630_000) },
    Baseline { model: "ad", cycles: (Some(420_000), 630_000), arena: (Some(2_100), 2_580),
               code: (None, 32_872), load: (None, 100_000) },
    Baseline { model: "person_detect", cycles: (Some(12_400_000), 25_000_000), arena: (Some(41_000), 82_308),
               code: (None, 57_912), load: (Some(328_000), 3_280_000) },
    Baseline { model: "mcunet-vww", cycles: (Some(22_000_000), 54_640_000), arena: (Some(80_000), 219_808),
               code: (None, 73_648), load: (Some(910_000), 9_100_000) },
];

const READER_AIM: u64 = 12 * 1024;
const STACK_TARGET: u64 = 2048;
const CHECKSUM_CYCLES_PER_BYTE_TARGET: u64 = 7;

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let emulator = Emulator { board: Board::Mps2An386, timeout: Duration::from_secs(600), counts_cycles: true };
    let is_chosen =
        |row: &&Baseline| arguments.models.is_empty() || arguments.models.iter().any(|name| name == row.model);
    let (mut table, mut speedups) = (Table::start(), Vec::new());
    for baseline in BASELINES.iter().filter(is_chosen) {
        let name = baseline.model;
        let file = arguments.corpus.convert(name, "cortex-m4")?;
        let model = Model::open(&file)?;
        let graph = model.only_graph().context("a converted model has one graph")?;
        let inference = Inference::run(emulator, graph, None)?;
        ensure!(inference.self_test == Some(Ok(())), "{name} did not pass its self-test");
        let cycles = inference.cycles.context("cycles were counted")?;
        let weight_bytes: u64 = model.blobs().map(|blob| blob.bytes_skipping_checksum().len() as u64).sum();

        let mut beside = |what, ours, (target, theirs)| table.row(name, what, ours, target, Some(theirs));
        beside("inference, cycles", cycles.inference, baseline.cycles);
        beside("arena, bytes", graph.arena_len() as u64, baseline.arena);
        beside("code, bytes", inference.firmware.code_bytes, baseline.code);
        beside("load, cycles", cycles.load, baseline.load);
        table.row(name, "stack, bytes", inference.stack_bytes.into(), Some(STACK_TARGET), None);
        let checksum_target = CHECKSUM_CYCLES_PER_BYTE_TARGET * weight_bytes;
        table.row(name, "weights' checksum, cycles", cycles.weight_checksums, Some(checksum_target), None);
        if baseline.code.0.is_some() {
            let reader = Job { board: emulator.board, model: &model, inputs: None }.build(Program::Validate)?;
            table.row(name, "reader alone, bytes", reader.code_bytes, Some(READER_AIM), None);
        }
        speedups.push(baseline.cycles.1 as f64 / cycles.inference as f64);
    }
    let mean = speedups.iter().product::<f64>().powf(1.0 / speedups.len() as f64);
    println!(
        "\nInference is {mean:.2} times as fast as TFLM's, as a geometric mean. Targets missed: {}.",
        table.misses
    );
    ensure!(!arguments.check || table.misses == 0, "a target was missed");
    Ok(())
}

/// Prints Markdown, a row at a time.
struct Table {
    misses: usize,
}

impl Table {
    fn start() -> Self {
        println!("| Model         | Measure                   |        CBM |     Target |      |       TFLM | Ratio |");
        println!("|---------------|---------------------------|-----------:|-----------:|------|-----------:|------:|");
        Self { misses: 0 }
    }

    fn row(&mut self, model: &str, what: &str, ours: u64, target: Option<u64>, theirs: Option<u64>) {
        let verdict = target.map_or("", |target| if ours <= target { "met" } else { "MISS" });
        self.misses += usize::from(verdict == "MISS");
        let ratio = theirs.map(|theirs| format!("{:.2}", ours as f64 / theirs as f64)).unwrap_or_default();
        let [ours, target, theirs] = [Some(ours), target, theirs].map(|n| n.map(with_commas).unwrap_or_default());
        println!("| {model:<13} | {what:<25} | {ours:>10} | {target:>10} | {verdict:<4} | {theirs:>10} | {ratio:>5} |");
    }
}

fn with_commas(number: u64) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", with_commas(number / 1000), number % 1000) }
}
