//! All that `inspect` knows of a file. It is the JSON output, and the text and the web page are drawn from it.

use std::collections::BTreeMap;

use cbm_runtime::Model;
use cbm_runtime::format::limits::MAX_RECORDS;
use cbm_runtime::format::wire::RecordHead;
use cbm_runtime::format::{Packing, RecordFlags};
use cbm_runtime::reader::{self, Blob, Container, Contract, Graph, Node, Record, Tensor};
use serde::Serialize;

use super::details::details;
use super::memory::live_bytes;
use crate::files::ModelFile;
use crate::graphs::has_self_test;

#[derive(Default, Serialize)]
pub(super) struct Report<'a> {
    pub(super) file: String,
    pub(super) file_bytes: u64,
    pub(super) valid: bool,
    pub(super) error: Option<Fault>,
    pub(super) version: Option<String>,
    pub(super) alignment: Option<u32>,
    /// The header and the records.
    pub(super) metadata_bytes: Option<u64>,
    /// The most that any graph needs.
    arena_bytes: Option<u64>,
    /// The most that any graph does.
    macs: Option<u64>,
    pub(super) records: Vec<RecordReport>,
    pub(super) provenance: BTreeMap<&'a str, &'a str>,
    pub(super) metadata: BTreeMap<&'a str, &'a str>,
    pub(super) graphs: Vec<GraphReport<'a>>,
    pub(super) constants: Vec<ConstantReport<'a>>,
}

#[derive(Serialize)]
pub(super) struct Fault {
    #[serde(skip)]
    pub(super) error: reader::Error,
    message: String,
    code: u16,
    offset: u64,
    remedy: &'static str,
}

#[derive(Serialize)]
pub(super) struct RecordReport {
    pub(super) kind: String,
    pub(super) offset: u64,
    /// With its head.
    pub(super) bytes: u64,
    pub(super) known: bool,
    pub(super) must_understand: bool,
    pub(super) safe_to_copy: bool,
}

#[derive(Serialize)]
pub(super) struct GraphReport<'a> {
    pub(super) name: &'a str,
    pub(super) arena_bytes: u64,
    pub(super) macs: u64,
    pub(super) has_self_test: bool,
    inputs: Vec<EdgeReport<'a>>,
    outputs: Vec<EdgeReport<'a>>,
    pub(super) layers: Vec<LayerReport<'a>>,
}

#[derive(Serialize)]
pub(super) struct TensorReport<'a> {
    pub(super) id: u32,
    pub(super) name: Option<&'a str>,
    #[serde(rename = "type")]
    element: String,
    shape: Vec<u32>,
    pub(super) bytes: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    scale: Option<f32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    zero_point: Option<i32>,
    /// The axis that has a scale for each index.
    #[serde(skip_serializing_if = "Option::is_none")]
    channel_axis: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    arena: Option<Placement>,
}

#[derive(Serialize)]
struct Placement {
    offset: u32,
    /// From the first byte to the last, with any gaps between rows.
    span: u32,
    /// The last tensor whose layer may read this one.
    live_until: u32,
}

#[derive(Serialize)]
struct EdgeReport<'a> {
    #[serde(flatten)]
    tensor: TensorReport<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    contract: Option<ContractReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    labels: Option<Vec<&'a str>>,
}

#[derive(Serialize)]
pub(super) struct ContractReport {
    pub(super) layout: String,
    pub(super) color: String,
    pub(super) resize: String,
    pub(super) fill: u8,
    pub(super) mean: Vec<f32>,
    pub(super) scale: Vec<f32>,
}

#[derive(Serialize)]
pub(super) struct LayerReport<'a> {
    pub(super) operator: String,
    pub(super) details: String,
    /// Tensor numbers.
    pub(super) inputs: Vec<u32>,
    pub(super) output: TensorReport<'a>,
    pub(super) is_view: bool,
    pub(super) macs: u64,
    pub(super) weight_bytes: u64,
    scratch_offset: u32,
    scratch_bytes: u32,
    pub(super) live_bytes: u64,
}

#[derive(Serialize)]
pub(super) struct ConstantReport<'a> {
    #[serde(flatten)]
    pub(super) tensor: TensorReport<'a>,
    pub(super) offset: u64,
    pub(super) packing: String,
    /// `intact`, `damaged` or `missing`; or `unchecked`, where the file's metadata cannot be trusted.
    pub(super) data: &'static str,
}

impl<'a> Report<'a> {
    /// With a `fault`, `model` is at most a repaired copy of the file's metadata.
    pub(super) fn new(
        file: &ModelFile,
        model: Option<&Model<'a>>,
        graphs: &[Graph<'a>],
        mut fault: Option<reader::Error>,
    ) -> Self {
        let mut report =
            Self { file: file.path.display().to_string(), file_bytes: file.bytes.len() as u64, ..Self::default() };
        if let Ok(container) = Container::new(&file.bytes) {
            report.version = Some(container.version().to_string());
            report.alignment = Some(container.header().alignment.get());
            report.metadata_bytes = Some(container.header().metadata_len.get());
            let records = container.records().take(MAX_RECORDS as usize);
            report.records = records.map_while(Result::ok).map(RecordReport::new).collect();
        }
        if let Some(model) = model {
            let is_copy = fault.is_some();
            let damaged =
                model.blobs().filter(|_| !is_copy).filter_map(|blob| Some((blob.offset(), blob.bytes().err()?)));
            let damaged: BTreeMap<_, _> = damaged.collect();
            fault = fault.or(damaged.values().next().copied());
            let state = |blob: Blob<'_>| match blob.offset() + blob.bytes_skipping_checksum().len() as u64 {
                end if end > report.file_bytes => "missing",
                _ if is_copy => "unchecked",
                _ if damaged.contains_key(&blob.offset()) => "damaged",
                _ => "intact",
            };
            let constant = |tensor: Tensor<'a>| {
                let (blob, packing) = (tensor.blob()?, describe_packing(tensor.packing()));
                Some(ConstantReport {
                    tensor: TensorReport::new(model, tensor),
                    offset: blob.offset(),
                    packing,
                    data: state(blob),
                })
            };
            report.constants = model.constants().filter_map(constant).collect();
            report.provenance = model.provenance().iter().collect();
            report.metadata = model.metadata().iter().collect();
            report.graphs = graphs.iter().copied().map(GraphReport::new).collect();
            report.arena_bytes = Some(report.graphs.iter().map(|graph| graph.arena_bytes).max().unwrap_or(0));
            report.macs = Some(report.graphs.iter().map(|graph| graph.macs).max().unwrap_or(0));
        }
        report.valid = fault.is_none();
        report.error = fault.map(|error| Fault {
            error,
            message: error.to_string(),
            code: error.kind().code(),
            offset: error.offset(),
            remedy: file.remedy(error),
        });
        report
    }
}

impl RecordReport {
    fn new(record: Record<'_>) -> Self {
        Self {
            kind: record.kind().to_string(),
            offset: record.offset(),
            bytes: (size_of::<RecordHead>() + record.payload().len()) as u64,
            known: record.kind().is_known(),
            must_understand: record.flags().contains(RecordFlags::MUST_UNDERSTAND),
            safe_to_copy: record.flags().contains(RecordFlags::SAFE_TO_COPY),
        }
    }
}

impl<'a> GraphReport<'a> {
    fn new(graph: Graph<'a>) -> Self {
        let model = graph.model();
        let edge = |tensor: Tensor<'a>| EdgeReport {
            tensor: TensorReport::new(model, tensor),
            contract: model.contract(tensor.id()).map(ContractReport::new),
            labels: model.labels(tensor.id()).map(|labels| labels.iter().collect()),
        };
        let results = graph.activations().skip(graph.input_count());
        let layer = |((node, result), live_bytes): ((Node<'a>, _), _)| LayerReport {
            operator: node.op().code().to_string(),
            details: details(&node),
            inputs: node.inputs().map(|input| input.0).collect(),
            output: TensorReport::new(model, result),
            is_view: node.is_view(),
            macs: node.macs(),
            weight_bytes: node.inputs().filter_map(|input| stored_bytes(model.tensor(input)?)).sum(),
            scratch_offset: node.plan().scratch().offset,
            scratch_bytes: node.plan().scratch().len,
            live_bytes,
        };
        Self {
            name: graph.name(),
            arena_bytes: graph.arena_len() as u64,
            macs: graph.macs(),
            has_self_test: has_self_test(graph),
            inputs: graph.inputs().map(edge).collect(),
            outputs: graph.outputs().map(edge).collect(),
            layers: graph.nodes().zip(results).zip(live_bytes(graph)).map(layer).collect(),
        }
    }
}

impl<'a> TensorReport<'a> {
    pub(super) fn new(model: &Model<'_>, tensor: Tensor<'a>) -> Self {
        let ty = tensor.ty();
        Self {
            id: tensor.id().0,
            name: tensor.name(),
            element: ty.element.to_string(),
            shape: ty.shape.to_vec(),
            bytes: stored_bytes(tensor).unwrap_or(ty.bytes()),
            scale: ty.quantization.map(|mapping| mapping.scale.get()),
            zero_point: ty.quantization.map(|mapping| mapping.zero_point.get()),
            channel_axis: tensor.channel_quantization().map(|(axis, _)| axis),
            arena: model.plan_entry(tensor.id()).map(|plan| Placement {
                offset: plan.offset.get(),
                span: plan.len.get(),
                live_until: plan.live_until.get(),
            }),
        }
    }

    /// As in `i8[1, 12]`.
    pub(super) fn ty(&self) -> String {
        format!("{}{:?}", self.element, self.shape)
    }

    /// The type, with its quantisation.
    pub(super) fn full_type(&self) -> String {
        match (self.scale.zip(self.zero_point), self.channel_axis) {
            (Some((scale, zero_point)), _) => format!("{}, scale {scale}, zero point {zero_point}", self.ty()),
            (_, Some(axis)) => format!("{}, a scale for each index of axis {axis}", self.ty()),
            _ => self.ty(),
        }
    }
}

impl ContractReport {
    pub(super) fn new(contract: Contract<'_>) -> Self {
        Self {
            layout: contract.layout.to_string(),
            color: contract.color.to_string(),
            resize: contract.resize.to_string(),
            fill: contract.fill,
            mean: contract.normalization.iter().map(|channel| channel.mean.get()).collect(),
            scale: contract.normalization.iter().map(|channel| channel.scale.get()).collect(),
        }
    }
}

fn stored_bytes(tensor: Tensor<'_>) -> Option<u64> {
    Some(tensor.blob()?.bytes_skipping_checksum().len() as u64)
}

fn describe_packing(packing: Packing) -> String {
    match packing {
        Packing::PLAIN => packing.kind.to_string(),
        _ => format!("{} {}x{}", packing.kind, packing.output_block, packing.reduction_block),
    }
}
