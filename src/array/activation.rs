//! GELU, in one pass each way.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::elementwise::{map, zip};
use super::{Array, with_float};
use crate::kernel::number::Float;

/// The standard normal density at 0, `1 / √(2π)`.
pub(crate) const NORMAL_PEAK: f64 = 0.5 * FRAC_1_SQRT_2 * FRAC_2_SQRT_PI;
/// The weight of `x³` in the tanh form of GELU.
pub(crate) const GELU_CUBIC: f64 = 0.044715;

#[inline(always)]
fn normal_cdf<T: Float>(x: T) -> T {
    T::of(0.5) * (x * T::of(-FRAC_1_SQRT_2)).erfc()
}

impl Array {
    /// `x Φ(x)`, where `Φ` is the standard normal distribution function.
    pub fn gelu(&self) -> Array {
        with_float!(self.dtype().or_float(), T => map(self, #[inline(always)] |x: T| x * normal_cdf(x)))
    }

    /// `grad` times the slope of `gelu` at these values.
    pub(crate) fn gelu_backward(&self, grad: &Array) -> Array {
        with_float!(self.dtype(), T => zip("gelu", self, grad, #[inline(always)] |x: T, grad: T| {
            grad * (normal_cdf(x) + x * T::of(NORMAL_PEAK) * Float::exp(-0.5 * x * x))
        }))
    }

    /// GPT-2's approximation to [`gelu`](Self::gelu).
    pub fn gelu_tanh(&self) -> Array {
        // (1 + tanh(u)) / 2 is the sigmoid of 2u.
        with_float!(self.dtype().or_float(), T => map(self, #[inline(always)] |x: T| {
            x / (1.0 + Float::exp(T::of(-4.0 * NORMAL_PEAK) * x * (1.0 + T::of(GELU_CUBIC) * x * x)))
        }))
    }
}
