//! GPT-2's published weights: the same maths as [`Gpt`], under other names and layouts.

use crate::models::config::{check_weight_count, untied_head};
use crate::models::{Error, Gpt, GptConfig};
use crate::nn::Module;
use crate::state::StateDict;

/// Parts of GPT-2's keys, and what we call them.
const NAMES: [(&str, &str); 10] = [
    ("wte.", "tokens."),
    ("wpe.", "positions."),
    ("ln_f.", "norm."),
    ("h.", "blocks."),
    ("ln_1.", "norm1."),
    ("ln_2.", "norm2."),
    ("attn.c_attn.", "self_attn.in_proj_"),
    ("attn.c_proj.", "self_attn.out_proj."),
    ("mlp.c_fc.", "linear1."),
    ("mlp.c_proj.", "linear2."),
];

/// What `transformers`' `GPT2LMHeadModel` calls our module, projection or tensor at `path`.
pub(in crate::models) fn published_name(path: &str) -> String {
    let path = format!("{path}.").replace("in_proj.", "in_proj_");
    let name = NAMES.iter().fold(path, |path, (theirs, ours)| path.replacen(ours, theirs, 1));
    format!("transformer.{}", name.trim_end_matches('.'))
}

/// Entries that say nothing new: stored causal masks, and a second name for the token table.
const REDUNDANT: [&str; 3] = [".attn.bias", ".attn.masked_bias", "lm_head.weight"];

impl Gpt {
    /// A model in evaluation mode, with the weights of a `transformers` GPT-2.
    pub fn from_pretrained(config: &GptConfig, weights: StateDict) -> Result<Gpt, Error> {
        check_weight_count(config.check()?, &weights)?;
        let tokens = weights.get("transformer.wte.weight").or(weights.get("wte.weight"));
        if tokens.zip(weights.get("lm_head.weight")).is_some_and(|(tokens, head)| tokens != head) {
            return Err(untied_head());
        }
        let mut state = StateDict::new();
        for (key, mut tensor) in weights {
            if REDUNDANT.iter().any(|ending| key.ends_with(ending)) {
                continue;
            }
            // GPT-2 keeps the matrices of its blocks as [in, out].
            if key.contains(".c_") && tensor.shape().len() == 2 {
                tensor = tensor.to_array().t().into();
            }
            let key = key.trim_start_matches("transformer.").to_string();
            let key = NAMES.iter().fold(key, |key, (theirs, ours)| key.replacen(theirs, ours, 1));
            state.insert(key, tensor);
        }
        let model = Gpt::new(config)?;
        model.eval().load_state_dict(&state)?;
        Ok(model)
    }
}
