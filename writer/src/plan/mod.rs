//! Orders a graph's nodes, and gives each activation its place in the arena.
//!
//! [`GraphBuilder`](crate::GraphBuilder) plans by itself. This module is for a program that wants to compare forms
//! of a graph before it builds one.
//!
//! First `share` joins tensors that can lie on one another (views, and elementwise results written in place) into
//! blocks. Then `puzzle` says which offsets two blocks may not have, and `place` finds offsets for all.

mod order;
mod place;
mod puzzle;
mod search;
mod share;

use cbm_format::limits::{MAX_ARENA_BYTES, MAX_MEAN_LIFETIME};
use cbm_format::op::Op;
use cbm_format::plan::Overlap;
use cbm_format::wire::PlanEntry;
use cbm_format::{ErrorKind, TensorType};

pub use order::order;
use puzzle::Puzzle;

/// A node with no more work than this is over before threads could help.
const SMALL_WORK: u64 = 1 << 22;

/// Where a graph's activations lie.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// The size of the arena.
    pub arena_len: u32,
    /// One entry for each input, then one for each node. Here `live_until` counts positions in this list.
    pub entries: Vec<PlanEntry>,
}

/// What the planner gives up when it cannot have both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Goal {
    /// Never copy what can be a view, and give every node its ideal scratch. No output trails its input, so threads
    /// can share any node.
    #[default]
    Speed,
    /// Like `Speed`, but a node that is too small for threads may trail its input.
    Balance,
    /// Let any node trail its input, and copy slices and concatenations if that makes the arena smaller. Scratch
    /// takes the room under the peak, and may raise that by a twentieth.
    Memory,
    /// Like `Memory`, but only the least scratch may take the arena past this size.
    Within(u32),
}

/// The bytes of scratch that a node asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Scratch {
    /// It gets at least this.
    pub least: u32,
    /// It has no use for more than this.
    pub ideal: u32,
}

impl From<u32> for Scratch {
    fn from(exactly: u32) -> Self {
        Self { least: exactly, ideal: exactly }
    }
}

/// An activation, and the node that writes it. Its position in a list of steps is its time.
#[derive(Clone, Debug)]
pub struct Step<'g> {
    /// The activation's type.
    pub ty: TensorType,
    /// `None` for the graph's inputs, which come first.
    pub op: Option<Op<'g>>,
    /// The position of each input; `None` for a constant.
    pub inputs: Vec<Option<usize>>,
    /// What the node asks for.
    pub scratch: Scratch,
    /// About how many multiply-accumulates the node takes. Where scratch is short, the busiest nodes get it.
    pub work: u64,
}

impl Step<'_> {
    /// A graph input.
    pub fn input(ty: TensorType) -> Self {
        Self { ty, op: None, inputs: Vec::new(), scratch: Scratch::default(), work: 0 }
    }
}

/// The most bytes that a node's output can share with an input that nothing reads afterwards.
pub fn shared_bytes(op: &Op<'_>, input: &TensorType, output: &TensorType) -> u64 {
    let shared = match (op, op.overlap(true, input, output)) {
        (Op::Reshape(_) | Op::Slice(_) | Op::Concat(_), _) | (_, Overlap::InPlace) => output.bytes(),
        (_, Overlap::Trailing(lead)) => output.bytes().saturating_sub(lead.into()),
        (_, Overlap::Never) => 0,
    };
    shared.min(input.bytes())
}

/// One way to go about a plan.
#[derive(Clone, Copy)]
struct Attempt {
    /// Whether slices and concatenations are views where they can be.
    view_parts: bool,
    /// An output may trail its input if the node's work is less than this.
    trails_below: u64,
}

/// Plans `steps` in the order given. `outputs` are positions among them.
///
/// # Panics
/// It may, if a step reads a later one or breaks its operator's rules.
pub fn plan(steps: &[Step<'_>], outputs: &[usize], goal: Goal) -> Result<Plan, ErrorKind> {
    plan_up_to(steps, outputs, goal, MAX_ARENA_BYTES)
}

/// Like [`plan`], but an arena of more than `most` bytes is an error, which it most often finds without a search.
pub fn plan_up_to(steps: &[Step<'_>], outputs: &[usize], goal: Goal, most: u32) -> Result<Plan, ErrorKind> {
    let live_until = lifetimes(steps, outputs);
    let total_lifetime: u64 = live_until.iter().enumerate().map(|(born, last)| (last - born) as u64).sum();
    if total_lifetime > steps.len() as u64 * u64::from(MAX_MEAN_LIFETIME) {
        return Err(ErrorKind::PlanTooDense);
    }
    let with_views = |trails_below| Attempt { view_parts: true, trails_below };
    let attempts = match goal {
        Goal::Speed => &[with_views(0)][..],
        Goal::Balance => &[with_views(0), with_views(SMALL_WORK)],
        Goal::Memory | Goal::Within(_) => {
            &[with_views(u64::MAX), with_views(0), Attempt { view_parts: false, trails_below: u64::MAX }]
        }
    };
    let has_parts = steps.iter().any(|step| matches!(step.op, Some(Op::Slice(_) | Op::Concat(_))));
    let mut best: Option<Plan> = None;
    for attempt in attempts.iter().filter(|attempt| attempt.view_parts || has_parts) {
        let most = best.as_ref().map_or(most.min(MAX_ARENA_BYTES), |best| best.arena_len.saturating_sub(1));
        best = attempt.plan(steps, &live_until, goal, most).or(best);
    }
    best.ok_or(ErrorKind::TensorTooLarge)
}

/// The last step that needs each activation; for an output, one past the end.
pub fn lifetimes(steps: &[Step<'_>], outputs: &[usize]) -> Vec<usize> {
    let last_input = steps.iter().rposition(|step| step.op.is_none()).unwrap_or(0);
    let mut live_until: Vec<usize> = (0..steps.len()).map(|position| position.max(last_input)).collect();
    for (position, step) in steps.iter().enumerate() {
        step.inputs.iter().flatten().for_each(|&input| live_until[input] = position);
    }
    outputs.iter().for_each(|&output| live_until[output] = steps.len());
    live_until
}

impl Attempt {
    /// A plan, unless its arena would have more than `most` bytes.
    fn plan(self, steps: &[Step<'_>], live_until: &[usize], goal: Goal, most: u32) -> Option<Plan> {
        let homes = share::homes(steps, live_until, self.view_parts)?;
        let puzzle = Puzzle::new(steps, live_until, &homes, self.trails_below);
        if puzzle.peak_load(|scratch| scratch.least) > most.into() {
            return None;
        }
        let placement = place::place(&puzzle, goal);
        let arena_len = u32::try_from(placement.ceiling).ok().filter(|&len| len <= most)?;
        let entries = homes.iter().zip(&puzzle.pieces).enumerate().map(|(position, (home, piece))| {
            let scratch = placement.scratch(&puzzle, position);
            PlanEntry {
                offset: (placement.offsets[piece.block] as u32 + home.region.offset).into(),
                len: home.region.len.into(),
                pitch: home.region.pitch.into(),
                live_until: (live_until[position] as u32).into(),
                scratch_offset: (scratch.start as u32).into(),
                scratch_len: ((scratch.end - scratch.start) as u32).into(),
                is_view: home.is_view.into(),
            }
        });
        Some(Plan { arena_len, entries: entries.collect() })
    }
}
