//! Loading BERT's published weights.

use super::{BertConfig, BertForSequenceClassification, BertForTokenClassification, BertModel};
use crate::models::config::{Error, check_weight_count};
use crate::nn::Module;
use crate::state::StateDict;

impl BertModel {
    /// A model in evaluation mode, with a pooler if the weights have one.
    ///
    /// They may be those of any `transformers` BERT. If it has a head, that is left out.
    pub fn from_pretrained(config: &BertConfig, weights: StateDict) -> Result<Self, Error> {
        let mut state = with_current_names(weights);
        if state.keys().any(|key| key.starts_with("bert.")) {
            state.retain(|key, _| key.starts_with("bert."));
            state = state.strip_prefix("bert.");
        }
        Self::load(config, &state)
    }

    fn load(config: &BertConfig, state: &StateDict) -> Result<Self, Error> {
        check_weight_count(config.check()?, state)?;
        let mut model = Self::new(config)?;
        model.pooler.take_if(|_| !state.contains_key("pooler.dense.weight"));
        model.eval().load_state_dict(state)?;
        Ok(model)
    }
}

impl BertForTokenClassification {
    /// A model in evaluation mode, with the weights of `transformers`' class of this name.
    pub fn from_pretrained(config: &BertConfig, weights: StateDict) -> Result<Self, Error> {
        let mut state = with_current_names(weights);
        // Older taggers carry a pooler that they never use.
        state.retain(|key, _| !key.starts_with("bert.pooler."));
        Self::load(config, &state)
    }

    fn load(config: &BertConfig, state: &StateDict) -> Result<Self, Error> {
        check_weight_count(config.check()?, state)?;
        let model = Self::new(config)?;
        model.eval().load_state_dict(state)?;
        Ok(model)
    }
}

impl BertForSequenceClassification {
    /// A model in evaluation mode, with the weights of `transformers`' class of this name.
    pub fn from_pretrained(config: &BertConfig, weights: StateDict) -> Result<Self, Error> {
        Self::load(config, &with_current_names(weights))
    }

    /// A model in evaluation mode, to fine-tune: the encoder of any `transformers` BERT, and an
    /// untrained classifier for `config.id2label`. If the weights have no pooler, that is new too.
    pub fn with_new_head(config: &BertConfig, weights: StateDict) -> Result<Self, Error> {
        let model = Self::from_encoder(config, BertModel::from_pretrained(config, weights)?);
        model.eval();
        Ok(model)
    }

    fn load(config: &BertConfig, state: &StateDict) -> Result<Self, Error> {
        check_weight_count(config.check()?, state)?;
        let model = Self::new(config)?;
        model.eval().load_state_dict(state)?;
        Ok(model)
    }
}

impl BertConfig {
    /// Checks that `state` loads strictly, as it is, into the model that `architectures` names: a
    /// [`BertForTokenClassification`], a [`BertForSequenceClassification`], or a [`BertModel`] with
    /// or without its pooler. If it names none, the keys decide.
    pub fn check_weights(&self, state: &StateDict) -> Result<(), Error> {
        let by_keys = match state.contains_key("classifier.weight") {
            true if state.contains_key("bert.pooler.dense.weight") => {
                "BertForSequenceClassification"
            }
            true => "BertForTokenClassification",
            false => "BertModel",
        };
        match self.architectures.first().map_or(by_keys, String::as_str) {
            "BertModel" => BertModel::load(self, state).map(drop),
            "BertForTokenClassification" => BertForTokenClassification::load(self, state).map(drop),
            "BertForSequenceClassification" => {
                BertForSequenceClassification::load(self, state).map(drop)
            }
            other => Err(Error::Config(format!(
                "the architecture is {other:?}, but only BertModel, BertForTokenClassification \
                 and BertForSequenceClassification are supported"
            ))),
        }
    }
}

/// Older files keep TensorFlow's names for a norm's parameters, and a list of positions.
fn with_current_names(weights: StateDict) -> StateDict {
    let mut state = StateDict::new();
    for (key, tensor) in weights {
        if !key.ends_with("embeddings.position_ids") {
            let key = key.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias");
            state.insert(key, tensor);
        }
    }
    state
}
