//! Compares each node on an emulated board with the reference kernels on this machine.

use anyhow::{Context, Result, ensure};
use cbm_kernel_cases::Trace;
use cbm_runtime::reader::{Graph, Node};
use cbm_runtime::{Model, kernels};

use crate::emulator::Emulator;
use crate::firmware::{Job, Program};

pub(crate) struct TracedNode<'m> {
    pub(crate) graph: Graph<'m>,
    pub(crate) node: Node<'m>,
    pub(crate) on_board: Trace,
    on_host: Trace,
    pub(crate) cycles: Option<u64>,
}

impl TracedNode<'_> {
    /// What is wrong with the node, if anything is.
    pub(crate) fn fault(&self) -> Option<&'static str> {
        if !self.on_board.guards_held {
            return Some("wrote outside its output");
        }
        (self.on_board.checksum != self.on_host.checksum).then_some("differs from the host")
    }
}

/// Runs every graph of `model`, on `inputs` or else on the self-test's.
pub(crate) fn run<'m>(
    emulator: Emulator,
    model: &'m Model<'m>,
    inputs: Option<&[Vec<u8>]>,
) -> Result<Vec<TracedNode<'m>>> {
    let firmware = Job { board: emulator.board, model, inputs }.build(Program::Trace)?;
    let transcript = emulator.run(&firmware.elf)?;
    let (mut reports, mut spans) = (transcript.all("node"), transcript.spans.iter().copied().step_by(2));
    let mut nodes = Vec::new();
    for graph in model.graphs() {
        for (node, on_host) in graph.nodes().zip(cbm_kernel_cases::trace(graph, kernels::REFERENCE, inputs)?) {
            let report = reports.next().and_then(<[u8]>::split_first_chunk).context("the firmware left out a node")?;
            let on_board = Trace { checksum: u32::from_le_bytes(*report.0), guards_held: report.1 == [1] };
            nodes.push(TracedNode { graph, node, on_board, on_host, cycles: spans.next() });
        }
    }
    ensure!(reports.next().is_none(), "the firmware reported too many nodes");
    Ok(nodes)
}
