//! Turns a file back into a builder, for tools that change one.

use cbm_format::RecordFlags;
use cbm_format::wire::PlanEntry;
use cbm_reader::{Graph, Model, TensorId};

use crate::{Builder, Constant, Error, Handle, Plan};

impl From<TensorId> for Handle {
    /// In a builder made by [`Builder::from_model`], the handle of the model's tensor with this number.
    fn from(id: TensorId) -> Self {
        Self(id.0 as usize)
    }
}

impl<'a> Builder<'a> {
    /// A builder that holds all of `model`, with its data checked and borrowed.
    ///
    /// It leaves out what a change could falsify: the signature, and unknown records that are not safe to copy.
    pub fn from_model(model: &Model<'a>) -> Result<Self, Error> {
        let mut builder = Self { alignment: model.alignment(), ..Self::default() };
        model.verify_data()?;
        for tensor in model.constants() {
            builder.constant(Constant {
                ty: tensor.ty(),
                per_channel: tensor.channel_quantization().map(|(axis, channels)| (axis, channels.to_vec())),
                packing: tensor.packing(),
                data: tensor.blob().map(|blob| blob.bytes_skipping_checksum()).unwrap_or_default().into(),
            })?;
        }
        model.graphs().try_for_each(|graph| builder.copy_graph(graph))?;

        for tensor in model.tensors() {
            let handle = tensor.id().into();
            builder.set_name(handle, tensor.name().unwrap_or_default())?;
            if let Some(labels) = model.labels(tensor.id()) {
                builder.set_labels(handle, labels.iter());
            }
            if let Some(contract) = model.contract(tensor.id()) {
                builder.set_contract(handle, &contract);
            }
        }
        if let Some(test) = model.self_test() {
            builder.set_self_test_seed(test.seed());
            test.checks().for_each(|check| builder.expect(check.tensor.into(), check.expected));
        }
        model.provenance().iter().for_each(|(key, value)| builder.set_provenance(key, value));
        model.metadata().iter().for_each(|(key, value)| builder.set_metadata(key, value));
        let unknown = model.records().filter(|record| !record.kind().is_known());
        let kept = unknown.filter(|record| record.flags().contains(RecordFlags::SAFE_TO_COPY));
        builder.custom_records = kept.map(|record| (record.kind(), record.flags(), record.payload().into())).collect();
        Ok(builder)
    }

    /// Tensors are added in the order of their numbers, so handles and numbers stay equal.
    fn copy_graph(&mut self, source: Graph<'_>) -> Result<(), Error> {
        let first_tensor = self.tensors.len() as u32;
        let mut graph = self.graph(source.name());
        for input in source.inputs() {
            graph.input(input.ty())?;
        }
        for (node, output) in source.nodes().zip(source.activations().skip(source.input_count())) {
            let inputs: Vec<Handle> = node.inputs().map(Handle::from).collect();
            graph.quantized_node(*node.op(), &inputs, output.ty().quantization)?;
        }
        let entries = source.activations().filter_map(|tensor| source.model().plan_entry(tensor.id()));
        let entries = entries.map(|entry| PlanEntry { live_until: entry.live_until - first_tensor, ..*entry });
        let outputs: Vec<Handle> = source.outputs().map(|output| output.id().into()).collect();
        graph.finish_with_plan(&outputs, Plan { arena_len: source.arena_len() as u32, entries: entries.collect() })
    }
}
