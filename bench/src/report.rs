//! Prints results as a Markdown table.

use std::process::ExitCode;
use std::time::Duration;

/// What CBM's time must be, against its rival's.
#[derive(Clone, Copy)]
pub enum Target {
    /// At least this many times faster.
    Faster(f64),
    /// At most this many times as long.
    Within(f64),
}

/// A table that is being printed.
pub struct Report {
    has_missed: bool,
}

impl Report {
    /// Prints the heading.
    pub fn start() -> Self {
        println!("| Task | CBM | Rival | Its figure | Result | Target | |\n|---|--:|---|--:|--:|--:|---|");
        Self { has_missed: false }
    }

    /// Prints CBM's time and its rival's.
    pub fn times(&mut self, task: &str, rival: &str, [ours, theirs]: [Duration; 2], target: Target) {
        let ratio = ours.div_duration_f64(theirs);
        let (result, target, is_met) = match target {
            Target::Faster(least) => {
                (format!("{:.1}x faster", ratio.recip()), format!("≥ {least}x"), ratio <= least.recip())
            }
            Target::Within(most) => (format!("{ratio:.2}x the time"), format!("≤ {most}x"), ratio <= most),
        };
        self.row(&format!("{task} | {ours:.2?} | {rival} | {theirs:.2?} | {result} | {target}"), is_met);
    }

    /// Prints a count that must be zero for CBM.
    pub fn none(&mut self, task: &str, rival: &str, [ours, theirs]: [u64; 2]) {
        self.row(&format!("{task} | {ours} | {rival} | {theirs} | {ours} | 0"), ours == 0);
    }

    /// Failure if any target was missed.
    pub fn finish(self) -> ExitCode {
        if self.has_missed { ExitCode::FAILURE } else { ExitCode::SUCCESS }
    }

    fn row(&mut self, cells: &str, is_met: bool) {
        println!("| {cells} | {} |", if is_met { "met" } else { "**missed**" });
        self.has_missed |= !is_met;
    }
}
