//! Times rivals in turns, and reports each figure beside its target.

mod report;
mod timing;

pub use report::{Report, Target};
pub use timing::{race, timed};
