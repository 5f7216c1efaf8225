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
use crate::trace::{self, TracedNode};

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
    /// Also list each node's cycles, and compare its output with the reference kernel's on this machine
    #[arg(long)]
    profile: bool,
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
    let emulator = Emulator { board: arguments.board, timeout, counts_cycles: arguments.cycles || arguments.profile };
    let inference = Inference::run(emulator, graph, inputs.as_deref())?;
    if let Some(folder) = &arguments.output_dir {
        write_outputs(graph, &inference.outputs, folder)?;
    }

    let nodes = arguments.profile.then(|| trace::run(emulator, &model, inputs.as_deref())).transpose()?;

    let mut facts = facts(arguments.board, graph, &inference);
    if arguments.json {
        facts.extend(nodes.as_ref().map(|nodes| ("nodes", nodes.iter().map(node_facts).collect())));
        println!("{:#}", Value::from_iter(facts));
    } else {
        nodes.iter().for_each(|nodes| print_profile(nodes));
        for (key, value) in facts {
            println!("{:<24}{}", key.replace('_', " "), value.as_str().map_or_else(|| value.to_string(), Into::into));
        }
    }
    if let Some((index, fault)) = nodes.iter().flatten().enumerate().find_map(|(i, node)| Some((i, node.fault()?))) {
        bail!("node {index} is the first that {fault}");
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

fn output_type(traced: &TracedNode<'_>) -> String {
    traced.graph.model().tensor(traced.node.output()).map(|output| output.ty().to_string()).unwrap_or_default()
}

fn node_facts(traced: &TracedNode<'_>) -> Value {
    json!({
        "operator": traced.node.op().code().to_string(),
        "output": output_type(traced),
        "macs": traced.node.macs(),
        "cycles": traced.cycles,
        "checksum": traced.on_board.checksum,
        "fault": traced.fault(),
    })
}

fn print_profile(nodes: &[TracedNode<'_>]) {
    println!("node  operator      output                      MACs     cycles  per MAC  checksum");
    for (index, traced) in nodes.iter().enumerate() {
        let (operator, macs, cycles) = (traced.node.op().code(), traced.node.macs(), traced.cycles.unwrap_or(0));
        let per_mac = if macs == 0 { String::new() } else { format!("{:.2}", cycles as f64 / macs as f64) };
        let (output, checksum, fault) = (output_type(traced), traced.on_board.checksum, traced.fault().unwrap_or(""));
        let line = format!(
            "{index:>4}  {operator:<13} {output:<22} {macs:>9} {cycles:>10} {per_mac:>8}  {checksum:08x}  {fault}"
        );
        println!("{}", line.trim_end());
    }
    println!();
}
