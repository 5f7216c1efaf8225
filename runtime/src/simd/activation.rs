//! The functions of one `f32`, a vector at a time. The transcendental ones are good to a few parts in ten million.

use core::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LOG2_E};

use super::isa::{Isa, inlined, load, store};
use super::plane::Plane;
use crate::format::op::{Activation, UnaryFn};
use crate::kernels::activation::activate as activate_one;

/// The limits of a clip that does all or none of `activation`, and what is then left of it.
pub(super) fn split(activation: Activation) -> ([f32; 2], Activation) {
    match activation.function {
        UnaryFn::CLIP => ([activation.alpha.get(), activation.beta.get()], Activation::NONE),
        _ => ([f32::NEG_INFINITY, f32::INFINITY], activation),
    }
}

/// Sets the plane's output to `activation` of its first input.
///
/// # Safety
/// As for [`Plane::map`], with floats.
pub(super) unsafe fn activate<V: Isa>(v: V, activation: &Activation, plane: &Plane) {
    let (alpha, beta) = (activation.alpha.get(), activation.beta.get());
    macro_rules! map {
        (|$x:ident| $value:expr) => {
            // SAFETY: the caller's promise.
            unsafe { plane.map(v, inlined!(move |$x: V::Floats, _| $value)) }
        };
    }
    match activation.function {
        UnaryFn::CLIP => map!(|x| v.clip(x, v.splat(alpha), v.splat(beta))),
        UnaryFn::LEAKY_RELU => map!(|x| v.if_less(x, v.splat(0.0), v.mul(x, v.splat(alpha)), x)),
        UnaryFn::SIGMOID => map!(|x| times_sigmoid(v, v.splat(1.0), x)),
        UnaryFn::SILU => map!(|x| times_sigmoid(v, x, x)),
        UnaryFn::HARD_SIGMOID => map!(|x| hard_sigmoid(v, x, alpha, beta)),
        UnaryFn::HARD_SWISH => map!(|x| v.mul(x, hard_sigmoid(v, x, alpha, beta))),
        UnaryFn::TANH => map!(|x| tanh(v, x)),
        UnaryFn::GELU => map!(|x| gelu(v, x)),
        UnaryFn::GELU_TANH => map!(|x| gelu_tanh(v, x)),
        UnaryFn::MISH => map!(|x| mish(v, x)),
        UnaryFn::SQRT => map!(|x| v.sqrt(x)),
        _ => {
            for row in 0..plane.rows.len {
                let ([to, from, _], [to_step, from_step, _]) = (plane.row(row), plane.columns.steps);
                for column in 0..plane.columns.len as isize {
                    // SAFETY: the column is in the plane.
                    unsafe {
                        let x = load(from.offset(column * from_step));
                        store(to.offset(column * to_step), activate_one(activation, x));
                    }
                }
            }
        }
    }
}

/// `e^-x`. It is zero from 87.7 up and infinite from -88.4 down, each a little early.
#[inline(always)]
pub(super) fn exp_minus<V: Isa>(v: V, x: V::Floats) -> V::Floats {
    /// Adding this rounds to an integer, and leaves that plus the exponent's bias in the low bits.
    const ROUNDER: f32 = 12_582_912.0 + 127.0;
    const LN_2_HIGH: f32 = 355.0 / 512.0;
    const LN_2_LOW: f32 = -2.121_944_4e-4;
    /// Taylor's series of `e^-r`, highest power first, with the sixth folded into the others by Chebyshev's.
    /// The last stays one, so that a certain class has a probability of exactly one, and a logarithm of zero.
    const SERIES: [f32; 6] = [-8.369_148e-3, 4.191_751e-2, -0.166_665_05, 0.499_988_7, -1.0, 1.0];
    let x = v.clip(x, v.splat(-89.0), v.splat(88.0));
    let rounded = v.mul_add(x, v.splat(-LOG2_E), v.splat(ROUNDER));
    let doublings = v.sub(rounded, v.splat(ROUNDER));
    let rest = v.mul_add(doublings, v.splat(LN_2_LOW), v.mul_add(doublings, v.splat(LN_2_HIGH), x));
    v.mul(polynomial(v, rest, SERIES), v.low_bits_as_exponent(rounded))
}

#[inline(always)]
fn polynomial<V: Isa, const TERMS: usize>(v: V, x: V::Floats, coefficients: [f32; TERMS]) -> V::Floats {
    let mut sum = v.splat(coefficients.first().copied().unwrap_or(0.0));
    for &coefficient in coefficients.iter().skip(1) {
        sum = v.mul_add(sum, x, v.splat(coefficient));
    }
    sum
}

#[inline(always)]
fn times_sigmoid<V: Isa>(v: V, factor: V::Floats, x: V::Floats) -> V::Floats {
    v.div(factor, v.add(v.splat(1.0), exp_minus(v, x)))
}

#[inline(always)]
fn hard_sigmoid<V: Isa>(v: V, x: V::Floats, alpha: f32, beta: f32) -> V::Floats {
    v.clip(v.add(v.mul(x, v.splat(alpha)), v.splat(beta)), v.splat(0.0), v.splat(1.0))
}

/// Near zero the sigmoid's form cancels, so a series takes over.
#[inline(always)]
fn tanh<V: Isa>(v: V, x: V::Floats) -> V::Floats {
    let series = polynomial(v, v.mul(x, x), [62.0 / 2835.0, -17.0 / 315.0, 2.0 / 15.0, -1.0 / 3.0, 1.0]);
    let by_sigmoid = v.sub(times_sigmoid(v, v.splat(2.0), v.add(x, x)), v.splat(1.0));
    v.if_less(v.abs(x), v.splat(0.3), v.mul(x, series), by_sigmoid)
}

/// With Abramowitz and Stegun's formula 7.1.26 for the tail of the normal distribution.
#[inline(always)]
fn gelu<V: Isa>(v: V, x: V::Floats) -> V::Floats {
    const SERIES: [f32; 6] = [1.061_405_4, -1.453_152, 1.421_413_8, -0.284_496_72, 0.254_829_6, 0.0];
    let (z, one) = (v.mul(v.abs(x), v.splat(FRAC_1_SQRT_2)), v.splat(1.0));
    let t = v.div(one, v.mul_add(z, v.splat(0.327_591_1), one));
    let tail = v.mul(v.mul(polynomial(v, t, SERIES), v.splat(0.5)), exp_minus(v, v.mul(z, z)));
    v.mul(x, v.if_less(x, v.splat(0.0), tail, v.sub(one, tail)))
}

#[inline(always)]
fn gelu_tanh<V: Isa>(v: V, x: V::Floats) -> V::Floats {
    const SLOPE: f32 = 2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
    times_sigmoid(v, x, v.mul(x, polynomial(v, v.mul(x, x), [SLOPE * 0.044715, SLOPE])))
}

/// `tanh(softplus(x))` is `n / (n + 2)`, where `n = e^x * (e^x + 2)`.
#[inline(always)]
fn mish<V: Isa>(v: V, x: V::Floats) -> V::Floats {
    let exp = exp_minus(v, v.clip(v.sub(v.splat(0.0), x), v.splat(-20.0), v.splat(f32::INFINITY)));
    let n = v.mul(exp, v.add(exp, v.splat(2.0)));
    v.mul(x, v.div(n, v.add(n, v.splat(2.0))))
}

/// The spec's `max`, which passes a NaN on.
#[inline(always)]
pub(super) fn max<V: Isa>(v: V, a: V::Floats, b: V::Floats) -> V::Floats {
    v.nan_or(b, v.if_less(a, b, b, a))
}

/// The spec's `min`.
#[inline(always)]
pub(super) fn min<V: Isa>(v: V, a: V::Floats, b: V::Floats) -> V::Floats {
    v.nan_or(b, v.if_less(b, a, b, a))
}
