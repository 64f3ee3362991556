//! BERT with a head that gives one label to a whole text.

use super::{BertConfig, BertModel};
use crate::array::Array;
use crate::autograd::Tensor;
use crate::models::Error;
use crate::module;
use crate::nn::{AttentionMask, Dropout, Forward, Linear, Mode, Parameter, init};

/// From token ids `[batch, time]` to the logits of each text's label, `[batch, labels]`.
///
/// ```
/// use forge::models::{BertConfig, BertForSequenceClassification};
/// use forge::prelude::*;
///
/// let config = BertConfig::from_json(
///     r#"{"vocab_size": 50, "hidden_size": 24, "num_hidden_layers": 1, "num_labels": 3}"#,
/// )?;
/// let model = BertForSequenceClassification::new(&config)?;
/// let ids = Tensor::new([[2i64, 17, 9, 3], [2, 41, 3, 0]]);
/// let mask = AttentionMask::none().key_padding(&ids.eq(0));
/// assert_eq!(model.forward_with(&ids, None, &mask).shape(), [2, 3]);
/// # Ok::<(), forge::models::Error>(())
/// ```
pub struct BertForSequenceClassification {
    mode: Mode,
    /// The encoder, with its pooler.
    pub bert: BertModel,
    dropout: Dropout,
    /// From a text's vector to its logits.
    pub classifier: Linear,
}

module!(BertForSequenceClassification { bert, dropout, classifier }, hooks);

impl BertForSequenceClassification {
    /// An untrained model, with a class for each of `config.id2label`.
    pub fn new(config: &BertConfig) -> Result<Self, Error> {
        Ok(Self::from_encoder(config, BertModel::new(config)?))
    }

    pub(super) fn from_encoder(config: &BertConfig, mut bert: BertModel) -> Self {
        let width = config.hidden_size;
        bert.pooler.get_or_insert_with(|| small_linear(width, width));
        Self {
            mode: Mode::default(),
            bert,
            dropout: Dropout::new(config.head_dropout()),
            classifier: small_linear(width, config.id2label.len()),
        }
    }

    /// `forward`, with the arguments of [`BertModel::forward_with`].
    #[track_caller]
    pub fn forward_with(
        &self,
        ids: &Tensor,
        token_types: Option<&Tensor>,
        mask: &AttentionMask,
    ) -> Tensor {
        let states = self.bert.forward_with(ids, token_types, mask); // [batch, time, width]
        let pooled = self.bert.pool(&states).expect("a sequence classifier's BERT needs a pooler");
        self.mode.run_hooks(self.classifier.forward(&self.dropout.forward(&pooled)))
    }
}

impl Forward for BertForSequenceClassification {
    #[track_caller]
    fn forward(&self, ids: &Tensor) -> Tensor {
        self.forward_with(ids, None, &AttentionMask::none())
    }
}

/// A layer as `transformers` starts one, whose first outputs are near 0.
fn small_linear(inputs: usize, outputs: usize) -> Linear {
    let mut layer = Linear::new(inputs, outputs);
    layer.weight = Parameter::new(init::normal(&[outputs, inputs], 0.0, 0.02));
    layer.bias = Some(Parameter::new(Array::zeros(&[outputs])));
    layer
}
