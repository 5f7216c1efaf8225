//! A session's choice of vector kernels and of threads.

use super::{Pool, Threads};
use crate::call::Call;
use crate::simd::{Crew, Followers, Homes};
use crate::{InstructionSet, Session};

/// A graph with fewer multiply-accumulates than this ends before another thread could wake.
const FEWEST_MACS: u64 = 6 << 20;

#[derive(Clone, Copy)]
pub(crate) struct Engine<'a> {
    instruction_set: InstructionSet,
    pub(crate) threads: Option<&'a Threads>,
    pub(crate) least_work: usize,
}

impl Default for Engine<'_> {
    fn default() -> Self {
        Self { instruction_set: InstructionSet::default(), threads: None, least_work: 2048 }
    }
}

impl<'a> Engine<'a> {
    /// The pool that a run must move to, unless this thread is one of its own.
    pub(crate) fn pool_to_enter(&self) -> Option<&'a Pool> {
        let threads = self.threads.filter(|_| self.instruction_set != InstructionSet::PORTABLE)?;
        threads.pool().filter(|pool| pool.threads.current_thread_index().is_none())
    }

    /// Runs a node on a vector kernel, or writes nothing and gives `None`.
    ///
    /// It may run some of the followers as well, and gives how many.
    pub(crate) fn run<'c>(&self, call: &mut Call<'c>, followers: &'c Followers<'c>) -> Option<usize> {
        let pool = self.threads.and_then(|threads| threads.pool.get()?.as_ref());
        let pool = pool.filter(|pool| pool.threads.current_thread_index().is_some());
        let threads = pool.map_or(1, |pool| pool.threads.current_num_threads());
        // SAFETY: the pool mapped that many homes, and the node runs on its threads.
        #[allow(unsafe_code)]
        let homes = pool.map(|pool| unsafe { Homes::new(pool.homes.as_mut_ptr()) });
        self.instruction_set.run(call, followers, Crew { threads, least_work: self.least_work, homes })
    }
}

impl<'a> Session<'a> {
    /// Shares each large node among `threads`. A graph that is too small to gain stays on the caller's thread.
    pub fn set_threads(&mut self, threads: &'a Threads) {
        self.engine.threads = (threads.count > 1 && self.graph().macs() >= FEWEST_MACS).then_some(threads);
    }

    /// Runs on these kernels instead of the fastest, to test or to time them.
    pub fn set_instruction_set(&mut self, instruction_set: InstructionSet) {
        self.engine.instruction_set = instruction_set;
    }
}
