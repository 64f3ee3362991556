//! BERT: a Transformer that reads a whole text at once. Its keys are those of `transformers`.

mod config;
mod layers;
mod pretrained;
mod sequence;

pub use config::BertConfig;
use layers::{BertLayer, Embeddings};
pub use sequence::BertForSequenceClassification;

use super::Error;
use crate::autograd::Tensor;
use crate::module;
use crate::nn::{AttentionMask, Dropout, Forward, Linear, Mode, Module, ModuleList};

/// From token ids `[batch, time]` to a vector for each, `[batch, time, hidden_size]`.
pub struct BertModel {
    mode: Mode,
    embeddings: Embeddings,
    layers: ModuleList<BertLayer>,
    pooler: Option<Linear>,
    max_tokens: usize,
}

module!(BertModel {
    embeddings, layers as "encoder.layer", pooler as "pooler.dense"; skip max_tokens
}, hooks);

impl BertModel {
    /// An untrained model, with a pooler.
    pub fn new(config: &BertConfig) -> Result<BertModel, Error> {
        config.check()?;
        Ok(BertModel {
            mode: Mode::default(),
            embeddings: Embeddings::new(config),
            layers: (0..config.num_hidden_layers).map(|_| BertLayer::new(config)).collect(),
            pooler: Some(Linear::new(config.hidden_size, config.hidden_size)),
            max_tokens: config.max_position_embeddings,
        })
    }

    /// The same model without its pooler.
    #[must_use]
    pub fn without_pooler(self) -> BertModel {
        BertModel { pooler: None, ..self }
    }

    /// `forward` for padded batches and pairs of sentences. `token_types` numbers each token's
    /// sentence, and is 0 throughout if it is `None`.
    #[track_caller]
    pub fn forward_with(
        &self,
        ids: &Tensor,
        token_types: Option<&Tensor>,
        mask: &AttentionMask,
    ) -> Tensor {
        let (shape, most) = (ids.shape(), self.max_tokens);
        let fits = shape.len() == 2 && shape[1] <= most;
        assert!(fits, "BertModel: the ids are {shape:?}, but must be [batch, at most {most}]");
        let x = self.embeddings.forward(ids, token_types.unwrap_or(&ids.zeros_like()));
        let mut x = self.embeddings.mode().run_hooks(x);
        for layer in &self.layers {
            x = layer.mode().run_hooks(layer.forward(&x, mask)); // [batch, time, width]
        }
        self.mode.run_hooks(x)
    }

    /// One vector for each text, from the first token of this model's output, if it has a pooler.
    pub fn pool(&self, states: &Tensor) -> Option<Tensor> {
        Some(self.pooler.as_ref()?.forward(&states.select(1, 0)).tanh()) // [batch, width]
    }
}

impl Forward for BertModel {
    #[track_caller]
    fn forward(&self, ids: &Tensor) -> Tensor {
        self.forward_with(ids, None, &AttentionMask::none())
    }
}

/// From token ids `[batch, time]` to the logits of each one's label, `[batch, time, labels]`.
///
/// ```
/// use forge::models::{BertConfig, BertForTokenClassification};
/// use forge::prelude::*;
///
/// let config = BertConfig::from_json(
///     r#"{"vocab_size": 50, "hidden_size": 24, "num_hidden_layers": 1, "intermediate_size": 32,
///         "id2label": {"0": "O", "1": "B-PER", "2": "I-PER"}}"#,
/// )?;
/// let tagger = BertForTokenClassification::new(&config)?;
/// assert_eq!(tagger.forward(&Tensor::new([[2i64, 17, 9, 3]])).shape(), [1, 4, 3]);
/// # Ok::<(), forge::models::Error>(())
/// ```
pub struct BertForTokenClassification {
    mode: Mode,
    /// The encoder, without a pooler.
    pub bert: BertModel,
    dropout: Dropout,
    /// From each token's vector to its logits.
    pub classifier: Linear,
}

module!(BertForTokenClassification { bert, dropout, classifier }, hooks);

impl BertForTokenClassification {
    /// An untrained model, with a class for each of `config.id2label`.
    pub fn new(config: &BertConfig) -> Result<Self, Error> {
        Ok(Self {
            mode: Mode::default(),
            bert: BertModel::new(config)?.without_pooler(),
            dropout: Dropout::new(config.head_dropout()),
            classifier: Linear::new(config.hidden_size, config.id2label.len()),
        })
    }

    /// `forward`, with the arguments of [`BertModel::forward_with`].
    #[track_caller]
    pub fn forward_with(
        &self,
        ids: &Tensor,
        token_types: Option<&Tensor>,
        mask: &AttentionMask,
    ) -> Tensor {
        let states = self.bert.forward_with(ids, token_types, mask);
        self.mode.run_hooks(self.classifier.forward(&self.dropout.forward(&states)))
    }
}

impl Forward for BertForTokenClassification {
    #[track_caller]
    fn forward(&self, ids: &Tensor) -> Tensor {
        self.forward_with(ids, None, &AttentionMask::none())
    }
}
