//! Several attentions side by side, each on its own share of the features.

use super::{AttentionMask, KvCache, scaled_dot_product_attention};
use crate::array::Array;
use crate::autograd::{Tensor, watch};
use crate::module;
use crate::nn::int8::Int8Weight;
use crate::nn::lora::Lora;
use crate::nn::projection::Projection;
use crate::nn::{Forward, Linear, Mode, Module, Parameter, init, linear};

/// PyTorch's `MultiheadAttention` with `batch_first`. See also
/// [`record_attention`](super::record_attention).
///
/// ```
/// use forge::prelude::*;
///
/// let (x, memory) = (Tensor::randn(&[2, 3, 16]), Tensor::randn(&[2, 7, 16]));
/// let y = MultiheadAttention::new(16, 4).forward(&x, &memory, &memory, &AttentionMask::none());
/// assert_eq!(y.shape(), [2, 3, 16]);
/// ```
#[derive(Debug)]
pub struct MultiheadAttention {
    mode: Mode,
    /// `[3 embed_dim, embed_dim]`: the projections of queries, keys and values, stacked.
    pub in_proj_weight: Parameter,
    /// `[3 embed_dim]`.
    pub in_proj_bias: Option<Parameter>,
    in_proj_int8: Option<Int8Weight>,
    in_proj_lora: Option<Lora>,
    /// Mixes the heads' results.
    pub out_proj: Linear,
    num_heads: usize,
    dropout: f64,
}

module!(MultiheadAttention {
    in_proj_weight,
    in_proj_bias,
    in_proj_int8 as "in_proj.int8",
    in_proj_lora as "in_proj.lora",
    out_proj;
    skip num_heads, dropout
}, hooks);

/// The thirds of `in_proj_weight`.
#[derive(Clone, Copy, Debug)]
enum Role {
    Query,
    Key,
    Value,
}

impl MultiheadAttention {
    /// `num_heads` heads, which must divide `embed_dim` among them evenly.
    #[track_caller]
    pub fn new(embed_dim: usize, num_heads: usize) -> Self {
        assert!(
            num_heads > 0 && embed_dim.is_multiple_of(num_heads),
            "MultiheadAttention: {num_heads} heads cannot share {embed_dim} features evenly"
        );
        let mut out_proj = Linear::new(embed_dim, embed_dim);
        out_proj.bias = Some(Parameter::new(Array::zeros(&[embed_dim])));
        Self {
            mode: Mode::default(),
            in_proj_weight: Parameter::new(init::xavier_uniform(&[3 * embed_dim, embed_dim], 1.0)),
            in_proj_bias: Some(Parameter::new(Array::zeros(&[3 * embed_dim]))),
            in_proj_int8: None,
            in_proj_lora: None,
            out_proj,
            num_heads,
            dropout: 0.0,
        }
    }

    /// The chance that an attention weight is dropped in training, 0 by default.
    #[must_use]
    pub fn dropout(self, p: f64) -> Self {
        Self { dropout: p, ..self }
    }

    /// The same layer without its two biases.
    #[must_use]
    pub fn without_bias(self) -> Self {
        Self { in_proj_bias: None, out_proj: self.out_proj.without_bias(), ..self }
    }

    /// From `query` `[batch, queries, embed_dim]`, and `key` and `value` `[batch, keys, embed_dim]`,
    /// to `[batch, queries, embed_dim]`.
    #[track_caller]
    pub fn forward(
        &self,
        query: &Tensor,
        key: &Tensor,
        value: &Tensor,
        mask: &AttentionMask,
    ) -> Tensor {
        self.forward_cached(query, key, value, mask, &mut KvCache::new())
    }

    /// [`forward`](Self::forward) over the keys and values in `cache` and then the new ones, which
    /// join them there. A causal mask places the queries after those that were cached.
    #[track_caller]
    pub fn forward_cached(
        &self,
        query: &Tensor,
        key: &Tensor,
        value: &Tensor,
        mask: &AttentionMask,
        cache: &mut KvCache,
    ) -> Tensor {
        let (q, k, v) = (query.shape(), key.shape(), value.shape());
        let width = self.in_proj_weight.size(0) / 3;
        assert!(
            k == v && matches!((q, k), (&[a, _, d], &[b, _, e]) if a == b && [d, e] == [width; 2]),
            "MultiheadAttention: query {q:?}, key {k:?} and value {v:?} must be \
             [batch, queries, {width}] and twice [batch, keys, {width}]",
        );
        watch::remember_caller();
        let dropout_p = if self.is_training() { self.dropout } else { 0.0 };
        let y = self.attend([query, key, value], &mask.after(cache.len()), cache, dropout_p);
        self.mode.run_hooks(y)
    }

    /// The layer's output, `[batch, queries, embed_dim]`.
    ///
    /// Pass each of the three inputs through `self.project` in its own [`Role`], and split it into
    /// `self.num_heads` heads. `cache.append` takes the new keys and values, and returns all that
    /// there are to attend to. After `scaled_dot_product_attention`, the heads are merged again and
    /// go through `self.out_proj`.
    // EXERCISE multi_head_attention
    #[track_caller]
    fn attend(
        &self,
        [query, key, value]: [&Tensor; 3],
        mask: &AttentionMask,
        cache: &mut KvCache,
        dropout_p: f64,
    ) -> Tensor {
        let heads = |x, role| split_heads(&self.project(x, role), self.num_heads);
        let q = heads(query, Role::Query); // [batch, heads, queries, head_dim]
        let (k, v) = cache.append(&heads(key, Role::Key), &heads(value, Role::Value));
        let mixed = scaled_dot_product_attention(&q, &k, &v, mask, dropout_p);
        self.out_proj.forward(&merge_heads(&mixed))
    }

    /// `x` through one third of the input projection, in the same shape.
    #[track_caller]
    fn project(&self, x: &Tensor, role: Role) -> Tensor {
        // Backward pads a slice's gradient with zeros, and the weight is smaller than the output.
        let width = self.in_proj_weight.size(0) / 3;
        let rows = role as usize * width..(role as usize + 1) * width;
        let bias = self.in_proj_bias.as_ref().map(|bias| bias.slice(0, rows.clone()));
        let y = match &self.in_proj_int8 {
            Some(int8) => int8.linear(x, rows.clone(), bias.as_ref()),
            None => linear(x, &self.in_proj_weight.slice(0, rows.clone()), bias.as_ref()),
        };
        match &self.in_proj_lora {
            Some(lora) => y + lora.forward(x, rows),
            None => y,
        }
    }

    pub(in crate::nn) fn projection(&mut self) -> Projection<'_> {
        let Self { in_proj_weight: weight, in_proj_int8: int8, in_proj_lora: lora, .. } = self;
        Projection { weight, int8, lora }
    }
}

/// From `[batch, time, width]` to `[batch, heads, time, width / heads]`, which divides evenly.
///
/// Head 0 gets the first `width / heads` features of every position, head 1 the next, and so on.
/// `time` may be 0, so give `reshape` every size rather than a -1.
// EXERCISE split_heads
#[track_caller]
pub fn split_heads(x: &Tensor, heads: usize) -> Tensor {
    x.reshape(&[x.size(0), x.size(1), heads, x.size(2) / heads]).transpose(1, 2)
}

/// Undoes [`split_heads`]: from `[batch, heads, time, head_dim]` to `[batch, time, width]`.
// EXERCISE merge_heads
#[track_caller]
pub fn merge_heads(x: &Tensor) -> Tensor {
    x.transpose(1, 2).flatten(2, 3)
}
