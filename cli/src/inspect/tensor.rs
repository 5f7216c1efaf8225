//! One tensor's values and statistics.

use std::io::Write;

use anyhow::Result;
use cbm_runtime::reader::{Tensor, TensorId};
use serde::Serialize;

use super::report::TensorReport;
use crate::files::ModelFile;
use crate::statistics::Statistics;
use crate::terminal::{Safe, Stdout};
use crate::wording::{grouped, number};

const VALUES_PER_LINE: usize = 8;

#[derive(Serialize)]
struct Values<'a> {
    #[serde(flatten)]
    tensor: TensorReport<'a>,
    /// Of the stored values.
    statistics: Statistics,
    /// Of what they stand for, if they are quantised.
    real_statistics: Option<Statistics>,
    /// The first stored values, in row-major order.
    values: Vec<f64>,
}

pub(super) fn show(out: &mut Stdout, file: &ModelFile, name: &str, most_values: usize, json: bool) -> Result<()> {
    let model = file.open()?;
    let by_number = || model.tensor(TensorId(name.trim_start_matches('#').parse().ok()?));
    let tensor = model.tensor_named(name).or_else(by_number);
    let tensor = tensor.ok_or_else(|| file.error(format!("there is no tensor `{name}`; `cbm inspect` lists them")))?;
    if tensor.blob().is_none() {
        let ty = tensor.ty();
        return Err(
            file.error(format!("`{name}`, {ty}, is computed when the graph runs, so the file has no values for it"))
        );
    }
    let numbers = || tensor.numbers().map_err(|error| file.refusal(error));
    let report = Values {
        tensor: TensorReport::new(&model, tensor),
        statistics: Statistics::of(numbers()?),
        real_statistics: match dequantizer(tensor) {
            Some(real) => Some(Statistics::of(numbers()?.enumerate().map(real))),
            None => None,
        },
        values: numbers()?.take(most_values).collect(),
    };
    if json {
        return Ok(out.json(&report)?);
    }

    let name = tensor.name().map(|name| format!(" `{}`", Safe(name))).unwrap_or_default();
    writeln!(out, "Tensor {}{name}: {}", tensor.id(), report.tensor.full_type())?;
    if !report.values.is_empty() || most_values == 0 {
        writeln!(out, "  stored: {}", report.statistics)?;
        report.real_statistics.iter().try_for_each(|statistics| writeln!(out, "  real:   {statistics}"))?;
    }
    let lines = report.values.chunks(VALUES_PER_LINE).enumerate().map(|(line, values)| {
        [format!("{}:", line * VALUES_PER_LINE)].into_iter().chain(values.iter().copied().map(number)).collect()
    });
    out.table(&">".repeat(1 + VALUES_PER_LINE), lines)?;
    match tensor.shape().elements() - report.values.len() as u64 {
        0 => Ok(()),
        rest => Ok(writeln!(out, "  and {} more; --values shows them", grouped(rest))?),
    }
}

/// From an element's index and stored value to its real value, if the tensor is quantised.
fn dequantizer(tensor: Tensor<'_>) -> Option<impl Fn((usize, f64)) -> f64> {
    let (run, mappings) = match tensor.channel_quantization() {
        Some((axis, channels)) => {
            let inner = tensor
                .shape()
                .iter()
                .skip(usize::from(axis) + 1)
                .fold(1usize, |run, &dim| run.saturating_mul(dim as usize));
            (inner, channels.to_vec())
        }
        None => (1, vec![tensor.ty().quantization?]),
    };
    Some(move |(index, stored): (usize, f64)| mappings[index / run % mappings.len()].real(stored as i32).into())
}
