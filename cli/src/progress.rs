//! A progress bar on standard error, if that is a terminal.

use cbm_convert::Progress;
use indicatif::{ProgressBar, ProgressStyle};

/// Runs `work` with a bar, which is gone before anything else is printed.
pub(crate) fn with_bar<T>(work: impl FnOnce(Progress) -> T) -> T {
    let style = ProgressStyle::with_template("{msg:20} {wide_bar} {pos}/{len}").expect("the template is valid");
    let bar = ProgressBar::no_length().with_style(style);
    let shown = bar.clone();
    let result = work(Progress::new(move |stage, done, total| {
        if done == 0 {
            shown.set_length(total as u64);
            shown.set_message(stage);
        }
        shown.set_position(done as u64);
    }));
    bar.finish_and_clear();
    result
}
