//! Python's dict: ordered, with keys of several types.

use std::fmt;
use std::hash::{Hash, Hasher};

use indexmap::IndexMap;

use super::Value;

/// Builds a [`Value::Dict`](crate::state::Value::Dict) from anything that converts to keys and
/// values.
///
/// ```
/// let checkpoint = forge::dict! { "epoch" => 3, "betas" => (0.9, 0.999), 7 => "seven" };
/// assert_eq!(checkpoint.get::<usize>("epoch"), Ok(3));
/// ```
#[macro_export]
macro_rules! dict {
    ($($key:expr => $value:expr),* $(,)?) => {
        $crate::state::Value::Dict($crate::state::Dict::from([
            $(($crate::state::Key::from($key), $crate::state::Value::from($value))),*
        ]))
    };
}

/// A key of a [`Dict`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Key {
    /// A name.
    Str(String),
    /// A number, as in an optimizer's `state`.
    Int(i64),
    /// Anything else that Python allows, such as a tuple. It is compared by how it prints.
    Other(Box<Value>),
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Str(a), Self::Str(b)) => a == b,
            (Self::Int(a), Self::Int(b)) => a == b,
            (Self::Other(a), Self::Other(b)) => a.to_string() == b.to_string(),
            _ => false,
        }
    }
}

impl Eq for Key {}

impl Hash for Key {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        match self {
            Self::Str(name) => name.hash(hasher),
            Self::Int(number) => number.hash(hasher),
            Self::Other(value) => value.to_string().hash(hasher),
        }
    }
}

impl fmt::Display for Key {
    /// The key as a step in a path: a name has no quotes.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Str(name) => name.fmt(f),
            Self::Int(number) => number.fmt(f),
            Self::Other(value) => value.fmt(f),
        }
    }
}

impl<T: Into<Value>> From<T> for Key {
    fn from(key: T) -> Self {
        match key.into() {
            Value::Str(name) => Self::Str(name),
            Value::Int(number) => Self::Int(number),
            other => Self::Other(Box::new(other)),
        }
    }
}

impl Key {
    /// The key as a value.
    pub fn to_value(&self) -> Value {
        match self {
            Self::Str(name) => Value::Str(name.clone()),
            Self::Int(number) => Value::Int(*number),
            Self::Other(value) => (**value).clone(),
        }
    }
}

/// Values by [`Key`], in the order in which they were inserted. [`dict!`](crate::dict) builds one.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Dict(IndexMap<Key, Value>);

impl Dict {
    /// An empty dict.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a value at the end. If `key` is there already, replaces and returns its value.
    pub fn insert(&mut self, key: impl Into<Key>, value: impl Into<Value>) -> Option<Value> {
        self.0.insert(key.into(), value.into())
    }

    /// The value at `key`.
    pub fn get(&self, key: impl Into<Key>) -> Option<&Value> {
        self.0.get(&key.into())
    }

    /// The value at `key`, to change it.
    pub fn get_mut(&mut self, key: impl Into<Key>) -> Option<&mut Value> {
        self.0.get_mut(&key.into())
    }

    /// Takes out the value at `key`. The rest keep their order.
    pub fn remove(&mut self, key: impl Into<Key>) -> Option<Value> {
        self.0.shift_remove(&key.into())
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The keys and their values, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Key, &Value)> {
        self.0.iter()
    }

    /// The keys and their values, in order, to change the values.
    pub fn iter_mut(&mut self) -> impl ExactSizeIterator<Item = (&Key, &mut Value)> {
        self.0.iter_mut()
    }
}

impl<const N: usize> From<[(Key, Value); N]> for Dict {
    fn from(entries: [(Key, Value); N]) -> Self {
        Self(entries.into())
    }
}

impl<K: Into<Key>, V: Into<Value>> FromIterator<(K, V)> for Dict {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        Self(entries.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
    }
}

impl IntoIterator for Dict {
    type Item = (Key, Value);
    type IntoIter = indexmap::map::IntoIter<Key, Value>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}
