//! The tree that a checkpoint holds, and the ways through it.

use std::fmt;

use super::{Dict, Error, FromValue, Key, StoredTensor};

/// Anything that a checkpoint may hold.
///
/// A place in the tree is named by its *path*: the keys and list positions that lead to it,
/// joined by dots.
///
/// ```
/// use forge::dict;
///
/// let optimizer = dict! { "param_groups" => vec![dict! { "lr" => 0.1 }] };
/// assert_eq!(optimizer.get::<f64>("param_groups.0.lr"), Ok(0.1));
/// let error = optimizer.get::<bool>("param_groups.0.lr").unwrap_err();
/// assert_eq!(error.to_string(), "`param_groups.0.lr` should be true or false, but is 0.1");
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// Python's `None`.
    #[default]
    None,
    /// A truth value.
    Bool(bool),
    /// An integer.
    Int(i64),
    /// An integer too large for `Int`, in little-endian two's complement.
    BigInt(Vec<u8>),
    /// A floating-point number.
    Float(f64),
    /// Text.
    Str(String),
    /// Raw bytes.
    Bytes(Vec<u8>),
    /// A list.
    List(Vec<Value>),
    /// A tuple, which Python tells apart from a list.
    Tuple(Vec<Value>),
    /// A dict.
    Dict(Dict),
    /// A tensor.
    Tensor(StoredTensor),
    /// A Python object that only Python could rebuild, by the name of its class. It cannot be saved.
    Opaque(String),
}

/// The path of `step` within `parent`.
pub(crate) fn join_path(parent: &str, step: impl fmt::Display) -> String {
    let step = step.to_string();
    let dot = if parent.is_empty() || step.is_empty() { "" } else { "." };
    format!("{parent}{dot}{step}")
}

impl Value {
    /// The value at `path`, as a `T`. The empty path is this value itself.
    ///
    /// Ask for an `Option<T>` where the value may be missing or `None`.
    pub fn get<'a, T: FromValue<'a>>(&'a self, path: &str) -> Result<T, Error> {
        match self.find(path) {
            Some(value) => T::from_value(value).map_err(|error| error.under(path)),
            None => T::if_missing().ok_or_else(|| Error::Missing { path: path.into() }),
        }
    }

    fn find(&self, path: &str) -> Option<&Value> {
        if path.is_empty() {
            return Some(self);
        }
        // Keys may hold dots themselves, so any dot may be the one that ends the first step.
        let mut splits = path.match_indices('.').map(|(at, _)| (&path[..at], &path[at + 1..]));
        self.child(path).or_else(|| splits.find_map(|(step, rest)| self.child(step)?.find(rest)))
    }

    fn child(&self, step: &str) -> Option<&Value> {
        match self {
            Self::Dict(dict) => dict.get(step).or_else(|| dict.get(step.parse::<i64>().ok()?)),
            Self::List(items) | Self::Tuple(items) => items.get(step.parse::<usize>().ok()?),
            _ => None,
        }
    }

    /// The entries of a dict, or the items of a list or tuple by position. Others have none.
    pub fn children(&self) -> Vec<(Key, &Value)> {
        match self {
            Self::Dict(dict) => dict.iter().map(|(key, value)| (key.clone(), value)).collect(),
            Self::List(items) | Self::Tuple(items) => (0i64..).map(Key::Int).zip(items).collect(),
            _ => Vec::new(),
        }
    }

    /// Like [`children`](Self::children), to change them.
    pub fn children_mut(&mut self) -> Vec<(Key, &mut Value)> {
        match self {
            Self::Dict(dict) => dict.iter_mut().map(|(key, value)| (key.clone(), value)).collect(),
            Self::List(items) | Self::Tuple(items) => (0i64..).map(Key::Int).zip(items).collect(),
            _ => Vec::new(),
        }
    }

    /// The values for which `wanted` is true, in order, with their paths. The search does not go
    /// on inside a value that it has found.
    pub fn find_all(&self, wanted: impl Fn(&Value) -> bool) -> Vec<(String, &Value)> {
        let (mut found, mut pending) = (Vec::new(), vec![(String::new(), self)]);
        while let Some((path, value)) = pending.pop() {
            if wanted(value) {
                found.push((path, value));
            } else {
                let children = value.children().into_iter().rev();
                pending.extend(children.map(|(key, child)| (join_path(&path, key), child)));
            }
        }
        found
    }

    /// Like [`find_all`](Self::find_all), to change what is found.
    pub fn find_all_mut(&mut self, wanted: impl Fn(&Value) -> bool) -> Vec<(String, &mut Value)> {
        let (mut found, mut pending) = (Vec::new(), vec![(String::new(), self)]);
        while let Some((path, value)) = pending.pop() {
            if wanted(value) {
                found.push((path, value));
                continue;
            }
            for (key, child) in value.children_mut().into_iter().rev() {
                pending.push((join_path(&path, key), child));
            }
        }
        found
    }

    /// The integer in little-endian two's complement `bytes`, as an `Int` if it fits one.
    pub(crate) fn from_signed_bytes(bytes: &[u8]) -> Self {
        let big = Self::BigInt(bytes.to_vec());
        big.as_integer().and_then(|number| number.try_into().ok()).map_or(big, Self::Int)
    }

    pub(super) fn as_integer(&self) -> Option<i128> {
        match self {
            Self::Int(number) => Some((*number).into()),
            Self::BigInt(bytes) => {
                let negative = bytes.last().is_some_and(|&byte| byte >= 0x80);
                let mut wide = [if negative { 0xff } else { 0 }; 16];
                wide.get_mut(..bytes.len())?.copy_from_slice(bytes);
                Some(i128::from_le_bytes(wide))
            }
            _ => None,
        }
    }

    /// The tensor, if this is one.
    pub fn as_tensor(&self) -> Option<&StoredTensor> {
        if let Self::Tensor(tensor) = self { Some(tensor) } else { None }
    }

    /// Whether this is a tensor.
    pub fn is_tensor(&self) -> bool {
        self.as_tensor().is_some()
    }

    /// Every tensor in the tree, in order, with its path.
    pub fn tensors(&self) -> Vec<(String, &StoredTensor)> {
        let found = self.find_all(Self::is_tensor).into_iter();
        found.filter_map(|(path, value)| Some((path, value.as_tensor()?))).collect()
    }

    /// The tree cut into the pieces that one would list, with their paths: tensors, plain values,
    /// and lists that hold only plain values.
    pub fn leaves(&self) -> Vec<(String, &Value)> {
        fn is_plain(value: &Value) -> bool {
            match value {
                Value::List(items) | Value::Tuple(items) => items.iter().all(is_plain),
                Value::Dict(dict) => dict.is_empty(),
                other => !other.is_tensor(),
            }
        }
        self.find_all(|value| value.is_tensor() || is_plain(value))
    }

    /// The value on one short line.
    pub fn brief(&self) -> String {
        let text = self.to_string();
        match text.char_indices().nth(72) {
            Some((end, _)) => format!("{}…", &text[..end]),
            None => text,
        }
    }
}

impl fmt::Display for Value {
    /// Much as Python prints it, with a tensor as its dtype and shape.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let joined =
            |items: &[Value]| items.iter().map(Value::to_string).collect::<Vec<_>>().join(", ");
        match self {
            Self::None => f.write_str("None"),
            Self::Bool(truth) => f.write_str(if *truth { "True" } else { "False" }),
            Self::Int(number) => write!(f, "{number}"),
            Self::BigInt(bytes) => match self.as_integer() {
                Some(number) => write!(f, "{number}"),
                None => {
                    f.write_str("0x")?;
                    bytes.iter().rev().try_for_each(|byte| write!(f, "{byte:02x}"))
                }
            },
            Self::Float(number) => write!(f, "{number:?}"),
            Self::Str(text) => write!(f, "'{}'", text.escape_debug()),
            Self::Bytes(bytes) => write!(f, "b'{}'", bytes.escape_ascii()),
            Self::List(items) => write!(f, "[{}]", joined(items)),
            Self::Tuple(items) if items.len() == 1 => write!(f, "({},)", items[0]),
            Self::Tuple(items) => write!(f, "({})", joined(items)),
            Self::Dict(dict) => {
                let entries =
                    dict.iter().map(|(key, value)| format!("{}: {value}", key.to_value()));
                write!(f, "{{{}}}", entries.collect::<Vec<_>>().join(", "))
            }
            Self::Tensor(tensor) => write!(f, "<tensor {tensor}>"),
            Self::Opaque(class) => write!(f, "<{}>", class.escape_debug()),
        }
    }
}
