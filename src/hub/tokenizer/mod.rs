//! Turning text into a model's tokens, and back.

mod build;
mod settings;

use std::fmt;
use std::ops::Range;

pub(super) use settings::Settings;
use tokenizers::{Encoding, PostProcessor, TruncationDirection};

use super::{Error, Repo};

/// All the files that have a say in the tokens.
pub(super) const FILES: [&str; 7] = [
    "tokenizer.json",
    "vocab.txt",
    "vocab.json",
    "merges.txt",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
];

/// A published model's tokenizer, which gives the tokens that `transformers` gives.
#[derive(Clone)]
pub struct Tokenizer {
    inner: tokenizers::Tokenizer,
    /// How many tokens the model has a vector for, if its config says.
    model_vocab_size: Option<usize>,
    pad_token: Option<String>,
    truncation_side: TruncationDirection,
}

/// A token, and its place in a text.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Token {
    /// Its number in the vocabulary.
    pub id: i64,
    /// The bytes of the text that it stands for.
    pub span: Range<usize>,
    /// Whether it is the first piece of a word.
    pub starts_word: bool,
}

impl Repo {
    /// The tokenizer in `tokenizer.json`, or else in BERT's `vocab.txt` or GPT-2's `vocab.json`
    /// and `merges.txt`, with the settings and added tokens of the files beside it.
    pub fn tokenizer(&self) -> Result<Tokenizer, Error> {
        let settings = Settings::of(self)?;
        Ok(Tokenizer {
            inner: build::tokenizer(self, &settings)?,
            model_vocab_size: settings.model.vocab_size,
            pad_token: settings.named_tokens().remove("pad_token"),
            truncation_side: settings.truncation_side(),
        })
    }
}

impl Tokenizer {
    /// The ids of a text, with any that the model wants round it, such as `[CLS]` and `[SEP]`.
    pub fn encode(&self, text: &str) -> Result<Vec<i64>, Error> {
        self.ids(&self.inner.encode_fast(text, true).map_err(Error::text)?)
    }

    /// The ids of a text and no others: `add_special_tokens=False`.
    pub fn encode_bare(&self, text: &str) -> Result<Vec<i64>, Error> {
        self.ids(&self.inner.encode_fast(text, false).map_err(Error::text)?)
    }

    /// [`encode`](Self::encode), with the text cut so that there are at most `max_tokens` in all.
    pub fn encode_truncated(&self, text: &str, max_tokens: usize) -> Result<Vec<i64>, Error> {
        let added = self.inner.get_post_processor().map_or(0, |rule| rule.added_tokens(false));
        let Some(room) = max_tokens.checked_sub(added) else {
            return Err(Error::text(format!("every text has {added} tokens, so not {max_tokens}")));
        };
        let mut encoding = self.inner.encode_fast(text, false).map_err(Error::text)?;
        encoding.truncate(room, 0, self.truncation_side);
        encoding.take_overflowing();
        self.ids(&self.inner.post_process(encoding, None, true).map_err(Error::text)?)
    }

    /// The tokens of [`encode_bare`](Self::encode_bare), each with its place in the text.
    pub fn tokenize(&self, text: &str) -> Result<Vec<Token>, Error> {
        let encoding = self.inner.encode(text, false).map_err(Error::text)?;
        let (spans, words) = (encoding.get_offsets(), encoding.get_word_ids());
        let token = |(i, id): (usize, i64)| Token {
            id,
            span: spans[i].0..spans[i].1,
            starts_word: i == 0 || words[i] != words[i - 1],
        };
        Ok(self.ids(&encoding)?.into_iter().enumerate().map(token).collect())
    }

    /// The text of these ids, special tokens included. An id that has no token gives nothing.
    pub fn decode(&self, ids: &[i64]) -> Result<String, Error> {
        let ids: Vec<u32> = ids.iter().filter_map(|&id| id.try_into().ok()).collect();
        self.inner.decode(&ids, false).map_err(Error::text)
    }

    /// Decodes tokens one at a time, as a model writes them.
    pub fn stream(&self) -> TextStream<'_> {
        TextStream { tokenizer: self, window: Vec::new(), given: String::new(), given_tokens: 0 }
    }

    /// One more than the largest id.
    pub fn vocab_size(&self) -> usize {
        self.inner.get_vocab(true).into_values().max().map_or(0, |id| id as usize + 1)
    }

    /// The id of a token, as it is spelt in the vocabulary.
    pub fn id(&self, token: &str) -> Option<i64> {
        self.inner.token_to_id(token).map(i64::from)
    }

    /// How a token is spelt in the vocabulary.
    pub fn token(&self, id: i64) -> Option<String> {
        self.inner.id_to_token(id.try_into().ok()?)
    }

    /// The id that fills up the short texts of a batch, if the model has one.
    pub fn pad_id(&self) -> Option<i64> {
        self.id(self.pad_token.as_ref()?)
    }

    /// Whether this is a marker such as `[SEP]`, rather than a piece of text.
    pub fn is_special(&self, id: i64) -> bool {
        self.token(id)
            .is_some_and(|token| self.inner.get_added_vocabulary().is_special_token(&token))
    }

    /// The ids, unless one is that of an added token for which the model has no vector.
    fn ids(&self, encoding: &Encoding) -> Result<Vec<i64>, Error> {
        let check = |&id: &u32| match self.model_vocab_size {
            Some(size) if id as usize >= size => Err(Error::text(format!(
                "{:?} is token {id}, but the model has only {size} tokens",
                self.inner.id_to_token(id).unwrap_or_default()
            ))),
            _ => Ok(id.into()),
        };
        encoding.get_ids().iter().map(check).collect()
    }
}

impl fmt::Debug for Tokenizer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Tokenizer").field("vocab_size", &self.vocab_size()).finish_non_exhaustive()
    }
}

/// Text that arrives token by token. A character's bytes may be spread over several tokens, and a
/// token's spaces may depend on the one before it.
#[derive(Debug)]
pub struct TextStream<'a> {
    tokenizer: &'a Tokenizer,
    /// The tokens whose text was given last, and then those that have given none yet.
    window: Vec<i64>,
    /// What the first `given_tokens` of the window decode to.
    given: String,
    given_tokens: usize,
}

impl TextStream<'_> {
    /// The text that this token completes, which may be none.
    pub fn push(&mut self, id: i64) -> Result<String, Error> {
        self.window.push(id);
        let new = self.pending()?;
        if new.is_empty() || new.ends_with(char::REPLACEMENT_CHARACTER) {
            return Ok(String::new());
        }
        self.window.drain(..self.given_tokens);
        (self.given, self.given_tokens) = (self.tokenizer.decode(&self.window)?, self.window.len());
        Ok(new)
    }

    /// Whatever has been held back.
    pub fn finish(self) -> Result<String, Error> {
        self.pending()
    }

    fn pending(&self) -> Result<String, Error> {
        Ok(self.tokenizer.decode(&self.window)?.chars().skip(self.given.chars().count()).collect())
    }
}
