//! BERT's parts. Their members go by the deeply nested names that `transformers` gives them.

use super::BertConfig;
use crate::autograd::Tensor;
use crate::module;
use crate::nn::{
    AttentionMask, Dropout, Embedding, Forward, LayerNorm, Linear, Mode, Module, merge_heads,
    scaled_dot_product_attention, split_heads,
};

#[derive(Debug)]
pub(super) struct Embeddings {
    mode: Mode,
    words: Embedding,
    positions: Embedding,
    token_types: Embedding,
    norm: LayerNorm,
    dropout: Dropout,
}

module!(Embeddings {
    words as "word_embeddings",
    positions as "position_embeddings",
    token_types as "token_type_embeddings",
    norm as "LayerNorm",
    dropout
}, hooks);

impl Embeddings {
    pub(super) fn new(config: &BertConfig) -> Self {
        let table = |rows| Embedding::with_std(rows, config.hidden_size, 0.02);
        let words = table(config.vocab_size);
        Self {
            mode: Mode::default(),
            words: match config.pad_token_id {
                Some(id) => words.padding_idx(id),
                None => words,
            },
            positions: table(config.max_position_embeddings),
            token_types: table(config.type_vocab_size),
            norm: LayerNorm::new(config.hidden_size).eps(config.layer_norm_eps),
            dropout: Dropout::new(config.hidden_dropout_prob),
        }
    }

    /// The first layer's input, `[batch, time, width]`, for `ids` and `token_types` `[batch, time]`.
    ///
    /// It is the sum of three embeddings, of each token's id, of its type, and of its position
    /// counted from 0, passed through `self.norm` and then `self.dropout`.
    // EXERCISE bert_embeddings
    pub(super) fn forward(&self, ids: &Tensor, token_types: &Tensor) -> Tensor {
        let positions = self.positions.forward(&Tensor::arange(0, ids.size(1))); // [time, width]
        let sum = self.words.forward(ids) + self.token_types.forward(token_types) + positions;
        self.dropout.forward(&self.norm.forward(&sum))
    }
}

#[derive(Debug)]
pub(super) struct BertLayer {
    mode: Mode,
    query: Linear,
    key: Linear,
    value: Linear,
    mix: Linear,
    attention_norm: LayerNorm,
    widen: Linear,
    narrow: Linear,
    output_norm: LayerNorm,
    dropout: Dropout,
    heads: usize,
    attention_dropout: f64,
    activation: fn(&Tensor) -> Tensor,
}

module!(BertLayer {
    query as "attention.self.query",
    key as "attention.self.key",
    value as "attention.self.value",
    mix as "attention.output.dense",
    attention_norm as "attention.output.LayerNorm",
    widen as "intermediate.dense",
    narrow as "output.dense",
    output_norm as "output.LayerNorm",
    dropout as "output.dropout";
    skip heads, attention_dropout, activation
}, hooks);

impl BertLayer {
    pub(super) fn new(config: &BertConfig) -> Self {
        let (width, hidden) = (config.hidden_size, config.intermediate_size);
        let square = || Linear::new(width, width);
        let norm = || LayerNorm::new(width).eps(config.layer_norm_eps);
        Self {
            mode: Mode::default(),
            query: square(),
            key: square(),
            value: square(),
            mix: square(),
            attention_norm: norm(),
            widen: Linear::new(width, hidden),
            narrow: Linear::new(hidden, width),
            output_norm: norm(),
            dropout: Dropout::new(config.hidden_dropout_prob),
            heads: config.num_attention_heads,
            attention_dropout: config.attention_probs_dropout_prob,
            activation: config.hidden_act.function(),
        }
    }

    /// The layer's output, `[batch, time, width]` like `x`.
    ///
    /// There are two parts. Each one's output goes through `self.dropout`, is added to that part's
    /// input, and the sum is normalised.
    ///
    /// 1. Self-attention under `mask`, with `self.heads` heads. `query`, `key` and `value` project
    ///    `x`, and `mix` follows the merged heads. Weights are dropped with chance
    ///    `attention_dropout`, in training only. Its norm is `attention_norm`.
    /// 2. `widen`, `(self.activation)`, `narrow`. Its norm is `output_norm`.
    // EXERCISE bert_layer
    pub(super) fn forward(&self, x: &Tensor, mask: &AttentionMask) -> Tensor {
        let [q, k, v] = [&self.query, &self.key, &self.value]
            .map(|projection| split_heads(&projection.forward(x), self.heads));
        let dropout_p = if self.is_training() { self.attention_dropout } else { 0.0 };
        let read = merge_heads(&scaled_dot_product_attention(&q, &k, &v, mask, dropout_p));
        let x = self.attention_norm.forward(&(x + self.dropout.forward(&self.mix.forward(&read))));
        let hidden = (self.activation)(&self.widen.forward(&x)); // [batch, time, intermediate]
        self.output_norm.forward(&(x + self.dropout.forward(&self.narrow.forward(&hidden))))
    }
}
