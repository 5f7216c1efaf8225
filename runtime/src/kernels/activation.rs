//! The functions of one `f32`. They use `libm` everywhere, so that every machine gives the same bits.

use core::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use crate::format::op::{Activation, UnaryFn};

/// Applies an activation. The common ones are inlined, so that they cost no call.
#[inline]
pub(crate) fn activate(activation: &Activation, x: f32) -> f32 {
    let (alpha, beta) = (activation.alpha.get(), activation.beta.get());
    match activation.function {
        UnaryFn::IDENTITY => x,
        UnaryFn::CLIP => clip(x, alpha, beta),
        function => uncommon(function, x, alpha, beta),
    }
}

fn uncommon(function: UnaryFn, x: f32, alpha: f32, beta: f32) -> f32 {
    match function {
        UnaryFn::LEAKY_RELU if x < 0.0 => alpha * x,
        UnaryFn::SIGMOID => sigmoid(x),
        UnaryFn::TANH => libm::tanhf(x),
        UnaryFn::SILU => x * sigmoid(x),
        UnaryFn::HARD_SIGMOID => clip(alpha * x + beta, 0.0, 1.0),
        UnaryFn::HARD_SWISH => x * clip(alpha * x + beta, 0.0, 1.0),
        UnaryFn::ELU => beta * if x > 0.0 { x } else { alpha * libm::expm1f(x) },
        UnaryFn::GELU => 0.5 * x * libm::erfcf(-x * FRAC_1_SQRT_2),
        UnaryFn::GELU_TANH => {
            0.5 * x * (1.0 + libm::tanhf(FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * (x + 0.044715 * x * x * x)))
        }
        UnaryFn::SOFTPLUS => softplus(x),
        UnaryFn::MISH => x * libm::tanhf(softplus(x)),
        UnaryFn::ABS => x.abs(),
        UnaryFn::NEGATE => -x,
        UnaryFn::SIGN if x != 0.0 => x.signum(),
        UnaryFn::FLOOR => libm::floorf(x),
        UnaryFn::CEIL => libm::ceilf(x),
        UnaryFn::ROUND => libm::rintf(x),
        UnaryFn::RECIPROCAL => 1.0 / x,
        UnaryFn::SQRT => libm::sqrtf(x),
        UnaryFn::EXP => libm::expf(x),
        UnaryFn::LOG => libm::logf(x),
        UnaryFn::ERF => libm::erff(x),
        UnaryFn::SIN => libm::sinf(x),
        UnaryFn::COS => libm::cosf(x),
        UnaryFn::TAN => libm::tanf(x),
        UnaryFn::ASIN => libm::asinf(x),
        UnaryFn::ACOS => libm::acosf(x),
        UnaryFn::ATAN => libm::atanf(x),
        UnaryFn::SINH => libm::sinhf(x),
        UnaryFn::COSH => libm::coshf(x),
        _ => x,
    }
}

/// The larger; a NaN if either is one, unlike `f32::max`, so that a fault upstream stays visible.
#[inline]
pub(super) fn max(a: f32, b: f32) -> f32 {
    if b > a || b.is_nan() { b } else { a }
}

/// The smaller; a NaN if either is one.
#[inline]
pub(super) fn min(a: f32, b: f32) -> f32 {
    if b < a || b.is_nan() { b } else { a }
}

#[inline]
fn clip(x: f32, lowest: f32, highest: f32) -> f32 {
    min(max(x, lowest), highest)
}

fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + libm::expf(-x))
}

fn softplus(x: f32) -> f32 {
    max(x, 0.0) + libm::log1pf(libm::expf(-x.abs()))
}
