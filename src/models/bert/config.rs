//! BERT's settings.

use std::collections::HashMap;

use crate::models::config::{Activation, Error, Json, Stack, check_chance, check_eps, ensure};

/// The settings of a BERT, under the names in its `config.json`. The default is BERT-base.
#[derive(Clone, Debug, PartialEq)]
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
    /// The `eps` of every norm.
    pub layer_norm_eps: f64,
    /// The token whose vector gets no gradient.
    pub pad_token_id: Option<usize>,
    /// The name of each class, for a model that has a classifier.
    pub id2label: Vec<String>,
    /// The `transformers` classes that the weights are for, such as `BertModel`.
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
        let (json, mut config) = (Json::parse(text)?, BertConfig::default());
        json.require("model_type", "bert")?;
        json.require("position_embedding_type", "absolute")?;
        json.require("is_decoder", false)?;
        json.read("vocab_size", &mut config.vocab_size)?;
        json.read("max_position_embeddings", &mut config.max_position_embeddings)?;
        json.read("type_vocab_size", &mut config.type_vocab_size)?;
        json.read("hidden_size", &mut config.hidden_size)?;
        json.read("num_hidden_layers", &mut config.num_hidden_layers)?;
        json.read("num_attention_heads", &mut config.num_attention_heads)?;
        json.read("intermediate_size", &mut config.intermediate_size)?;
        json.read("hidden_act", &mut config.hidden_act)?;
        json.read("hidden_dropout_prob", &mut config.hidden_dropout_prob)?;
        json.read("attention_probs_dropout_prob", &mut config.attention_probs_dropout_prob)?;
        json.read("layer_norm_eps", &mut config.layer_norm_eps)?;
        json.read("pad_token_id", &mut config.pad_token_id)?;
        let mut architectures = None;
        json.read("architectures", &mut architectures)?;
        config.architectures = architectures.unwrap_or_default();
        config.id2label = labels(&json)?;
        config.check().map(|_| config)
    }

    /// Roughly how many parameters these settings make, if they can be built.
    pub(super) fn check(&self) -> Result<f64, Error> {
        check_chance("hidden_dropout_prob", self.hidden_dropout_prob)?;
        check_chance("attention_probs_dropout_prob", self.attention_probs_dropout_prob)?;
        check_eps("layer_norm_eps", self.layer_norm_eps)?;
        let stack = Stack {
            width: ("hidden_size", self.hidden_size),
            heads: ("num_attention_heads", self.num_attention_heads),
            hidden: ("intermediate_size", self.intermediate_size),
            layers: ("num_hidden_layers", self.num_hidden_layers),
        };
        let parameters = stack.check(&[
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

fn labels(json: &Json) -> Result<Vec<String>, Error> {
    let (mut names, mut count) = (None::<HashMap<String, String>>, 2u16);
    json.read("id2label", &mut names)?;
    let Some(mut names) = names else {
        json.read("num_labels", &mut count)?;
        return Ok(unnamed_labels(count));
    };
    let lacks =
        |id| Error::Config(format!("id2label must number its labels from 0, but lacks {id}"));
    (0..names.len()).map(|id| names.remove(&id.to_string()).ok_or_else(|| lacks(id))).collect()
}

fn unnamed_labels(count: u16) -> Vec<String> {
    (0..count).map(|id| format!("LABEL_{id}")).collect()
}
