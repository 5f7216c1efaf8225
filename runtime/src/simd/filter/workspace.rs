//! Each thread's memory for staging: its home, a share of the node's scratch, or a little stack if that is more.

use core::mem::MaybeUninit;

use crate::simd::isa::BLOCK_STEP;
use crate::simd::node::{Address, Node};
use crate::simd::tasks::Homes;

/// A node that needs no more than this asks for no scratch.
pub(super) const ON_STACK: usize = 16 << 10;

#[repr(align(64))]
struct Aligned {
    _bytes: [u8; ON_STACK],
}

#[derive(Clone, Copy)]
pub(super) struct Workspaces {
    start: Address,
    workers: usize,
    /// The scratch of each.
    share: usize,
    homes: Option<Homes>,
}

impl Workspaces {
    /// All the scratch, for one worker.
    pub(super) fn new(node: &Node<'_>) -> Self {
        Self::within(node, node.scratch, node.scratch_len)
    }

    /// The same, in the place of a dense output that nothing will read.
    pub(super) fn in_output(node: &Node<'_>) -> Self {
        Self::within(node, node.output.start, node.output.rows * node.output.row_bytes())
    }

    fn within(node: &Node<'_>, start: Address, len: usize) -> Self {
        let skipped = start.0.addr().wrapping_neg() % BLOCK_STEP;
        Self {
            start: Address(start.at(skipped)),
            workers: 1,
            share: len.saturating_sub(skipped),
            homes: node.crew.homes,
        }
    }

    /// The scratch of all workers together.
    pub(super) fn len(&self) -> usize {
        self.workers * self.share
    }

    pub(super) fn shared(self, workers: usize) -> Self {
        Self { workers, share: self.len() / workers / BLOCK_STEP * BLOCK_STEP, ..self }
    }

    /// Sets whole cache lines aside for all workers, and gives them and the rest.
    pub(super) fn reserve(self, len: usize) -> Option<(Address, Self)> {
        Some((
            self.start,
            Self { start: Address(self.start.at(len)), workers: 1, share: self.len().checked_sub(len)?, ..self },
        ))
    }

    /// The most that each worker can have.
    pub(super) fn room(&self) -> usize {
        self.share.max(if self.homes.is_some() && self.workers > 1 { Homes::LEN } else { ON_STACK })
    }

    /// Lends `work` the workspace of `worker`, aligned to a cache line, with at least `len` bytes if there is room.
    ///
    /// # Safety
    /// The node must still be running, and `worker` must be below their number and used by no other thread.
    pub(super) unsafe fn lend(&self, worker: usize, len: usize, work: &mut dyn FnMut(&mut [u8])) {
        let home = self.homes.filter(|_| len <= Homes::LEN).and_then(Homes::mine);
        let (mut stack, is_on_stack) = (MaybeUninit::<Aligned>::uninit(), home.is_none() && len > self.share);
        let (start, len) = match home {
            _ if len == 0 => return work(&mut []),
            Some(home) => (home, len),
            None if is_on_stack => (stack.as_mut_ptr().cast::<u8>(), len.min(ON_STACK)),
            None => (self.start.at(worker * self.share), len),
        };
        // SAFETY: a share lies in the scratch range, which the validator keeps apart from every operand. The stack's
        // bytes are set before they are lent.
        unsafe {
            if is_on_stack {
                start.write_bytes(0, len);
            }
            work(core::slice::from_raw_parts_mut(start, len));
        }
    }
}
