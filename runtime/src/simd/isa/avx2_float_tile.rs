//! AVX2's inner loops for five or six pixels by sixteen channels of floats.
//!
//! On a core that runs two threads, each instruction counts. The compiler adds many, for want of general registers.

use core::arch::asm;
use core::arch::x86_64::__m256;

use super::{BLOCK_STEP, STEP, Windows};

/// Adds the products of one step. Its inputs are `$input` bytes on, and its weights at `$weights`.
macro_rules! step {
    ($input:literal, $weights:literal, $($row:ident $low:ident $high:ident)*) => {
        concat!(
            "vmovups {first}, [", $weights, "]\n",
            "vmovups {second}, [", $weights, " + 32]\n",
            $(
                "vbroadcastss {x}, [{", stringify!($row), "} + {at} + ", $input, "]\n",
                "vfmadd231ps {", stringify!($low), "}, {x}, {first}\n",
                "vfmadd231ps {", stringify!($high), "}, {x}, {second}\n",
            )*
        )
    };
}

#[rustfmt::skip]
macro_rules! tile {
    ($name:ident, $rows:literal, $($row:ident $low:ident $high:ident $index:literal)*) => {
        /// Takes two steps at a time, after one on its own if a run has an odd number.
        ///
        /// # Safety
        /// Each run must have a step or more, and be readable in each row and in the weights, whose steps are side by side.
        #[inline]
        #[target_feature(enable = "avx2,fma")]
        pub(super) unsafe fn $name(bias: [__m256; 2], windows: Windows<'_, $rows>) -> [[__m256; 2]; $rows] {
            let (Windows { first: run, runs, run_step }, mut sums) = (windows, [bias; $rows]);
            let shape = [run.steps, run_step.wrapping_sub(run.steps * STEP), run.weights.at(runs * run.steps, 0).addr()];
            let [$([$low, $high]),*] = &mut sums;
            // SAFETY: the loop reads just those, and changes only the registers named.
            unsafe {
                asm!(
                    $(concat!("mov {", stringify!($row), "}, [{left} + 8 * ", $index, "]"),)*
                    "2:",
                    "mov {left}, [{shape}]",
                    "shr {left}, 1",
                    "jnc 3f",
                    step!(0, "{weights}", $($row $low $high)*),
                    "add {weights}, {weight_step}",
                    "add {at}, 4",
                    "test {left}, {left}",
                    "jz 4f",
                    "3:",
                    "prefetcht1 [{ahead}]",
                    step!(0, "{weights}", $($row $low $high)*),
                    step!(4, "{weights} + {weight_step}", $($row $low $high)*),
                    "add {weights}, 2 * {weight_step}",
                    "lea {ahead}, [{ahead} + 2 * {pace}]",
                    "add {at}, 8",
                    "dec {left}",
                    "jnz 3b",
                    "4:",
                    "add {at}, [{shape} + 8]",
                    "cmp {weights}, [{shape} + 16]",
                    "jb 2b",
                    weight_step = const BLOCK_STEP,
                    shape = in(reg) &shape,
                    at = inout(reg) run.offset => _,
                    left = inout(reg) run.rows => _,
                    weights = inout(reg) run.weights.start => _,
                    ahead = inout(reg) run.ahead.start => _,
                    pace = in(reg) run.ahead.pace,
                    $($row = out(reg) _, $low = inout(ymm_reg) *$low, $high = inout(ymm_reg) *$high,)*
                    first = out(ymm_reg) _, second = out(ymm_reg) _, x = out(ymm_reg) _,
                    options(readonly, nostack),
                );
            }
            sums
        }
    };
}

tile!(six_rows, 6, a a0 a1 0 b b0 b1 1 c c0 c1 2 d d0 d1 3 e e0 e1 4 f f0 f1 5);
tile!(five_rows, 5, a a0 a1 0 b b0 b1 1 c c0 c1 2 d d0 d1 3 e e0 e1 4);
