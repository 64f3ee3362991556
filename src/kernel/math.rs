//! `exp`, `tanh` and `erf` for `f32`, without calls or jumps, so that loops over them vectorise.
//!
//! The coefficients are minimax fits on the ranges given. Each `if` chooses between two values
//! that are already computed, which compiles to a blend.

use std::f32::consts::LOG2_E;

/// `c[0] + c[1] x + c[2] x² + …`, by Horner's rule.
#[inline(always)]
fn polynomial<const N: usize>(x: f32, c: [f32; N]) -> f32 {
    let mut sum = c[N - 1];
    for i in (0..N - 1).rev() {
        sum = sum * x + c[i];
    }
    sum
}

/// `e^x = 2^n e^r`, where `n` is the integer nearest `x / ln 2`, so that `|r| ≤ ln 2 / 2`.
#[inline(always)]
pub(crate) fn exp(x: f32) -> f32 {
    // Adding 1.5 × 2²³ pushes the fraction out of an f32, and leaves n in its low bits.
    const ROUNDER: f32 = 12_582_912.0;
    // ln 2 in two parts: n times the first is exact.
    const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
    const TAIL: [f32; 5] =
        [0.499_999_94, 0.166_665_21, 0.041_668_39, 0.008_368_713, 0.001_381_447_8];

    let underflows = x < -104.0;
    let x = if underflows { 0.0 } else { x };
    let x = if x > 89.0 { 89.0 } else { x };
    let shifted = x * LOG2_E + ROUNDER;
    let n = shifted - ROUNDER;
    let r = x - n * LN_2[0] - n * LN_2[1];
    let exp_r = 1.0 + (r + r * r * polynomial(r, TAIL));

    // 2^n may be out of range when the result is not, so it is applied in two halves.
    let n = shifted.to_bits().wrapping_sub(ROUNDER.to_bits()) as i32;
    let two_to = |n: i32| f32::from_bits((n.wrapping_add(127) as u32) << 23);
    let y = exp_r * two_to(n >> 1) * two_to(n.wrapping_sub(n >> 1));
    if underflows { 0.0 } else { y }
}

/// `1 - 2 / (e^2x + 1)`, and a polynomial near zero, where that subtraction loses its digits.
#[inline(always)]
pub(crate) fn tanh(x: f32) -> f32 {
    const TAIL: [f32; 5] =
        [-0.333_333_16, 0.133_325_86, -0.053_852_31, 0.021_071_663, -0.006_274_203];
    let near = x + x * x * x * polynomial(x * x, TAIL);
    let far = (1.0 - 2.0 / (exp(2.0 * x.abs()) + 1.0)).copysign(x);
    if x.abs() < 0.55 { near } else { far }
}

/// `1 - erf(x)`, with a small absolute error. Its logarithm is close to a polynomial on `[0, 4]`.
#[inline(always)]
pub(crate) fn erfc(x: f32) -> f32 {
    const LOG: [f32; 8] = [
        -1.128_381_6,
        -0.636_573_8,
        -0.103_052_51,
        0.019_916_65,
        -9.624_067e-4,
        -7.460_409_5e-4,
        2.129_591_4e-4,
        -1.895_449e-5,
    ];
    let size = x.abs();
    let tail = exp(size * polynomial(size, LOG));
    let tail = if size > 4.0 { 0.0 } else { tail };
    if x < 0.0 { 2.0 - tail } else { tail }
}

/// The error function.
#[inline(always)]
pub(crate) fn erf(x: f32) -> f32 {
    const SERIES: [f32; 5] =
        [std::f32::consts::FRAC_2_SQRT_PI, -0.376_126_08, 0.112_828_23, -0.026_757_19, 0.004_718];
    let near = x * polynomial(x * x, SERIES);
    let far = (1.0 - erfc(x.abs())).copysign(x);
    if x.abs() < 0.5 { near } else { far }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(fast: fn(f32) -> f32, plain: fn(f64) -> f64, absolute: f64) {
        let sweep = (-30_000..30_000).map(|i| i as f32 * 0.003_7);
        let corners = [0.0, 1e-30, -1e-8, 88.7, 1e30, -1e30, f32::INFINITY, f32::NEG_INFINITY];
        for x in sweep.chain(corners) {
            let (actual, expected) = (fast(x), plain(x.into()));
            let close = (f64::from(actual) - expected).abs() <= 3e-7 * expected.abs() + absolute;
            assert!(close || actual == expected as f32, "at {x}: {actual}, not {expected}");
        }
        assert!(fast(f32::NAN).is_nan());
    }

    #[test]
    fn each_function_matches_its_f64_version() {
        check(exp, f64::exp, 2e-45);
        check(tanh, f64::tanh, 0.0);
        check(erf, libm::erf, 0.0);
        check(erfc, libm::erfc, 1e-7);
    }
}
