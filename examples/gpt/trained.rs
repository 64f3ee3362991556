//! Writing with a model that is already trained.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use forge::models::{Gpt, GptConfig};
use forge::prelude::*;
use forge::program::Files;

use crate::alphabet::Alphabet;
use crate::writing::Writing;

/// Writes with a character model that `--checkpoint` saved.
pub fn run_saved(path: &Path, writing: &Writing) -> Result<()> {
    Files::new().input("--load", path).output("--logits", &writing.logits).check()?;
    let saved = forge::load(path)?;
    let restore = || {
        let model = Gpt::new(&GptConfig::from_json(saved.get("config")?)?)?;
        let alphabet = Alphabet::of(saved.get("alphabet")?);
        ensure!(alphabet.0.len() == model.tokens.weight.size(0), "its alphabet does not fit");
        model.eval().load_state_dict(&saved.get("model_state_dict")?)?;
        Ok((model, alphabet))
    };
    let (model, alphabet) =
        restore().with_context(|| format!("{} is not from gpt --checkpoint", path.display()))?;
    writing.write(&model, &alphabet, alphabet.start(), &[]).map(drop)
}

/// Writes with a published GPT-2.
#[cfg(feature = "hub")]
pub fn run_published(name: &str, writing: &Writing) -> Result<()> {
    let repo = forge::hub::Repo::open(name)?;
    let (model, tokenizer): (Gpt, _) = (repo.model()?, repo.tokenizer()?);
    let mut ends = repo.generation()?.end_tokens;
    Files::new()
        .inputs("--pretrained", repo.files())
        .output("--logits", &writing.logits)
        .check()?;
    ends.retain(|&end| (0..model.tokens.weight.size(0) as i64).contains(&end));
    // GPT-2 saw its end token before each text, too.
    let start = ends.first().copied().unwrap_or(0);
    writing.write(&model, &tokenizer, start, &ends).map(drop)
}

#[cfg(not(feature = "hub"))]
pub fn run_published(_: &str, _: &Writing) -> Result<()> {
    anyhow::bail!(
        "--pretrained needs the hub feature: cargo run --release --features hub --example gpt"
    )
}

#[cfg(feature = "hub")]
impl crate::writing::Tokenizer for forge::hub::Tokenizer {
    fn encode(&self, text: &str) -> Result<Vec<i64>> {
        Ok(Self::encode(self, text)?)
    }

    fn decode(&self, ids: &[i64]) -> Result<String> {
        Ok(Self::decode(self, ids)?)
    }
}
