//! Comparing two trees.

use std::fmt;

use indexmap::IndexMap;

use crate::array::DType;
use crate::state::{StoredTensor, Value};

/// One place at which two trees differ. It prints as a line of `forge diff`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Difference {
    /// The place.
    pub path: String,
    /// What the first tree has there, if anything.
    pub first: Option<Value>,
    /// What the second tree has there, if anything.
    pub second: Option<Value>,
    /// For tensors of one shape, the largest absolute difference between their elements. It is NaN
    /// if just one of two elements is.
    pub largest: Option<f64>,
}

/// Every path at which `first` and `second` differ. Tensors are equal if their dtypes, shapes and
/// bits are. The order of keys does not count.
pub fn diff(first: &Value, second: &Value) -> Vec<Difference> {
    // One path can name two places, as in `{"a.b": 1, "a": {"b": 2}}`. They pair up in order.
    let mut sides: IndexMap<String, [Vec<&Value>; 2]> = IndexMap::new();
    for (side, tree) in [first, second].into_iter().enumerate() {
        for (path, leaf) in tree.leaves() {
            sides.entry(path).or_default()[side].push(leaf);
        }
    }
    let mut differences = Vec::new();
    for (path, [firsts, seconds]) in sides {
        for index in 0..firsts.len().max(seconds.len()) {
            let (first, second) = (firsts.get(index).copied(), seconds.get(index).copied());
            let largest = match first.zip(second) {
                Some((Value::Tensor(a), Value::Tensor(b))) if a == b => continue,
                Some((Value::Tensor(a), Value::Tensor(b))) => largest_difference(a, b),
                // Compared as text, because a NaN should equal itself here.
                Some((a, b)) if a.to_string() == b.to_string() => continue,
                _ => None,
            };
            let (first, second) = (first.cloned(), second.cloned());
            differences.push(Difference { path: path.clone(), first, second, largest });
        }
    }
    differences
}

fn largest_difference(a: &StoredTensor, b: &StoredTensor) -> Option<f64> {
    if a.shape() != b.shape() {
        return None;
    }
    let [a, b] = [a, b].map(|tensor| tensor.to_array().to(DType::F64));
    let pairs = a.as_slice::<f64>()?.iter().zip(b.as_slice::<f64>()?);
    let unequal = pairs.filter(|(x, y)| x != y && !(x.is_nan() && y.is_nan()));
    // In the total order, a NaN without a sign is above infinity.
    Some(unequal.map(|(x, y)| (x - y).abs()).max_by(f64::total_cmp).unwrap_or(0.0))
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |side: &Option<Value>| match side {
            Some(Value::Tensor(tensor)) => Some(tensor.to_string()),
            other => other.as_ref().map(Value::brief),
        };
        write!(f, "{}: ", self.path.escape_debug())?;
        match (show(&self.first), show(&self.second)) {
            (Some(a), Some(b)) if a == b => write!(f, "{a} in both, with other values")?,
            (Some(a), Some(b)) => write!(f, "{a} against {b}")?,
            (Some(a), None) => write!(f, "only in the first ({a})")?,
            (None, b) => write!(f, "only in the second ({})", b.unwrap_or_default())?,
        }
        self.largest.map_or(Ok(()), |largest| write!(f, "; largest difference {largest:.3e}"))
    }
}
