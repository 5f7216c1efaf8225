//! `cbm bench`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use cbm_runtime::{Session, generate_input};
use serde::Serialize;

use crate::engine::{EngineFlags, peak_resident_bytes};
use crate::files::ModelFile;
use crate::flags::CostFlag;
use crate::terminal::{Stdout, row};
use crate::wording::{count, grouped, number, size};

const DEFAULT_DURATION: Duration = Duration::from_secs(1);
const MOST_DEFAULT_RUNS: usize = 10_000;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The .cbm file
    file: PathBuf,
    /// How many runs to time after the first [default: as many as take a second, from 1 to 10000]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=10_000_000))]
    runs: Option<u32>,
    /// The graph to run, in a file with several
    #[arg(long, value_name = "NAME")]
    graph: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    engine: EngineFlags,
    #[command(flatten)]
    cost: CostFlag,
}

#[derive(Serialize)]
struct Timings {
    load_ms: f64,
    first_result_ms: f64,
    /// The median.
    latency_ms: Option<f64>,
    fastest_ms: Option<f64>,
    slowest_ms: Option<f64>,
    runs: usize,
    macs: u64,
    arena_bytes: u64,
    /// How far resident memory grew, with the mapped file and a copy of the inputs.
    peak_bytes: Option<u64>,
}

pub(crate) fn main(args: Args, out: &mut Stdout) -> Result<()> {
    let (resident, start) = (peak_resident_bytes(), Instant::now());
    let file = ModelFile::map(&args.file)?;
    let model = file.open()?;
    let graph = file.graph(&model, args.graph.as_deref())?;
    let mut arena = file.arena(graph, args.cost)?;
    let threads = args.engine.threads();
    let mut session = file.session(graph, &mut arena)?;
    args.engine.apply(&mut session, &threads);
    let load_ms = milliseconds_since(start);

    let mut inputs: Vec<_> = graph.inputs().map(|input| vec![0; input.ty().bytes() as usize]).collect();
    for (index, (input, bytes)) in graph.inputs().zip(&mut inputs).enumerate() {
        generate_input(model.self_test().map_or(0, |test| test.seed()), index, input.element(), bytes);
    }
    let first_result_ms = load_ms + time_one_run(&mut session, &inputs)?;

    let (start, mut times) = (Instant::now(), Vec::new());
    let wants_more = |done: usize| match args.runs {
        Some(runs) => done < runs as usize,
        None => done == 0 || (done < MOST_DEFAULT_RUNS && start.elapsed() < DEFAULT_DURATION),
    };
    while wants_more(times.len()) {
        times.push(time_one_run(&mut session, &inputs)?);
    }
    file.check_unchanged()?;
    times.sort_by(f64::total_cmp);
    let runs = times.len();
    let timings = Timings {
        load_ms,
        first_result_ms,
        latency_ms: times.get(runs / 2).map(|upper| upper.midpoint(times[(runs - 1) / 2])),
        fastest_ms: times.first().copied(),
        slowest_ms: times.last().copied(),
        runs,
        macs: graph.macs(),
        arena_bytes: graph.arena_len() as u64,
        peak_bytes: peak_resident_bytes().zip(resident).map(|(peak, before)| peak.saturating_sub(before)),
    };
    Ok(if args.json { out.json(&timings) } else { out.table("<<", timings.rows()) }?)
}

/// Copying the inputs in is not timed: a program can write them in place.
fn time_one_run(session: &mut Session<'_>, inputs: &[Vec<u8>]) -> Result<f64> {
    for (index, input) in inputs.iter().enumerate() {
        session.input_bytes_mut(index)?.copy_from_slice(input);
    }
    let start = Instant::now();
    session.run()?;
    Ok(milliseconds_since(start))
}

fn milliseconds_since(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1e3
}

impl Timings {
    fn rows(&self) -> Vec<Vec<String>> {
        let ms = |time: f64| format!("{} ms", number(time));
        let mut rows = vec![row!["load", ms(self.load_ms)], row!["first result", ms(self.first_result_ms)]];
        if let (Some(median), Some(fastest), Some(slowest)) = (self.latency_ms, self.fastest_ms, self.slowest_ms) {
            let spread = format!("the median of {}, from {} to {}", count(self.runs, "run"), ms(fastest), ms(slowest));
            rows.push(row!["latency", format!("{}, {spread}", ms(median))]);
            rows.push(row![
                "MACs",
                format!("{}, at {:.2} G a second", grouped(self.macs), self.macs as f64 / median / 1e6)
            ]);
        }
        rows.push(row!["RAM", size(self.arena_bytes)]);
        rows
    }
}
