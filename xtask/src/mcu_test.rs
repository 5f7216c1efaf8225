//! `cargo xtask mcu-test` and `mcu-models`: hold each emulated core to the reference kernels, node by node.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use cbm_runtime::Model;

use crate::board::Board;
use crate::corpus::{self, Corpus};
use crate::emulator::Emulator;
use crate::trace;

#[derive(clap::Args)]
pub(crate) struct Boards {
    /// The boards to emulate
    #[arg(long = "board", value_name = "BOARD", default_values_t = [Board::Mps2An385, Board::Mps2An386, Board::Mps2An500])]
    boards: Vec<Board>,
}

#[derive(clap::Args)]
pub(crate) struct Cases {
    #[command(flatten)]
    boards: Boards,
    /// Chooses the cases; each board after the first takes the next seed
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// The cases for each board, which must fit its flash
    #[arg(long, default_value_t = 1500)]
    cases: usize,
}

#[derive(clap::Args)]
pub(crate) struct Models {
    /// The models of the corpus to run
    #[arg(default_values = corpus::MODELS)]
    models: Vec<String>,
    #[command(flatten)]
    boards: Boards,
    #[command(flatten)]
    corpus: Corpus,
}

pub(crate) fn cases(arguments: &Cases) -> Result<()> {
    for (index, &board) in arguments.boards.boards.iter().enumerate() {
        let seed = arguments.seed.wrapping_add(index as u64);
        let what = format!("{} cases of seed {seed}", arguments.cases);
        check(board, &cbm_kernel_cases::model(seed, arguments.cases), &what)?;
    }
    Ok(())
}

pub(crate) fn models(arguments: &Models) -> Result<()> {
    for &board in &arguments.boards.boards {
        for name in &arguments.models {
            check(board, &arguments.corpus.convert(name, board.family())?, name)?;
        }
    }
    Ok(())
}

fn check(board: Board, file: &[u8], what: &str) -> Result<()> {
    let model = Model::open(file)?;
    let emulator = Emulator { board, timeout: Duration::from_secs(600), counts_cycles: false };
    let nodes = trace::run(emulator, &model, None).with_context(|| format!("{board}, {what}"))?;
    if let Some((traced, fault)) = nodes.iter().find_map(|traced| Some((traced, traced.fault()?))) {
        let (node, graph) = (traced.node.output(), cbm_kernel_cases::describe(traced.graph));
        bail!("{board}, {what}: the node that writes tensor {node} {fault}, in {graph}");
    }
    println!("{board}, {what}: all {} nodes give the reference kernels' bytes", nodes.len());
    Ok(())
}
