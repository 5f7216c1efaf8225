//! Packs blocks with known lifetimes into one range of addresses.

use std::cmp::Reverse;

use cbm_format::limits::ARENA_ALIGNMENT;

/// Bytes that are needed from step `first` to step `last`.
pub(super) struct Block {
    pub(super) len: u64,
    pub(super) first: usize,
    pub(super) last: usize,
}

impl Block {
    fn padded_len(&self) -> u64 {
        self.len.next_multiple_of(ARENA_ALIGNMENT.into())
    }
}

/// Each block's offset, and the size of the arena. The problem is NP-hard, so this keeps the best of a few orders.
pub(super) fn place(blocks: &[Block], steps: usize) -> (Vec<u64>, u64) {
    let mut load = vec![0; steps];
    blocks.iter().for_each(|block| load[block.first..=block.last].iter_mut().for_each(|l| *l += block.padded_len()));
    let peak = load.iter().copied().max().unwrap_or(0);

    let sorted_by = |key: &dyn Fn(&Block) -> (u64, u64)| {
        let mut order: Vec<usize> = (0..blocks.len()).collect();
        order.sort_by_cached_key(|&block| Reverse(key(&blocks[block])));
        order
    };
    let busiest_step = |block: &Block| load[block.first..=block.last].iter().copied().max().unwrap_or(0);
    let largest_first = sorted_by(&|block| (block.len, 0));
    let busiest_first = sorted_by(&|block| (busiest_step(block), block.len));
    let earliest_first = sorted_by(&|block| (u64::MAX - block.first as u64, block.len));

    [(&largest_first, 0), (&busiest_first, 0), (&earliest_first, peak), (&busiest_first, peak)]
        .into_iter()
        .map(|(order, ceiling)| pack(blocks, steps, order, ceiling))
        .min_by_key(|&(_, arena_len)| arena_len)
        .unwrap_or_default()
}

/// Places each block as near as it will go to the floor or, if that is nearer, to `ceiling`.
/// Taking turns at the two ends is the best that can be done for a chain of layers.
fn pack(blocks: &[Block], steps: usize, order: &[usize], ceiling: u64) -> (Vec<u64>, u64) {
    let mut offsets = vec![0; blocks.len()];
    // Two lists per step find a block's neighbours in time without a scan of all blocks.
    let (mut live_at, mut born_at) = (vec![Vec::new(); steps], vec![Vec::new(); steps]);
    for &index in order {
        let (block, len) = (&blocks[index], blocks[index].padded_len());
        let neighbours = live_at[block.first].iter().chain(born_at[block.first + 1..=block.last].iter().flatten());
        let mut taken: Vec<(u64, u64)> = neighbours.copied().collect();
        taken.sort_unstable();

        let (mut gaps, mut free_from) = (Vec::new(), 0);
        for (start, end) in taken.into_iter().chain([(u64::MAX, 0)]) {
            if start.saturating_sub(free_from) >= len {
                gaps.push((free_from, start));
            }
            free_from = free_from.max(end);
        }
        let lowest = gaps[0].0;
        let highest = gaps.iter().rev().find(|&&(start, _)| start + len <= ceiling).map(|&(_, end)| end.min(ceiling));
        offsets[index] = highest.filter(|end| ceiling - end < lowest).map_or(lowest, |end| end - len);

        let range = (offsets[index], offsets[index] + len);
        born_at[block.first].push(range);
        live_at[block.first..=block.last].iter_mut().for_each(|live| live.push(range));
    }
    let arena_len = blocks.iter().zip(&offsets).map(|(block, offset)| offset + block.len).max().unwrap_or(0);
    (offsets, arena_len)
}
