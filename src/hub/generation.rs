//! What a language model's files say about generating text.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Error, Repo};
use crate::models::config::{Json, ensure, token_ids};
use crate::models::{self, GptConfig, LlamaConfig};

/// The settings that `transformers`' `generate` would take from a model's files.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[non_exhaustive]
pub struct Generation {
    /// The tokens that end a text.
    #[serde(default, rename = "eos_token_id", deserialize_with = "token_ids")]
    pub end_tokens: Vec<i64>,
    /// The temperature that the model's authors sample with, if they name one.
    pub temperature: Option<f64>,
    /// Their `top_k`, where 0 means no limit.
    pub top_k: Option<usize>,
    /// Their `top_p`.
    pub top_p: Option<f64>,
}

impl Repo {
    /// The settings in `generation_config.json`, or else in `config.json`.
    ///
    /// One that would change the logits, such as a `repetition_penalty`, is refused by name.
    pub fn generation(&self) -> Result<Generation, Error> {
        match self.settings("generation_config.json", Generation::read)? {
            Some(generation) => Ok(generation),
            None => self.config(Generation::from_model_config),
        }
    }
}

impl Generation {
    fn from_model_config(text: &str) -> Result<Generation, models::Error> {
        let mut json = Json::parse(text)?;
        let usual_end = match json.0.get("model_type").and_then(Value::as_str) {
            Some("gpt2") => json!(GptConfig::default().eos_token_id),
            Some("llama") => json!(LlamaConfig::default().eos_token_id),
            _ => Value::Null,
        };
        json.0.entry("eos_token_id").or_insert(usual_end);
        Generation::read(json)
    }

    fn read(json: Json) -> Result<Generation, models::Error> {
        for key in ["repetition_penalty", "guidance_scale", "typical_p"] {
            json.require(key, 1)?;
        }
        for key in [
            "no_repeat_ngram_size",
            "min_length",
            "min_new_tokens",
            "min_p",
            "epsilon_cutoff",
            "eta_cutoff",
        ] {
            json.require(key, 0)?;
        }
        for key in ["bad_words_ids", "suppress_tokens", "begin_suppress_tokens", "sequence_bias"] {
            json.require(key, json!([]))?;
        }
        for key in [
            "forced_bos_token_id",
            "forced_eos_token_id",
            "exponential_decay_length_penalty",
            "stop_strings",
            "top_h",
            "watermarking_config",
        ] {
            json.require(key, Value::Null)?;
        }
        let generation: Generation = json.read()?;
        ensure!(generation.temperature.is_none_or(|t| t >= 0.0), "temperature must be 0 or more");
        let top_p = generation.top_p.unwrap_or(1.0);
        ensure!((0.0..=1.0).contains(&top_p), "top_p must be from 0 to 1, not {top_p}");
        Ok(generation)
    }
}
