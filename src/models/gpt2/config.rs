//! GPT-2's settings.

use serde::Deserialize;

use crate::models::config::{
    Activation, Error, Json, Sizes, check_positive, check_probability, ensure, token_ids,
};

/// The other names that `transformers` takes for GPT-2's settings. Where both are given, these win.
const ALIASES: [(&str, &str); 4] = [
    ("hidden_size", "n_embd"),
    ("max_position_embeddings", "n_positions"),
    ("num_attention_heads", "n_head"),
    ("num_hidden_layers", "n_layer"),
];

/// The settings of a [`Gpt`](crate::models::Gpt), under GPT-2's names. The default is the smallest GPT-2.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct GptConfig {
    /// How many different tokens there are.
    pub vocab_size: usize,
    /// The context: how many tokens the model can see at once.
    pub n_positions: usize,
    /// The width of each position's vector.
    pub n_embd: usize,
    /// The number of blocks.
    pub n_layer: usize,
    /// The number of attention heads.
    pub n_head: usize,
    /// The width of the feed-forward networks, or `None` for `4 n_embd`.
    pub n_inner: Option<usize>,
    /// Their activation.
    pub activation_function: Activation,
    /// The chance that dropout zeroes a feature of what a block adds to its input.
    pub resid_pdrop: f64,
    /// The same for the embeddings, or `None` for `resid_pdrop`.
    pub embd_pdrop: Option<f64>,
    /// The same for the attention weights, or `None` for `resid_pdrop`.
    pub attn_pdrop: Option<f64>,
    /// The `eps` of every norm.
    pub layer_norm_epsilon: f64,
    /// The token that ends a text, if there is one.
    #[serde(skip)]
    pub eos_token_id: Option<i64>,
    /// The other tokens that end a text, where `config.json` lists several.
    #[serde(skip)]
    pub other_eos_token_ids: Vec<i64>,
}

impl Default for GptConfig {
    fn default() -> Self {
        GptConfig {
            vocab_size: 50257,
            n_positions: 1024,
            n_embd: 768,
            n_layer: 12,
            n_head: 12,
            n_inner: None,
            activation_function: Activation::GeluTanh,
            resid_pdrop: 0.1,
            embd_pdrop: None,
            attn_pdrop: None,
            layer_norm_epsilon: 1e-5,
            eos_token_id: Some(50256),
            other_eos_token_ids: Vec::new(),
        }
    }
}

impl GptConfig {
    /// Reads the text of a GPT-2's `config.json`. Absent settings keep their defaults.
    ///
    /// A text with a `model_type` is `transformers`', where an absent `embd_pdrop` or `attn_pdrop`
    /// is 0.1 whatever `resid_pdrop` is.
    pub fn from_json(text: &str) -> Result<GptConfig, Error> {
        #[derive(Deserialize)]
        struct Ends {
            #[serde(deserialize_with = "token_ids")]
            eos_token_id: Vec<i64>,
        }

        let mut json = Json::of_model(text, "gpt2", true)?;
        json.require("scale_attn_weights", true)?;
        json.require("scale_attn_by_inverse_layer_idx", false)?;
        json.require("add_cross_attention", false)?;
        json.require("tie_word_embeddings", true)?;
        for (alias, name) in ALIASES {
            if let Some(value) = json.0.remove(alias) {
                json.0.insert(name.into(), value);
            }
        }
        let mut config: GptConfig = json.read()?;
        if json.0.contains_key("model_type") {
            config.embd_pdrop.get_or_insert(0.1);
            config.attn_pdrop.get_or_insert(0.1);
        }
        if json.0.contains_key("eos_token_id") {
            let mut ends = json.read::<Ends>()?.eos_token_id.into_iter();
            (config.eos_token_id, config.other_eos_token_ids) = (ends.next(), ends.collect());
        }
        config.check().map(|_| config)
    }

    pub(in crate::models) fn hidden(&self) -> usize {
        self.n_inner.unwrap_or(self.n_embd.saturating_mul(4))
    }

    /// Roughly how many parameters these settings make, if they can be built.
    pub(in crate::models) fn check(&self) -> Result<f64, Error> {
        ensure!(self.n_layer > 0, "n_layer must be at least 1");
        check_probability("resid_pdrop", self.resid_pdrop)?;
        check_probability("embd_pdrop", self.embd_pdrop.unwrap_or(0.0))?;
        check_probability("attn_pdrop", self.attn_pdrop.unwrap_or(0.0))?;
        check_positive("layer_norm_epsilon", self.layer_norm_epsilon)?;
        let sizes = Sizes {
            width: ("n_embd", self.n_embd),
            heads: ("n_head", self.n_head),
            hidden: ("n_inner", self.hidden()),
            layers: ("n_layer", self.n_layer),
        };
        sizes.check(&[("vocab_size", self.vocab_size), ("n_positions", self.n_positions)])
    }
}
