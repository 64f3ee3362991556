//! `adapter_config.json`: the settings of `peft`'s `LoraConfig`.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{AdapterError, refuse};
use crate::nn::lora::{Lora, ends_in};

pub(super) const CONFIG_FILE: &str = "adapter_config.json";

/// Settings for other methods than plain LoRA. Each must be absent, null, false or empty.
const VARIANTS: [&str; 13] = [
    "alora_invocation_tokens",
    "arrow_config",
    "kasa_config",
    "layer_replication",
    "lora_bias",
    "megatron_config",
    "monteclora_config",
    "target_parameters",
    "trainable_token_indices",
    "use_bdlora",
    "use_dora",
    "use_qalora",
    "velora_config",
];

/// The named ways to start an adapter that leave the model's own weights as they are.
const PLAIN_STARTS: [&str; 3] = ["gaussian", "eva", "orthogonal"];

/// The settings that change what an adapter computes. Which layers have one shows in its weights.
#[derive(Deserialize)]
#[serde(default)]
pub(super) struct Settings {
    r: usize,
    lora_alpha: f64,
    lora_dropout: f64,
    use_rslora: bool,
    /// Layers' names, with their own `r`.
    rank_pattern: Option<Map<String, Value>>,
    /// Layers' names, with their own `lora_alpha`.
    alpha_pattern: Option<Map<String, Value>>,
}

impl Default for Settings {
    fn default() -> Self {
        let (rank_pattern, alpha_pattern) = (None, None);
        Self {
            r: 8,
            lora_alpha: 8.0,
            lora_dropout: 0.0,
            use_rslora: false,
            rank_pattern,
            alpha_pattern,
        }
    }
}

impl Settings {
    pub(super) fn from_json(text: &str) -> Result<Settings, AdapterError> {
        let unreadable = |error| AdapterError::Unsuitable(format!("{CONFIG_FILE}: {error}"));
        let json: Value = serde_json::from_str(text).map_err(unreadable)?;
        if json["peft_type"] != "LORA" {
            refuse!("{CONFIG_FILE}: peft_type is {}, but forge has only LORA", json["peft_type"]);
        }
        let off = [json!(null), json!(false), json!([]), json!({})];
        if let Some(key) = VARIANTS.into_iter().find(|key| !off.contains(&json[key])) {
            refuse!("{CONFIG_FILE}: {key} is set, but forge has only plain LoRA: merge it in peft");
        }
        if let Some(start) =
            json["init_lora_weights"].as_str().filter(|s| !PLAIN_STARTS.contains(s))
        {
            refuse!(
                "{CONFIG_FILE}: init_lora_weights is {start:?}, which also changes the model's own \
                 weights: merge it in peft"
            );
        }
        let settings = Settings::deserialize(&json).map_err(unreadable)?;
        settings.check().map(|()| settings)
    }

    fn check(&self) -> Result<(), AdapterError> {
        if self.r == 0 || !(0.0..=1.0).contains(&self.lora_dropout) {
            refuse!("{CONFIG_FILE}: r must be at least 1, and lora_dropout from 0 to 1");
        }
        for (name, value) in
            [&self.rank_pattern, &self.alpha_pattern].into_iter().flatten().flatten()
        {
            let is_plain = name.chars().all(|c| c.is_alphanumeric() || "._".contains(c));
            if !is_plain || !value.as_f64().is_some_and(|value| value > 0.0) {
                refuse!(
                    "{CONFIG_FILE}: rank_pattern and alpha_pattern may give a positive number for a \
                     layer's name, but not {value} for {name:?}: write out any regular expression"
                );
            }
        }
        Ok(())
    }

    pub(super) fn rank(&self, layer: &str) -> usize {
        own_setting(&self.rank_pattern, layer).map_or(self.r, |rank| rank.ceil() as usize)
    }

    /// The `alpha` for which this layer's scale is `alpha / rank`.
    pub(super) fn alpha(&self, layer: &str) -> f64 {
        let alpha = own_setting(&self.alpha_pattern, layer).unwrap_or(self.lora_alpha);
        // Rank-stabilised LoRA divides by the root of the rank instead.
        if self.use_rslora { alpha * (self.rank(layer) as f64).sqrt() } else { alpha }
    }

    pub(super) fn dropout(&self) -> f64 {
        self.lora_dropout
    }
}

/// The value of the first name in `pattern` that fits `layer`.
fn own_setting(pattern: &Option<Map<String, Value>>, layer: &str) -> Option<f64> {
    pattern.iter().flatten().find(|(name, _)| ends_in(layer, name))?.1.as_f64()
}

/// The config of at least one adapter, each with its layer's name in `transformers`.
pub(super) fn to_json(adapters: &[(String, &Lora)], modules_to_save: &BTreeSet<String>) -> Value {
    let first = adapters[0].1;
    let exceptions = |setting: fn(&Lora) -> Value| -> Map<_, _> {
        let differing = adapters.iter().filter(|(_, adapter)| setting(adapter) != setting(first));
        differing.map(|(name, adapter)| (name.clone(), setting(adapter))).collect()
    };
    json!({
        "peft_type": "LORA",
        "r": first.rank(),
        "lora_alpha": first.alpha,
        "lora_dropout": first.dropout,
        "rank_pattern": exceptions(|adapter| adapter.rank().into()),
        "alpha_pattern": exceptions(|adapter| adapter.alpha.into()),
        "target_modules": adapters.iter().map(|(name, _)| name).collect::<Vec<_>>(),
        "modules_to_save": Some(modules_to_save).filter(|modules| !modules.is_empty()),
        "bias": "none",
        "inference_mode": true,
    })
}
