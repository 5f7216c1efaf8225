//! Keeps a pool's threads at hand for a whole run. Most nodes end sooner than the pool could find them again.

use core::cell::Cell;
use core::ops::Range;
use core::ptr::null;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use core::time::Duration;

/// What a thread does, given its number.
type Job<'j> = dyn Fn(usize) + Sync + 'j;

/// The low bits of a board's state count the helpers at work. The others count the jobs put up and taken down.
const TURN: usize = 1 << 16;

std::thread_local! {
    /// That of the run which this thread leads.
    static BOARD: Cell<*const Board> = const { Cell::new(null()) };
}

#[derive(Default)]
#[repr(align(128))]
struct Board {
    state: AtomicUsize,
    /// It points to a `&Job`, while the turn is odd or a helper is at work.
    job: AtomicPtr<()>,
    is_over: AtomicBool,
}

/// Runs `run` on this thread of a pool, with the pool's others ready to [`help`] it.
pub(crate) fn lead<R: Send>(run: impl FnOnce() -> R + Send) -> R {
    let board = Board::default();
    let leader = || {
        BOARD.set(&board);
        let _end = Finally(|| {
            BOARD.set(null());
            board.is_over.store(true, Relaxed);
        });
        run()
    };
    rayon_core::join(leader, || fork(1..rayon_core::current_num_threads(), &|number| board.attend(number))).0
}

/// Runs `job` as thread zero, and once on each helper that comes before that has ended. Returns when all have.
pub(super) fn help(job: &Job<'_>) {
    // SAFETY: `lead` clears the pointer before its board goes.
    let Some(board) = (unsafe { BOARD.get().as_ref() }) else { return job(0) };
    board.job.store((&raw const job).cast_mut().cast(), Relaxed);
    board.state.fetch_add(TURN, Release);
    let _end = Finally(|| {
        board.state.fetch_add(TURN, AcqRel);
        wait_until(|| board.state.load(Acquire).is_multiple_of(TURN));
    });
    job(0);
}

impl Board {
    fn attend(&self, number: usize) {
        let mut last_turn = 0;
        while !self.is_over.load(Relaxed) {
            let is_new = |state: usize| state / TURN % 2 == 1 && state / TURN != last_turn;
            wait_until(|| is_new(self.state.load(Relaxed)) || self.is_over.load(Relaxed));
            if let Ok(state) = self.state.try_update(Acquire, Relaxed, |state| is_new(state).then(|| state + 1)) {
                let _end = Finally(|| _ = self.state.fetch_sub(1, Release));
                last_turn = state / TURN;
                // SAFETY: this helper was counted while the job was up, and `help` waits for the count to fall.
                unsafe { (*self.job.load(Relaxed).cast::<&Job<'_>>())(number) };
            }
        }
    }
}

/// A long wait, as for a node that one thread runs, gives the core up.
fn wait_until(is_ready: impl Fn() -> bool) {
    for round in (0u64..).take_while(|_| !is_ready()) {
        match round {
            ..256 => core::hint::spin_loop(),
            256..1024 => std::thread::yield_now(),
            _ => std::thread::sleep(Duration::from_micros(50)),
        }
    }
}

fn fork(numbers: Range<usize>, job: &Job<'_>) {
    let middle = numbers.start + numbers.len() / 2;
    match numbers.len() {
        0 => {}
        1 => job(middle),
        _ => _ = rayon_core::join(|| fork(numbers.start..middle, job), || fork(middle..numbers.end, job)),
    }
}

/// Runs when it is dropped, so that no panic leaves a thread waiting, or holding a job that has gone.
struct Finally<F: Fn()>(F);

impl<F: Fn()> Drop for Finally<F> {
    fn drop(&mut self) {
        self.0();
    }
}
