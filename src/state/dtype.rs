//! The element types that files hold.

use std::fmt;

use crate::array::DType;

/// The element type of a [`StoredTensor`](super::StoredTensor).
///
/// Files hold more types than forge computes with. They are carried unchanged, and widened only
/// when they become an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StoredDType {
    /// A 64-bit float.
    F64,
    /// A 32-bit float.
    F32,
    /// A 16-bit float with 5 bits of exponent.
    F16,
    /// A 16-bit float with 8 bits of exponent: the upper half of an `f32`.
    BF16,
    /// An 8-bit float with 4 bits of exponent and no infinities.
    F8E4M3,
    /// An 8-bit float with 5 bits of exponent: the upper half of an `F16`.
    F8E5M2,
    /// A signed 64-bit integer.
    I64,
    /// A signed 32-bit integer.
    I32,
    /// A signed 16-bit integer.
    I16,
    /// A signed 8-bit integer.
    I8,
    /// An unsigned 64-bit integer.
    U64,
    /// An unsigned 32-bit integer.
    U32,
    /// An unsigned 16-bit integer.
    U16,
    /// An unsigned 8-bit integer.
    U8,
    /// A truth value in one byte.
    Bool,
    /// A real and an imaginary `f32`.
    Complex64,
    /// A real and an imaginary `f64`.
    Complex128,
}

use StoredDType::*;

/// Each dtype, PyTorch's word for it, and its size in bytes, in the order of the enum.
const DTYPES: [(StoredDType, &str, usize); 17] = [
    (F64, "float64", 8),
    (F32, "float32", 4),
    (F16, "float16", 2),
    (BF16, "bfloat16", 2),
    (F8E4M3, "float8_e4m3fn", 1),
    (F8E5M2, "float8_e5m2", 1),
    (I64, "int64", 8),
    (I32, "int32", 4),
    (I16, "int16", 2),
    (I8, "int8", 1),
    (U64, "uint64", 8),
    (U32, "uint32", 4),
    (U16, "uint16", 2),
    (U8, "uint8", 1),
    (Bool, "bool", 1),
    (Complex64, "complex64", 8),
    (Complex128, "complex128", 16),
];

impl StoredDType {
    /// PyTorch's word for the dtype, such as `bfloat16`.
    pub fn name(self) -> &'static str {
        DTYPES[self as usize].1
    }

    /// The dtype that PyTorch calls `name`.
    pub fn from_name(name: &str) -> Option<Self> {
        DTYPES.iter().find(|row| row.1 == name).map(|row| row.0)
    }

    /// The bytes in one element.
    pub fn size(self) -> usize {
        DTYPES[self as usize].2
    }

    /// Whether the elements are real floating-point numbers.
    pub fn is_float(self) -> bool {
        matches!(self, F64 | F32 | F16 | BF16 | F8E4M3 | F8E5M2)
    }
}

impl From<DType> for StoredDType {
    fn from(dtype: DType) -> Self {
        match dtype {
            DType::F32 => F32,
            DType::F64 => F64,
            DType::I64 => I64,
            DType::Bool => Bool,
        }
    }
}

impl fmt::Display for StoredDType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
