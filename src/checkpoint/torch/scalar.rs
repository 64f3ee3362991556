//! Plain values that a pickle spells as calls: bytes, and numpy's numbers.

use std::borrow::Cow;

use crate::checkpoint::pickle::{Id, Object, Pickle};
use crate::state::{StoredDType, StoredTensor, Value};

/// The value of the instance `id`, if it is one of these.
pub fn scalar(pickle: &Pickle, id: Id) -> Option<Value> {
    match pickle.call(id)? {
        ("_codecs.encode", _) => Some(Value::Bytes(bytes(pickle, id, usize::MAX)?.into_owned())),
        ("numpy.core.multiarray.scalar" | "numpy._core.multiarray.scalar", &[dtype, data]) => {
            numpy_number(pickle, dtype, data)
        }
        _ => None,
    }
}

/// Bytes in any of their spellings, unless they take up more than `longest`.
fn bytes(pickle: &Pickle, id: Id, longest: usize) -> Option<Cow<'_, [u8]>> {
    if let Some(("_codecs.encode", &[text, encoding])) = pickle.call(id) {
        pickle.str(encoding).filter(|&encoding| encoding == "latin1")?;
        let text = pickle.str(text).filter(|text| text.len() <= longest)?;
        return Some(text.chars().map(|c| c as u8).collect());
    }
    match &pickle[id] {
        Object::Bytes(bytes) => Some(bytes.into()),
        Object::Str(text) => Some(text.as_bytes().into()),
        _ => None,
    }
}

/// A best accuracy or a learning rate is often a `numpy.float64` by accident.
fn numpy_number(pickle: &Pickle, dtype: Id, data: Id) -> Option<Value> {
    use StoredDType::*;
    let Object::Instance(description) = &pickle[dtype] else { return None };
    let byte_order = pickle.str(*pickle.items(description.state?)?.get(1)?)?;
    let dtype = match pickle.str(*pickle.items(description.arguments)?.first()?)? {
        _ if byte_order == ">" => return None,
        "f8" => F64,
        "f4" => F32,
        "f2" => F16,
        "i8" => I64,
        "i4" => I32,
        "i2" => I16,
        "i1" => I8,
        "u4" => U32,
        "u2" => U16,
        "u1" => U8,
        "b1" => Bool,
        _ => return None,
    };
    let data = bytes(pickle, data, 2 * dtype.size())?;
    let number = Value::from(StoredTensor::from_bytes(dtype, &[], &data).ok()?);
    Some(match dtype {
        I64 => Value::from_signed_bytes(&data),
        Bool => Value::Bool(data[0] != 0),
        _ if dtype.is_float() => Value::Float(number.get("").ok()?),
        _ => Value::Int(number.get("").ok()?),
    })
}
