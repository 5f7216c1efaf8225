//! Reads the sizes of the cores, and the memory clock, from Linux's `/sys`.

use core::time::Duration;
use std::path::PathBuf;
use std::time::Instant;
use std::vec::Vec;
use std::{format, fs, thread};

const POLL_INTERVAL: Duration = Duration::from_millis(2);

/// A sysfs tree. The default is `/sys`. Where there is none, it simply knows nothing.
#[derive(Clone, Debug)]
pub struct Sysfs {
    root: PathBuf,
}

/// How a wait for the memory clock ended. Frequencies are in hertz.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryClock {
    /// The system does not report one.
    Unknown,
    /// It is at its highest.
    Highest(u64),
    /// It was still slower when the time ran out. A governor that follows the load may raise it only once work starts.
    TimedOut {
        /// Its last reading.
        current: u64,
        /// What it can reach.
        highest: u64,
    },
}

impl Sysfs {
    /// The tree that is mounted at `root`.
    pub fn at(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    /// Those of the `allowed` cores that are big. `None` if all are alike, or if the size of one is unknown.
    ///
    /// Big means over two thirds of the largest capacity, since an RK3588's two pairs of big cores may differ a little.
    pub fn big_cores(&self, allowed: &[usize]) -> Option<Vec<usize>> {
        let capacity = |core| self.number(&format!("devices/system/cpu/cpu{core}/cpu_capacity"));
        let capacities: Vec<u64> = allowed.iter().map(capacity).collect::<Option<_>>()?;
        let threshold = capacities.iter().max()? / 3 * 2;
        let is_big = |&(_, &capacity): &(&usize, &u64)| capacity > threshold;
        let big: Vec<usize> = allowed.iter().zip(&capacities).filter(is_big).map(|(&core, _)| core).collect();
        (1..allowed.len()).contains(&big.len()).then_some(big)
    }

    /// Waits until the memory controller runs at its highest frequency, which soon after a boot it may not.
    pub fn wait_for_memory_clock(&self, timeout: Duration) -> MemoryClock {
        let start = Instant::now();
        loop {
            let read = |name| self.number(&format!("class/devfreq/dmc/{name}"));
            let (Some(current), Some(highest)) = (read("cur_freq"), read("max_freq")) else {
                return MemoryClock::Unknown;
            };
            match timeout.saturating_sub(start.elapsed()) {
                _ if current >= highest => return MemoryClock::Highest(current),
                Duration::ZERO => return MemoryClock::TimedOut { current, highest },
                left => thread::sleep(left.min(POLL_INTERVAL)),
            }
        }
    }

    fn number(&self, path: &str) -> Option<u64> {
        fs::read_to_string(self.root.join(path)).ok()?.trim().parse().ok()
    }
}

impl Default for Sysfs {
    fn default() -> Self {
        Self::at("/sys")
    }
}
