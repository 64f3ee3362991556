//! Functions of one element.

use super::elementwise::map;
use super::{Array, DType, dtype, with_element, with_float, with_number};
use crate::kernel::number::{Float, Number};

/// Defines methods that give floats, even for integers. `T` is `f32` or `f64`.
macro_rules! float_functions {
    ($($(#[$doc:meta])* $name:ident = |$x:ident: $T:ident| $value:expr;)*) => {$(
        $(#[$doc])*
        pub fn $name(&self) -> Array {
            with_float!(self.dtype().or_float(), $T => map(self, #[inline(always)] |$x: $T| $value))
        }
    )*};
}

impl Array {
    float_functions! {
        /// `e^x`.
        exp = |x: T| Float::exp(x);
        /// `e^x - 1`, accurate near zero.
        expm1 = |x: T| x.exp_m1();
        /// The natural logarithm.
        log = |x: T| x.ln();
        /// `log(1 + x)`, accurate near zero.
        log1p = |x: T| x.ln_1p();
        /// `√x`.
        sqrt = |x: T| x.sqrt();
        /// `1 / √x`.
        rsqrt = |x: T| 1.0 / x.sqrt();
        /// `1 / x`.
        reciprocal = |x: T| 1.0 / x;
        /// The sine.
        sin = |x: T| x.sin();
        /// The cosine.
        cos = |x: T| x.cos();
        /// The tangent.
        tan = |x: T| x.tan();
        /// The hyperbolic tangent.
        tanh = |x: T| Float::tanh(x);
        /// The error function.
        erf = |x: T| Float::erf(x);
        /// The logistic function, `1 / (1 + e^-x)`.
        sigmoid = |x: T| 1.0 / (1.0 + Float::exp(-x));
    }

    /// `x²`.
    pub fn square(&self) -> Array {
        self * self
    }

    /// The absolute value.
    pub fn abs(&self) -> Array {
        match self.dtype() {
            DType::Bool => self.clone(),
            DType::I64 => map(self, i64::wrapping_abs),
            float => with_float!(float, T => map(self, T::abs)),
        }
    }

    /// -1, 0 or 1 by the sign of each element. NaN gives 0.
    pub fn sign(&self) -> Array {
        let signs = with_number!(self.dtype().or_number(), T => map(self, |x: T| {
            if x > T::ZERO { T::ONE } else if x < T::ZERO { -T::ONE } else { T::ZERO }
        }));
        signs.to(self.dtype())
    }

    /// `max(x, 0)`. NaN stays NaN.
    pub fn relu(&self) -> Array {
        with_number!(self.dtype().or_number(), T => {
            map(self, |x: T| if x < T::ZERO { T::ZERO } else { x })
        })
    }

    /// Rounds down.
    pub fn floor(&self) -> Array {
        self.rounded(f64::floor)
    }

    /// Rounds up.
    pub fn ceil(&self) -> Array {
        self.rounded(f64::ceil)
    }

    /// Rounds to the nearest integer, and halves to the even one.
    pub fn round(&self) -> Array {
        self.rounded(f64::round_ties_even)
    }

    fn rounded(&self, rule: fn(f64) -> f64) -> Array {
        if self.dtype().is_float() { map(self, rule).to(self.dtype()) } else { self.clone() }
    }

    /// The same values in another dtype. Floats become integers by dropping their fraction.
    pub fn to(&self, dtype: DType) -> Array {
        if dtype == self.dtype() {
            return self.clone();
        }
        with_element!(self.dtype(), From => with_element!(dtype, To => map(self, dtype::cast::<From, To>)))
    }
}
