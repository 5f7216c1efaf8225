//! States the placing of blocks as geometry. Each activation is a rectangle in time and address, fixed within its
//! block, so the rows of a block that are not yet written, or no longer needed, are free for others.

use std::ops::{Range, RangeInclusive};

use cbm_format::limits::ARENA_ALIGNMENT;
use cbm_format::plan::{Overlap, Placed};

use super::share::Home;
use super::{Scratch, Step};

pub(super) const ALIGNMENT: i64 = ARENA_ALIGNMENT as i64;

/// Picks the size of scratch that a placement must leave room for.
pub(super) type Demand = fn(Scratch) -> u32;

/// An activation. Its position is the step that writes it.
pub(super) struct Piece {
    pub(super) block: usize,
    /// Counted from the start of the block.
    bytes: Range<i64>,
    pub(super) live_until: usize,
    is_view: bool,
    /// The input that it may trail, and by how much at least.
    trails: Option<(usize, i64)>,
    /// The latest earlier piece that outlives it.
    outlived_by: Option<usize>,
    pub(super) scratch: Scratch,
    work: u64,
}

/// Pieces that move as one.
pub(super) struct Block {
    pub(super) len: i64,
    pub(super) pieces: Vec<usize>,
    pub(super) live_until: usize,
}

/// A block may not start more than `after` and less than `before` bytes past the start of `other`.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Conflict {
    pub(super) other: usize,
    after: i64,
    before: i64,
}

pub(super) struct Puzzle {
    pub(super) pieces: Vec<Piece>,
    /// In order of their first pieces.
    pub(super) blocks: Vec<Block>,
    /// For each step, the bytes that activations take however they are placed.
    pub(super) loads: Vec<i64>,
}

impl Puzzle {
    pub(super) fn new(steps: &[Step<'_>], live_until: &[usize], homes: &[Home], trails_below: u64) -> Self {
        let mut puzzle = Self { pieces: Vec::new(), blocks: Vec::new(), loads: Vec::new() };
        let mut block_of_owner = vec![None; steps.len()];
        let placed = |position: usize| Placed { ty: steps[position].ty, region: homes[position].region };
        for (position, (step, home)) in steps.iter().zip(homes).enumerate() {
            let block = *block_of_owner[home.owner].get_or_insert_with(|| {
                puzzle.blocks.push(Block { len: steps[home.owner].ty.bytes() as i64, pieces: vec![], live_until: 0 });
                puzzle.blocks.len() - 1
            });
            puzzle.blocks[block].pieces.push(position);
            puzzle.blocks[block].live_until = puzzle.blocks[block].live_until.max(live_until[position]);

            let dying = step.inputs.first().copied().flatten().filter(|&input| {
                let are_apart = homes[input].owner != home.owner;
                live_until[input] == position && are_apart && placed(input).is_dense() && placed(position).is_dense()
            });
            let trails = dying.filter(|_| step.work < trails_below).and_then(|input| {
                let Overlap::Trailing(lead) = step.op?.overlap(true, &steps[input].ty, &step.ty) else { return None };
                Some((input, lead.into()))
            });
            let outlived_by = puzzle.latest_live(position, live_until[position] + 1);
            puzzle.pieces.push(Piece {
                block,
                bytes: home.region.offset.into()..home.region.end().into(),
                live_until: live_until[position],
                is_view: home.is_view,
                trails,
                outlived_by,
                scratch: step.scratch,
                work: step.work,
            });
            puzzle.loads.push(puzzle.load(position));
        }
        puzzle
    }

    /// No arena can be smaller.
    pub(super) fn peak_load(&self, demand: Demand) -> i64 {
        let loads = self.loads.iter().zip(&self.pieces).map(|(load, piece)| load + i64::from(demand(piece.scratch)));
        loads.max().unwrap_or(0)
    }

    /// The pieces that hold data while `step` runs, its own first.
    pub(super) fn live_at(&self, step: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(step), move |&later| self.latest_live(later, step))
    }

    /// The latest piece before `end` that lives until `step`.
    fn latest_live(&self, end: usize, step: usize) -> Option<usize> {
        let mut outliving = std::iter::successors(end.checked_sub(1), |&piece| self.pieces[piece].outlived_by);
        outliving.find(|&piece| self.pieces[piece].live_until >= step)
    }

    fn load(&self, step: usize) -> i64 {
        let mut live: Vec<&Piece> = self.live_at(step).map(|piece| &self.pieces[piece]).collect();
        live.sort_unstable_by_key(|piece| (piece.block, piece.bytes.start));
        let mut load = 0;
        for block in live.chunk_by(|a, b| a.block == b.block) {
            let mut counted = 0;
            for Piece { bytes, .. } in block {
                load += (bytes.end - bytes.start.max(counted)).max(0);
                counted = counted.max(bytes.end);
            }
        }
        let output = &self.pieces[step];
        load - output.trails.map_or(0, |(input, lead)| (output.len() - lead).min(self.pieces[input].len()))
    }

    /// Every way in which `block` could write over another's live data, or have its own written over.
    pub(super) fn conflicts(&self, block: usize) -> Vec<Conflict> {
        let (mut conflicts, mut distinct) = (Vec::new(), 0);
        for &own in &self.blocks[block].pieces {
            // A long run of nodes in place meets the same neighbours again and again.
            if conflicts.len() > 2 * distinct {
                conflicts.sort();
                conflicts.dedup();
                distinct = conflicts.len();
            }
            conflicts.extend(self.live_at(own).filter_map(|live| self.conflict(own, live)));
            for writer in own + 1..self.pieces.len().min(self.pieces[own].live_until + 1) {
                conflicts.extend(self.conflict(writer, own).map(|Conflict { after, before, .. }| Conflict {
                    other: self.pieces[writer].block,
                    after: -before,
                    before: -after,
                }));
            }
        }
        conflicts
    }

    /// Where the block of `writer` would harm `live`.
    fn conflict(&self, writer: usize, live: usize) -> Option<Conflict> {
        let (output, Piece { block, bytes, .. }) = (&self.pieces[writer], &self.pieces[live]);
        let lead = output.trails.filter(|&(input, _)| input == live).map_or(output.len(), |(_, lead)| lead);
        let (after, before) = (bytes.start - output.bytes.start - lead, bytes.end - output.bytes.start);
        (!output.is_view && output.block != *block).then_some(Conflict { other: *block, after, before })
    }

    /// The aligned ranges below `ceiling` that none of `pieces` touches, when blocks start at `offset_of`.
    pub(super) fn gaps(
        &self,
        pieces: impl IntoIterator<Item = usize>,
        offset_of: impl Fn(usize) -> i64,
        ceiling: i64,
    ) -> impl Iterator<Item = Range<i64>> {
        let taken = pieces.into_iter().map(|piece| {
            let Piece { block, bytes, .. } = &self.pieces[piece];
            (offset_of(*block) + bytes.start, offset_of(*block) + bytes.end)
        });
        between(taken.collect(), ceiling).map(|(start, end)| start..end)
    }
}

impl Piece {
    /// The node's work, unless `room` holds its ideal scratch.
    pub(super) fn starved_work(&self, room: i64) -> u64 {
        if room < self.scratch.ideal.into() { self.work.max(1) } else { 0 }
    }

    fn len(&self) -> i64 {
        self.bytes.end - self.bytes.start
    }
}

/// The aligned offsets up to `highest` at which a block meets none of its `conflicts` with those already placed.
pub(super) fn free_offsets(
    conflicts: &[Conflict],
    offset_of: impl Fn(usize) -> Option<i64>,
    highest: i64,
) -> impl Iterator<Item = RangeInclusive<i64>> {
    let barred = conflicts.iter().filter_map(|c| offset_of(c.other).map(|other| (other + c.after, other + c.before)));
    between(barred.collect(), highest).map(|(first, last)| first..=aligned_down(last))
}

pub(super) fn aligned_up(offset: i64) -> i64 {
    aligned_down(offset + ALIGNMENT - 1)
}

pub(super) fn aligned_down(offset: i64) -> i64 {
    offset - offset.rem_euclid(ALIGNMENT)
}

/// What the open `intervals` leave of 0 to `limit`, from the lowest part up. Each part starts aligned.
fn between(mut intervals: Vec<(i64, i64)>, limit: i64) -> impl Iterator<Item = (i64, i64)> {
    intervals.sort_unstable();
    let mut next = 0;
    intervals.into_iter().chain([(i64::MAX, 0)]).filter_map(move |(start, end)| {
        let part = (next, start.min(limit));
        next = next.max(aligned_up(end));
        (part.0 <= part.1).then_some(part)
    })
}
