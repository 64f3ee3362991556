//! Arithmetic on pairs of arrays, with broadcasting. Integers wrap on overflow, as in PyTorch.

use std::ops::{AddAssign, DivAssign, MulAssign, SubAssign};

use super::elementwise::{map, zip};
use super::{Array, DType, Operand, impl_operators, with_float, with_number};
use crate::kernel::number::Number;

impl_operators!(Array => Array);

impl Array {
    #[track_caller]
    pub(crate) fn plus(&self, other: &Array) -> Array {
        match self.dtype().promote(other.dtype()) {
            DType::Bool => self.logical_or(other),
            DType::I64 => zip("add", self, other, i64::wrapping_add),
            float => with_float!(float, T => zip("add", self, other, |a: T, b| a + b)),
        }
    }

    #[track_caller]
    pub(crate) fn minus(&self, other: &Array) -> Array {
        let numbers = self.dtype() != DType::Bool && other.dtype() != DType::Bool;
        assert!(
            numbers,
            "sub: cannot subtract with bools: use logical_not or logical_xor, or `to`"
        );
        match self.dtype().promote(other.dtype()) {
            DType::I64 => zip("sub", self, other, i64::wrapping_sub),
            float => with_float!(float, T => zip("sub", self, other, |a: T, b| a - b)),
        }
    }

    #[track_caller]
    pub(crate) fn times(&self, other: &Array) -> Array {
        match self.dtype().promote(other.dtype()) {
            DType::Bool => self.logical_and(other),
            DType::I64 => zip("mul", self, other, i64::wrapping_mul),
            float => with_float!(float, T => zip("mul", self, other, |a: T, b| a * b)),
        }
    }

    #[track_caller]
    pub(crate) fn over(&self, other: &Array) -> Array {
        let dtype = self.dtype().promote(other.dtype()).or_float();
        with_float!(dtype, T => zip("div", self, other, |a: T, b| a / b))
    }

    #[track_caller]
    pub(crate) fn negated(&self) -> Array {
        match self.dtype() {
            DType::Bool => panic!("neg: cannot negate bools: use logical_not"),
            DType::I64 => map(self, i64::wrapping_neg),
            float => with_float!(float, T => map(self, |x: T| -x)),
        }
    }

    /// Each element raised to `exponent`.
    #[track_caller]
    pub fn pow(&self, exponent: impl Operand<Array>) -> Array {
        self.raised_to(&exponent.into_operand(self.dtype()))
    }

    #[track_caller]
    fn raised_to(&self, exponent: &Array) -> Array {
        let dtype = self.dtype().promote(exponent.dtype()).or_number();
        match (exponent.ndim() == 0).then(|| exponent.item::<f64>()) {
            Some(1.0) => self.to(dtype),
            Some(2.0) => self.to(dtype).square(),
            Some(3.0) => self.to(dtype).square() * self,
            Some(0.5) => self.to(dtype).sqrt(),
            Some(-0.5) => self.to(dtype).rsqrt(),
            _ if dtype == DType::I64 => zip("pow", self, exponent, integer_power),
            _ => with_float!(dtype, T => zip("pow", self, exponent, T::powf)),
        }
    }

    /// The larger of each pair of elements. NaN wins.
    #[track_caller]
    pub fn maximum(&self, other: impl Operand<Array>) -> Array {
        self.extreme_of_pair::<true>("maximum", &other.into_operand(self.dtype()))
    }

    /// The smaller of each pair of elements. NaN wins.
    #[track_caller]
    pub fn minimum(&self, other: impl Operand<Array>) -> Array {
        self.extreme_of_pair::<false>("minimum", &other.into_operand(self.dtype()))
    }

    #[track_caller]
    fn extreme_of_pair<const LARGER: bool>(&self, op: &str, other: &Array) -> Array {
        let dtype = self.dtype().promote(other.dtype());
        let extreme = with_number!(dtype.or_number(), T => zip(op, self, other, |a: T, b: T| {
            let wins = if LARGER { a > b } else { a < b };
            if wins || Number::is_nan(a) { a } else { b }
        }));
        extreme.to(dtype)
    }

    /// Each element limited to the range from `min` to `max`.
    #[track_caller]
    pub fn clamp(&self, min: impl Operand<Array>, max: impl Operand<Array>) -> Array {
        self.clamp_min(min).clamp_max(max)
    }

    /// Each element raised to at least `min`.
    #[track_caller]
    pub fn clamp_min(&self, min: impl Operand<Array>) -> Array {
        self.extreme_of_pair::<true>("clamp", &min.into_operand(self.dtype()))
    }

    /// Each element lowered to at most `max`.
    #[track_caller]
    pub fn clamp_max(&self, max: impl Operand<Array>) -> Array {
        self.extreme_of_pair::<false>("clamp", &max.into_operand(self.dtype()))
    }
}

/// A negative power is a fraction, which truncates to 0 unless the base is ±1.
fn integer_power(base: i64, exponent: i64) -> i64 {
    if exponent < 0 && base.unsigned_abs() != 1 {
        return 0;
    }
    let bits = exponent.unsigned_abs();
    (0..u64::BITS - bits.leading_zeros()).rev().fold(1, |power: i64, bit| {
        power.wrapping_mul(power).wrapping_mul(if bits >> bit & 1 == 1 { base } else { 1 })
    })
}

macro_rules! impl_assign {
    ($($trait:ident $method:ident $op:ident),*) => {$(
        /// Keeps the array's shape and dtype.
        impl<Rhs: Operand<Array>> $trait<Rhs> for Array {
            #[track_caller]
            fn $method(&mut self, rhs: Rhs) {
                let result = self.$op(&rhs.into_operand(self.dtype()));
                result.check_can_replace(stringify!($method), self.shape(), self.dtype());
                *self = result.to(self.dtype());
            }
        }
    )*};
}

impl_assign!(AddAssign add_assign plus, SubAssign sub_assign minus);
impl_assign!(MulAssign mul_assign times, DivAssign div_assign over);

impl Array {
    /// Checks that the result of `x += …` or the like fits in `x`.
    #[track_caller]
    pub(crate) fn check_can_replace(&self, op: &str, shape: &[usize], dtype: DType) {
        assert!(
            self.shape() == shape && (dtype.is_float() || self.dtype() == dtype),
            "{op}: the result is {} {:?}, which does not fit in {dtype} {shape:?}",
            self.dtype(),
            self.shape(),
        );
    }
}
