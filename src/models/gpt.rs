//! GPT: a Transformer that predicts each next token.

use super::decode::Decoder;
use super::{Error, GptConfig};
use crate::autograd::{Tensor, no_grad};
use crate::module;
use crate::nn::{
    AttentionMask, Dropout, Embedding, Forward, KvCache, LayerNorm, Mode, Module, ModuleList,
    TransformerEncoderLayer, cross_entropy,
};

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
#[derive(Debug)]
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

module!(Gpt { tokens, positions, dropout, blocks, norm }, hooks);

impl Gpt {
    /// An untrained model.
    pub fn new(config: &GptConfig) -> Result<Gpt, Error> {
        config.check()?;
        let block = |_| {
            let mut block =
                TransformerEncoderLayer::new(config.n_embd, config.n_head, config.hidden())
                    .norm_first(true)
                    .activation(config.activation_function.function())
                    .dropout(config.resid_pdrop)
                    .feed_forward_dropout(0.0)
                    .layer_norm_eps(config.layer_norm_epsilon);
            block.self_attn =
                block.self_attn.dropout(config.attn_pdrop.unwrap_or(config.resid_pdrop));
            block
        };
        Ok(Gpt {
            mode: Mode::default(),
            // Small vectors, so that the first logits are near 0.
            tokens: Embedding::with_std(config.vocab_size, config.n_embd, 0.02),
            positions: Embedding::with_std(config.n_positions, config.n_embd, 0.02),
            dropout: Dropout::new(config.embd_pdrop.unwrap_or(config.resid_pdrop)),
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
        let positions = self.positions.forward(&Tensor::arange(start, start + shape[1])); // [time, width]
        let mut x = self.dropout.forward(&(self.tokens.forward(ids) + positions));
        for (block, cache) in self.blocks.iter().zip(caches) {
            x = block.forward_cached(&x, &AttentionMask::causal(), cache); // [batch, time, width]
            x = block.mode().run_hooks(x);
        }
        x
    }

    fn logits(&self, states: &Tensor) -> Tensor {
        self.tokens.logits(&self.norm.forward(states)) // [.., vocab]
    }
}

impl Forward for Gpt {
    #[track_caller]
    fn forward(&self, ids: &Tensor) -> Tensor {
        self.mode.run_hooks(self.logits(&self.states(ids, &mut self.empty_caches())))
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
