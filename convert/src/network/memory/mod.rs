//! Fits a graph into RAM: orders its nodes, plans its arena and, if that is too large, cuts layers into strips.

mod band;
mod choose;
mod cut;
mod program;
mod report;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use cbm_writer::{Goal, Plan, plan};

use super::ir::{Graph, Id};
use crate::{Error, Options};
use choose::Choices;
use cut::Cut;
pub(super) use program::{Node, Operand, Program, Role};

/// What is left of a chip's RAM for the firmware's stack and data, if the model can do without it.
const FIRMWARE_RAM: u64 = 4096;

/// Of the ways to cut that fit, the fastest of this many is taken. The first may leave too little scratch.
const FITS_COMPARED: usize = 3;

/// Once the layouts that were found have this many nodes in all, the best of them stands.
const MOST_NODES_COMPARED: usize = 1 << 13;

/// A program with its plan.
pub(super) struct Layout<'g> {
    pub(super) program: Program<'g>,
    pub(super) plan: Plan,
}

/// No value in `whole` is left in strips.
pub(super) fn lay_out<'g>(graph: &'g Graph, whole: &BTreeSet<Id>, options: &Options) -> Result<Layout<'g>, Error> {
    let (family, chip_ram) = (options.target.family, options.target.chip.map(|chip| chip.ram));
    let program = Program::new(graph, family)?;
    let limit = options.ram.into_iter().chain(chip_ram).min().unwrap_or(u64::MAX);
    let aim = if options.ram == Some(limit) { limit } else { limit.saturating_sub(FIRMWARE_RAM) };

    // Trailing slows the vector kernels even on one thread, so only a limit makes a host's plan trail.
    let roomy_goals = if family.is_microcontroller() { &[][..] } else { &[Goal::Speed, Goal::Balance] };
    for &goal in roomy_goals {
        let layout = Layout::in_best_order(&program, goal)?;
        if layout.arena_len() <= aim {
            return Ok(layout);
        }
    }
    let goal = Goal::Within(aim.try_into().unwrap_or(u32::MAX));
    let uncut = Layout::in_best_order(&program, goal)?;
    if uncut.arena_len() <= aim {
        return Ok(uncut);
    }
    let (layout, least_ram) = in_strips(uncut, whole, aim, goal);
    if layout.arena_len() <= limit {
        return Ok(layout);
    }
    let allowed = match options.ram {
        Some(ram) if ram == limit => format!("--ram allows {ram}"),
        _ => format!("it does not fit an {}, whose largest block has {limit}", options.target),
    };
    let layers = report::busiest_layers(&layout);
    refuse!("the model needs {least_ram} bytes of RAM at the least, and {allowed}; the peak is set by {layers}")
}

/// The fastest layout that fits `aim`, or else the smallest; and the least aim that would have found it.
///
/// Budgets come from a ladder that does not depend on the aim, so that the size in an error does convert.
fn in_strips<'g>(uncut: Layout<'g>, whole: &BTreeSet<Id>, aim: u64, goal: Goal) -> (Layout<'g>, u64) {
    let choices = Choices::new(&uncut.program, whole);
    let ladder = std::iter::successors(Some(choices.floor * 7 / 8), |&budget| Some(budget + budget / 32 + 1));
    let mut rungs: Vec<_> = ladder
        .take_while(|&budget| budget < choices.ceiling)
        .map(|budget| (budget, choices.cheapest(budget)))
        .collect();
    rungs.dedup_by(|(_, higher), (_, lower)| higher == lower);
    // An estimate may be high, so budgets somewhat over the aim are worth a try.
    let least_aim = |budget: u64| budget - budget / 8;
    // The planner is quick to refuse a size that is plainly too small, so it is told the most that is of use.
    let within = |cuts: &[Cut], most: u64| Layout::up_to(cut::cut(&uncut.program, cuts)?, goal, most as u32).ok();

    let near = rungs.iter().rev().filter(|&&(budget, _)| least_aim(budget) <= aim);
    let (mut fits, mut planned_nodes) = (Vec::new(), 0);
    for layout in near.filter_map(|(_, cuts)| within(cuts, aim)) {
        planned_nodes += layout.program.nodes.len();
        fits.push(layout);
        if fits.len() == FITS_COMPARED || planned_nodes > MOST_NODES_COMPARED {
            break;
        }
    }
    if let Some(fastest) = fits.into_iter().min_by_key(Layout::duration) {
        return (fastest, aim);
    }

    let (mut smallest, mut least_ram) = (None, uncut.arena_len());
    for (budget, cuts) in &rungs {
        if least_aim(*budget) >= least_ram || planned_nodes > MOST_NODES_COMPARED {
            break;
        }
        let Some(layout) = within(cuts, least_ram - 1) else { continue };
        planned_nodes += layout.program.nodes.len();
        least_ram = layout.arena_len().max(least_aim(*budget));
        smallest = Some(layout);
    }
    (smallest.unwrap_or(uncut), least_ram)
}

impl<'g> Layout<'g> {
    fn new(program: Program<'g>, goal: Goal) -> Result<Self, cbm_writer::Error> {
        Self::up_to(program, goal, u32::MAX)
    }

    fn up_to(program: Program<'g>, goal: Goal, most_bytes: u32) -> Result<Self, cbm_writer::Error> {
        let plan = plan::plan_up_to(&program.steps(), &program.outputs, goal, most_bytes)?;
        Ok(Self { program, plan })
    }

    /// The order is chosen by an estimate, so it must prove itself against the source's.
    fn in_best_order(program: &Program<'g>, goal: Goal) -> Result<Self, cbm_writer::Error> {
        let order = plan::order(&program.steps(), &program.outputs);
        let reordered = (!order.is_sorted()).then(|| Self::new(program.reordered(&order), goal).ok()).flatten();
        match (Self::new(program.clone(), goal), reordered) {
            (Ok(given), Some(reordered)) if given.arena_len() <= reordered.arena_len() => Ok(given),
            (given, reordered) => reordered.map_or(given, Ok),
        }
    }

    fn arena_len(&self) -> u64 {
        self.plan.arena_len.into()
    }

    /// A node that lacks its ideal scratch counts as taking half as long again.
    fn duration(&self) -> u64 {
        let steps = self.program.steps().into_iter().zip(&self.plan.entries);
        let starved = steps.filter(|(step, entry)| entry.scratch_len.get() < step.scratch.ideal);
        choose::total_duration(&self.program) + starved.map(|(step, _)| step.work / 2).sum::<u64>()
    }
}
