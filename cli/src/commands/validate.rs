//! `cbm validate`.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use cbm_convert::Target;
use cbm_runtime::reader::Graph;
use cbm_runtime::{Error, Session, kernels};
use cbm_signature::{KeyId, PublicKey};

use crate::embed::shipped::Firmware;
use crate::files::ModelFile;
use crate::flags::{CostFlag, TargetName};
use crate::terminal::{self, Safe, Stdout};
use crate::wording::count;
use crate::{fit, graphs, keys};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The .cbm files to check
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// A chip that each model must fit
    #[arg(long, value_name = "NAME", default_value_t, value_parser = TargetName)]
    target: Target,
    /// Require a signature by this key, or by one of these keys
    #[arg(long = "public-key", value_name = "KEY.pub")]
    public_keys: Vec<PathBuf>,
    /// Require a rollback counter of at least this
    #[arg(long, value_name = "N", default_value_t = 0, requires = "public_keys")]
    min_counter: u32,
    /// Require what a firmware would of an update: give the source that `cbm embed` wrote for it
    #[arg(long, value_name = "EMBEDDED")]
    firmware: Option<PathBuf>,
    /// That firmware reads scales, zero points and preprocessing from the model, so they may change
    #[arg(long, requires = "firmware")]
    any_scales: bool,
    #[command(flatten)]
    cost: CostFlag,
}

pub(crate) fn main(args: Args, out: &mut Stdout) -> Result<()> {
    let keys = keys::read_public(&args.public_keys)?;
    let firmware = args.firmware.as_deref().map(|path| Firmware::read(path, args.any_scales)).transpose()?;
    let mut failures = 0;
    for path in &args.files {
        match validate(path, &args, &keys, firmware.as_ref()) {
            Ok((findings, fit)) => {
                writeln!(out, "{}: valid; {findings}", Safe(path.display()))?;
                out.table("<>>>>", fit)?;
                out.flush()?;
            }
            Err(error) if args.files.len() == 1 => return Err(error),
            Err(error) => {
                terminal::report(&error);
                failures += 1;
            }
        }
    }
    if failures > 0 {
        bail!("{failures} of {} failed", count(args.files.len(), "file"));
    }
    Ok(())
}

/// What was found, and the table of how the model fits the target's memory.
fn validate(
    path: &Path,
    &Args { target, min_counter, cost, .. }: &Args,
    keys: &[PublicKey],
    firmware: Option<&Firmware>,
) -> Result<(String, Vec<Vec<String>>)> {
    let file = ModelFile::map(path)?;
    let model = file.open()?;
    let least_counter = firmware.map_or(0, |firmware| firmware.least_counter).max(min_counter);
    let firmware_keys = firmware.map_or(&[][..], |firmware| &firmware.keys);
    for keys in [keys, firmware_keys].into_iter().filter(|keys| !keys.is_empty()) {
        cbm_signature::verify(&model, keys, least_counter).map_err(|error| file.error(error))?;
    }
    model.verify_data().map_err(|error| file.refusal(error))?;
    let (file_bytes, arena_bytes) = (file.bytes.len() as u64, graphs::arena_bytes(&model));
    target.check_fit(file_bytes, arena_bytes).map_err(|error| file.error(error))?;
    firmware.map_or(Ok(()), |firmware| firmware.check(&model)).map_err(|error| file.error(error))?;
    if target.family.is_microcontroller() {
        fit::note_if_slow_on_cortex_m(path, &model);
    }
    fit::note_if_no_room_for_code(path, target, file_bytes);

    let graphs = model.graph_count() as usize;
    let tested: Vec<_> = model.graphs().filter(|&graph| graphs::has_self_test(graph)).collect();
    file.check_cost(tested.iter().copied(), cost)?;
    let outcome = tested.iter().try_for_each(|&graph| run_self_test(&file, graph, cost));
    file.check_unchanged().and(outcome)?;
    let passed = tested.len();
    let mut findings = match (graphs, passed) {
        (0, _) => format!("{}, no graph", count(model.constant_count() as usize, "tensor")),
        (_, 0) => "no self-test".into(),
        (1, _) => "self-test passed".into(),
        _ => format!(
            "self-test passed in {passed} of {graphs} graphs{}",
            if passed < graphs { " (the rest have none)" } else { "" }
        ),
    };
    if target.chip.is_some() {
        findings += &format!("; fits an {target}");
    }
    if firmware.is_some() {
        findings += "; suits the firmware";
    }
    match model.signature() {
        None => {}
        Some(_) if keys.is_empty() && firmware_keys.is_empty() => findings += "; its signature was not checked",
        Some((record, _)) => {
            findings +=
                &format!("; signed by key {}, rollback counter {}", KeyId(record.key_id), record.rollback_counter);
        }
    }
    Ok((findings, fit::table(target, file_bytes, arena_bytes)))
}

fn run_self_test(file: &ModelFile, graph: Graph<'_>, cost: CostFlag) -> Result<()> {
    let mut arena = file.arena(graph, cost)?;
    // The caller has checked the weights, once for all graphs.
    match Session::skipping_weight_checksums(graph, &mut arena, kernels::ALL).and_then(|mut run| run.self_test()) {
        Ok(()) => Ok(()),
        Err(error @ Error::SelfTestFailed(tensor)) => {
            let name = graph.model().tensor(tensor).and_then(|tensor| tensor.name()).map(|name| format!(" (`{name}`)"));
            let name = name.unwrap_or_default();
            Err(file.error(format!("graph `{}`: {error}{name}; convert the model again", graph.name())))
        }
        Err(error) => Err(file.error(error)),
    }
}
