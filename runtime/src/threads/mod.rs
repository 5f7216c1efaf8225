//! The threads that sessions run on, and what Linux says about the cores and the memory under them.

mod engine;
mod sysfs;

use core::num::NonZeroUsize;
use std::sync::{Mutex, OnceLock};
use std::vec::Vec;

pub(crate) use engine::Engine;
use memmap2::{MmapMut, MmapRaw};
use rayon_core::{ThreadPool, ThreadPoolBuilder};
pub use sysfs::{MemoryClock, Sysfs};

use crate::simd::{Homes, lead};

/// A pool of threads, for [`Session::set_threads`](crate::Session::set_threads). Sessions that share one take
/// turns.
///
/// The threads start when a graph first has work for them. Their number never changes a result. On a chip with big and
/// little cores they keep to the big ones, unless they outnumber those.
///
/// ```
/// let threads = cbm_runtime::Threads::one_per_big_core();
/// assert!(threads.count() >= 1 && !threads.is_started());
/// ```
#[derive(Debug)]
pub struct Threads {
    count: usize,
    sysfs: Sysfs,
    /// `None` inside if the system would not start them, so that the caller's thread does the work.
    pool: OnceLock<Option<Pool>>,
}

#[derive(Debug)]
pub(crate) struct Pool {
    threads: ThreadPool,
    /// Held for each run. A thread that waited for one run to end could otherwise start another on top of it.
    turn: Mutex<()>,
    /// The memory of their [`Homes`], which only they touch.
    homes: MmapRaw,
}

impl Pool {
    /// Runs `run` on one of the threads, with the others at hand.
    pub(crate) fn lead<R: Send>(&self, run: impl FnOnce() -> R + Send) -> R {
        let _turn = self.turn.lock();
        self.threads.install(|| lead(run))
    }
}

impl Threads {
    /// This many threads. One is the caller's own.
    pub fn new(count: NonZeroUsize) -> Self {
        Self::on(Sysfs::default(), Some(count))
    }

    /// A thread for each of the fastest cores that this process may use.
    pub fn one_per_big_core() -> Self {
        Self::on(Sysfs::default(), None)
    }

    /// Like the others, with the cores that `sysfs` describes.
    pub fn on(sysfs: Sysfs, count: Option<NonZeroUsize>) -> Self {
        let count = count.map(NonZeroUsize::get).unwrap_or_else(|| {
            let available = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
            sysfs.big_cores(&affinity::allowed()).map_or(available, |big| big.len().min(available))
        });
        Self { count, sysfs, pool: OnceLock::new() }
    }

    /// How many there are, or will be.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Whether the threads exist yet.
    pub fn is_started(&self) -> bool {
        self.pool.get().is_some_and(Option::is_some)
    }

    /// Starts them now, which allocates. No run allocates after that.
    pub fn start(&self) {
        self.pool();
    }

    fn pool(&self) -> Option<&Pool> {
        let start = || {
            let big_cores: Option<Vec<_>> =
                self.sysfs.big_cores(&affinity::allowed()).filter(|big| big.len() >= self.count);
            let builder =
                ThreadPoolBuilder::new().num_threads(self.count).thread_name(|index| std::format!("cbm-{index}"));
            let builder = builder.start_handler(move |_| big_cores.iter().for_each(|cores| affinity::keep_to(cores)));
            let homes = MmapMut::map_anon(self.count.checked_mul(Homes::LEN)?).ok()?.into();
            Some(Pool { threads: builder.build().ok()?, turn: Mutex::default(), homes })
        };
        self.pool.get_or_init(|| (self.count > 1).then(start)?).as_ref()
    }
}

#[cfg(any(target_os = "linux", target_os = "android"))]
mod affinity {
    use std::vec::Vec;

    use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

    pub(super) fn allowed() -> Vec<usize> {
        let allowed = sched_getaffinity(None).unwrap_or_default();
        (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).collect()
    }

    /// A set and not one core each, so that the scheduler can still move a thread off a busy core.
    pub(super) fn keep_to(cores: &[usize]) {
        let mut set = CpuSet::new();
        cores.iter().for_each(|&core| set.set(core));
        // A refusal costs only speed.
        let _ = sched_setaffinity(None, &set);
    }
}

#[cfg(not(any(target_os = "linux", target_os = "android")))]
mod affinity {
    pub(super) fn allowed() -> std::vec::Vec<usize> {
        std::vec::Vec::new()
    }

    pub(super) fn keep_to(_cores: &[usize]) {}
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::affinity::{allowed, keep_to};

    #[test]
    fn pinning_a_thread_leaves_the_others_alone() {
        let before = allowed();
        let last = *before.last().unwrap();
        let pinned = std::thread::spawn(move || {
            keep_to(&[last]);
            allowed()
        });
        assert_eq!(pinned.join().unwrap(), [last]);
        assert_eq!(allowed(), before);
    }
}
