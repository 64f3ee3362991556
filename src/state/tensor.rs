//! A tensor as a file holds it.

use std::fmt;
use std::sync::Arc;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use half::{bf16, f16};

use super::{Error, StoredDType};
use crate::array::{Array, DType};

// Values go between files and memory without being looked at, and files are little-endian.
const _: () = assert!(cfg!(target_endian = "little"), "forge needs a little-endian machine");

/// Values in row-major order, in any dtype that a file may hold. Cloning is cheap.
///
/// Two stored tensors are equal if their dtypes, shapes and bits are.
///
/// ```
/// use forge::array::Array;
/// use forge::state::{StoredDType, StoredTensor};
///
/// let stored = StoredTensor::from(Array::from_vec(vec![1.0f32, -2.0], &[2]));
/// let half = stored.to_float(StoredDType::F16).unwrap();
/// assert_eq!(half.bytes(), [0x00, 0x3c, 0x00, 0xc0]);
/// assert_eq!(half.to_array().as_slice::<f32>(), Some(&[1.0, -2.0][..]));
/// ```
#[derive(Clone)]
pub struct StoredTensor(Values);

#[derive(Clone)]
enum Values {
    /// Contiguous, so that it can be seen as bytes.
    Array(Array),
    Bytes {
        dtype: StoredDType,
        shape: Box<[usize]>,
        bytes: Arc<Vec<u8>>,
    },
}

/// The size of a tensor, unless its shape is too large for any machine.
pub(crate) fn byte_count(dtype: StoredDType, shape: &[usize]) -> Option<usize> {
    // An empty tensor has strides too, so its other sizes may not overflow either.
    let span = shape.iter().try_fold(dtype.size(), |bytes, &size| bytes.checked_mul(size.max(1)));
    let span = span.filter(|&bytes| bytes <= isize::MAX as usize)?;
    Some(if shape.contains(&0) { 0 } else { span })
}

impl StoredTensor {
    /// Copies row-major, little-endian `bytes`. Fails if their number does not fit the shape.
    pub fn from_bytes(dtype: StoredDType, shape: &[usize], bytes: &[u8]) -> Result<Self, Error> {
        if byte_count(dtype, shape) != Some(bytes.len()) {
            let reason = format!("has {} bytes, which do not make {dtype} {shape:?}", bytes.len());
            return Err(Error::invalid("", reason));
        }
        Self::filled(dtype, shape, |target| {
            target.copy_from_slice(bytes);
            Ok(())
        })
    }

    /// Lets `fill` write the bytes where they will stay, so that loading needs no second copy.
    pub(crate) fn filled<E>(
        dtype: StoredDType,
        shape: &[usize],
        fill: impl FnOnce(&mut [u8]) -> Result<(), E>,
    ) -> Result<Self, E> {
        fn vector<T: Pod, E>(
            len: usize,
            fill: impl FnOnce(&mut [u8]) -> Result<(), E>,
        ) -> Result<Vec<T>, E> {
            let mut values = vec![T::zeroed(); len];
            fill(cast_slice_mut(&mut values))?;
            Ok(values)
        }
        let len = shape.iter().product();
        Ok(Self(match dtype {
            StoredDType::F32 => Values::Array(Array::from_vec(vector::<f32, E>(len, fill)?, shape)),
            StoredDType::F64 => Values::Array(Array::from_vec(vector::<f64, E>(len, fill)?, shape)),
            StoredDType::I64 => Values::Array(Array::from_vec(vector::<i64, E>(len, fill)?, shape)),
            _ => {
                let bytes = Arc::new(vector(len * dtype.size(), fill)?);
                Values::Bytes { dtype, shape: shape.into(), bytes }
            }
        }))
    }

    /// The same values, not copied, under another shape with as many elements.
    pub(crate) fn with_shape(&self, shape: &[usize]) -> Self {
        Self(match &self.0 {
            Values::Array(array) => Values::Array(array.reshape(shape)),
            Values::Bytes { dtype, bytes, .. } => {
                Values::Bytes { dtype: *dtype, shape: shape.into(), bytes: bytes.clone() }
            }
        })
    }

    /// The element type.
    pub fn dtype(&self) -> StoredDType {
        match &self.0 {
            Values::Array(array) => array.dtype().into(),
            Values::Bytes { dtype, .. } => *dtype,
        }
    }

    /// The size of each dimension.
    pub fn shape(&self) -> &[usize] {
        match &self.0 {
            Values::Array(array) => array.shape(),
            Values::Bytes { shape, .. } => shape,
        }
    }

    /// The number of elements.
    pub fn numel(&self) -> usize {
        self.shape().iter().product()
    }

    /// The values in row-major order, little-endian.
    pub fn bytes(&self) -> &[u8] {
        let array = match &self.0 {
            Values::Array(array) => array,
            Values::Bytes { bytes, .. } => return bytes,
        };
        let bytes = match array.dtype() {
            DType::F32 => array.as_slice::<f32>().map(cast_slice),
            DType::F64 => array.as_slice::<f64>().map(cast_slice),
            DType::I64 => array.as_slice::<i64>().map(cast_slice),
            DType::Bool => array.as_slice::<bool>().map(cast_slice),
        };
        bytes.expect("a stored array is contiguous")
    }

    /// What a tied weight has in common under all of its names. Empty tensors have no identity.
    pub(crate) fn identity(&self) -> Option<(*const u8, &[usize])> {
        (self.numel() > 0).then(|| (self.bytes().as_ptr(), self.shape()))
    }

    /// The values as an array, without a copy if they are `F32`, `F64` or `I64`.
    ///
    /// Smaller floats become `f32` and other integers `i64`. As in PyTorch, a `U64` past
    /// `i64::MAX` wraps round, and a complex number gives its real part.
    pub fn to_array(&self) -> Array {
        use StoredDType::*;
        let (dtype, shape, bytes) = match &self.0 {
            Values::Array(array) => return array.clone(),
            Values::Bytes { dtype, shape, bytes } => (dtype, &shape[..], &bytes[..]),
        };
        let floats = |values: Vec<f32>| Array::from_vec(values, shape);
        let integers = |values: Vec<i64>| Array::from_vec(values, shape);
        match dtype {
            F32 => floats(decode(bytes, f32::from_le_bytes)),
            F16 => floats(decode(bytes, |b| f16::from_le_bytes(b).to_f32())),
            BF16 => floats(decode(bytes, |b| bf16::from_le_bytes(b).to_f32())),
            F8E5M2 => floats(decode(bytes, |[b]| f16::from_le_bytes([0, b]).to_f32())),
            F8E4M3 => floats(decode(bytes, |[b]| e4m3_to_f32(b))),
            Complex64 => floats(decode(bytes, |b| f32::from_bits(u64::from_le_bytes(b) as u32))),
            I64 | U64 => integers(decode(bytes, i64::from_le_bytes)),
            I32 => integers(decode(bytes, |b| i32::from_le_bytes(b).into())),
            I16 => integers(decode(bytes, |b| i16::from_le_bytes(b).into())),
            I8 => integers(decode(bytes, |b| i8::from_le_bytes(b).into())),
            U32 => integers(decode(bytes, |b| u32::from_le_bytes(b).into())),
            U16 => integers(decode(bytes, |b| u16::from_le_bytes(b).into())),
            U8 => integers(decode(bytes, |[b]| b.into())),
            Bool => Array::from_vec(decode(bytes, |[b]| b != 0), shape),
            F64 => Array::from_vec(decode(bytes, f64::from_le_bytes), shape),
            Complex128 => {
                let real = |b| f64::from_bits(u128::from_le_bytes(b) as u64);
                Array::from_vec(decode(bytes, real), shape)
            }
        }
    }

    /// The values rounded to `F64`, `F32`, `F16` or `BF16`, or `None` for any other `dtype`.
    pub fn to_float(&self, dtype: StoredDType) -> Option<Self> {
        let round: fn(f32) -> [u8; 2] = match dtype {
            StoredDType::F64 => return Some(self.to_array().to(DType::F64).into()),
            StoredDType::F32 => return Some(self.to_array().to(DType::F32).into()),
            StoredDType::F16 => |x| f16::from_f32(x).to_le_bytes(),
            StoredDType::BF16 => |x| bf16::from_f32(x).to_le_bytes(),
            _ => return None,
        };
        if dtype == self.dtype() {
            return Some(self.clone());
        }
        let single = Self::from(self.to_array().to(DType::F32));
        let bytes = decode(single.bytes(), |b| round(f32::from_le_bytes(b))).into_flattened();
        Some(Self(Values::Bytes { dtype, shape: self.shape().into(), bytes: Arc::new(bytes) }))
    }
}

fn decode<const N: usize, T>(bytes: &[u8], element: impl Fn([u8; N]) -> T) -> Vec<T> {
    bytes.as_chunks().0.iter().copied().map(element).collect()
}

/// The bits are `s eeee mmm`, with an exponent bias of 7. Only `s 1111 111` is NaN.
fn e4m3_to_f32(bits: u8) -> f32 {
    if bits & 0x7f == 0x7f {
        return f32::NAN;
    }
    // Placed in an f16, whose bias is 15, the same bits mean a number 2^8 times smaller.
    let bits = u16::from(bits);
    f16::from_bits((bits & 0x80) << 8 | (bits & 0x7f) << 7).to_f32() * 256.0
}

impl From<Array> for StoredTensor {
    /// Copies only if the array is not contiguous.
    fn from(array: Array) -> Self {
        Self(Values::Array(array.contiguous()))
    }
}

impl PartialEq for StoredTensor {
    fn eq(&self, other: &Self) -> bool {
        (self.dtype(), self.shape(), self.bytes()) == (other.dtype(), other.shape(), other.bytes())
    }
}

impl fmt::Display for StoredTensor {
    /// The dtype and the shape: `float32 [2, 3]`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.dtype(), self.shape())
    }
}

impl fmt::Debug for StoredTensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} {}", self.to_array())
    }
}
