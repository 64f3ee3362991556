//! Building a network from a model's config and weights.

use super::{Error, Repo, timm};
use crate::models::{
    BertConfig, BertForSequenceClassification, BertForTokenClassification, BertModel, Gpt,
    GptConfig, Llama, LlamaConfig, LlamaLoader, ResNet,
};

/// A network that can be built from a published model's files.
pub trait Pretrained: Sized {
    /// The network, with the published weights, in evaluation mode.
    fn from_repo(repo: &Repo) -> Result<Self, Error>;
}

impl Repo {
    /// The network, with its weights in `f32`, in evaluation mode.
    ///
    /// A setting in `config.json` that would change the maths is honoured, or refused by name.
    pub fn model<M: Pretrained>(&self) -> Result<M, Error> {
        M::from_repo(self)
    }

    /// A [`Llama`] for inference, whose matrices are kept as [int8](crate::nn::quantize_int8).
    ///
    /// Each is converted as it is read, so the model is never held in `f32`.
    pub fn llama_int8(&self) -> Result<Llama, Error> {
        self.llama(true)
    }

    fn llama(&self, as_int8: bool) -> Result<Llama, Error> {
        let mut loader = LlamaLoader::new(&self.config(LlamaConfig::from_json)?, as_int8)?;
        self.for_each_weight(|key, tensor| Ok(loader.load(key, tensor)?))?;
        Ok(loader.finish()?)
    }
}

impl Pretrained for Llama {
    fn from_repo(repo: &Repo) -> Result<Self, Error> {
        repo.llama(false)
    }
}

impl Pretrained for Gpt {
    fn from_repo(repo: &Repo) -> Result<Self, Error> {
        Ok(Self::from_pretrained(&repo.config(GptConfig::from_json)?, repo.weights()?)?)
    }
}

impl Pretrained for BertModel {
    fn from_repo(repo: &Repo) -> Result<Self, Error> {
        Ok(Self::from_pretrained(&repo.config(BertConfig::from_json)?, repo.weights()?)?)
    }
}

impl Pretrained for BertForTokenClassification {
    fn from_repo(repo: &Repo) -> Result<Self, Error> {
        let config = bert_config(repo, "BertForSequenceClassification")?;
        Ok(Self::from_pretrained(&config, repo.weights()?)?)
    }
}

impl Pretrained for BertForSequenceClassification {
    fn from_repo(repo: &Repo) -> Result<Self, Error> {
        let config = bert_config(repo, "BertForTokenClassification")?;
        Ok(Self::from_pretrained(&config, repo.weights()?)?)
    }
}

impl Pretrained for ResNet {
    fn from_repo(repo: &Repo) -> Result<Self, Error> {
        let rates = repo.config(timm::Config::from_json)?.drop_rates;
        Ok(Self::load(&repo.weights()?, rates)?)
    }
}

/// The two classifiers can have the very same keys, so only the config tells them apart.
fn bert_config(repo: &Repo, other_task: &str) -> Result<BertConfig, Error> {
    let config = repo.config(BertConfig::from_json)?;
    if config.architectures == [other_task] {
        let cause = format!("the model is a {other_task}, whose head is for another task");
        return Err(Error::file(&repo.file("config.json")?, cause));
    }
    Ok(config)
}
