//! What may stand on either side of an operator: an array, a tensor or a plain number.

use super::{Array, DType};

/// Something that can be combined with a `T`, which is `Array` or `Tensor`: another `T`, an
/// array, a reference to either, or a plain number.
///
/// A plain number takes the dtype of the other operand, so `x * 0.5` keeps an `f32` array `f32`.
/// Only a fraction with integers, or a number with bools, changes the result's dtype.
pub trait Operand<T> {
    /// The operand's own dtype, which a plain number does not have.
    #[doc(hidden)]
    fn own_dtype(&self) -> Option<DType>;

    /// The operand as a `T`, ready to be combined with values of dtype `other`.
    #[doc(hidden)]
    fn into_operand(self, other: DType) -> T;

    #[doc(hidden)]
    #[deprecated = "renamed to `into_operand`"]
    fn beside(self, other: DType) -> T
    where
        Self: Sized,
    {
        self.into_operand(other)
    }
}

/// Converts two operands, either or both of which may be plain numbers.
pub(crate) fn convert_pair<T>(a: impl Operand<T>, b: impl Operand<T>) -> (T, T) {
    let dtypes = [a.own_dtype(), b.own_dtype()];
    let dtype = dtypes.into_iter().flatten().fold(DType::Bool, DType::promote);
    (a.into_operand(dtype), b.into_operand(dtype))
}

impl<T: From<Array>> Operand<T> for Array {
    fn own_dtype(&self) -> Option<DType> {
        Some(self.dtype())
    }

    fn into_operand(self, _: DType) -> T {
        self.into()
    }
}

impl<T: From<Array>> Operand<T> for &Array {
    fn own_dtype(&self) -> Option<DType> {
        Some(self.dtype())
    }

    fn into_operand(self, _: DType) -> T {
        self.clone().into()
    }
}

macro_rules! impl_for_numbers {
    ($($number:ty: $wide:ty, at least $dtype:ident;)*) => {$(
        impl<T: From<Array>> Operand<T> for $number {
            fn own_dtype(&self) -> Option<DType> {
                None
            }

            fn into_operand(self, other: DType) -> T {
                let value = self as $wide;
                super::with_element!(other.with_number(DType::$dtype), E => {
                    Array::scalar::<E>(super::dtype::cast(value)).into()
                })
            }
        }
    )*};
}

impl_for_numbers! {
    bool: bool, at least Bool;
    i32: i64, at least I64;
    i64: i64, at least I64;
    usize: i64, at least I64;
    f32: f64, at least F32;
    f64: f64, at least F32;
}

/// Gives `$type` the operators `+ - * /` and unary `-`, by value and by reference, with any operand
/// on the right or a number on the left. They call `$out`'s `plus`, `minus`, `times`, `over` and
/// `negated`.
macro_rules! impl_operators {
    ($type:ty => $out:ty) => {
        $crate::array::impl_operators!(@one $type => $out);
        $crate::array::impl_operators!(@one &$type => $out);
    };
    (@one $type:ty => $out:ty) => {
        $crate::array::impl_operators!(@binary $type => $out, Add, add, plus);
        $crate::array::impl_operators!(@binary $type => $out, Sub, sub, minus);
        $crate::array::impl_operators!(@binary $type => $out, Mul, mul, times);
        $crate::array::impl_operators!(@binary $type => $out, Div, div, over);

        impl std::ops::Neg for $type {
            type Output = $out;

            #[track_caller]
            fn neg(self) -> $out {
                self.negated()
            }
        }
    };
    (@binary $type:ty => $out:ty, $trait:ident, $method:ident, $op:ident) => {
        impl<Rhs: $crate::array::Operand<$out>> std::ops::$trait<Rhs> for $type {
            type Output = $out;

            #[track_caller]
            #[inline]
            fn $method(self, rhs: Rhs) -> $out {
                self.$op(&rhs.into_operand(self.dtype()))
            }
        }

        $crate::array::impl_operators!(@left f64, $type => $out, $trait, $method, $op);
        $crate::array::impl_operators!(@left i64, $type => $out, $trait, $method, $op);
    };
    (@left $number:ty, $type:ty => $out:ty, $trait:ident, $method:ident, $op:ident) => {
        impl std::ops::$trait<$type> for $number {
            type Output = $out;

            #[track_caller]
            #[inline]
            fn $method(self, rhs: $type) -> $out {
                $crate::array::Operand::<$out>::into_operand(self, rhs.dtype()).$op(&rhs)
            }
        }
    };
}
pub(crate) use impl_operators;
