//! What must hold for all models. Each function panics if it does not.

mod planning;
mod reading;
mod running;

pub use planning::{Verdicts, plans_are_safe, validator_refuses_unsafe_plans};
pub use reading::{reads_back, reads_without_panic, rewrites_to_the_same_bytes};
pub use running::{results_ignore_plan_and_packing, runs_if_accepted};
