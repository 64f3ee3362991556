//! The layers of a Transformer. Tensors are `[batch, time, d_model]`: PyTorch's `batch_first`.

use super::{
    AttentionMask, Forward, KvCache, LayerNorm, Linear, Mode, Module, MultiheadAttention, dropout,
};
use crate::autograd::{Tensor, watch};
use crate::module;

/// Self-attention, then a feed-forward network. With a causal mask it is a block of GPT.
///
/// ```
/// use forge::prelude::*;
///
/// let block = TransformerEncoderLayer::new(16, 4, 64).norm_first(true).activation(Tensor::gelu);
/// let y = block.forward(&Tensor::randn(&[2, 5, 16]), &AttentionMask::causal());
/// assert_eq!(y.shape(), [2, 5, 16]);
/// ```
#[derive(Debug)]
pub struct TransformerEncoderLayer {
    mode: Mode,
    /// Lets positions read each other.
    pub self_attn: MultiheadAttention,
    /// The feed-forward network's first layer.
    pub linear1: Linear,
    /// The feed-forward network's second layer.
    pub linear2: Linear,
    /// Goes with `self_attn`.
    pub norm1: LayerNorm,
    /// Goes with the feed-forward network.
    pub norm2: LayerNorm,
    pub(super) wiring: Wiring,
}

module!(TransformerEncoderLayer { self_attn, linear1, linear2, norm1, norm2; skip wiring }, hooks);

impl TransformerEncoderLayer {
    /// A layer with PyTorch's defaults: ReLU, dropout of 0.1, and norms after each sum.
    #[track_caller]
    pub fn new(d_model: usize, nhead: usize, dim_feedforward: usize) -> Self {
        let wiring = Wiring::default();
        Self {
            mode: Mode::default(),
            self_attn: MultiheadAttention::new(d_model, nhead).dropout(wiring.dropout),
            linear1: Linear::new(d_model, dim_feedforward),
            linear2: Linear::new(dim_feedforward, d_model),
            norm1: LayerNorm::new(d_model),
            norm2: LayerNorm::new(d_model),
            wiring,
        }
    }

    /// The chance of a zero in training, in every place that has dropout.
    #[must_use]
    pub fn dropout(mut self, p: f64) -> Self {
        self.wiring.dropout = p;
        self.wiring.feed_forward_dropout = p;
        self.self_attn = self.self_attn.dropout(p);
        self
    }

    /// The chance of a zero between the feed-forward network's two layers alone. GPT-2 has no
    /// dropout there. Call it after [`dropout`](Self::dropout).
    #[must_use]
    pub fn feed_forward_dropout(mut self, p: f64) -> Self {
        self.wiring.feed_forward_dropout = p;
        self
    }

    /// The feed-forward network's activation, such as [`Tensor::gelu`].
    #[must_use]
    pub fn activation(mut self, activation: fn(&Tensor) -> Tensor) -> Self {
        self.wiring.activation = activation;
        self
    }

    /// Whether to normalise each part's input rather than each sum, which trains more easily.
    #[must_use]
    pub fn norm_first(mut self, norm_first: bool) -> Self {
        self.wiring.norm_first = norm_first;
        self
    }

    /// The [`LayerNorm::eps`] of every norm.
    #[must_use]
    pub fn layer_norm_eps(mut self, eps: f64) -> Self {
        self.norm1 = self.norm1.eps(eps);
        self.norm2 = self.norm2.eps(eps);
        self
    }

    /// The feed-forward network, which treats each position alone.
    fn feed_forward(&self, x: &Tensor) -> Tensor {
        let hidden = (self.wiring.activation)(&self.linear1.forward(x)); // [.., dim_feedforward]
        let hidden = dropout(&hidden, self.wiring.feed_forward_dropout, self.is_training());
        self.linear2.forward(&hidden)
    }

    /// The layer's output, in the shape of `x`.
    #[track_caller]
    pub fn forward(&self, x: &Tensor, mask: &AttentionMask) -> Tensor {
        watch::remember_caller();
        self.mode.run_hooks(self.forward_cached(x, mask, &mut KvCache::new()))
    }

    /// [`forward`](Self::forward) for positions that follow those in `cache`.
    ///
    /// There are two parts, each joined on by `self.wiring.residual`. The first goes with `norm1`:
    /// `self_attn`, whose queries, keys and values are all the part's input, under `mask` and with
    /// `cache`. The second goes with `norm2`: `self.feed_forward`.
    // EXERCISE encoder_layer
    #[track_caller]
    pub fn forward_cached(&self, x: &Tensor, mask: &AttentionMask, cache: &mut KvCache) -> Tensor {
        let training = self.is_training();
        let attend = |x: &Tensor| self.self_attn.forward_cached(x, x, x, mask, cache);
        let x = self.wiring.residual(x, &self.norm1, training, attend);
        self.wiring.residual(&x, &self.norm2, training, |x| self.feed_forward(x))
    }
}

/// Self-attention, attention to an encoder's output, then a feed-forward network.
///
/// ```
/// use forge::prelude::*;
///
/// let (x, memory) = (Tensor::randn(&[2, 5, 16]), Tensor::randn(&[2, 9, 16]));
/// let layer = TransformerDecoderLayer::new(16, 4, 64);
/// let y = layer.forward(&x, &memory, &AttentionMask::causal(), &AttentionMask::none());
/// assert_eq!(y.shape(), [2, 5, 16]);
/// ```
#[derive(Debug)]
pub struct TransformerDecoderLayer {
    mode: Mode,
    /// Lets positions read each other.
    pub self_attn: MultiheadAttention,
    /// Lets positions read the encoder's output.
    pub multihead_attn: MultiheadAttention,
    /// The feed-forward network's first layer.
    pub linear1: Linear,
    /// The feed-forward network's second layer.
    pub linear2: Linear,
    /// Goes with `self_attn`.
    pub norm1: LayerNorm,
    /// Goes with `multihead_attn`.
    pub norm2: LayerNorm,
    /// Goes with the feed-forward network.
    pub norm3: LayerNorm,
    wiring: Wiring,
}

module!(TransformerDecoderLayer {
    self_attn, multihead_attn, linear1, linear2, norm1, norm2, norm3; skip wiring
}, hooks);

impl TransformerDecoderLayer {
    /// A layer with PyTorch's defaults: ReLU, dropout of 0.1, and norms after each sum.
    #[track_caller]
    pub fn new(d_model: usize, nhead: usize, dim_feedforward: usize) -> Self {
        let wiring = Wiring::default();
        Self {
            mode: Mode::default(),
            self_attn: MultiheadAttention::new(d_model, nhead).dropout(wiring.dropout),
            multihead_attn: MultiheadAttention::new(d_model, nhead).dropout(wiring.dropout),
            linear1: Linear::new(d_model, dim_feedforward),
            linear2: Linear::new(dim_feedforward, d_model),
            norm1: LayerNorm::new(d_model),
            norm2: LayerNorm::new(d_model),
            norm3: LayerNorm::new(d_model),
            wiring,
        }
    }

    /// The chance of a zero in training, in every place that has dropout.
    #[must_use]
    pub fn dropout(mut self, p: f64) -> Self {
        self.wiring.dropout = p;
        self.wiring.feed_forward_dropout = p;
        self.self_attn = self.self_attn.dropout(p);
        self.multihead_attn = self.multihead_attn.dropout(p);
        self
    }

    /// The feed-forward network's activation, such as [`Tensor::gelu`].
    #[must_use]
    pub fn activation(mut self, activation: fn(&Tensor) -> Tensor) -> Self {
        self.wiring.activation = activation;
        self
    }

    /// Whether to normalise each part's input rather than each sum, which trains more easily.
    #[must_use]
    pub fn norm_first(mut self, norm_first: bool) -> Self {
        self.wiring.norm_first = norm_first;
        self
    }

    /// The [`LayerNorm::eps`] of every norm.
    #[must_use]
    pub fn layer_norm_eps(mut self, eps: f64) -> Self {
        self.norm1 = self.norm1.eps(eps);
        self.norm2 = self.norm2.eps(eps);
        self.norm3 = self.norm3.eps(eps);
        self
    }

    /// The feed-forward network, which treats each position alone.
    fn feed_forward(&self, x: &Tensor) -> Tensor {
        let hidden = (self.wiring.activation)(&self.linear1.forward(x)); // [.., dim_feedforward]
        let hidden = dropout(&hidden, self.wiring.feed_forward_dropout, self.is_training());
        self.linear2.forward(&hidden)
    }

    /// The layer's output, in the shape of `x`. `memory` is the encoder's output. `mask` hides
    /// positions of `x`, and `memory_mask` those of `memory`.
    #[track_caller]
    pub fn forward(
        &self,
        x: &Tensor,
        memory: &Tensor,
        mask: &AttentionMask,
        memory_mask: &AttentionMask,
    ) -> Tensor {
        watch::remember_caller();
        let caches = &mut [KvCache::new(), KvCache::new()];
        self.mode.run_hooks(self.forward_cached(x, memory, mask, memory_mask, caches))
    }

    /// [`forward`](Self::forward) for positions that follow those in the caches. The first cache is
    /// for the layer's own positions, and the second for `memory`, which must stay the same.
    ///
    /// There are three parts, each joined on by `self.wiring.residual`: self-attention under `mask`
    /// with `norm1`, `self.cross_attend` with `norm2`, and `self.feed_forward` with `norm3`.
    // EXERCISE decoder_layer
    #[track_caller]
    pub fn forward_cached(
        &self,
        x: &Tensor,
        memory: &Tensor,
        mask: &AttentionMask,
        memory_mask: &AttentionMask,
        [own_cache, memory_cache]: &mut [KvCache; 2],
    ) -> Tensor {
        let training = self.is_training();
        let look_back = |x: &Tensor| self.self_attn.forward_cached(x, x, x, mask, own_cache);
        let look_across = |x: &Tensor| self.cross_attend(x, memory, memory_mask, memory_cache);
        let x = self.wiring.residual(x, &self.norm1, training, look_back);
        let x = self.wiring.residual(&x, &self.norm2, training, look_across);
        self.wiring.residual(&x, &self.norm3, training, |x| self.feed_forward(x))
    }

    /// What the positions of `x` read from `memory`, through `self.multihead_attn` under `mask`.
    ///
    /// `x` asks, and `memory` supplies both keys and values. `forward_cached` adds whatever it is
    /// given to `cache`, and this is called with the whole of `memory` at every step of decoding.
    /// So give it only the positions from `cache.len()` on: all at first, and later an empty slice.
    // EXERCISE cross_attention
    #[track_caller]
    pub(super) fn cross_attend(
        &self,
        x: &Tensor,
        memory: &Tensor,
        mask: &AttentionMask,
        cache: &mut KvCache,
    ) -> Tensor {
        let unseen = memory.slice(1, cache.len()..);
        self.multihead_attn.forward_cached(x, &unseen, &unseen, mask, cache)
    }
}

/// How a layer's parts are joined.
#[derive(Clone, Debug)]
pub(super) struct Wiring {
    dropout: f64,
    feed_forward_dropout: f64,
    activation: fn(&Tensor) -> Tensor,
    norm_first: bool,
}

impl Default for Wiring {
    fn default() -> Self {
        Self {
            dropout: 0.1,
            feed_forward_dropout: 0.1,
            activation: Tensor::relu,
            norm_first: false,
        }
    }
}

impl Wiring {
    /// `x` plus what one `part` of a layer makes of it.
    ///
    /// If `self.norm_first`, the part sees `x` through `norm`, and its output is added to the
    /// plain `x`. If not, it sees `x` as it is, and the sum goes through `norm`. Either way its
    /// output passes through `dropout`, with chance `self.dropout`, before the sum.
    // EXERCISE residual
    #[track_caller]
    pub(super) fn residual(
        &self,
        x: &Tensor,
        norm: &LayerNorm,
        training: bool,
        part: impl FnOnce(&Tensor) -> Tensor,
    ) -> Tensor {
        let change = |input: &Tensor| dropout(&part(input), self.dropout, training);
        if self.norm_first { x + change(&norm.forward(x)) } else { norm.forward(&(x + change(x))) }
    }
}
