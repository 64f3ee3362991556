//! Tokens that are single characters.

use std::collections::BTreeSet;

use anyhow::{Context, Result};

use crate::writing::Tokenizer;

/// The different characters of a text, in order. A character's id is its place.
pub struct Alphabet(pub Vec<char>);

impl Alphabet {
    pub fn of(text: &str) -> Alphabet {
        let mut characters = BTreeSet::new();
        characters.extend(text.chars());
        Alphabet(Vec::from_iter(characters))
    }

    /// What to write after when there is no prompt: the start of a line.
    pub fn start(&self) -> i64 {
        self.0.binary_search(&'\n').unwrap_or(0) as i64
    }
}

impl Tokenizer for Alphabet {
    fn encode(&self, text: &str) -> Result<Vec<i64>> {
        let id = |c| {
            let place = self.0.binary_search(&c).ok().map(|place| place as i64);
            place.with_context(|| format!("the prompt has {c:?}, which the training text lacks"))
        };
        text.chars().map(id).collect()
    }

    fn decode(&self, ids: &[i64]) -> Result<String> {
        Ok(ids.iter().map(|&id| self.0[id as usize]).collect())
    }
}
