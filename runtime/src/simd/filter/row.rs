//! Layers with one row of inputs. Each weight is used once, so nothing is staged, and little is set up.

use super::Job;
use super::arithmetic::Untiled;
use super::product::write;
use crate::simd::isa::{BLOCK_STEP, Isa, LANES, Panel, STEP, enter};
use crate::simd::tasks::share_stretches;

/// The layer must be a row. Its output may lie on its input only if it is a single block, which is written last.
pub(super) fn run<V: Isa, A: Untiled<V>>(v: V, job: &Job<'_, '_>, arithmetic: A) {
    let Job { node, x, layer, weights, epilogue, .. } = *job;
    let (output, blocks, step) = (node.output.start, layer.channels.div_ceil(LANES), layer.block_channels() * STEP);
    // A narrow block's spare lanes read on into the next steps, so its last steps are read from a copy.
    let copied = if step < BLOCK_STEP { layer.steps().min(BLOCK_STEP / step) } else { 0 };
    let (in_place, mut last_steps) = (layer.steps() - copied, [0; 2 * BLOCK_STEP]);
    let stored = weights.stored_blocks().next().unwrap_or_default().iter().skip(in_place * step);
    last_steps.iter_mut().zip(stored).for_each(|(to, from)| *to = *from);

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
                        let weights = Panel { start: weights.block(first, &mut []), step, block };
                        let mut sums = A::row_sums::<$count>(v, x.row(0), in_place, weights);
                        if copied > 0 {
                            let weights = Panel { start: last_steps.as_ptr(), ..weights };
                            let [rest] = A::row_sums(v, x.row(0).add(in_place * STEP), copied, weights);
                            sums[0] = A::add(v, sums[0], rest);
                        }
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
        if cfg!(target_arch = "x86_64") {
            in_groups_of!(4)
        } else {
            in_groups_of!(2)
        }
        // SAFETY: those channels have just been written.
        unsafe { epilogue.apply(0, [1, 1], 1, &channels) };
    });
}
