//! Element types: how they are stored, converted, and chosen at run time.

use std::fmt;

use crate::kernel::buffer::Buffer;

/// The type of an array's elements. [`promote`](DType::promote) says what mixing two gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum DType {
    /// `bool`, for masks.
    Bool,
    /// `i64`, for indices and labels.
    I64,
    /// `f32`, the default.
    F32,
    /// `f64`.
    F64,
}

impl DType {
    /// Every dtype, at the position that `dtype as usize` gives.
    pub(crate) const ALL: [DType; 4] = [DType::Bool, DType::I64, DType::F32, DType::F64];

    /// Whether this is `F32` or `F64`.
    pub fn is_float(self) -> bool {
        match self {
            DType::Bool | DType::I64 => false,
            DType::F32 | DType::F64 => true,
        }
    }

    /// The dtype of a result whose operands have these two: PyTorch's `promote_types`.
    #[inline]
    pub fn promote(self, other: DType) -> DType {
        use DType::{Bool, F32, F64, I64};
        // No arm is a catch-all, so a new dtype does not compile until it has its rules.
        match (self, other) {
            (Bool, Bool) => Bool,
            (I64, Bool | I64) | (Bool, I64) => I64,
            (F32, Bool | I64 | F32) | (Bool | I64, F32) => F32,
            (F64, Bool | I64 | F32 | F64) | (Bool | I64 | F32, F64) => F64,
        }
    }

    /// The dtype of a result of this and a plain number, which never widens a float.
    #[inline]
    pub(super) fn with_number(self, number: DType) -> DType {
        if self.is_float() { self } else { self.promote(number) }
    }

    /// The size of one element in bytes.
    pub fn size(self) -> usize {
        with_element!(self, T => size_of::<T>())
    }

    #[track_caller]
    pub(crate) fn check_float(self, op: &str) {
        assert!(self.is_float(), "{op}: needs floats, not {self}: convert with `.to(DType::F32)`");
    }

    #[track_caller]
    pub(super) fn check_addable(self, op: &str) {
        assert!(self != DType::Bool, "{op}: cannot add to bools: convert with `.to(DType::I64)`");
    }

    /// The dtype of a result that needs fractions.
    pub(crate) fn or_float(self) -> DType {
        self.with_number(DType::F32)
    }

    /// The dtype of a result that needs arithmetic.
    pub(crate) fn or_number(self) -> DType {
        self.with_number(DType::I64)
    }
}

/// PyTorch's word for the dtype.
impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            DType::Bool => "bool",
            DType::I64 => "int64",
            DType::F32 => "float32",
            DType::F64 => "float64",
        })
    }
}

pub enum Storage {
    Bool(Buffer<bool>),
    I64(Buffer<i64>),
    F32(Buffer<f32>),
    F64(Buffer<f64>),
}

impl Storage {
    pub(super) fn dtype(&self) -> DType {
        match self {
            Storage::Bool(_) => DType::Bool,
            Storage::I64(_) => DType::I64,
            Storage::F32(_) => DType::F32,
            Storage::F64(_) => DType::F64,
        }
    }
}

/// A Rust type that an array can hold: `f32`, `f64`, `i64` or `bool`.
pub trait Element: Stored + Copy + Default + PartialOrd + fmt::Debug + Sync {
    /// The dtype of an array of these.
    const DTYPE: DType;
}

/// The private half of `Element`.
pub trait Stored: Sized + Send + 'static {
    fn into_storage(buffer: Buffer<Self>) -> Storage;
    fn in_storage(storage: &Storage) -> Option<&[Self]>;
    fn in_storage_mut(storage: &mut Storage) -> Option<&mut [Self]>;
    fn from_float(x: f64) -> Self;
    fn from_int(x: i64) -> Self;
    fn convert<To: Stored>(self) -> To;
}

#[inline(always)]
pub(super) fn cast<From: Element, To: Element>(x: From) -> To {
    x.convert()
}

macro_rules! impl_element {
    ($element:ty, $dtype:ident, $via:ident, |$x:ident| $from_float:expr, $from_int:expr) => {
        impl Element for $element {
            const DTYPE: DType = DType::$dtype;
        }

        impl Stored for $element {
            fn into_storage(buffer: Buffer<Self>) -> Storage {
                Storage::$dtype(buffer)
            }

            fn in_storage(storage: &Storage) -> Option<&[Self]> {
                if let Storage::$dtype(buffer) = storage { Some(buffer) } else { None }
            }

            fn in_storage_mut(storage: &mut Storage) -> Option<&mut [Self]> {
                if let Storage::$dtype(buffer) = storage { Some(buffer) } else { None }
            }

            #[inline(always)]
            fn from_float($x: f64) -> Self {
                $from_float
            }

            #[inline(always)]
            fn from_int($x: i64) -> Self {
                $from_int
            }

            #[inline(always)]
            fn convert<To: Stored>(self) -> To {
                To::$via(self.into())
            }
        }
    };
}

impl_element!(bool, Bool, from_int, |x| x != 0.0, x != 0);
impl_element!(i64, I64, from_int, |x| x as i64, x);
impl_element!(f32, F32, from_float, |x| x as f32, x as f32);
impl_element!(f64, F64, from_float, |x| x, x as f64);

/// Runs `$body` with `$T` standing for the Rust type of a dtype that is known only at run time.
macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr) => {
        match $dtype {
            $crate::array::DType::Bool => {
                type $T = bool;
                $body
            }
            number => $crate::array::with_number!(number, $T => $body),
        }
    };
}

/// `with_element!` for a dtype that is not `Bool`.
macro_rules! with_number {
    ($dtype:expr, $T:ident => $body:expr) => {
        match $dtype {
            $crate::array::DType::I64 => {
                type $T = i64;
                $body
            }
            float => $crate::array::with_float!(float, $T => $body),
        }
    };
}

/// `with_element!` for `F32` or `F64`.
macro_rules! with_float {
    ($dtype:expr, $T:ident => $body:expr) => {
        match $dtype {
            $crate::array::DType::F32 => {
                type $T = f32;
                $body
            }
            $crate::array::DType::F64 => {
                type $T = f64;
                $body
            }
            other => panic!("this op does not take {other} values: convert them with `to`"),
        }
    };
}

pub(crate) use {with_element, with_float, with_number};
