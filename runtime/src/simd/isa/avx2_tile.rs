//! AVX2's inner loops for six pixels by sixteen channels of integers.
//!
//! They take all sixteen registers. Given intrinsics, the compiler reorders the additions and runs out of them.

use core::arch::asm;
use core::arch::x86_64::__m256i;

use super::{BLOCK_STEP, Run, STEP};

pub(super) const ROWS: usize = 6;

type Sums = [[__m256i; 2]; ROWS];

/// Adds the products of the weights in `ymm12` and `ymm13` and the pair of inputs `$ahead` bytes on in each row.
#[rustfmt::skip]
macro_rules! pairs {
    ($ahead:literal) => {
        concat!(
            pairs!($ahead, "a", 0, 1), pairs!($ahead, "b", 2, 3), pairs!($ahead, "c", 4, 5),
            pairs!($ahead, "d", 6, 7), pairs!($ahead, "e", 8, 9), pairs!($ahead, "f", 10, 11),
        )
    };
    ($ahead:literal, $row:literal, $low:literal, $high:literal) => {
        concat!(
            "vbroadcastss ymm14, [{", $row, "} + {at} + ", $ahead, "]\n",
            "vpmaddwd ymm15, ymm14, ymm12\n",
            "vpmaddwd ymm14, ymm14, ymm13\n",
            "vpaddd ymm", $low, ", ymm", $low, ", ymm15\n",
            "vpaddd ymm", $high, ", ymm", $high, ", ymm14\n",
        )
    };
}

/// Loads a step of weights, and applies each instruction to both halves.
macro_rules! weights {
    ($($shift:literal),*) => {
        concat!(
            "vmovdqu ymm12, [{weights}]\n",
            "vmovdqu ymm13, [{weights} + 32]\n",
            $($shift, " ymm12, ymm12, 8\n", $shift, " ymm13, ymm13, 8\n",)*
        )
    };
}

#[rustfmt::skip]
macro_rules! tile {
    ($sums:ident, $run:ident, $input_step:expr, $($step:expr),*) => {{
        let [[a0, a1], [b0, b1], [c0, c1], [d0, d1], [e0, e1], [f0, f1]] = $sums;
        asm!(
            "2:",
            "prefetcht1 [{weights} + {ahead}]",
            $($step,)*
            "add {weights}, {weight_step}",
            "add {at}, {input_step}",
            "cmp {at}, {end}",
            "jb 2b",
            input_step = const $input_step,
            weight_step = const BLOCK_STEP,
            at = inout(reg) $run.offset => _,
            end = in(reg) $run.offset + $run.steps * $input_step,
            weights = inout(reg) $run.weights.start => _,
            ahead = in(reg) $run.ahead.start.addr().wrapping_sub($run.weights.start.addr()),
            a = in(reg) $run.rows[0], b = in(reg) $run.rows[1], c = in(reg) $run.rows[2],
            d = in(reg) $run.rows[3], e = in(reg) $run.rows[4], f = in(reg) $run.rows[5],
            inout("ymm0") *a0, inout("ymm1") *a1, inout("ymm2") *b0, inout("ymm3") *b1,
            inout("ymm4") *c0, inout("ymm5") *c1, inout("ymm6") *d0, inout("ymm7") *d1,
            inout("ymm8") *e0, inout("ymm9") *e1, inout("ymm10") *f0, inout("ymm11") *f1,
            out("ymm12") _, out("ymm13") _, out("ymm14") _, out("ymm15") _,
            options(readonly, nostack),
        );
    }};
}

/// For 8-bit weights, and inputs that are prepared as two pairs.
///
/// # Safety
/// The run must have a step or more, and be readable in each row and in the weights, whose steps are side by side.
#[inline]
#[target_feature(enable = "avx2")]
pub(super) unsafe fn add_bytes(sums: &mut Sums, run: Run<'_, ROWS>) {
    // SAFETY: the loop reads just those, and changes only the registers named.
    unsafe { tile!(sums, run, 2 * STEP, weights!("vpsllw", "vpsraw"), pairs!(0), weights!("vpsraw"), pairs!(4)) }
}

/// For 16-bit weights and inputs.
///
/// # Safety
/// As for [`add_bytes`].
#[inline]
#[target_feature(enable = "avx2")]
pub(super) unsafe fn add_pairs(sums: &mut Sums, run: Run<'_, ROWS>) {
    // SAFETY: as above.
    unsafe { tile!(sums, run, STEP, weights!(), pairs!(0)) }
}
