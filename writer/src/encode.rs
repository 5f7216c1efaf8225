//! Numbers the tensors, and turns a builder's contents into records and blobs.

use std::borrow::Cow;
use std::collections::BTreeMap;

use cbm_format::limits::MAX_RANK;
use cbm_format::wire::{GraphHead, NodeHead, PlanEntry, Signature, TensorHead, U32};
use cbm_format::{RecordFlags, RecordKind};
use zerocopy::IntoBytes;

use crate::blobs::Blobs;
use crate::builder::Annotations;
use crate::encoded::Record;
use crate::table::{Table, word};
use crate::{Builder, Encoded, Error, Handle};

impl Builder<'_> {
    /// Lays the file out and validates it. It reads all the data once, for the checksums, and copies none.
    /// From 32 MiB on, up to four threads share that.
    pub fn encode(&self) -> Result<Encoded<'_>, Error> {
        self.encode_with(None)
    }

    /// Like [`encode`](Self::encode), with a signature record.
    ///
    /// `sign` is given the covered bytes in order, and its result takes the place of `signature.value`.
    pub fn encode_signed(
        &self,
        signature: &Signature,
        sign: impl FnOnce(&mut dyn Iterator<Item = &[u8]>) -> [u8; 64],
    ) -> Result<Encoded<'_>, Error> {
        let mut encoded = self.encode_with(Some(signature))?;
        encoded.sign(sign);
        Ok(encoded)
    }

    fn encode_with(&self, signature: Option<&Signature>) -> Result<Encoded<'_>, Error> {
        let numbers = Numbers::of(self);
        let data = self.tensors.iter().filter_map(|tensor| Some(&*tensor.constant()?.data));
        let (blobs, blob_numbers) = Blobs::of(&data.collect::<Vec<_>>(), self.alignment);
        let tensors = self.tensor_table(&numbers, &blob_numbers);
        let (graphs, nodes, plan) = self.graph_tables(&numbers)?;
        let self_test = match numbers.keyed(&self.checks)? {
            checks if checks.is_empty() => checks,
            checks => [U32::new(self.seed).as_bytes(), &checks].concat(),
        };
        let known = [
            (RecordKind::TENSORS, tensors.into_payload()),
            (RecordKind::GRAPHS, graphs.into_payload()),
            (RecordKind::NODES, nodes.into_payload()),
            (RecordKind::PLAN, plan.as_bytes().to_vec()),
            (RecordKind::NAMES, self.names(&numbers)?),
            (RecordKind::PROVENANCE, properties(&self.provenance)),
            (RecordKind::METADATA, properties(&self.metadata)),
            (RecordKind::LABELS, numbers.keyed(&self.labels)?),
            (RecordKind::CONTRACTS, numbers.keyed(&self.contracts)?),
            (RecordKind::SELF_TEST, self_test),
            (RecordKind::SIGNATURE, signature.map_or(Vec::new(), |signature| signature.as_bytes().to_vec())),
        ];
        let known = known.into_iter().filter(|(_, payload)| !payload.is_empty());
        let known = known.map(|(kind, payload)| (kind, kind.flags().unwrap_or(RecordFlags::NONE), payload.into()));
        let custom = self.custom_records.iter().map(|(kind, flags, payload)| (*kind, *flags, Cow::from(&**payload)));
        let mut records: Vec<Record<'_>> = known.chain(custom).collect();
        // A copied record may be one that a newer version knows, and expects in this order.
        records.sort_by_key(|(kind, ..)| kind.code());
        Encoded::new(records, blobs)
    }

    /// `blob_numbers` has an entry for each constant.
    fn tensor_table(&self, numbers: &Numbers, blob_numbers: &[u32]) -> Table {
        let mut table = Table::default();
        for (id, tensor) in numbers.in_order.iter().map(|handle| &self.tensors[handle.0]).enumerate() {
            let operand = tensor.operand();
            let blob = blob_numbers.get(id).copied().unwrap_or(TensorHead::NO_BLOB);
            let (channel_axis, quantization) =
                match tensor.constant().and_then(|constant| constant.per_channel.as_ref()) {
                    Some((axis, channels)) => (*axis, &channels[..]),
                    None => (0, operand.ty.quantization.as_slice()),
                };
            let (element, shape, packing) = (operand.ty.element, operand.ty.shape, operand.packing.unwrap_or_default());
            let head = TensorHead { element, rank: shape.rank() as u8, channel_axis, blob: blob.into(), packing };
            let dims: [U32; MAX_RANK] = std::array::from_fn(|axis| shape.get(axis).copied().unwrap_or(0).into());
            table.push(&[head.as_bytes(), dims[..shape.rank()].as_bytes(), quantization.as_bytes()]);
        }
        table
    }

    fn graph_tables(&self, numbers: &Numbers) -> Result<(Table, Table, Vec<PlanEntry>), Error> {
        let (mut graphs, mut nodes, mut plan) = (Table::default(), Table::default(), Vec::new());
        for (name, graph) in &self.graphs {
            let first_tensor = word(numbers.constant_count + plan.len());
            let head = GraphHead {
                first_tensor,
                first_node: word(nodes.len()),
                input_count: word(graph.inputs.len()),
                node_count: word(graph.nodes.len()),
                output_count: word(graph.outputs.len()),
                arena_len: graph.plan.arena_len.into(),
            };
            graphs.push(&[head.as_bytes(), numbers.list(&graph.outputs)?.as_bytes(), name.as_bytes()]);
            for node in &graph.nodes {
                let head = NodeHead { operator: node.op.get().code(), input_count: (node.inputs.len() as u16).into() };
                nodes.push(&[head.as_bytes(), numbers.list(&node.inputs)?.as_bytes(), &node.op.parameters]);
            }
            plan.extend(graph.plan.entries.iter().map(|entry| PlanEntry {
                live_until: entry.live_until.get().saturating_add(first_tensor.get()).into(),
                ..*entry
            }));
        }
        Ok((graphs, nodes, plan))
    }

    fn names(&self, numbers: &Numbers) -> Result<Vec<u8>, Error> {
        let names = numbers.in_order.iter().map(|handle| &*self.tensors[handle.0].name);
        let mut sorted: Vec<(&str, u32)> = names.clone().zip(0..).filter(|(name, _)| !name.is_empty()).collect();
        sorted.sort_unstable();
        if let Some(pair) = sorted.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return Err(Error::DuplicateName(pair[0].0.to_owned()));
        }
        if sorted.is_empty() {
            return Ok(Vec::new());
        }
        let index: Vec<U32> = sorted.iter().map(|&(_, id)| id.into()).collect();
        Ok([word(index.len()).as_bytes(), index.as_bytes(), &Table::of_texts(names).into_bytes()].concat())
    }
}

fn properties(map: &BTreeMap<String, String>) -> Vec<u8> {
    Table::of_texts(map.iter().flat_map(|(key, value)| [key, value])).into_payload()
}

/// The tensors' numbers in the file: constants first, then each finished graph's activations.
struct Numbers {
    in_order: Vec<Handle>,
    by_handle: Vec<Option<u32>>,
    constant_count: usize,
}

impl Numbers {
    fn of(builder: &Builder<'_>) -> Self {
        let is_constant = |handle: &Handle| builder.tensors[handle.0].constant().is_some();
        let mut in_order: Vec<Handle> = (0..builder.tensors.len()).map(Handle).filter(is_constant).collect();
        let constant_count = in_order.len();
        in_order.extend(builder.graphs.values().flat_map(|graph| graph.activations()));
        let mut by_handle = vec![None; builder.tensors.len()];
        in_order.iter().zip(0..).for_each(|(handle, id)| by_handle[handle.0] = Some(id));
        Self { in_order, by_handle, constant_count }
    }

    fn get(&self, handle: Handle) -> Result<u32, Error> {
        self.by_handle.get(handle.0).copied().flatten().ok_or(Error::ForeignHandle)
    }

    fn list(&self, handles: &[Handle]) -> Result<Vec<U32>, Error> {
        handles.iter().map(|&handle| self.get(handle).map(U32::new)).collect()
    }

    /// The payload of a table whose rows start with ascending tensor numbers.
    fn keyed(&self, annotations: &Annotations) -> Result<Vec<u8>, Error> {
        let rows = annotations.iter().map(|(&handle, row)| Ok((self.get(handle)?, row)));
        let mut table = Table::default();
        for (id, row) in rows.collect::<Result<BTreeMap<_, _>, Error>>()? {
            table.push(&[U32::new(id).as_bytes(), row]);
        }
        Ok(table.into_payload())
    }
}
