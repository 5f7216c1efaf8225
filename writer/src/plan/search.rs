//! Looks for a placement under a given ceiling, by a beam search through time.
//!
//! A chain of outputs that trail their inputs drifts down the arena, and must start high enough or jump back up
//! where there is room. No greedy rule sees that coming, so several partial placements are carried along.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::Scratch;
use super::puzzle::{Demand, Puzzle, aligned_down, aligned_up, free_offsets};

const WIDEST_BEAM: usize = 24;

/// In a graph of more nodes than this the beam narrows in proportion, though not below [`NARROW_BEAM`].
const LONG_GRAPH: usize = 1024;
const NARROW_BEAM: usize = 4;

/// The beam narrows so that its width times the mean number of live pieces stays below this. In a graph so
/// crowded that no beam is left, the greedy packing stands.
const BEAM_AREA: usize = 384;

/// How many free ranges are tried for a block, at each end of the arena.
const RANGES_PER_END: usize = 2;

/// An outline gives offsets only to one part in this many of the arena.
const OUTLINE_STEPS: i64 = 16;

/// A placement of the blocks so far.
#[derive(Clone)]
struct Partial {
    /// Of the blocks that are still needed.
    offsets: Vec<i64>,
    starved_work: u64,
    /// Its latest choice, in the history.
    choice: usize,
    /// The offset that it has given to this step's new block.
    newest: Option<i64>,
}

struct Search<'p> {
    puzzle: &'p Puzzle,
    ceiling: i64,
    /// The blocks that are still needed, in rising order.
    active: Vec<usize>,
    beam: Vec<Partial>,
}

/// Each block's offset. Of the placements that it finds, this one starves the least work of its ideal scratch.
pub(super) fn search(puzzle: &Puzzle, demand: Demand, ceiling: i64) -> Option<Vec<i64>> {
    let lives = puzzle.pieces.iter().enumerate().map(|(born, piece)| piece.live_until + 1 - born);
    let widest = (WIDEST_BEAM * LONG_GRAPH / puzzle.pieces.len().max(1)).clamp(NARROW_BEAM, WIDEST_BEAM);
    let width = (BEAM_AREA * puzzle.pieces.len() / lives.sum::<usize>().max(1)).min(widest);
    if width < 2 {
        return None;
    }
    let empty = Partial { offsets: Vec::new(), starved_work: 0, choice: 0, newest: None };
    let mut search = Search { puzzle, ceiling, active: Vec::new(), beam: vec![empty] };
    // Each choice is an offset, and the choice before it.
    let mut history: Vec<(i64, usize)> = vec![(0, 0)];
    for (step, piece) in puzzle.pieces.iter().enumerate() {
        if puzzle.blocks[piece.block].pieces[0] == step {
            search.add(piece.block, piece.scratch);
        }
        if piece.scratch.ideal > 0 {
            search.find_scratch(step, demand(piece.scratch).into());
        }
        search.retire(step);
        search.narrow(step, width);
        search.beam.first()?;
        for partial in &mut search.beam {
            if let Some(offset) = partial.newest.take() {
                history.push((offset, partial.choice));
                partial.choice = history.len() - 1;
            }
        }
    }
    let best = search.beam.iter().min_by_key(|partial| partial.starved_work)?;
    let choices = std::iter::successors(Some(history[best.choice]), |&(_, earlier)| Some(history[earlier]));
    let mut offsets: Vec<i64> = choices.take(puzzle.blocks.len()).map(|(offset, _)| offset).collect();
    offsets.reverse();
    Some(offsets)
}

impl Search<'_> {
    /// Tries `block` at the ends of the ranges that are free for it, and just clear of its first node's scratch.
    fn add(&mut self, block: usize, scratch: Scratch) {
        let (conflicts, highest) = (self.puzzle.conflicts(block), self.ceiling - self.puzzle.blocks[block].len);
        let clear_of = |len: u32| [aligned_up(len.into()), aligned_down(highest) - aligned_up(len.into())];
        let clear = [scratch.least, scratch.ideal].map(clear_of);
        for partial in std::mem::take(&mut self.beam) {
            let mut free: Vec<_> = free_offsets(&conflicts, |other| self.offset(&partial, other), highest).collect();
            if free.len() > 2 * RANGES_PER_END {
                free.drain(RANGES_PER_END..free.len() - RANGES_PER_END);
            }
            let mut tried: Vec<i64> = free.iter().flat_map(|range| [*range.start(), *range.end()]).collect();
            tried.extend(clear.as_flattened().iter().filter(|offset| free.iter().any(|range| range.contains(offset))));
            tried.sort_unstable();
            tried.dedup();
            for offset in tried {
                let offsets = [&partial.offsets[..], &[offset]].concat();
                self.beam.push(Partial { offsets, newest: Some(offset), ..partial });
            }
        }
        self.active.push(block);
    }

    fn find_scratch(&mut self, step: usize, needed: i64) {
        let (live, mut beam): (Vec<usize>, _) = (self.puzzle.live_at(step).collect(), std::mem::take(&mut self.beam));
        beam.retain_mut(|partial| {
            let room = self.widest_gap(partial, &live);
            partial.starved_work = partial.starved_work.saturating_add(self.puzzle.pieces[step].starved_work(room));
            room >= needed
        });
        self.beam = beam;
    }

    /// Forgets the blocks that die at `step`. Of placements that differ in no others, only the best is kept.
    fn retire(&mut self, step: usize) {
        let lives_on = |block: &usize| self.puzzle.blocks[*block].live_until > step;
        for partial in &mut self.beam {
            let mut blocks = self.active.iter();
            partial.offsets.retain(|_| blocks.next().is_some_and(lives_on));
        }
        self.active.retain(lives_on);
        self.beam.sort_by(|a, b| (&a.offsets, a.starved_work).cmp(&(&b.offsets, b.starved_work)));
        self.beam.dedup_by(|a, b| a.offsets == b.offsets);
    }

    /// Keeps the placements that leave the widest gap, and those that have starved the least work.
    fn narrow(&mut self, step: usize, width: usize) {
        if self.beam.len() <= width {
            return;
        }
        let lives_on = |&piece: &usize| self.puzzle.pieces[piece].live_until > step;
        let live: Vec<usize> = self.puzzle.live_at(step).filter(lives_on).collect();
        let mut beam = std::mem::take(&mut self.beam);
        beam.sort_by_cached_key(|partial| Reverse(self.widest_gap(partial, &live)));
        // Placements that differ by a few bytes would crowd out all others, so one of each outline comes first.
        let (mut outlines, grain) = (BTreeSet::new(), self.ceiling / OUTLINE_STEPS + 1);
        let outline = |partial: &Partial| partial.offsets.iter().map(|offset| offset / grain).collect::<Vec<_>>();
        let mut ranked: Vec<_> =
            beam.into_iter().map(|partial| (!outlines.insert(outline(&partial)), partial)).collect();
        ranked.sort_by_key(|&(is_repeat, _)| is_repeat);
        ranked[width * 3 / 4..].sort_by_key(|(_, partial)| partial.starved_work);
        self.beam = ranked.into_iter().take(width).map(|(_, partial)| partial).collect();
    }

    fn widest_gap(&self, partial: &Partial, live: &[usize]) -> i64 {
        let offset_of = |block| self.offset(partial, block).unwrap_or_default();
        let gaps = self.puzzle.gaps(live.iter().copied(), offset_of, self.ceiling);
        gaps.map(|gap| gap.end - gap.start).max().unwrap_or(0)
    }

    fn offset(&self, partial: &Partial, block: usize) -> Option<i64> {
        self.active.binary_search(&block).ok().map(|slot| partial.offsets[slot])
    }
}
