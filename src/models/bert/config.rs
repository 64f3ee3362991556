//! BERT's settings.

use std::collections::HashMap;

use serde::Deserialize;

use crate::models::config::{
    Activation, Error, Json, Sizes, check_positive, check_probability, ensure,
};

/// The settings of a BERT, under the names in its `config.json`. The default is BERT-base.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct BertConfig {
    /// How many different tokens there are.
    pub vocab_size: usize,
    /// How many tokens the model can see at once.
    pub max_position_embeddings: usize,
    /// How many kinds of segment there are.
    pub type_vocab_size: usize,
    /// The width of each position's vector.
    pub hidden_size: usize,
    /// The number of layers. With none, the model is just its embeddings.
    pub num_hidden_layers: usize,
    /// The number of attention heads.
    pub num_attention_heads: usize,
    /// The width of the feed-forward networks.
    pub intermediate_size: usize,
    /// Their activation.
    pub hidden_act: Activation,
    /// The chance that dropout zeroes a feature.
    pub hidden_dropout_prob: f64,
    /// The chance that dropout zeroes an attention weight.
    pub attention_probs_dropout_prob: f64,
    /// The chance that dropout zeroes an input of the classifier, or `None` for
    /// `hidden_dropout_prob`.
    pub classifier_dropout: Option<f64>,
    /// The `eps` of every norm.
    pub layer_norm_eps: f64,
    /// The token whose vector gets no gradient.
    pub pad_token_id: Option<usize>,
    /// The name of each class, for a model that has a classifier.
    #[serde(skip)]
    pub id2label: Vec<String>,
    /// The `transformers` classes that the weights are for, such as `BertModel`.
    #[serde(skip)]
    pub architectures: Vec<String>,
}

impl Default for BertConfig {
    fn default() -> Self {
        BertConfig {
            vocab_size: 30522,
            max_position_embeddings: 512,
            type_vocab_size: 2,
            hidden_size: 768,
            num_hidden_layers: 12,
            num_attention_heads: 12,
            intermediate_size: 3072,
            hidden_act: Activation::Gelu,
            hidden_dropout_prob: 0.1,
            attention_probs_dropout_prob: 0.1,
            classifier_dropout: None,
            layer_norm_eps: 1e-12,
            pad_token_id: Some(0),
            id2label: unnamed_labels(2),
            architectures: Vec::new(),
        }
    }
}

impl BertConfig {
    /// Reads the text of a `config.json`. Absent settings keep their defaults.
    pub fn from_json(text: &str) -> Result<BertConfig, Error> {
        let json = Json::of_model(text, "bert", false)?;
        json.require("position_embedding_type", "absolute")?;
        json.require("is_decoder", false)?;
        json.require("add_cross_attention", false)?;
        let head: Head = json.read()?;
        let config = BertConfig {
            id2label: head.labels()?,
            architectures: head.architectures.unwrap_or_default(),
            ..json.read()?
        };
        config.check().map(|_| config)
    }

    pub(super) fn head_dropout(&self) -> f64 {
        self.classifier_dropout.unwrap_or(self.hidden_dropout_prob)
    }

    /// Roughly how many parameters these settings make, if they can be built.
    pub(super) fn check(&self) -> Result<f64, Error> {
        check_probability("hidden_dropout_prob", self.hidden_dropout_prob)?;
        check_probability("attention_probs_dropout_prob", self.attention_probs_dropout_prob)?;
        check_probability("classifier_dropout", self.head_dropout())?;
        check_positive("layer_norm_eps", self.layer_norm_eps)?;
        let sizes = Sizes {
            width: ("hidden_size", self.hidden_size),
            heads: ("num_attention_heads", self.num_attention_heads),
            hidden: ("intermediate_size", self.intermediate_size),
            layers: ("num_hidden_layers", self.num_hidden_layers),
        };
        let parameters = sizes.check(&[
            ("vocab_size", self.vocab_size),
            ("max_position_embeddings", self.max_position_embeddings),
            ("type_vocab_size", self.type_vocab_size),
            ("the number of labels", self.id2label.len()),
        ])?;
        let (pad, count) = (self.pad_token_id.unwrap_or(0), self.vocab_size);
        ensure!(pad < count, "pad_token_id is {pad}, outside the {count} tokens");
        Ok(parameters)
    }
}

/// What `config.json` says of the model's head.
#[derive(Deserialize)]
#[serde(default)]
struct Head {
    architectures: Option<Vec<String>>,
    id2label: Option<HashMap<String, String>>,
    num_labels: u16,
}

impl Default for Head {
    fn default() -> Self {
        Head { architectures: None, id2label: None, num_labels: 2 }
    }
}

impl Head {
    fn labels(&self) -> Result<Vec<String>, Error> {
        let Some(names) = &self.id2label else { return Ok(unnamed_labels(self.num_labels)) };
        let lacks =
            |id| Error::Config(format!("id2label must number its labels from 0, but lacks {id}"));
        let name = |id: usize| names.get(&id.to_string()).cloned().ok_or_else(|| lacks(id));
        (0..names.len()).map(name).collect()
    }
}

fn unnamed_labels(count: u16) -> Vec<String> {
    (0..count).map(|id| format!("LABEL_{id}")).collect()
}
