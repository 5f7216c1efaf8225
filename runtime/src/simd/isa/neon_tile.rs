//! NEON's inner loop for five pixels by sixteen channels: 91 instructions, of which 80 multiply.
//!
//! It is assembly because the compiler will not load four registers at once, nor step an address as it loads.

use core::arch::aarch64::int32x4_t;
use core::arch::asm;

use super::Windows;

pub(super) const ROWS: usize = 5;

/// One step: four registers of weights, times one lane of each pixel's inputs.
#[rustfmt::skip]
macro_rules! step {
    ($multiply:ident, $lane:literal) => {
        concat!(
            "ld1 {{v28.16b-v31.16b}}, [{weights}], {step}\n",
            $multiply!(8, 28, 0, $lane), $multiply!(12, 28, 1, $lane), $multiply!(16, 28, 2, $lane),
            $multiply!(20, 28, 3, $lane), $multiply!(24, 28, 4, $lane),
            $multiply!(9, 29, 0, $lane), $multiply!(13, 29, 1, $lane), $multiply!(17, 29, 2, $lane),
            $multiply!(21, 29, 3, $lane), $multiply!(25, 29, 4, $lane),
            $multiply!(10, 30, 0, $lane), $multiply!(14, 30, 1, $lane), $multiply!(18, 30, 2, $lane),
            $multiply!(22, 30, 3, $lane), $multiply!(26, 30, 4, $lane),
            $multiply!(11, 31, 0, $lane), $multiply!(15, 31, 1, $lane), $multiply!(19, 31, 2, $lane),
            $multiply!(23, 31, 3, $lane), $multiply!(27, 31, 4, $lane),
        )
    };
}

macro_rules! sdot {
    ($sum:literal, $weights:literal, $x:literal, $lane:literal) => {
        concat!("sdot v", $sum, ".4s, v", $weights, ".16b, v", $x, ".4b[", $lane, "]\n")
    };
}

macro_rules! fmla {
    ($sum:literal, $weights:literal, $x:literal, $lane:literal) => {
        concat!("fmla v", $sum, ".4s, v", $weights, ".4s, v", $x, ".s[", $lane, "]\n")
    };
}

#[rustfmt::skip]
macro_rules! tile {
    ($multiply:ident, $extension:literal, $bias:ident, $windows:ident) => {{
        let run = $windows.first;
        let (a0, a1, a2, a3, b0, b1, b2, b3, c0, c1, c2, c3, d0, d1, d2, d3, e0, e1, e2, e3);
        asm!(
            concat!(".arch_extension ", $extension),
            "ld1 {{v8.4s-v11.4s}}, [{bias}]",
            "ld1 {{v12.4s-v15.4s}}, [{bias}]",
            "ld1 {{v16.4s-v19.4s}}, [{bias}]",
            "ld1 {{v20.4s-v23.4s}}, [{bias}]",
            "ld1 {{v24.4s-v27.4s}}, [{bias}]",
            "cbz {skip}, 3f",
            "2:",
            "add {a}, {a}, {skip}", "add {b}, {b}, {skip}", "add {c}, {c}, {skip}",
            "add {d}, {d}, {skip}", "add {e}, {e}, {skip}",
            "3:",
            "subs {left}, {steps}, #4",
            "b.lo 5f",
            "4:",
            "ldr q0, [{a}], #16", "ldr q1, [{b}], #16", "ldr q2, [{c}], #16",
            "ldr q3, [{d}], #16", "ldr q4, [{e}], #16",
            step!($multiply, 0), step!($multiply, 1), step!($multiply, 2), step!($multiply, 3),
            "subs {left}, {left}, #4",
            "b.hs 4b",
            "5:",
            "ands {left}, {left}, #3",
            "b.eq 7f",
            "6:",
            "ldr s0, [{a}], #4", "ldr s1, [{b}], #4", "ldr s2, [{c}], #4", "ldr s3, [{d}], #4", "ldr s4, [{e}], #4",
            step!($multiply, 0),
            "subs {left}, {left}, #1",
            "b.ne 6b",
            "7:",
            "sub {skip}, {run_step}, {steps}, lsl #2",
            "subs {runs}, {runs}, #1",
            "b.ne 2b",
            bias = in(reg) $bias,
            steps = in(reg) run.steps,
            step = in(reg) run.weights.step,
            run_step = in(reg) $windows.run_step,
            runs = inout(reg) $windows.runs => _,
            skip = inout(reg) run.offset => _,
            weights = inout(reg) run.weights.start => _,
            a = inout(reg) run.rows[0] => _, b = inout(reg) run.rows[1] => _, c = inout(reg) run.rows[2] => _,
            d = inout(reg) run.rows[3] => _, e = inout(reg) run.rows[4] => _,
            left = out(reg) _,
            out("v0") _, out("v1") _, out("v2") _, out("v3") _, out("v4") _,
            out("v8") a0, out("v9") a1, out("v10") a2, out("v11") a3,
            out("v12") b0, out("v13") b1, out("v14") b2, out("v15") b3,
            out("v16") c0, out("v17") c1, out("v18") c2, out("v19") c3,
            out("v20") d0, out("v21") d1, out("v22") d2, out("v23") d3,
            out("v24") e0, out("v25") e1, out("v26") e2, out("v27") e3,
            out("v28") _, out("v29") _, out("v30") _, out("v31") _,
            options(readonly, nostack),
        );
        [[a0, a1, a2, a3], [b0, b1, b2, b3], [c0, c1, c2, c3], [d0, d1, d2, d3], [e0, e1, e2, e3]]
    }};
}

/// The bits of each pixel's sums.
type Sums = [[int32x4_t; 4]; ROWS];

/// # Safety
/// A vector must be readable at `bias`, and so must the windows and their weights.
#[inline(always)]
pub(super) unsafe fn of_floats(bias: *const u8, windows: Windows<'_, ROWS>) -> Sums {
    // SAFETY: the loops read just those, and change only the registers named.
    unsafe { tile!(fmla, "simd", bias, windows) }
}

/// # Safety
/// As for [`of_floats`], and the processor must have `sdot`.
#[inline(always)]
pub(super) unsafe fn of_bytes(bias: *const u8, windows: Windows<'_, ROWS>) -> Sums {
    // SAFETY: the loops read just those, and change only the registers named.
    unsafe { tile!(sdot, "dotprod", bias, windows) }
}
