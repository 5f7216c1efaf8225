//! `cbm validate`.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use cbm_convert::Target;
use cbm_runtime::reader::Graph;
use cbm_runtime::{Error, Session, kernels};

use super::convert::target_help;
use crate::files::ModelFile;
use crate::terminal::{self, Safe, Stdout, count};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The .cbm files to check
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[arg(long, value_name = "NAME", default_value_t, help = target_help("A chip that each model must fit"))]
    target: Target,
}

pub(crate) fn main(args: Args, out: &mut Stdout) -> Result<()> {
    let mut failures = 0;
    for path in &args.files {
        match validate(path, args.target) {
            Ok(findings) => {
                writeln!(out, "{}: valid; {findings}", Safe(path.display()))?;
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

fn validate(path: &Path, target: Target) -> Result<String> {
    let file = ModelFile::map(path)?;
    let model = file.open()?;
    model.verify_data().map_err(|error| file.refusal(error))?;
    let arena_bytes = model.graphs().map(|graph| graph.arena_len()).max().unwrap_or(0);
    target.check_fit(file.bytes.len() as u64, arena_bytes as u64).map_err(|error| file.error(error))?;

    let graphs = model.graph_count() as usize;
    let passed = model.graphs().map(|graph| passes_self_test(&file, graph).map(usize::from)).sum::<Result<_>>()?;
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
    if model.signature().is_some() {
        findings += "; its signature was not checked";
    }
    Ok(findings)
}

/// Whether the graph has a self-test. One that fails is an error.
fn passes_self_test(file: &ModelFile, graph: Graph<'_>) -> Result<bool> {
    let mut arena = file.arena(graph)?;
    // The caller has checked the weights, once for all graphs.
    match Session::skipping_weight_checksums(graph, &mut arena, kernels::ALL).and_then(|mut run| run.self_test()) {
        Ok(()) => Ok(true),
        Err(Error::NoSelfTest) => Ok(false),
        Err(error @ Error::SelfTestFailed(tensor)) => {
            let name = graph.model().tensor(tensor).and_then(|tensor| tensor.name()).map(|name| format!(" (`{name}`)"));
            let name = name.unwrap_or_default();
            Err(file.error(format!("graph `{}`: {error}{name}; convert the model again", graph.name())))
        }
        Err(error) => Err(file.error(error)),
    }
}
