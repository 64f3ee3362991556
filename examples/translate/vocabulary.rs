//! Each language's tokenizer: built from the data the first time, and then read from its file.

use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, ensure};
use forge::program::read_text;
use tokenizers::models::bpe::{BPE, BpeTrainer};
use tokenizers::models::wordlevel::{WordLevel, WordLevelTrainer};
use tokenizers::models::{ModelWrapper, TrainerWrapper};
use tokenizers::normalizers::NFC;
use tokenizers::pre_tokenizers::metaspace::Metaspace;
use tokenizers::pre_tokenizers::punctuation::Punctuation;
use tokenizers::pre_tokenizers::sequence::Sequence;
use tokenizers::{AddedToken, Tokenizer};

use crate::translation::{self, SPECIAL_TOKENS};

/// The id of `<unk>`.
pub const UNKNOWN: i64 = 3;

#[derive(Clone, Copy, PartialEq, serde::Deserialize)]
pub enum Kind {
    /// A token for each word and punctuation mark.
    #[serde(rename = "word-level", alias = "word_level", alias = "WordLevel")]
    WordLevel,
    /// Tokens for common runs of characters, which can spell new words too.
    #[serde(rename = "bpe", alias = "BPE")]
    Bpe,
}

pub struct Vocabulary {
    pub path: PathBuf,
    kind: Kind,
}

impl Vocabulary {
    pub fn new(folder: &Path, language: &str, kind: Kind) -> Vocabulary {
        Vocabulary { path: folder.join(format!("tokenizer_{language}.json")), kind }
    }

    pub fn load(&self) -> Result<Tokenizer> {
        let path = self.path.display();
        let mut tokenizer = Tokenizer::from_bytes(read_text(&self.path)?)
            .map_err(Error::from_boxed)
            .with_context(|| format!("cannot use {path}"))?;
        // One that was made elsewhere may have rules that would pad a sentence or cut it off.
        tokenizer.with_padding(None).with_truncation(None).map_err(Error::from_boxed)?;
        ensure!(
            matches!(tokenizer.get_model(), ModelWrapper::BPE(_)) == (self.kind == Kind::Bpe),
            "{path} is not the kind of tokenizer that the config names: to start anew, change \
             model.folder"
        );
        for (id, token) in (0..).zip(SPECIAL_TOKENS) {
            ensure!(
                tokenizer.token_to_id(token) == Some(id),
                "{path} must give {token} the id {id}"
            );
        }
        // A sentence that mentions <end> does not end there.
        tokenizer.set_encode_special_tokens(true);
        Ok(tokenizer)
    }

    pub fn load_or_build(&self, sentences: Vec<&str>, most: usize) -> Result<Tokenizer> {
        if !self.path.exists() {
            let json = self.build(sentences, most).map_err(Error::from_boxed)?;
            forge::files::write_atomically(&self.path, |file| file.write_all(json.as_bytes()))
                .with_context(|| format!("cannot write {}", self.path.display()))?;
            println!("built {}", self.path.display());
        }
        self.load()
    }

    /// The JSON of a new tokenizer.
    fn build(&self, sentences: Vec<&str>, most: usize) -> tokenizers::Result<String> {
        let special = SPECIAL_TOKENS.map(|token| AddedToken::from(token, true)).to_vec();
        let unknown = SPECIAL_TOKENS[UNKNOWN as usize].to_string();
        let (mut tokenizer, mut trainer): (_, TrainerWrapper) = match self.kind {
            Kind::WordLevel => {
                let mut trainer = WordLevelTrainer::builder();
                trainer.vocab_size(most).special_tokens(special).show_progress(false);
                let model = WordLevel::builder().unk_token(unknown).build()?;
                (Tokenizer::new(model), trainer.build()?.into())
            }
            Kind::Bpe => {
                let trainer = BpeTrainer::builder().vocab_size(most).special_tokens(special);
                let model = BPE::builder().unk_token(unknown).build()?;
                (Tokenizer::new(model), trainer.show_progress(false).build().into())
            }
        };
        // A token that follows a space says so, and so decoding gives back the very text.
        let splits = vec![Metaspace::default().into(), Punctuation::default().into()];
        tokenizer.with_normalizer(Some(NFC))?.with_pre_tokenizer(Some(Sequence::new(splits)));
        tokenizer.with_decoder(Some(Metaspace::default()));
        tokenizer.train(&mut trainer, sentences.into_iter())?.to_string(true)
    }
}

impl translation::Tokenizer for Tokenizer {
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
