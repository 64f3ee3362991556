//! Loading a Llama's published weights, a tensor at a time.

use indexmap::IndexMap;

use super::{Llama, LlamaConfig};
use crate::array::DType;
use crate::models::config::{Error, untied_head};
use crate::nn::{self, Misshapen, Module, Parameter, StateMismatch, init};
use crate::state::{StateDict, StoredTensor};

const TOKENS: &str = "model.embed_tokens.weight";
const HEAD: &str = "lm_head.weight";

impl Llama {
    /// A model in evaluation mode, with the weights of `transformers`' `LlamaForCausalLM`.
    pub fn from_pretrained(config: &LlamaConfig, weights: StateDict) -> Result<Llama, Error> {
        let mut loader = LlamaLoader::new(config, false)?;
        weights.into_iter().try_for_each(|(key, tensor)| loader.load(&key, tensor))?;
        loader.finish()
    }
}

/// A model that is being filled. A weight takes no memory until it has been loaded.
pub(crate) struct LlamaLoader {
    model: Llama,
    as_int8: bool,
    unloaded: IndexMap<String, Parameter>,
    /// A tied table may come under both its names, and must then be the same.
    tied_checksum: Option<u32>,
    mismatch: StateMismatch,
}

impl LlamaLoader {
    pub(crate) fn new(config: &LlamaConfig, as_int8: bool) -> Result<LlamaLoader, Error> {
        config.check()?;
        let model = init::deferred(|| Llama::build(config));
        let unloaded = model.named_parameters().into_iter().collect();
        let mismatch = StateMismatch::default();
        Ok(LlamaLoader { model, as_int8, unloaded, tied_checksum: None, mismatch })
    }

    pub(crate) fn load(&mut self, mut key: &str, tensor: StoredTensor) -> Result<(), Error> {
        // Older files keep the frequencies, which follow from the config.
        if key.ends_with("rotary_emb.inv_freq") {
            return Ok(());
        }
        if self.model.config.tie_word_embeddings && [TOKENS, HEAD].contains(&key) {
            let checksum = crc32fast::hash(tensor.bytes());
            match self.tied_checksum.replace(checksum) {
                None => key = TOKENS,
                Some(earlier) if earlier == checksum => return Ok(()),
                Some(_) => return Err(untied_head()),
            }
        }
        let Some(parameter) = self.unloaded.shift_remove(key) else {
            self.mismatch.unexpected.push(key.into());
            return Ok(());
        };
        if tensor.shape() != parameter.shape() {
            let (found, expected) = (tensor.shape().to_vec(), parameter.shape().to_vec());
            self.mismatch.misshapen.push(Misshapen { key: key.into(), found, expected });
            return Ok(());
        }

        let values = tensor.to_array().to(DType::F32);
        drop(tensor);
        let is_quantized = self.as_int8
            && nn::load_as_int8(&mut self.model, &parameter, &values)
                .map_err(|cause| Error::Config(cause.to_string()))?;
        if !is_quantized {
            parameter.update(|placeholder| *placeholder = values);
        }
        Ok(())
    }

    /// The model in evaluation mode, if every weight was there and none was left over.
    pub(crate) fn finish(mut self) -> Result<Llama, Error> {
        self.mismatch.missing = self.unloaded.into_keys().collect();
        if !self.mismatch.is_empty() {
            return Err(self.mismatch.into());
        }
        self.model.eval();
        Ok(self.model)
    }
}
