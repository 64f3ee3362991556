//! What a kernel needs from the numbers it works on, so that it is written once for every dtype.

use std::fmt::Debug;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use super::math;

/// `f32`, `f64` or `i64`.
pub(crate) trait Number:
    Copy
    + Debug
    + Default
    + PartialOrd
    + Send
    + Sync
    + 'static
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + AddAssign
    + SubAssign
    + MulAssign
    + Sum
    + for<'a> Sum<&'a Self>
{
    const ZERO: Self;
    const ONE: Self;

    /// Always false for an integer.
    #[inline(always)]
    fn is_nan(self) -> bool {
        self.partial_cmp(&self).is_none()
    }
}

impl Number for i64 {
    const ZERO: Self = 0;
    const ONE: Self = 1;
}

/// `f32` or `f64`. Write a constant as `T::of(0.5)`.
pub(crate) trait Float:
    Number + Div<Output = Self> + DivAssign + Neg<Output = Self>
{
    const NEG_INFINITY: Self;

    /// The nearest value to `x`.
    fn of(x: f64) -> Self;
    fn sqrt(self) -> Self;
    fn ln(self) -> Self;
    fn exp(self) -> Self;
    fn tanh(self) -> Self;
    fn erf(self) -> Self;
    /// `1 - erf(x)`.
    fn erfc(self) -> Self;
}

macro_rules! impl_float {
    ($float:ty; $($name:ident = $function:path),*) => {
        impl Number for $float {
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;
        }

        impl Float for $float {
            const NEG_INFINITY: Self = <$float>::NEG_INFINITY;

            #[inline(always)]
            fn of(x: f64) -> Self {
                x as $float
            }

            $(
                #[inline(always)]
                fn $name(self) -> Self {
                    $function(self)
                }
            )*
        }
    };
}

impl_float!(f32; sqrt = f32::sqrt, ln = f32::ln, exp = math::exp, tanh = math::tanh,
    erf = math::erf, erfc = math::erfc);
impl_float!(f64; sqrt = f64::sqrt, ln = f64::ln, exp = f64::exp, tanh = f64::tanh,
    erf = libm::erf, erfc = libm::erfc);
