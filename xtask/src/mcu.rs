//! `cargo xtask mcu`: runs one model on one emulated board.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use cbm_convert::npy;
use cbm_runtime::reader::Graph;
use cbm_runtime::{MappedFile, Model};
use serde_json::{Value, json};

use crate::board::Board;
use crate::emulator::Emulator;
use crate::inference::Inference;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A .cbm file with one graph
    file: PathBuf,
    /// The board to emulate
    #[arg(long)]
    board: Board,
    /// One .npy file for each input, in order [default: the self-test's inputs]
    #[arg(long = "input", value_name = "A.npy")]
    inputs: Vec<PathBuf>,
    /// Write output0.npy, output1.npy and so on into this folder
    #[arg(long, value_name = "DIR")]
    output_dir: Option<PathBuf>,
    /// Count modelled Cortex-M4 cycles; needs a C compiler
    #[arg(long)]
    cycles: bool,
    /// Give up on the emulator after this long
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    timeout: u64,
    /// Print the results as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let name = arguments.file.display();
    let file = MappedFile::open(&arguments.file).with_context(|| format!("cannot open {name}"))?;
    let model = Model::open(&file).and_then(|model| model.verify_data().map(|()| model));
    let model = model.with_context(|| name.to_string())?;
    let graph = model.only_graph().with_context(|| format!("{name} has {} graphs, not one", model.graph_count()))?;
    let inputs = (!arguments.inputs.is_empty()).then(|| read_inputs(graph, &arguments.inputs)).transpose()?;

    let timeout = Duration::from_secs(arguments.timeout);
    let emulator = Emulator { board: arguments.board, timeout, counts_cycles: arguments.cycles };
    let inference = Inference::run(emulator, graph, inputs.as_deref())?;
    if let Some(folder) = &arguments.output_dir {
        write_outputs(graph, &inference.outputs, folder)?;
    }

    let facts = facts(arguments.board, graph, &inference);
    if arguments.json {
        println!("{:#}", Value::from_iter(facts));
    } else {
        for (key, value) in facts {
            println!("{:<24}{}", key.replace('_', " "), value.as_str().map_or_else(|| value.to_string(), Into::into));
        }
    }
    if let Some(Err(tensor)) = inference.self_test {
        bail!(cbm_runtime::Error::SelfTestFailed(tensor));
    }
    Ok(())
}

fn read_inputs(graph: Graph<'_>, paths: &[PathBuf]) -> Result<Vec<Vec<u8>>> {
    let (needed, given) = (graph.input_count(), paths.len());
    ensure!(needed == given, "the model has {needed} inputs, but --input was given {given} times");
    let read = |(path, ty): (&PathBuf, _)| npy::read_input(path, &ty).with_context(|| path.display().to_string());
    paths.iter().zip(graph.inputs().map(|input| input.ty())).map(read).collect()
}

fn write_outputs(graph: Graph<'_>, outputs: &[Vec<u8>], folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    for (index, (tensor, bytes)) in graph.outputs().zip(outputs).enumerate() {
        let path = folder.join(format!("output{index}.npy"));
        cbm_writer::save_with(&path, |file| npy::write(file, &tensor.ty(), bytes))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

fn facts(board: Board, graph: Graph<'_>, inference: &Inference) -> Vec<(&'static str, Value)> {
    let verdict = match inference.self_test {
        None => "not run",
        Some(Ok(())) => "passed",
        Some(Err(_)) => "failed",
    };
    let mut facts = vec![
        ("board", json!(board.to_string())),
        ("qemu_machine", json!(board.qemu_machine())),
        ("elf", json!(inference.firmware.elf.to_string_lossy())),
        ("flash_bytes", json!(inference.firmware.flash_bytes)),
        ("code_bytes", json!(inference.firmware.code_bytes)),
        ("arena_bytes", json!(graph.arena_len())),
        ("stack_bytes", json!(inference.stack_bytes)),
        ("self_test", json!(verdict)),
    ];
    if let Some(cycles) = &inference.cycles {
        facts.extend([
            ("load_cycles", json!(cycles.load)),
            ("checksum_cycles", json!(cycles.weight_checksums)),
            ("inference_cycles", json!(cycles.inference)),
        ]);
    }
    facts
}
