//! One inference on an emulated board, with all that it measures.

use anyhow::{Context, Result, ensure};
use cbm_runtime::reader::{Graph, TensorId};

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
        let firmware = Job { board: emulator.board, model: graph.model(), inputs }.build(Program::Infer)?;
        let transcript = emulator.run(&firmware.elf)?;
        let outputs: Vec<_> = transcript.all("output").map(<[u8]>::to_vec).collect();
        ensure!(outputs.len() == graph.output_count(), "the firmware reported {} outputs", outputs.len());
        let self_test = match transcript.all("self_test").next() {
            None => None,
            Some([]) => Some(Ok(())),
            Some(tensor) => Some(Err(TensorId(emulator::word(tensor)?))),
        };
        let cycles = match transcript.spans[..] {
            [load, weight_checksums, .., inference] => Some(Cycles { load, weight_checksums, inference }),
            _ => None,
        };
        let cycles = emulator.counts_cycles.then(|| cycles.context("the cycle model printed nothing")).transpose()?;
        Ok(Self { firmware, outputs, stack_bytes: transcript.number("stack")?, self_test, cycles })
    }
}
