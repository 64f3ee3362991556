//! The keys and values of earlier tokens, so that a new token costs one position's work.

use crate::autograd::Tensor;

/// What one [`MultiheadAttention`](super::MultiheadAttention) has seen so far.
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
