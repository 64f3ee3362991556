//! The keys and values of earlier tokens, so that a new token costs one position's work.

use crate::autograd::Tensor;

/// The keys and values that one attention layer has seen so far.
///
/// [`MultiheadAttention::forward_cached`](super::MultiheadAttention::forward_cached) takes one. In
/// a layer of your own, new queries come after the cached keys, so their mask is
/// [`causal_lower_right`](super::AttentionMask::causal_lower_right). Plain `causal` would put the
/// first of them at position 0, as PyTorch's `is_causal` does, where it sees only key 0.
///
/// ```
/// use forge::prelude::*;
///
/// let x = Tensor::randn(&[1, 2, 5, 4]); // [batch, heads, positions, head_dim]
/// let (mut cache, mask) = (KvCache::new(), AttentionMask::causal_lower_right());
/// let mut outputs = Vec::new();
/// for new in x.split(2, 2) {
///     let (keys, values) = cache.append(&new, &new);
///     outputs.push(scaled_dot_product_attention(&new, &keys, &values, &mask, 0.0));
/// }
/// let at_once = scaled_dot_product_attention(&x, &x, &x, &AttentionMask::causal(), 0.0);
/// assert!(Tensor::cat(&outputs, 2).allclose(&at_once, 0.0, 1e-5));
/// ```
#[derive(Debug, Default)]
pub struct KvCache {
    /// Keys and values, `[batch, heads, capacity, head_dim]`, of which `len` positions are in use.
    store: Option<[Tensor; 2]>,
    len: usize,
}

impl KvCache {
    /// An empty cache.
    pub fn new() -> KvCache {
        KvCache::default()
    }

    /// How many positions it holds.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it holds no positions.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Adds keys and values of `[batch, heads, positions, head_dim]`, and returns all that it holds.
    ///
    /// The results are views of the cache. Only the new positions are copied, provided that the
    /// last call's results have been dropped and no graph holds them, as under `no_grad`.
    #[track_caller]
    pub fn append(&mut self, keys: &Tensor, values: &Tensor) -> (Tensor, Tensor) {
        let (start, end) = (self.len, self.len + keys.size(2));
        let Some(store) = &mut self.store else {
            (self.store, self.len) = (Some([keys.clone(), values.clone()]), end);
            return (keys.clone(), values.clone());
        };
        for (all, new) in store.iter_mut().zip([keys, values]) {
            let (held, given) = (all.size(0), new.size(0));
            assert!(held == given, "KvCache: it holds a batch of {held}, but was given {given}");
            assert!(
                [new.size(1), new.size(2), new.size(3)] == [all.size(1), end - start, all.size(3)],
                "KvCache: it holds {} heads of {} features, but was given keys {:?} and values {:?}",
                all.size(1),
                all.size(3),
                keys.shape(),
                values.shape(),
            );
            if end > all.size(2) {
                // Leave room for as many again, so that most steps copy only their own position.
                let room = new.new_zeros(&[new.size(0), new.size(1), end, new.size(3)]);
                *all = Tensor::cat(&[&all.slice(2, ..start), new, &room], 2);
            } else if end > start {
                all.slice_assign(2, start..end, new);
            }
        }
        self.len = end;
        (store[0].slice(2, ..end), store[1].slice(2, ..end))
    }

    /// Keeps the sequences that `rows` names, in that order. They may repeat, as beams do.
    #[track_caller]
    pub fn select(&mut self, rows: &Tensor) {
        for all in self.store.iter_mut().flatten() {
            *all = all.index_select(0, rows);
        }
    }
}
