//! The report, for a terminal.

use std::io::{self, Write};

use cbm_runtime::reader::{Graph, Tensor};

use super::report::{ConstantReport, ContractReport, GraphReport, RecordReport, Report, TensorReport};
use crate::terminal::{Safe, Stdout, row};
use crate::wording::{count, grouped, number, shortened, size};

/// `--json` has the whole of a longer name or value.
const MOST_CHARACTERS: usize = 100;

pub(super) fn show(out: &mut Stdout, report: &Report<'_>, graphs: &[Graph<'_>]) -> io::Result<()> {
    write!(out, "{}: {}", Safe(&report.file), size(report.file_bytes))?;
    if let (Some(version), Some(alignment)) = (&report.version, report.alignment) {
        write!(out, ", CBM {version}, aligned to {alignment}")?;
    }
    writeln!(out, "{}", if report.valid { "" } else { "; INVALID, so what follows may be wrong" })?;
    if report.version.is_some() {
        writeln!(out, "\nLayout")?;
        out.table(">><<", layout_rows(report))?;
    }
    for (title, properties) in [("Provenance", &report.provenance), ("Metadata", &report.metadata)] {
        if !properties.is_empty() {
            writeln!(out, "\n{title}")?;
            out.table("<<", properties.iter().map(|(key, value)| row![short(key), short(value)]))?;
        }
    }
    for (graph, source) in report.graphs.iter().zip(graphs) {
        show_graph(out, graph, *source, report.constants.len() as u32)?;
    }
    // A graph's constants appear with its layers, so only those at fault are listed again.
    let is_listed =
        |constant: &&ConstantReport<'_>| graphs.is_empty() || matches!(constant.data, "damaged" | "missing");
    let constants = report.constants.iter().filter(is_listed).map(|constant| {
        let ConstantReport { tensor, offset, data, .. } = constant;
        row![
            tensor.id,
            tensor.ty(),
            grouped(tensor.bytes),
            grouped(*offset),
            data,
            short(tensor.name.unwrap_or_default())
        ]
    });
    let constants: Vec<_> = constants.collect();
    if !constants.is_empty() {
        writeln!(out, "\nTensors")?;
        out.table("><>><<", [row!["number", "type", "bytes", "offset", "data", "name"]].into_iter().chain(constants))?;
    }
    Ok(())
}

fn layout_rows(report: &Report<'_>) -> Vec<Vec<String>> {
    let records = &report.records;
    let records_end = records.last().map(|last| last.offset + last.bytes);
    let header_bytes = records.first().map(|first| first.offset).or(report.metadata_bytes).unwrap_or(0);
    let mut parts = vec![(0, header_bytes.min(report.file_bytes), "header".to_owned(), "")];
    parts.extend(records.iter().map(|record| (record.offset, record.bytes, record.kind.clone(), remark(record))));
    let rest = records_end.unwrap_or(header_bytes);
    if rest < report.file_bytes {
        let name = if Some(rest) == report.metadata_bytes { "data" } else { "unreadable" };
        parts.push((rest, report.file_bytes - rest, name.to_owned(), ""));
    }
    let fault = report.error.as_ref().map(|fault| fault.error.offset().min(report.file_bytes.saturating_sub(1)));
    let rows = parts.into_iter().map(|(offset, bytes, name, remark)| {
        let is_at_fault = fault.is_some_and(|fault| (offset..offset + bytes).contains(&fault));
        let remarks = [remark, if is_at_fault { "<- the error's offset is here" } else { "" }].join(" ");
        let remarks = Some(remarks.trim().to_owned()).filter(|remarks| !remarks.is_empty());
        row![grouped(offset), grouped(bytes), name].into_iter().chain(remarks).collect()
    });
    [row!["offset", "bytes", "part"]].into_iter().chain(rows).collect()
}

fn remark(record: &RecordReport) -> &'static str {
    match (record.known, record.must_understand, record.safe_to_copy) {
        (true, ..) => "",
        (_, true, _) => "unknown, required",
        (_, _, true) => "unknown, optional, safe to copy",
        _ => "unknown, optional",
    }
}

fn show_graph(out: &mut Stdout, graph: &GraphReport<'_>, source: Graph<'_>, constants: u32) -> io::Result<()> {
    writeln!(out, "\nGraph `{}`", Safe(graph.name))?;
    let mut rows = edge_rows(source);
    rows.push(row!["RAM", size(graph.arena_bytes)]);
    rows.push(row!["MACs", grouped(graph.macs)]);
    rows.push(row!["self-test", if graph.has_self_test { "present; `cbm validate` runs it" } else { "none" }]);
    out.table("<<", rows)?;
    writeln!(out)?;

    let first_input = source.activations().next().map_or(0, |tensor| tensor.id().0);
    let first_layer = first_input + source.input_count() as u32;
    let operand = |&id: &u32| match id {
        _ if id < constants => format!("#{id}"),
        _ if id < first_layer => format!("in{}", id - first_input),
        _ => (id - first_layer).to_string(),
    };
    let unless_zero = |value: u64| if value == 0 { String::new() } else { grouped(value) };
    let layers = graph.layers.iter().enumerate().map(|(index, layer)| {
        row![
            index,
            format!("{} {}", layer.operator, layer.details).trim_end(),
            shortened(&layer.inputs.iter().map(operand).collect::<Vec<_>>().join(" "), 24),
            layer.output.ty(),
            unless_zero(layer.macs),
            unless_zero(layer.weight_bytes),
            grouped(layer.live_bytes),
            short(layer.output.name.unwrap_or_default()),
        ]
    });
    let heading = row!["layer", "operator", "reads", "output", "MACs", "weight bytes", "live RAM", "name"];
    out.table("><<<>>><", [heading].into_iter().chain(layers))
}

/// A graph's inputs and outputs, with their contracts and labels, as rows of two cells.
pub(crate) fn edge_rows(graph: Graph<'_>) -> Vec<Vec<String>> {
    let (model, mut rows) = (graph.model(), Vec::new());
    let mut add = |role: &str, index: usize, tensor: Tensor<'_>| {
        let name = tensor.name().map(|name| format!("`{}`: ", short(name))).unwrap_or_default();
        rows.push(row![format!("{role} {index}"), name + &TensorReport::new(model, tensor).full_type()]);
        if let Some(contract) = model.contract(tensor.id()) {
            rows.push(row!["", describe(&ContractReport::new(contract))]);
        }
        if let Some(labels) = model.labels(tensor.id()) {
            let first = labels.iter().take(MOST_CHARACTERS).collect::<Vec<_>>().join("; ");
            rows.push(row!["", format!("{}: {}", count(labels.len() as usize, "label"), shortened(&first, 60))]);
        }
    };
    graph.inputs().enumerate().for_each(|(index, tensor)| add("input", index, tensor));
    graph.outputs().enumerate().for_each(|(index, tensor)| add("output", index, tensor));
    rows
}

fn describe(ContractReport { layout, color, resize, fill, mean, scale }: &ContractReport) -> String {
    let list = |values: &[f32]| match values {
        [first, rest @ ..] if rest.iter().all(|value| value == first) => number((*first).into()),
        _ => format!("[{}]", values.iter().map(|&value| number(value.into())).collect::<Vec<_>>().join(", ")),
    };
    let fill = if resize == "letterbox" { format!(" with {fill}") } else { String::new() };
    format!("image: {layout}, {color}, {resize}{fill}, (pixel - {}) * {}", list(mean), list(scale))
}

fn short(text: &str) -> String {
    shortened(text, MOST_CHARACTERS)
}
