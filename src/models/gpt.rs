//! GPT: a Transformer that predicts each next token.

use super::config::{Activation, Error, Json, Stack, check_chance, check_eps, ensure};
use super::decode::Decoder;
use crate::autograd::{Tensor, no_grad};
use crate::module;
use crate::nn::{
    AttentionMask, Dropout, Embedding, Forward, KvCache, LayerNorm, Mode, ModuleList,
    TransformerEncoderLayer, cross_entropy, linear,
};

/// The settings of a [`Gpt`], under GPT-2's names. The default is the smallest GPT-2.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct GptConfig {
    /// How many different tokens there are.
    pub vocab_size: usize,
    /// The context: how many tokens the model can see at once.
    pub n_positions: usize,
    /// The width of each position's vector.
    pub n_embd: usize,
    /// The number of blocks.
    pub n_layer: usize,
    /// The number of attention heads.
    pub n_head: usize,
    /// The width of the feed-forward networks, or `None` for `4 n_embd`.
    pub n_inner: Option<usize>,
    /// Their activation.
    pub activation_function: Activation,
    /// The chance of a zero, in every dropout.
    pub resid_pdrop: f64,
    /// The `eps` of every norm.
    pub layer_norm_epsilon: f64,
    /// The token that ends a text, if there is one.
    pub eos_token_id: Option<i64>,
}

impl Default for GptConfig {
    fn default() -> Self {
        GptConfig {
            vocab_size: 50257,
            n_positions: 1024,
            n_embd: 768,
            n_layer: 12,
            n_head: 12,
            n_inner: None,
            activation_function: Activation::GeluTanh,
            resid_pdrop: 0.1,
            layer_norm_epsilon: 1e-5,
            eos_token_id: None,
        }
    }
}

impl GptConfig {
    /// Reads the text of a GPT-2's `config.json`. Absent settings keep their defaults.
    pub fn from_json(text: &str) -> Result<GptConfig, Error> {
        let (json, mut config) = (Json::parse(text)?, GptConfig::default());
        json.require("model_type", "gpt2")?;
        json.require("scale_attn_weights", true)?;
        json.require("scale_attn_by_inverse_layer_idx", false)?;
        json.require("tie_word_embeddings", true)?;
        json.read("vocab_size", &mut config.vocab_size)?;
        json.read("n_positions", &mut config.n_positions)?;
        json.read("n_embd", &mut config.n_embd)?;
        json.read("n_layer", &mut config.n_layer)?;
        json.read("n_head", &mut config.n_head)?;
        json.read("n_inner", &mut config.n_inner)?;
        json.read("activation_function", &mut config.activation_function)?;
        json.read("resid_pdrop", &mut config.resid_pdrop)?;
        json.read("layer_norm_epsilon", &mut config.layer_norm_epsilon)?;
        json.read("eos_token_id", &mut config.eos_token_id)?;
        config.check().map(|_| config)
    }

    fn hidden(&self) -> usize {
        self.n_inner.unwrap_or(self.n_embd.saturating_mul(4))
    }

    /// Roughly how many parameters these settings make, if they can be built.
    pub(super) fn check(&self) -> Result<f64, Error> {
        ensure!(self.n_layer > 0, "n_layer must be at least 1");
        check_chance("resid_pdrop", self.resid_pdrop)?;
        check_eps("layer_norm_epsilon", self.layer_norm_epsilon)?;
        let stack = Stack {
            width: ("n_embd", self.n_embd),
            heads: ("n_head", self.n_head),
            hidden: ("n_inner", self.hidden()),
            layers: ("n_layer", self.n_layer),
        };
        stack.check(&[("vocab_size", self.vocab_size), ("n_positions", self.n_positions)])
    }
}

/// From token ids `[batch, time]` to the logits of each one's successor, `[batch, time, vocab]`.
///
/// ```
/// use forge::models::{Gpt, GptConfig, decode};
/// use forge::prelude::*;
///
/// let config = r#"{"vocab_size": 30, "n_positions": 8, "n_embd": 16, "n_layer": 2, "n_head": 2}"#;
/// let model = Gpt::new(&GptConfig::from_json(config)?)?;
/// assert_eq!(model.forward(&Tensor::new([[3i64, 1, 4]])).shape(), [1, 3, 30]);
///
/// let tokens = decode::generate(model.eval().decoder(), &[3, 1, 4], decode::Sampler::greedy());
/// assert_eq!(tokens.take(20).count(), 20);
/// # Ok::<(), forge::models::Error>(())
/// ```
pub struct Gpt {
    mode: Mode,
    /// A vector for each token. The same table turns vectors back into logits.
    pub tokens: Embedding,
    /// A vector for each position.
    pub positions: Embedding,
    dropout: Dropout,
    /// The blocks, which run under a causal mask.
    pub blocks: ModuleList<TransformerEncoderLayer>,
    /// The norm after the last block.
    pub norm: LayerNorm,
}

module!(Gpt { tokens, positions, dropout, blocks, norm });

impl Gpt {
    /// An untrained model.
    pub fn new(config: &GptConfig) -> Result<Gpt, Error> {
        config.check()?;
        let block = |_| {
            TransformerEncoderLayer::new(config.n_embd, config.n_head, config.hidden())
                .norm_first(true)
                .activation(config.activation_function.function())
                .dropout(config.resid_pdrop)
                .layer_norm_eps(config.layer_norm_epsilon)
        };
        Ok(Gpt {
            mode: Mode::default(),
            // Small vectors, so that the first logits are near 0.
            tokens: Embedding::with_std(config.vocab_size, config.n_embd, 0.02),
            positions: Embedding::with_std(config.n_positions, config.n_embd, 0.02),
            dropout: Dropout::new(config.resid_pdrop),
            blocks: (0..config.n_layer).map(block).collect(),
            norm: LayerNorm::new(config.n_embd).eps(config.layer_norm_epsilon),
        })
    }

    /// How many tokens the model can see at once.
    pub fn context(&self) -> usize {
        self.positions.weight.size(0)
    }

    /// The mean cross-entropy of predicting each token of `text` from those before it.
    ///
    /// `text` is `[batch, time]`, where `time` is from 2 to `self.context() + 1`: nothing predicts
    /// the first token, and the last is only predicted, never fed to `self.forward`.
    /// `cross_entropy` takes logits of `[rows, vocab]` and targets of `[rows]`.
    // EXERCISE next_token_loss
    pub fn loss(&self, text: &Tensor) -> Tensor {
        let logits = self.forward(&text.slice(1, ..-1)); // [batch, time - 1, vocab]
        cross_entropy(&logits.flatten(0, 1), &text.slice(1, 1..).flatten(0, 1))
    }

    /// The model, with a key-value cache, for [`decode`](super::decode). Call `eval` first.
    ///
    /// A text may outgrow the context. The model then starts afresh from the latest half of it.
    pub fn decoder(&self) -> impl Decoder {
        GptDecoder { model: self, caches: self.empty_caches(), seen: None }
    }

    fn empty_caches(&self) -> Vec<KvCache> {
        self.blocks.iter().map(|_| KvCache::new()).collect()
    }

    /// The last block's output for `ids`, which follow what is in the caches.
    #[track_caller]
    fn states(&self, ids: &Tensor, caches: &mut [KvCache]) -> Tensor {
        let (shape, start) = (ids.shape(), caches.first().map_or(0, KvCache::len));
        assert!(
            shape.len() == 2 && start + shape[1] <= self.context(),
            "Gpt: the ids are {shape:?}, but must be [batch, at most {}]",
            self.context() - start,
        );
        let positions = self.positions.weight.narrow(0, start, shape[1]); // [time, width]
        let mut x = self.dropout.forward(&(self.tokens.forward(ids) + positions));
        for (block, cache) in self.blocks.iter().zip(caches) {
            x = block.forward_cached(&x, &AttentionMask::causal(), cache); // [batch, time, width]
        }
        x
    }

    fn logits(&self, states: &Tensor) -> Tensor {
        linear(&self.norm.forward(states), &self.tokens.weight, None) // [.., vocab]
    }
}

impl Forward for Gpt {
    #[track_caller]
    fn forward(&self, ids: &Tensor) -> Tensor {
        self.logits(&self.states(ids, &mut self.empty_caches()))
    }
}

struct GptDecoder<'a> {
    model: &'a Gpt,
    caches: Vec<KvCache>,
    /// The tokens that are in the caches, `[batch, time]`.
    seen: Option<Tensor>,
}

impl Decoder for GptDecoder<'_> {
    fn feed(&mut self, tokens: &Tensor) -> Tensor {
        let (mut new, context) = (tokens.clone(), self.model.context());
        let mut all = self.seen.take().map_or(new.clone(), |seen| Tensor::cat(&[&seen, &new], 1));
        if all.size(1) > context {
            // Cached keys have their positions mixed in, so they cannot slide along.
            let kept = new.size(1).clamp(context.div_ceil(2), context);
            all = all.slice(1, all.size(1) - kept..);
            (new, self.caches) = (all.clone(), self.model.empty_caches());
        }
        self.seen = Some(all);
        no_grad(|| self.model.logits(&self.model.states(&new, &mut self.caches).select(1, -1)))
    }

    fn select(&mut self, rows: &Tensor) {
        self.seen = self.seen.take().map(|seen| seen.index_select(0, rows));
        self.caches.iter_mut().for_each(|cache| cache.select(rows));
    }
}
