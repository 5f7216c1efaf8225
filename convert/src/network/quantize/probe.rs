//! Runs a graph on samples with this machine's fast kernels, and shows what each node gave.

use cbm_runtime::reader::TensorId;
use cbm_runtime::{HeapArena, Model, Session};
use cbm_writer::format::{Element, ElementType};
use cbm_writer::{AlignedBytes, Builder};

use crate::network::emit::emit;
use crate::network::ir::{Graph, Id};
use crate::samples::{Samples, set_inputs};
use crate::{Error, Options};

/// Starts the name of each tensor, which then gives its value's number.
const PREFIX: &str = "probed value ";

/// A graph as a file for this machine. It runs on one thread, so the results are the same each time.
pub(super) struct Probe(AlignedBytes);

impl Probe {
    pub(super) fn new(graph: &Graph) -> Result<Self, Error> {
        let target = std::env::consts::ARCH.replace('_', "-").parse().unwrap_or_default();
        let mut builder = Builder::new();
        for (id, handle) in emit(graph, &mut builder, &Options { target, ..Options::default() })?.activations {
            builder.set_name(handle, format!("{PREFIX}{}", id.0))?;
        }
        Ok(Self(builder.encode()?.to_bytes()))
    }

    pub(super) fn with_session<T>(&self, work: impl FnOnce(&mut Session<'_>) -> Result<T, Error>) -> Result<T, Error> {
        let model = Model::open(&self.0)?;
        let graph = model.only_graph().ok_or(cbm_runtime::Error::NoSuchIndex(0))?;
        let mut arena = HeapArena::new(graph.arena_len())
            .map_err(|cause| Error::Invalid(format!("there is no memory to run the model in: {cause}")))?;
        work(&mut Session::new(graph, &mut arena)?)
    }

    /// Shows `visit` a copy of each float input and result that is `wanted`, for every sample.
    pub(super) fn observe(
        &self,
        samples: &Samples,
        stage: &'static str,
        wanted: impl Fn(Id) -> bool,
        mut visit: impl FnMut(Id, &mut [f32]),
    ) -> Result<(), Error> {
        let mut values = Vec::new();
        let mut show = |session: &Session<'_>, tensor: TensorId| {
            let name = session.graph().model().tensor(tensor)?.name()?;
            let id = Some(Id(name.strip_prefix(PREFIX)?.parse().ok()?)).filter(|&id| wanted(id))?;
            let value = session.value(tensor).filter(|value| value.ty().element == ElementType::F32)?;
            values.clear();
            value.rows().for_each(|row| values.extend(f32::decode(row)));
            visit(id, &mut values);
            Some(())
        };
        self.with_session(|session| {
            samples.each(stage, usize::MAX, |sample| {
                set_inputs(session, sample)?;
                for input in session.graph().inputs() {
                    show(session, input.id());
                }
                while let Some(node) = session.step()? {
                    show(session, node.output());
                }
                Ok(())
            })
        })
    }
}
