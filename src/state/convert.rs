//! Rust's types into a [`Value`], and out of one.

use super::{Dict, Error, StateDict, StoredTensor, Value};
use crate::array::{Array, DType};

/// A type that [`Value::get`] can return.
pub trait FromValue<'a>: Sized {
    /// Converts `value`. The path in an error starts from `value`.
    fn from_value(value: &'a Value) -> Result<Self, Error>;

    /// What stands for a missing value, if it may be missing.
    fn if_missing() -> Option<Self> {
        None
    }
}

fn wrong_type(value: &Value, expected: &'static str) -> Error {
    Error::WrongType { path: String::new(), expected, found: value.brief() }
}

/// Implements `From<$type> for Value`.
macro_rules! into_value {
    ($($type:ty: |$name:ident| $value:expr;)*) => {$(
        impl From<$type> for Value {
            fn from($name: $type) -> Self {
                $value
            }
        }
    )*};
}

into_value! {
    bool: |truth| Self::Bool(truth);
    i32: |number| Self::Int(number.into());
    u32: |number| Self::Int(number.into());
    i64: |number| Self::Int(number);
    u64: |number| Self::from_signed_bytes(&i128::from(number).to_le_bytes()[..9]);
    usize: |number| Self::from(number as u64);
    f32: |number| Self::Float(number.into());
    f64: |number| Self::Float(number);
    &str: |text| Self::Str(text.into());
    String: |text| Self::Str(text);
    &String: |text| Self::Str(text.clone());
    Dict: |dict| Self::Dict(dict);
    Array: |array| Self::Tensor(array.into());
    StoredTensor: |tensor| Self::Tensor(tensor);
    StateDict: |state| Self::Dict(state.into_iter().collect());
    &StateDict: |state| state.clone().into();
    &Value: |value| value.clone();
}

impl<T: Into<Value>> From<Vec<T>> for Value {
    fn from(items: Vec<T>) -> Self {
        items.into_iter().collect()
    }
}

impl<T: Into<Value>> FromIterator<T> for Value {
    /// Collects a list.
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::None, Into::into)
    }
}

impl<A: Into<Value>, B: Into<Value>> From<(A, B)> for Value {
    fn from((first, second): (A, B)) -> Self {
        Self::Tuple(vec![first.into(), second.into()])
    }
}

/// Implements [`FromValue`] from a function that gives `None` for a value of the wrong type.
macro_rules! from_value {
    ($($type:ty, $expected:literal: $convert:expr;)*) => {$(
        impl<'a> FromValue<'a> for $type {
            fn from_value(value: &'a Value) -> Result<Self, Error> {
                let convert: fn(&'a Value) -> Option<Self> = $convert;
                convert(value).ok_or_else(|| wrong_type(value, $expected))
            }
        }
    )*};
}

from_value! {
    &'a Value, "a value": Some;
    bool, "true or false": |value| if let Value::Bool(truth) = value { Some(*truth) } else { None };
    i64, "an integer": integer;
    u64, "a count": integer;
    usize, "a count": integer;
    f64, "a number": number;
    &'a str, "a string": |value| if let Value::Str(text) = value { Some(text) } else { None };
    String, "a string": |value| value.get::<&str>("").ok().map(String::from);
    &'a [u8], "bytes": |value| if let Value::Bytes(bytes) = value { Some(bytes) } else { None };
    &'a Dict, "a dict": |value| if let Value::Dict(dict) = value { Some(dict) } else { None };
    &'a StoredTensor, "a tensor": Value::as_tensor;
    Array, "a tensor": |value| value.as_tensor().map(StoredTensor::to_array);
}

/// PyTorch keeps some numbers, such as Adam's `step`, in a tensor of one element.
fn number(value: &Value) -> Option<f64> {
    match value {
        Value::Float(number) => Some(*number),
        Value::Tensor(tensor) if tensor.numel() == 1 => {
            Some(tensor.to_array().to(DType::F64).as_slice::<f64>()?[0])
        }
        _ => value.as_integer().map(|number| number as f64),
    }
}

fn integer<T: TryFrom<i128>>(value: &Value) -> Option<T> {
    let whole = || number(value).filter(|number| number.fract() == 0.0);
    value.as_integer().or_else(|| Some(whole()? as i128))?.try_into().ok()
}

impl<'a, T: FromValue<'a>> FromValue<'a> for Option<T> {
    fn from_value(value: &'a Value) -> Result<Self, Error> {
        if matches!(value, Value::None) { Ok(None) } else { T::from_value(value).map(Some) }
    }

    fn if_missing() -> Option<Self> {
        Some(None)
    }
}

impl<'a, T: FromValue<'a>> FromValue<'a> for Vec<T> {
    fn from_value(value: &'a Value) -> Result<Self, Error> {
        let (Value::List(items) | Value::Tuple(items)) = value else {
            return Err(wrong_type(value, "a list"));
        };
        let item =
            |(at, item): (usize, _)| T::from_value(item).map_err(|e| e.under(&at.to_string()));
        items.iter().enumerate().map(item).collect()
    }
}

impl<'a, A: FromValue<'a>, B: FromValue<'a>> FromValue<'a> for (A, B) {
    fn from_value(value: &'a Value) -> Result<Self, Error> {
        match value {
            Value::List(items) | Value::Tuple(items) if items.len() == 2 => {
                Ok((value.get("0")?, value.get("1")?))
            }
            _ => Err(wrong_type(value, "a pair")),
        }
    }
}

impl FromValue<'_> for StateDict {
    /// Takes a dict of tensors. Nested dicts and lists are flattened, with paths as keys.
    fn from_value(value: &Value) -> Result<Self, Error> {
        let mut state = StateDict::new();
        if value.get::<&Dict>("")?.is_empty() {
            return Ok(state);
        }
        for (path, leaf) in value.leaves() {
            let tensor = leaf.get::<&StoredTensor>("").map_err(|error| error.under(&path))?;
            if state.insert(&path, tensor.clone()).is_some() {
                return Err(Error::invalid(path, "names two tensors"));
            }
        }
        Ok(state)
    }
}
