//! An encoder-decoder Transformer, from one sequence of tokens to another.

use super::config::{Error, Sizes, check_probability, ensure};
use super::decode::{self, Decoder};
use crate::autograd::{Tensor, no_grad};
use crate::module;
use crate::nn::{
    AttentionMask, CrossEntropyLoss, Dropout, Embedding, Forward, KvCache, LayerNorm, Linear, Mode,
    Module, ModuleList, TransformerDecoderLayer, TransformerEncoderLayer, sinusoidal_positions,
};

/// The settings of a [`Translator`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TranslatorConfig {
    /// How many tokens the source language has.
    pub source_vocab_size: usize,
    /// How many tokens the target language has.
    pub target_vocab_size: usize,
    /// The width of each position's vector, 64 by default.
    pub d_model: usize,
    /// The number of attention heads, 4 by default.
    pub nhead: usize,
    /// The number of layers in the encoder, and again in the decoder, 2 by default.
    pub num_layers: usize,
    /// The width of the feed-forward networks, 128 by default.
    pub dim_feedforward: usize,
    /// The chance of a zero in every dropout, 0 by default.
    pub dropout: f64,
    /// The token that fills up short sentences in both languages, 0 by default.
    pub pad_id: i64,
    /// The token that starts a target sentence, 1 by default.
    pub start_id: i64,
    /// The token that ends a target sentence, 2 by default.
    pub end_id: i64,
}

impl TranslatorConfig {
    /// A small model for vocabularies of these sizes.
    pub fn new(source_vocab_size: usize, target_vocab_size: usize) -> Self {
        TranslatorConfig {
            source_vocab_size,
            target_vocab_size,
            d_model: 64,
            nhead: 4,
            num_layers: 2,
            dim_feedforward: 128,
            dropout: 0.0,
            pad_id: 0,
            start_id: 1,
            end_id: 2,
        }
    }

    fn check(&self) -> Result<(), Error> {
        ensure!(self.num_layers > 0, "num_layers must be at least 1");
        check_probability("dropout", self.dropout)?;
        let sizes = Sizes {
            width: ("d_model", self.d_model),
            heads: ("nhead", self.nhead),
            hidden: ("dim_feedforward", self.dim_feedforward),
            layers: ("num_layers", self.num_layers),
        };
        let (source, target) = (self.source_vocab_size, self.target_vocab_size);
        sizes.check(&[("source_vocab_size", source), ("target_vocab_size", target)])?;
        for (name, id, count) in [
            ("pad_id", self.pad_id, source.min(target)),
            ("start_id", self.start_id, target),
            ("end_id", self.end_id, target),
        ] {
            ensure!((0..count as i64).contains(&id), "{name} is {id}, outside the {count} tokens");
        }
        Ok(())
    }
}

/// Reads a whole source sentence, then writes the target one token at a time.
///
/// Sentences are rows of token ids, padded at the end. A target is the start token, its words, and
/// the end token.
///
/// ```
/// use forge::models::{Translator, TranslatorConfig};
/// use forge::prelude::*;
///
/// let model = Translator::new(&TranslatorConfig::new(10, 12))?;
/// let source = Tensor::new([[5i64, 6, 7], [8, 0, 0]]);
/// model.loss(&source, &Tensor::new([[1i64, 9, 4, 2], [1, 3, 2, 0]])).backward();
/// assert_eq!(model.eval().translate(&source, 20).len(), 2);
/// # Ok::<(), forge::models::Error>(())
/// ```
#[derive(Debug)]
pub struct Translator {
    mode: Mode,
    source_tokens: Embedding,
    target_tokens: Embedding,
    dropout: Dropout,
    encoder: ModuleList<TransformerEncoderLayer>,
    encoder_norm: LayerNorm,
    decoder: ModuleList<TransformerDecoderLayer>,
    decoder_norm: LayerNorm,
    head: Linear,
    config: TranslatorConfig,
}

module!(Translator {
    source_tokens, target_tokens, dropout, encoder, encoder_norm, decoder, decoder_norm, head;
    skip config
}, hooks);

impl Translator {
    /// An untrained model.
    pub fn new(config: &TranslatorConfig) -> Result<Translator, Error> {
        config.check()?;
        let &TranslatorConfig { d_model, nhead, dim_feedforward: hidden, dropout: p, .. } = config;
        let encoder = |_| TransformerEncoderLayer::new(d_model, nhead, hidden);
        let decoder = |_| TransformerDecoderLayer::new(d_model, nhead, hidden);
        let layers = || 0..config.num_layers;
        let table = |rows| Embedding::with_std(rows, d_model, 1.0 / (d_model as f64).sqrt());
        Ok(Translator {
            mode: Mode::default(),
            source_tokens: table(config.source_vocab_size),
            target_tokens: table(config.target_vocab_size),
            dropout: Dropout::new(p),
            encoder: layers().map(encoder).map(|layer| layer.norm_first(true).dropout(p)).collect(),
            encoder_norm: LayerNorm::new(d_model),
            decoder: layers().map(decoder).map(|layer| layer.norm_first(true).dropout(p)).collect(),
            decoder_norm: LayerNorm::new(d_model),
            head: Linear::new(d_model, config.target_vocab_size),
            config: config.clone(),
        })
    }

    /// The settings that it was built with.
    pub fn config(&self) -> &TranslatorConfig {
        &self.config
    }

    /// The logits of the token that follows each one of `target`: `[batch, target time, vocab]`.
    #[track_caller]
    pub fn forward(&self, source: &Tensor, target: &Tensor) -> Tensor {
        self.mode.run_hooks(self.encode(source).advance(target))
    }

    /// The mean cross-entropy of each target token, given the source and the true tokens before it.
    ///
    /// `source` is `[batch, source time]` and `target` is `[batch, target time]`. The start token is
    /// only fed to `self.forward`, and the last column is only predicted. The mean is over the real
    /// tokens, the end token among them: `self.config.pad_id` counts for nothing. See
    /// [`CrossEntropyLoss::ignore_index`].
    // EXERCISE translation_loss
    pub fn loss(&self, source: &Tensor, target: &Tensor) -> Tensor {
        let logits = self.forward(source, &target.slice(1, ..-1)); // [batch, time - 1, vocab]
        let loss = CrossEntropyLoss::new().ignore_index(self.config.pad_id);
        loss.forward(&logits.flatten(0, 1), &target.slice(1, 1..).flatten(0, 1))
    }

    /// The greedy translation of each row, without the start and end tokens. Call `eval` first.
    #[track_caller]
    pub fn translate(&self, source: &Tensor, max_tokens: usize) -> Vec<Vec<i64>> {
        let starts = Tensor::scalar(self.config.start_id).expand(&[source.size(0), 1]);
        decode::greedy(self.decoder(source), &starts, self.config.end_id, max_tokens)
    }

    /// The model once it has read `source`, with key-value caches, for [`decode`]. Feed it the start
    /// token first.
    #[track_caller]
    pub fn decoder<'a>(&'a self, source: &Tensor) -> impl Decoder + use<'a> {
        no_grad(|| self.encode(source))
    }

    #[track_caller]
    fn encode(&self, source: &Tensor) -> Translation<'_> {
        let padding = source.eq(self.config.pad_id); // [batch, source time]
        let mut x = self.embed(&self.source_tokens, source, 0); // [batch, source time, width]
        let mask = AttentionMask::none().key_padding(&padding);
        for layer in &self.encoder {
            x = layer.forward(&x, &mask);
        }
        let caches = self.decoder.iter().map(|_| Default::default()).collect();
        Translation { model: self, memory: self.encoder_norm.forward(&x), padding, caches }
    }

    #[track_caller]
    fn embed(&self, table: &Embedding, ids: &Tensor, start: usize) -> Tensor {
        let (shape, width) = (ids.shape(), self.config.d_model);
        assert!(shape.len() == 2, "Translator: the ids are {shape:?}, but must be [batch, time]");
        let positions = sinusoidal_positions(start..start + shape[1], width);
        self.dropout.forward(&(table.forward(ids) * (width as f64).sqrt() + positions))
    }
}

/// A batch of translations under way.
struct Translation<'a> {
    model: &'a Translator,
    /// The encoder's output, `[batch, source time, width]`.
    memory: Tensor,
    padding: Tensor,
    caches: Vec<[KvCache; 2]>,
}

impl Translation<'_> {
    /// The logits after each of these next target tokens.
    #[track_caller]
    fn advance(&mut self, target: &Tensor) -> Tensor {
        let Translation { model, memory, padding, caches } = self;
        // A target's padding comes last, so the causal mask already hides it from every word.
        let masks = [AttentionMask::causal(), AttentionMask::none().key_padding(padding)];
        let mut x = model.embed(&model.target_tokens, target, caches[0][0].len());
        for (layer, caches) in model.decoder.iter().zip(caches) {
            x = layer.forward_cached(&x, memory, &masks[0], &masks[1], caches);
            x = layer.mode().run_hooks(x);
        }
        model.head.forward(&model.decoder_norm.forward(&x)) // [batch, target time, vocab]
    }
}

impl Decoder for Translation<'_> {
    fn feed(&mut self, tokens: &Tensor) -> Tensor {
        no_grad(|| self.advance(tokens).select(1, -1))
    }

    fn select(&mut self, rows: &Tensor) {
        self.memory = self.memory.index_select(0, rows);
        self.padding = self.padding.index_select(0, rows);
        self.caches.iter_mut().flatten().for_each(|cache| cache.select(rows));
    }
}
