//! Which keys each query may see.

use crate::array::DType;
use crate::autograd::Tensor;

/// Hides keys from queries. Rules combine: a key is seen only if all of them allow it.
///
/// ```
/// use forge::prelude::*;
///
/// let ids = Tensor::new([[7i64, 3, 0], [5, 0, 0]]);
/// let mask = AttentionMask::causal().key_padding(&ids.eq(0));
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct AttentionMask {
    causal: bool,
    /// How many keys come before the first query's own.
    past: usize,
    /// Whether the queries are the last positions, however many keys there are. It overrides `past`.
    lower_right: bool,
    /// The other rules, as a sum to add to the scores. Padding alone is `[batch, 1, 1, keys]`.
    pub(crate) bias: Option<Tensor>,
}

impl AttentionMask {
    /// Every query sees every key.
    pub fn none() -> Self {
        Self::default()
    }

    /// Each query sees the keys up to its own position, where query 0 stands at key 0.
    ///
    /// For queries that follow the keys in a [`KvCache`](super::KvCache), use
    /// [`causal_lower_right`](Self::causal_lower_right).
    pub fn causal() -> Self {
        Self { causal: true, ..Self::default() }
    }

    /// Each query sees the keys up to its own position, where the last query stands at the last key.
    ///
    /// This is the mask for new queries against all that a [`KvCache`](super::KvCache) returns.
    /// With as many queries as keys, it is [`causal`](Self::causal).
    pub fn causal_lower_right() -> Self {
        Self { lower_right: true, ..Self::causal() }
    }

    /// Also hides the keys that are padding, which are true in `padding`, `[batch, keys]`.
    ///
    /// This is PyTorch's `key_padding_mask`, and suits scores of `[batch, heads, queries, keys]`.
    #[track_caller]
    pub fn key_padding(self, padding: &Tensor) -> Self {
        let (dtype, shape) = (padding.dtype(), padding.shape());
        assert!(
            dtype == DType::Bool && shape.len() == 2,
            "key_padding: the mask must be bool [batch, keys], not {dtype} {shape:?}"
        );
        self.allow(&padding_mask(padding))
    }

    /// Also hides a key wherever `allowed` is false. It broadcasts to `[.., queries, keys]`.
    #[track_caller]
    pub fn allow(self, allowed: &Tensor) -> Self {
        self.bias(&allowed.where_cond(0f32, f32::NEG_INFINITY))
    }

    /// Also adds floats to the scores, where -∞ hides a key. Gradients flow to them.
    #[track_caller]
    pub fn bias(self, bias: &Tensor) -> Self {
        let dtype = bias.dtype();
        assert!(dtype.is_float(), "bias: needs floats, not {dtype}: for a bool mask use allow");
        Self { bias: Some(self.bias.map_or(bias.clone(), |sum| sum + bias)), ..self }
    }

    /// This mask, for queries that follow `past` cached keys.
    pub(super) fn after(&self, past: usize) -> Self {
        Self { past, ..self.clone() }
    }

    /// This mask for scores whose dim of `heads` is split into `[kv_heads, heads / kv_heads]`.
    #[track_caller]
    pub(super) fn in_groups(&self, heads: usize, kv_heads: usize) -> Self {
        let Some(bias) = &self.bias else { return self.clone() };
        let bias = match bias.shape() {
            [] | [_] | [_, _] => bias.clone(),
            [.., 1, _, _] => bias.unsqueeze(-3),
            [batch @ .., own, queries, keys] if *own == heads => {
                bias.reshape(&[batch, &[kv_heads, heads / kv_heads, *queries, *keys]].concat())
            }
            shape => panic!("attention: a mask of {shape:?} does not fit {heads} heads"),
        };
        Self { bias: Some(bias), ..*self }
    }

    /// The position of the first query among the keys, if looking ahead is forbidden.
    #[track_caller]
    pub(crate) fn causal_offset(&self, queries: usize, keys: usize) -> Option<usize> {
        if self.lower_right {
            assert!(
                queries <= keys,
                "causal_lower_right: {queries} queries cannot be the last of {keys} positions: \
                 append their own keys to the cache first"
            );
            return Some(keys - queries);
        }
        self.causal.then_some(self.past)
    }

    /// All the rules as one term of the scores, or `None` if they hide nothing.
    #[track_caller]
    pub(super) fn to_bias(&self, queries: usize, keys: usize) -> Option<Tensor> {
        if let Some(shape) = self.bias.as_ref().map(Tensor::shape) {
            let mut last_two = shape.iter().rev().zip([keys, queries]);
            assert!(
                last_two.all(|(&size, wanted)| size == 1 || size == wanted),
                "attention: a mask of {shape:?} does not fit {queries} queries and {keys} keys"
            );
        }
        match self.causal_offset(queries, keys) {
            Some(past) if past + 1 < keys => {
                self.clone().allow(&causal_mask(queries, keys, past)).bias
            }
            _ => self.bias.clone(),
        }
    }
}

/// Which keys each query may see if none may look ahead: bool `[queries, keys]`, true if it may.
///
/// Query `i` stands at position `past + i`, and key `j` at position `j`. A query sees every key up
/// to and including its own position. `past` is 0 unless earlier keys come from a cache.
///
/// ```
/// assert_eq!(forge::nn::causal_mask(2, 2, 0).to_vec::<bool>(), [true, false, true, true]);
/// ```
// EXERCISE causal_mask
pub fn causal_mask(queries: usize, keys: usize, past: usize) -> Tensor {
    Tensor::arange(0, keys).le(Tensor::arange(past, past + queries).unsqueeze(1))
}

/// Which keys may be seen, given bool `padding` `[batch, keys]`, which is true at padding.
///
/// The result is bool, true where a key may be seen, and must broadcast against scores of
/// `[batch, heads, queries, keys]`: a sentence's padding is hidden from all its heads and queries.
// EXERCISE padding_mask
fn padding_mask(padding: &Tensor) -> Tensor {
    padding.logical_not().unsqueeze(1).unsqueeze(1)
}
