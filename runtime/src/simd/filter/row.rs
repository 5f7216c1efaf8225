//! Layers with one row of inputs. Each weight is used once, so nothing is staged, and little is set up.

use super::Job;
use super::arithmetic::Untiled;
use super::product::write;
use crate::simd::isa::{BLOCK_STEP, Isa, LANES, Panel, STEP, enter};
use crate::simd::tasks::share_stretches;

/// `None` unless the layer is such a one, in whole steps, with weights that can be used as they are.
pub(super) fn run<V: Isa, A: Untiled<V>>(v: V, job: &Job<'_, '_>, arithmetic: A) -> Option<()> {
    let Job { node, x, layer, weights, epilogue, .. } = *job;
    let is_row = layer.is_pointwise && x.rows == 1 && x.row_bytes() == layer.steps() * STEP;
    if !is_row || job.is_trailing || layer.has_short_weights || arithmetic.weight_zero_point() != 0 {
        return None;
    }
    let (output, blocks) = (node.output.start, layer.channels.div_ceil(LANES));
    share_stretches(node.workers(blocks * layer.steps() * 2), blocks, &|blocks| {
        let channels = blocks.start * LANES..layer.channels.min(blocks.end * LANES);
        macro_rules! in_groups_of {
            ($count:literal) => {
                // SAFETY: `Weights::new` checked that each block is there, and these channels are this task's alone.
                enter!(v, unsafe {
                    let mut first = channels.start;
                    while first < channels.end {
                        // The last few blocks go one by one, each as a group of copies of itself.
                        let count = if first + ($count - 1) * LANES < channels.end { $count } else { 1 };
                        let block = if count > 1 { layer.block_len() } else { 0 };
                        let weights = Panel { start: weights.block(first, &mut []), step: BLOCK_STEP, block };
                        let sums = A::row_sums::<$count>(v, x.row(0), layer.steps(), weights);
                        for &sum in sums.iter().take(count) {
                            let (sum, ending) =
                                (A::add(v, sum, arithmetic.bias(v, first)), arithmetic.ending(v, first));
                            write(v, &arithmetic.finish(v, [sum], &ending), &[output.at(0)], first, &channels);
                            first += LANES;
                        }
                    }
                })
            };
        }
        if const { V::MOST_BLOCKS == 4 } {
            in_groups_of!(4)
        } else {
            in_groups_of!(2)
        }
        // SAFETY: those channels have just been written.
        unsafe { epilogue.apply(0, [1, 1], 1, &channels) };
    });
    Some(())
}
