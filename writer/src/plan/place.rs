//! Finds a small arena. The problem is NP-hard: a greedy packing gives a size to beat, and a search then lowers it.

use std::cmp::Reverse;
use std::ops::Range;

use super::Goal;
use super::puzzle::{ALIGNMENT, Demand, Puzzle, aligned_down, aligned_up, free_offsets};
use super::search::search;

/// The arena may grow by one part in this many to give nodes their ideal scratch.
const SLACK_DIVISOR: i64 = 20;

/// The search stops when it could save no more than one part in this many.
const PRECISION: i64 = 512;

pub(super) struct Placement {
    /// Where each block starts.
    pub(super) offsets: Vec<i64>,
    /// The size of the arena.
    pub(super) ceiling: i64,
}

pub(super) fn place(puzzle: &Puzzle, goal: Goal) -> Placement {
    let (least, ideal): (Demand, Demand) = (|scratch| scratch.least, |scratch| scratch.ideal);
    let limit = match goal {
        Goal::Speed | Goal::Balance => return smallest(puzzle, ideal),
        Goal::Memory => i64::MAX,
        Goal::Within(limit) => limit.into(),
    };
    let frugal = smallest(puzzle, least);
    if frugal.starved_work(puzzle) == 0 {
        return frugal;
    }
    let allowed = (frugal.ceiling + frugal.ceiling / SLACK_DIVISOR).min(limit).max(frugal.ceiling);
    let generous = (puzzle.peak_load(ideal) <= allowed).then(|| smallest(puzzle, ideal));
    if let Some(generous) = generous.filter(|generous| generous.ceiling <= allowed) {
        return generous;
    }
    let roomy = search(puzzle, least, allowed).map(|offsets| Placement { offsets, ceiling: allowed });
    roomy.filter(|roomy| roomy.starved_work(puzzle) < frugal.starved_work(puzzle)).unwrap_or(frugal)
}

fn smallest(puzzle: &Puzzle, demand: Demand) -> Placement {
    let busiest_step = |block: usize| {
        let lives = puzzle.blocks[block].pieces.iter().map(|&piece| (piece, puzzle.pieces[piece].live_until));
        lives.flat_map(|(first, last)| puzzle.loads[first..].iter().take(last - first + 1)).copied().max()
    };
    let largest_first = Placement::new(puzzle, pack(puzzle, |_| None), demand);
    let busiest_first = Placement::new(puzzle, pack(puzzle, busiest_step), demand);
    let mut best = if busiest_first.ceiling < largest_first.ceiling { busiest_first } else { largest_first };

    let mut untried = aligned_up(puzzle.peak_load(demand));
    let mut ceiling = untried;
    while ceiling + best.ceiling / PRECISION < best.ceiling {
        match search(puzzle, demand, ceiling) {
            Some(offsets) => best = Placement::new(puzzle, offsets, demand),
            None => untried = ceiling + ALIGNMENT,
        }
        ceiling = untried + aligned_down((best.ceiling - untried).max(0) / 2);
    }
    best
}

/// Puts each block as low as it will go: the most urgent first, and of those the largest.
fn pack(puzzle: &Puzzle, urgency: impl Fn(usize) -> Option<i64>) -> Vec<i64> {
    let mut order: Vec<usize> = (0..puzzle.blocks.len()).collect();
    order.sort_by_cached_key(|&block| Reverse((urgency(block), puzzle.blocks[block].len)));
    let mut offsets = vec![None; order.len()];
    for block in order {
        let lowest = free_offsets(&puzzle.conflicts(block), |other| offsets[other], i64::MAX).next();
        offsets[block] = lowest.map(|free| *free.start());
    }
    offsets.into_iter().flatten().collect()
}

impl Placement {
    /// With the lowest ceiling that leaves each node the scratch that `demand` picks.
    fn new(puzzle: &Puzzle, offsets: Vec<i64>, demand: Demand) -> Self {
        let block_ends = puzzle.blocks.iter().zip(&offsets).map(|(block, offset)| offset + block.len);
        let scratch_ends = puzzle.pieces.iter().enumerate().filter_map(|(step, piece)| {
            let len = Some(i64::from(demand(piece.scratch))).filter(|&len| len > 0)?;
            let mut gaps = puzzle.gaps(puzzle.live_at(step), |block| offsets[block], i64::MAX);
            gaps.find(|gap| gap.end - gap.start >= len).map(|gap| gap.start + len)
        });
        let ceiling = block_ends.chain(scratch_ends).max().unwrap_or(0);
        Self { offsets, ceiling }
    }

    /// As much of the widest gap at `step` as its node has a use for.
    pub(super) fn scratch(&self, puzzle: &Puzzle, step: usize) -> Range<i64> {
        let ideal = i64::from(puzzle.pieces[step].scratch.ideal);
        if ideal == 0 {
            return 0..0;
        }
        let gaps = puzzle.gaps(puzzle.live_at(step), |block| self.offsets[block], self.ceiling);
        let widest = gaps.filter(|gap| !gap.is_empty()).max_by_key(|gap| gap.end - gap.start);
        widest.map_or(0..0, |gap| gap.start..gap.end.min(gap.start + ideal))
    }

    /// The work of the nodes that get less than their ideal scratch.
    fn starved_work(&self, puzzle: &Puzzle) -> u64 {
        let starved = puzzle.pieces.iter().enumerate().map(|(step, piece)| {
            let scratch = self.scratch(puzzle, step);
            piece.starved_work(scratch.end - scratch.start)
        });
        starved.fold(0, u64::saturating_add)
    }
}
