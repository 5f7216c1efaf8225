//! Shares a node's tasks among the threads of the pool that is running it.

use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering};

use super::board::help;
use super::node::Address;

/// More threads than this share their queues.
const MOST_QUEUES: usize = 16;

/// The threads that a node may use.
#[derive(Clone, Copy)]
pub(crate) struct Crew {
    pub(crate) threads: usize,
    /// The vector operations that repay the waking of one.
    pub(crate) least_work: usize,
    /// Their own memory, if there are several.
    pub(crate) homes: Option<Homes>,
}

/// Memory for each thread of a pool. Scratch lies elsewhere for each node, so its lines are often in another core's cache.
#[derive(Clone, Copy)]
pub(crate) struct Homes(Address);

impl Homes {
    /// The bytes of each.
    pub(crate) const LEN: usize = 384 << 10;

    /// # Safety
    /// The memory must be aligned to a cache line, have a home for each thread of the pool, and serve nothing else.
    /// Only that pool's threads may use this value, while the memory lasts.
    pub(crate) unsafe fn new(start: *mut u8) -> Self {
        Self(Address(start))
    }

    /// This thread's. A task forks no other, so no two tasks have one at a time.
    pub(super) fn mine(self) -> Option<*mut u8> {
        Some(self.0.at(rayon_core::current_thread_index()? * Self::LEN))
    }
}

/// On a cache line of its own.
#[repr(align(64))]
struct Cursor(AtomicUsize);

/// What one thread does, given its number and the tasks that fall to it.
type Work<'w> = dyn Fn(usize, Tasks<'_>) + Sync + 'w;
pub(super) type Tasks<'t> = &'t mut dyn Iterator<Item = usize>;

/// Runs each of `tasks` once. A worker must take all that it is offered. A single worker takes them in order, on this thread.
///
/// Each worker starts on its own stretch, which is likely to read what it wrote for the last node and still has in its
/// cache. Then it helps the others.
pub(super) fn share(workers: usize, tasks: usize, work: &Work<'_>) {
    let workers = workers.min(tasks);
    if workers <= 1 {
        return work(0, &mut (0..tasks));
    }
    let queues = workers.min(MOST_QUEUES);
    let cursors = [const { Cursor(AtomicUsize::new(0)) }; MOST_QUEUES];
    let take = |queue: usize| {
        let stretch = part(tasks, queues, queue);
        Some(stretch.start + cursors.get(queue)?.0.fetch_add(1, Ordering::Relaxed)).filter(|&task| task < stretch.end)
    };
    help(&|worker| {
        if worker < workers {
            let own_first = (worker..worker + queues).map(|queue| queue % queues);
            work(worker, &mut own_first.flat_map(|queue| core::iter::from_fn(move || take(queue))));
        }
    });
}

/// Splits `len` items into a few stretches for each worker.
pub(super) fn share_stretches(workers: usize, len: usize, work: &(dyn Fn(Range<usize>) + Sync)) {
    let tasks = if workers == 1 { 1 } else { len.min(4 * workers) };
    share(workers, tasks, &|_, mine| mine.for_each(|task| work(part(len, tasks, task))));
}

/// One of `parts` nearly equal stretches of `len` items.
pub(super) fn part(len: usize, parts: usize, index: usize) -> Range<usize> {
    len * index / parts..len * (index + 1) / parts
}
