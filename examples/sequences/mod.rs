//! What the examples that learn from text share.

// Each example compiles this module for itself, and uses only a part of it.
#![allow(dead_code)]

pub mod trainer;

use anyhow::{Context, Result};
use forge::prelude::*;
use forge::viz::{Report, attention_maps};

/// Turns text into token ids, and back.
pub trait Tokenizer {
    fn vocab_size(&self) -> usize;
    fn encode(&self, text: &str) -> Result<Vec<i64>>;
    fn decode(&self, ids: &[i64]) -> Result<String>;
    /// One token as it stands in the vocabulary, to label a picture.
    fn label(&self, id: i64) -> String;
}

/// Adds a picture of each layer's attention, `[1, heads, queries, keys]`, to a report.
pub fn add_attention<'a>(
    report: Report,
    caption: &str,
    layers: impl IntoIterator<Item = &'a Tensor>,
    [queries, keys]: [&[String]; 2],
) -> Report {
    (1..).zip(layers).fold(report, |report, (layer, weights)| {
        let maps = attention_maps(&weights.squeeze(0), queries, keys);
        report.picture(&format!("Attention in layer {layer}"), caption, &maps)
    })
}

/// A UTF-8 file's text, without the byte-order mark that Windows may put first.
pub fn read_text(path: &std::path::Path) -> Result<String> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let text = str::from_utf8(&bytes).map_err(|error| {
        let line = bytes[..error.valid_up_to()].split(|&byte| byte == b'\n').count();
        anyhow::anyhow!("{}, line {line}: the text is not UTF-8: save it as that", path.display())
    })?;
    Ok(text.trim_start_matches('\u{feff}').to_string())
}
