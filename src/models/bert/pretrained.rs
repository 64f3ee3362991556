//! Loading BERT's published weights.

use super::{BertConfig, BertForTokenClassification, BertModel};
use crate::models::config::{Error, check_fillable};
use crate::nn::Module;
use crate::state::StateDict;

impl BertModel {
    /// A model in evaluation mode, with a pooler if the weights have one.
    ///
    /// They may be those of any `transformers` BERT. If it has a head, that is left out.
    pub fn from_pretrained(config: &BertConfig, weights: StateDict) -> Result<Self, Error> {
        let mut state = modernized(weights);
        if state.keys().any(|key| key.starts_with("bert.")) {
            state.retain(|key, _| key.starts_with("bert."));
            state = state.strip_prefix("bert.");
        }
        Self::load(config, &state)
    }

    fn load(config: &BertConfig, state: &StateDict) -> Result<Self, Error> {
        check_fillable(config.check()?, state)?;
        let mut model = Self::new(config)?;
        model.pooler.take_if(|_| !state.contains_key("pooler.dense.weight"));
        model.eval().load_state_dict(state)?;
        Ok(model)
    }
}

impl BertForTokenClassification {
    /// A model in evaluation mode, with the weights of `transformers`' class of this name.
    pub fn from_pretrained(config: &BertConfig, weights: StateDict) -> Result<Self, Error> {
        let mut state = modernized(weights);
        // Older taggers carry a pooler that they never use.
        state.retain(|key, _| !key.starts_with("bert.pooler."));
        Self::load(config, &state)
    }

    fn load(config: &BertConfig, state: &StateDict) -> Result<Self, Error> {
        check_fillable(config.check()?, state)?;
        let model = Self::new(config)?;
        model.eval().load_state_dict(state)?;
        Ok(model)
    }
}

impl BertConfig {
    /// Checks that `state` loads strictly, as it is, into the model that `architectures` names: a
    /// [`BertForTokenClassification`], or a [`BertModel`] with or without its pooler. If it names
    /// none, the keys decide.
    pub fn check_weights(&self, state: &StateDict) -> Result<(), Error> {
        let is_tagger = match self.architectures.first().map(String::as_str) {
            Some("BertForTokenClassification") => true,
            Some("BertModel") => false,
            None => state.contains_key("classifier.weight"),
            Some(other) => {
                return Err(Error::Config(format!(
                    "the architecture is {other:?}, but only BertModel and \
                     BertForTokenClassification are supported"
                )));
            }
        };
        match is_tagger {
            true => BertForTokenClassification::load(self, state).map(drop),
            false => BertModel::load(self, state).map(drop),
        }
    }
}

/// Older files keep TensorFlow's names for a norm's parameters, and a list of positions.
fn modernized(weights: StateDict) -> StateDict {
    let mut state = StateDict::new();
    for (key, tensor) in weights {
        if !key.ends_with("embeddings.position_ids") {
            let key = key.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias");
            state.insert(key, tensor);
        }
    }
    state
}
