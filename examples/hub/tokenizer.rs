//! The `tokenizers` crate's tokenizers, as the examples use them.

use std::path::Path;

use anyhow::{Error, Result, ensure};

use super::published;
use crate::sequences::Tokenizer;

/// Reads a `tokenizer.json`, less any rule in it that would cut off or pad a text.
pub fn load(path: &Path) -> Result<tokenizers::Tokenizer> {
    published::read(path, |json| {
        let mut tokenizer = tokenizers::Tokenizer::from_bytes(json).map_err(Error::from_boxed)?;
        tokenizer.with_padding(None).with_truncation(None).map_err(Error::from_boxed)?;
        anyhow::Ok(tokenizer)
    })
}

/// Fails unless the model has a vector for every token.
pub fn check_fits(tokenizer: &impl Tokenizer, vocab_size: usize) -> Result<()> {
    let tokens = tokenizer.vocab_size();
    ensure!(tokens <= vocab_size, "the tokenizer has {tokens} tokens, but the model {vocab_size}");
    Ok(())
}

impl Tokenizer for tokenizers::Tokenizer {
    fn vocab_size(&self) -> usize {
        // Ids may have gaps.
        self.get_vocab(true).into_values().max().map_or(0, |id| id as usize + 1)
    }

    fn encode(&self, text: &str) -> Result<Vec<i64>> {
        let encoding = self.encode_fast(text, false).map_err(Error::from_boxed)?;
        Ok(encoding.get_ids().iter().map(|&id| id.into()).collect())
    }

    fn decode(&self, ids: &[i64]) -> Result<String> {
        let ids: Vec<_> = ids.iter().map(|&id| id as u32).collect();
        (**self).decode(&ids, false).map_err(Error::from_boxed)
    }

    fn label(&self, id: i64) -> String {
        self.id_to_token(id as u32).unwrap_or_default().replace('▁', "")
    }
}
