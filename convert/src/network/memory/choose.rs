//! Chooses which runs of nodes to cut, and how finely, for the least extra work under a budget of RAM.
//!
//! The figures here are estimates, which leave out how well the tensors pack. The planner has the last word.

use std::collections::BTreeSet;

use cbm_writer::format::TensorType;
use cbm_writer::format::op::Op;
use cbm_writer::plan::{Step, lifetimes, shared_bytes};

use super::band::{Band, Wanted};
use super::cut::Cut;
use super::program::{Node, Program};
use crate::network::ir::Id;

const STRIP_COUNTS: [u32; 14] = [2, 3, 4, 5, 6, 7, 8, 10, 13, 16, 20, 28, 40, 64];
/// The most nodes in one cut.
const LONGEST_RUN: usize = 32;
/// A cut may make its nodes take at most this many times as long.
const MOST_SLOWDOWN: u64 = 4;
/// Bounds the memory of the search. Nodes beyond it stay whole.
const MOST_CHOICES: usize = 1 << 23;

/// What it takes to start a node, and to finish each of its elements, in multiply-accumulates.
const NODE_OVERHEAD: u64 = 2048;
const ELEMENT_OVERHEAD: u64 = 8;

/// About how long a node takes, in multiply-accumulates, besides starting.
fn duration(node: &Node) -> u64 {
    if node.work == 0 { 0 } else { node.work + ELEMENT_OVERHEAD * node.ty.shape.elements() }
}

/// About how long a program takes, in multiply-accumulates.
pub(super) fn total_duration(program: &Program<'_>) -> u64 {
    program.nodes.iter().map(|node| duration(node) + NODE_OVERHEAD).sum()
}

/// One way to run the nodes from `first` to some last one.
struct Choice {
    first: usize,
    /// `None` leaves a single node whole.
    height: Option<u32>,
    peak: u64,
    extra_duration: u64,
}

/// For each node, the ways in which a run can end with it.
pub(super) struct Choices {
    ending_at: Vec<Vec<Choice>>,
    /// The lowest peak that they can give.
    pub(super) floor: u64,
    /// The peak with no cuts.
    pub(super) ceiling: u64,
}

impl Choices {
    /// No value in `whole` is left in strips.
    pub(super) fn new(program: &Program<'_>, whole: &BTreeSet<Id>) -> Self {
        let survey = Survey::new(program, whole);
        let (mut ending_at, mut count, mut floors) = (Vec::new(), 0, vec![0]);
        for last in 0..program.nodes.len() {
            let mut choices = vec![Choice { first: last, height: None, peak: survey.loads[last], extra_duration: 0 }];
            choices.extend((count < MOST_CHOICES).then(|| survey.cuts_ending_at(last)).flatten().unwrap_or_default());
            floors.push(choices.iter().map(|choice| choice.peak.max(floors[choice.first])).min().unwrap_or(0));
            count += choices.len();
            ending_at.push(choices);
        }
        Self { floor: floors[ending_at.len()], ceiling: survey.loads.iter().copied().max().unwrap_or(0), ending_at }
    }

    /// The cheapest cuts that keep to `budget`. Below the floor, they keep to it for as many nodes as they can.
    pub(super) fn cheapest(&self, budget: u64) -> Vec<Cut> {
        // For each count of leading nodes: their least excess over the budget, then duration, and the last choice.
        let mut best: Vec<Option<((u64, u64), &Choice)>> = Vec::new();
        for (last, choices) in self.ending_at.iter().enumerate() {
            let allowed = choices.iter().filter(|choice| choice.peak <= budget.max(self.floor));
            let totals = allowed.filter_map(|choice| {
                let (excess, duration) = if choice.first == 0 { (0, 0) } else { best[choice.first - 1]?.0 };
                let own_excess = choice.peak.saturating_sub(budget) * (last + 1 - choice.first) as u64;
                Some(((excess.saturating_add(own_excess), duration + choice.extra_duration), choice))
            });
            best.push(totals.min_by_key(|&(total, _)| total));
        }
        let (mut cuts, mut end) = (Vec::new(), best.len());
        while let Some(&Some((_, &Choice { first, height, .. }))) = best[..end].last() {
            cuts.extend(height.map(|height| Cut { first, last: end - 1, height }));
            end = first;
        }
        cuts.reverse();
        cuts
    }
}

/// The program's use of RAM when nothing is cut.
struct Survey<'p> {
    program: &'p Program<'p>,
    whole: &'p BTreeSet<Id>,
    steps: Vec<Step<'p>>,
    live_until: Vec<usize>,
    /// The bytes that are alive as each node starts.
    inherited: Vec<u64>,
    /// The bytes that are needed while it runs.
    loads: Vec<u64>,
}

impl<'p> Survey<'p> {
    fn new(program: &'p Program<'p>, whole: &'p BTreeSet<Id>) -> Self {
        let steps = program.steps();
        let live_until = lifetimes(&steps, &program.outputs);
        let (mut freed, mut live) = (vec![0; steps.len() + 1], 0);
        let (mut inherited, mut loads) = (Vec::new(), Vec::new());
        for (position, step) in steps.iter().enumerate() {
            let dying = program.nodes[position].activations().filter(|&input| live_until[input] == position);
            let shared: u64 = dying.map(|input| shared_by(step, &steps[input].ty, &step.ty)).sum();
            inherited.push(live);
            loads.push(live + step.ty.bytes().saturating_sub(shared) + u64::from(step.scratch.least));
            freed[live_until[position]] += step.ty.bytes();
            live = live + step.ty.bytes() - freed[position];
        }
        Self { program, whole, steps, live_until, inherited, loads }
    }

    /// Those that need less RAM than the same nodes do whole, or in fewer strips.
    fn cuts_ending_at(&self, last: usize) -> Option<Vec<Choice>> {
        // Strips that are views could not also be written into the result.
        let is_computed = !matches!(self.steps[last].op?, Op::Slice(_));
        let all = Band::all_of(&self.steps[last].ty).filter(|_| is_computed)?;
        let mut heights = STRIP_COUNTS.map(|count| all.len().div_ceil(count)).to_vec();
        heights.dedup();
        let mut trials: Vec<Trial> = heights.into_iter().map(|height| Trial::new(last, all, height)).collect();

        let (mut choices, mut whole_peak, mut whole_duration) = (Vec::new(), 0, 0);
        for first in (0..=last).rev().take(LONGEST_RUN) {
            let node = &self.program.nodes[first];
            let is_seen = self.live_until[first] > last || node.role.value().is_some_and(|id| self.whole.contains(&id));
            if first < last && is_seen {
                break;
            }
            trials.retain_mut(|trial| trial.probes.iter_mut().all(|probe| probe.extend(self, first).is_some()));
            whole_peak = self.loads[first].max(whole_peak);
            whole_duration += duration(node) + NODE_OVERHEAD;
            let mut to_beat = whole_peak;
            for trial in &trials {
                let (peak, duration) = (trial.peak(self, first), trial.duration());
                if peak < to_beat && duration <= whole_duration * MOST_SLOWDOWN {
                    let extra_duration = duration.saturating_sub(whole_duration);
                    choices.push(Choice { first, height: Some(trial.height), peak, extra_duration });
                    to_beat = peak;
                }
            }
        }
        Some(choices)
    }
}

fn shared_by(step: &Step<'_>, input: &TensorType, output: &TensorType) -> u64 {
    step.op.map_or(0, |op| shared_bytes(&op, input, output))
}

/// One height of strip, judged by a few of the strips: those at the two ends, and one between.
struct Trial {
    height: u32,
    probes: Vec<Probe>,
}

impl Trial {
    fn new(last: usize, all: Band, height: u32) -> Self {
        let count = all.len().div_ceil(height);
        let mut numbers = vec![0, (count - 1) / 2, count - 2, count - 1];
        numbers.dedup();
        let others = u64::from(count) - numbers.len() as u64;
        let probes = numbers.into_iter().map(|number| Probe {
            last,
            stands_for: if number == (count - 1) / 2 { 1 + others } else { 1 },
            wanted: Wanted(vec![(last, all.strip(number, height))]),
            ..Probe::default()
        });
        Self { height, probes: probes.collect() }
    }

    fn peak(&self, survey: &Survey<'_>, first: usize) -> u64 {
        self.probes.iter().map(|probe| probe.peak(survey, first)).max().unwrap_or(0)
    }

    fn duration(&self) -> u64 {
        self.probes.iter().map(|probe| probe.duration * probe.stands_for).sum()
    }
}

/// One strip of a run that grows towards the front.
#[derive(Default)]
struct Probe {
    last: usize,
    stands_for: u64,
    wanted: Wanted,
    /// From the last node back.
    stages: Vec<Stage>,
    /// What earlier strips have made of the result.
    finished_bytes: u64,
    duration: u64,
}

/// One node of a strip.
struct Stage {
    ty: TensorType,
    /// Its scratch, and the strip's other tensors that are alive while it runs.
    other_bytes: u64,
    /// What of its output does not lie on a dying input.
    own_bytes: u64,
}

impl Probe {
    fn extend(&mut self, survey: &Survey<'_>, first: usize) -> Option<()> {
        let (band, node) = (self.wanted.work_back(survey.program, first)?, &survey.program.nodes[first]);
        let ty = band.of(node.ty);
        if first == self.last {
            self.finished_bytes = bytes_before(band, &node.ty);
        } else {
            let dies_at = survey.live_until[first];
            let stages = &mut self.stages[self.last - dies_at..];
            stages.iter_mut().for_each(|stage| stage.other_bytes += ty.bytes());
            let shared = shared_by(&survey.steps[dies_at], &ty, &stages[0].ty);
            stages[0].own_bytes = stages[0].own_bytes.saturating_sub(shared);
        }
        self.stages.push(Stage { ty, other_bytes: survey.steps[first].scratch.least.into(), own_bytes: ty.bytes() });
        self.duration += band.share(&node.ty, duration(node)) + NODE_OVERHEAD;
        Some(())
    }

    fn peak(&self, survey: &Survey<'_>, first: usize) -> u64 {
        let mut around = survey.inherited[first] + self.finished_bytes;
        for &(source, band) in &self.wanted.0 {
            let ty = survey.steps[source].ty;
            if !band.is_contiguous(&ty) {
                around += band.of(ty).bytes();
            } else if survey.live_until[source] <= self.last {
                around -= bytes_before(band, &ty);
            }
        }
        around + self.stages.iter().map(|stage| stage.other_bytes + stage.own_bytes).max().unwrap_or(0)
    }
}

fn bytes_before(band: Band, ty: &TensorType) -> u64 {
    Band { start: 0, end: band.start, ..band }.share(ty, ty.bytes())
}
