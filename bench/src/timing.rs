//! Measures two rivals in turns, so that a busy or throttled machine slows both alike.

use std::hint::black_box;
use std::time::{Duration, Instant};

/// The mean time of `calls` calls of `work`, dropping its result included.
pub fn timed<T>(calls: u32, mut work: impl FnMut() -> T) -> Duration {
    let start = Instant::now();
    (0..calls).for_each(|_| drop(black_box(work())));
    start.elapsed() / calls
}

/// The median of the times that each rival reports over `rounds` rounds. They take turns at going first.
pub fn race(rounds: usize, mut ours: impl FnMut() -> Duration, mut theirs: impl FnMut() -> Duration) -> [Duration; 2] {
    let mut times = [Vec::new(), Vec::new()];
    for round in 0..rounds {
        for rival in [round % 2, 1 - round % 2] {
            times[rival].push(if rival == 0 { ours() } else { theirs() });
        }
    }
    times.map(|mut times| *times.select_nth_unstable(rounds / 2).1)
}
