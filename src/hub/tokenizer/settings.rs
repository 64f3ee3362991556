//! What the files beside a vocabulary say of it, combined as `transformers` combines them.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Map, Value};
use tokenizers::{AddedToken, TruncationDirection};

use crate::hub::{Error, Repo};
use crate::models::{self, config::Json};

/// The tokenizers that `transformers` builds from their vocabulary and settings alone, whatever
/// rules `tokenizer.json` has.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Class {
    Bert,
    Gpt2,
    Llama,
    /// It is what `tokenizer.json` says.
    Other,
}

pub(in crate::hub) struct Settings {
    pub(super) class: Class,
    pub(super) model: ModelConfig,
    /// `tokenizer_config.json`, if there is one.
    pub(super) config: Option<Config>,
    special: SpecialTokens,
    /// From `added_tokens.json`.
    added: BTreeMap<String, u32>,
}

/// The parts of `config.json` that concern the tokenizer.
#[derive(Default, Deserialize)]
pub(super) struct ModelConfig {
    model_type: Option<String>,
    tokenizer_class: Option<String>,
    pub(super) vocab_size: Option<usize>,
}

#[derive(Default, Deserialize)]
pub(super) struct Config {
    tokenizer_class: Option<String>,
    pub(super) do_lower_case: Option<bool>,
    pub(super) strip_accents: Option<bool>,
    pub(super) tokenize_chinese_chars: Option<bool>,
    pub(super) add_prefix_space: Option<bool>,
    pub(super) add_bos_token: Option<bool>,
    pub(super) add_eos_token: Option<bool>,
    pub(super) legacy: Option<bool>,
    pub(super) split_special_tokens: Option<bool>,
    truncation_side: Option<Side>,
    /// By id. Where it is present, the older files that list tokens are not read.
    added_tokens_decoder: Option<BTreeMap<u32, TokenEntry>>,
    chat_template: Option<Value>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Side {
    Left,
    Right,
}

/// A token as these files write it: its text, or that with the rules for finding it.
#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "it must be a token's text, or an object with that as its content")]
enum TokenEntry {
    Text(String),
    WithRules {
        content: String,
        #[serde(default)]
        single_word: bool,
        #[serde(default)]
        lstrip: bool,
        #[serde(default)]
        rstrip: bool,
        normalized: Option<bool>,
        special: Option<bool>,
    },
}

#[derive(Default)]
struct SpecialTokens {
    /// Those with a role, such as `pad_token`. `None` is a role that a file leaves empty.
    named: IndexMap<String, Option<AddedToken>>,
    others: Vec<AddedToken>,
}

impl Settings {
    pub(in crate::hub) fn of(repo: &Repo) -> Result<Settings, Error> {
        let model: ModelConfig =
            repo.settings("config.json", |json| json.read())?.unwrap_or_default();
        let mut special = SpecialTokens::default();
        let config: Option<Config> = repo.settings("tokenizer_config.json", |json| {
            special.add(&json)?;
            json.read()
        })?;
        let mut added = BTreeMap::new();
        if config.as_ref().is_none_or(|config| config.added_tokens_decoder.is_none()) {
            repo.settings("special_tokens_map.json", |json| special.add(&json))?;
            added = repo.settings("added_tokens.json", |json| json.read())?.unwrap_or_default();
        }

        let name = config.as_ref().and_then(|config| config.tokenizer_class.as_ref());
        let name = name.or(model.tokenizer_class.as_ref()).or(model.model_type.as_ref());
        let class = match name.map(|name| name.trim_end_matches("Fast")) {
            Some("bert" | "BertTokenizer" | "DistilBertTokenizer" | "ElectraTokenizer") => {
                Class::Bert
            }
            Some("gpt2" | "GPT2Tokenizer") => Class::Gpt2,
            Some("LlamaTokenizer") => Class::Llama,
            None if repo.find("tokenizer.json")?.is_none() && repo.find("vocab.txt")?.is_some() => {
                Class::Bert
            }
            _ => Class::Other,
        };
        special.add_defaults(class);
        Ok(Settings { class, model, config, special, added })
    }

    /// The text of each special token that has a role, by that role.
    pub(in crate::hub) fn named_tokens(&self) -> BTreeMap<String, String> {
        let entry = |(role, token): (&String, &Option<AddedToken>)| {
            Some((role.clone(), token.as_ref()?.content.clone()))
        };
        self.special.named.iter().filter_map(entry).collect()
    }

    /// The one template, or of several the one called `default`.
    pub(in crate::hub) fn chat_template(&self) -> Option<&str> {
        match self.config.as_ref()?.chat_template.as_ref()? {
            Value::Array(all) => {
                all.iter().find(|one| one["name"] == "default")?["template"].as_str()
            }
            one => one.as_str(),
        }
    }

    pub(super) fn truncation_side(&self) -> TruncationDirection {
        match self.config.as_ref().and_then(|config| config.truncation_side) {
            Some(Side::Left) => TruncationDirection::Left,
            Some(Side::Right) | None => TruncationDirection::Right,
        }
    }

    /// The tokens that are never split, in the order in which they get their ids. `in_file` has
    /// those of `tokenizer.json`.
    pub(super) fn added_tokens(&self, in_file: BTreeMap<u32, AddedToken>) -> Vec<AddedToken> {
        let special = || self.special.named.values().flatten().chain(&self.special.others);
        let mut by_id = BTreeMap::new();
        for (text, &id) in &self.added {
            by_id.insert(id, AddedToken::from(text, special().any(|token| token.content == *text)));
        }
        match self.config.as_ref().and_then(|config| config.added_tokens_decoder.as_ref()) {
            None => by_id.extend(in_file),
            Some(listed) => {
                by_id.extend(in_file.into_iter().filter(|_| self.class == Class::Other));
                by_id.extend(
                    listed.iter().map(|(&id, entry)| (id, entry.clone().into_token(false))),
                );
            }
        }
        let mut tokens: Vec<AddedToken> = by_id.into_values().collect();
        for token in special() {
            match tokens.iter_mut().find(|listed| listed.content == token.content) {
                Some(listed) => listed.special = true,
                None => tokens.push(token.clone()),
            }
        }
        tokens
    }
}

impl SpecialTokens {
    /// The roles that every tokenizer has, in `transformers`' order.
    const ROLES: [&str; 7] = [
        "bos_token",
        "eos_token",
        "unk_token",
        "sep_token",
        "pad_token",
        "cls_token",
        "mask_token",
    ];

    fn add(&mut self, json: &Json) -> Result<(), models::Error> {
        let token = |key: &str, value: &Value| match TokenEntry::deserialize(value) {
            Ok(entry) => Ok(entry.into_token(true)),
            Err(cause) => Err(models::Error::Config(format!("{key}: {cause}"))),
        };
        let mut add_named = |table: &Map<String, Value>| {
            for (key, value) in table.iter().filter(|(key, _)| key.ends_with("_token")) {
                if Self::ROLES.contains(&key.as_str()) || value.is_string() {
                    let named = (!value.is_null()).then(|| token(key, value)).transpose()?;
                    self.named.insert(key.clone(), named);
                }
            }
            Ok::<(), models::Error>(())
        };
        add_named(&json.0)?;
        for key in ["additional_special_tokens", "extra_special_tokens"] {
            match json.0.get(key) {
                Some(Value::Object(table)) => add_named(table)?,
                Some(Value::Array(list)) => {
                    for value in list {
                        self.others.push(token(key, value)?);
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn add_defaults(&mut self, class: Class) {
        const END: &str = "<|endoftext|>";
        let defaults = match class {
            Class::Bert => ["", "", "[UNK]", "[SEP]", "[PAD]", "[CLS]", "[MASK]"],
            Class::Gpt2 => [END, END, END, "", "", "", ""],
            Class::Llama => ["<s>", "</s>", "<unk>", "", "", "", ""],
            Class::Other => [""; 7],
        };
        for (role, text) in Self::ROLES.into_iter().zip(defaults) {
            let default = (!text.is_empty()).then(|| AddedToken::from(text, true));
            self.named.entry(role.into()).or_insert(default);
        }
        let place = |role: &String| Self::ROLES.iter().position(|usual| usual == role);
        self.named.sort_by_key(|role, _| place(role).unwrap_or(Self::ROLES.len()));
    }
}

impl TokenEntry {
    fn into_token(self, has_role: bool) -> AddedToken {
        match self {
            TokenEntry::Text(content) => AddedToken::from(content, has_role),
            TokenEntry::WithRules { content, single_word, lstrip, rstrip, normalized, special } => {
                let special = has_role || special == Some(true);
                let normalized = normalized.unwrap_or(!special);
                AddedToken { content, single_word, lstrip, rstrip, normalized, special }
            }
        }
    }
}
