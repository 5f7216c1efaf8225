//! One inference on an emulated board, with all that it measures.

use anyhow::{Context, Result, ensure};
use cbm_runtime::format::TensorType;
use cbm_runtime::reader::{Graph, TensorId};
use cbm_runtime::{Model, generate_input};

use crate::emulator::{self, Emulator};
use crate::firmware::{Firmware, Job, Program};

pub(crate) struct Inference {
    pub(crate) firmware: Firmware,
    pub(crate) outputs: Vec<Vec<u8>>,
    pub(crate) stack_bytes: u32,
    /// The self-test's verdict, if it ran. The error is the first tensor that was wrong.
    pub(crate) self_test: Option<Result<(), TensorId>>,
    pub(crate) cycles: Option<Cycles>,
}

/// Modelled Cortex-M4 cycles.
pub(crate) struct Cycles {
    /// Validating the model and making the session.
    pub(crate) load: u64,
    pub(crate) weight_checksums: u64,
    pub(crate) inference: u64,
}

impl Inference {
    /// Runs the only graph of a model on `inputs`, or else on the self-test's.
    pub(crate) fn run(emulator: Emulator, graph: Graph<'_>, inputs: Option<&[Vec<u8>]>) -> Result<Self> {
        let (board, model) = (emulator.board, graph.model());
        let generated = self_test_inputs(graph);
        let firmware = Job { board, model, inputs: Some(inputs.unwrap_or(&generated)) }.build(Program::Infer)?;
        let transcript = emulator.run(&firmware.elf)?;
        let outputs: Vec<_> = transcript.all("output").map(<[u8]>::to_vec).collect();
        ensure!(outputs.len() == graph.output_count(), "the firmware reported {} outputs", outputs.len());
        let self_test = if inputs.is_none() { self_test(emulator, model)? } else { None };
        let cycles = match transcript.spans[..] {
            [load, weight_checksums, .., inference] => Some(Cycles { load, weight_checksums, inference }),
            _ => None,
        };
        let cycles = emulator.counts_cycles.then(|| cycles.context("the cycle model printed nothing")).transpose()?;
        Ok(Self { firmware, outputs, stack_bytes: transcript.number("stack")?, self_test, cycles })
    }
}

fn self_test_inputs(graph: Graph<'_>) -> Vec<Vec<u8>> {
    let seed = graph.model().self_test().map_or(0, |test| test.seed());
    let generate = |(index, ty): (usize, TensorType)| {
        let mut bytes = vec![0; ty.bytes() as usize];
        generate_input(seed, index, ty.element, &mut bytes);
        bytes
    };
    graph.inputs().map(|input| input.ty()).enumerate().map(generate).collect()
}

/// Runs the self-test in a firmware of its own, so that the measured one holds only what inference needs.
fn self_test(emulator: Emulator, model: &Model<'_>) -> Result<Option<Result<(), TensorId>>> {
    if model.self_test().is_none() {
        return Ok(None);
    }
    let firmware = Job { board: emulator.board, model, inputs: None }.build(Program::SelfTest)?;
    Ok(match (Emulator { counts_cycles: false, ..emulator }).run(&firmware.elf)?.all("self_test").next() {
        None => None,
        Some([]) => Some(Ok(())),
        Some(tensor) => Some(Err(TensorId(emulator::word(tensor)?))),
    })
}
