//! BERT's tokenizer, from a `tokenizer.json` or from just a `vocab.txt`.

use anyhow::{Error, Result};
use tokenizers::models::wordpiece::WordPiece;
use tokenizers::normalizers::BertNormalizer;
use tokenizers::pre_tokenizers::bert::BertPreTokenizer;
use tokenizers::{Model, Tokenizer};

use crate::hub::published::{Published, read};

/// The parts of `tokenizer_config.json` that a `vocab.txt` needs.
#[derive(Default, serde::Deserialize)]
struct Settings {
    do_lower_case: Option<bool>,
    strip_accents: Option<bool>,
    tokenize_chinese_chars: Option<bool>,
}

pub fn load(published: &Published) -> Result<Tokenizer> {
    let path = published.get(&["tokenizer.json", "vocab.txt"])?;
    if path.ends_with("tokenizer.json") {
        return crate::hub::tokenizer::load(&path);
    }
    let pieces = read(&path, |text| {
        let vocab = WordPiece::read_bytes(text.as_bytes()).map_err(Error::from_boxed)?;
        WordPiece::builder().vocab(vocab).build().map_err(Error::from_boxed)
    })?;
    let settings = match published.find(&["tokenizer_config.json"])? {
        Some(path) => read(&path, |json| serde_json::from_str(json))?,
        None => Settings::default(),
    };
    // An uncased vocabulary has capitals only in tokens such as [CLS].
    let is_cased = |token: &String| token.starts_with(|c: char| c.is_ascii_uppercase());
    let lowercase = settings.do_lower_case.unwrap_or(!pieces.get_vocab().keys().any(is_cased));
    let split_chinese = settings.tokenize_chinese_chars.unwrap_or(true);
    let normalizer = BertNormalizer::new(true, split_chinese, settings.strip_accents, lowercase);

    let mut tokenizer = Tokenizer::new(pieces);
    tokenizer.with_normalizer(Some(normalizer)).map_err(Error::from_boxed)?;
    tokenizer.with_pre_tokenizer(Some(BertPreTokenizer));
    Ok(tokenizer)
}
