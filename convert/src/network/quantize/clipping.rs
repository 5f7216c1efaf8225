//! Finds how much clipping the first layers bear, by measuring the outputs' error.
//!
//! A histogram cannot tell whether a tensor's rare large values matter. Those of a sharp edge seldom do, while the
//! coarse steps that they force blur all the rest. Those of a detection are the result itself.

use super::grids::Grids;
use super::histogram::Clipping;
use crate::Error;
use crate::network::ir::Id;

/// What is tried in turn, for as long as the error falls.
const BOLDER: [Clipping; 2] = [Clipping(1.0 / 4.0), Clipping(1.0 / 64.0)];
/// Grids that are tried together at first. Each later stretch is as long as all before it, so trials stay few.
const FIRST_STRETCH: usize = 2;
/// A grid is tried only if it has a long tail, so that the boldest clipping makes its steps this much finer.
const LEAST_REFINEMENT: f32 = 1.25;
/// A smaller fall in the error may be chance.
const LEAST_GAIN: f64 = 0.05;

/// Narrows stretches of grids, from the first until one gains nothing: later tensors are nearer to being results.
///
/// `error_of` measures the model with only the given grids in use, as the noise of the others would drown theirs.
pub(super) fn tighten(
    choose: impl Fn(Clipping) -> Result<Grids, Error>,
    error_of: impl Fn(&Grids, &[Id]) -> Result<f64, Error>,
) -> Result<Grids, Error> {
    let mut grids = choose(Clipping::CAUTIOUS)?;
    let bolder = BOLDER.into_iter().map(choose).collect::<Result<Vec<_>, _>>()?;
    let has_tail = |&id: &Id| bolder.iter().any(|bold| bold.step(id) * LEAST_REFINEMENT <= grids.step(id));
    let (candidates, mut done) = (Vec::from_iter(grids.firsts().filter(has_tail)), 0);
    while let Some(stretch) = candidates[done..].chunks(done.max(FIRST_STRETCH)).next() {
        let (mut to_beat, mut best) = ((1.0 - LEAST_GAIN) * error_of(&grids, stretch)?, None);
        for bold in &bolder {
            let trial = grids.with(stretch, bold);
            let error = error_of(&trial, stretch)?;
            if error < to_beat {
                (to_beat, best) = (error, Some(trial));
            } else {
                break;
            }
        }
        let Some(best) = best else { break };
        (grids, done) = (best, done + stretch.len());
    }
    Ok(grids)
}
