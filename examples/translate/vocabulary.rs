//! Each language's tokenizer: built from the data the first time, and then read from its file.

use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, ensure};
use tokenizers::models::bpe::{BPE, BpeTrainer};
use tokenizers::models::wordlevel::{WordLevel, WordLevelTrainer};
use tokenizers::models::{ModelWrapper, TrainerWrapper};
use tokenizers::normalizers::NFC;
use tokenizers::pre_tokenizers::metaspace::Metaspace;
use tokenizers::pre_tokenizers::punctuation::Punctuation;
use tokenizers::pre_tokenizers::sequence::Sequence;
use tokenizers::{AddedToken, Tokenizer};

use crate::sequences::translation::{SPECIAL_TOKENS, UNKNOWN};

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
    path: PathBuf,
    kind: Kind,
}

impl Vocabulary {
    pub fn new(folder: &Path, language: &str, kind: Kind) -> Vocabulary {
        Vocabulary { path: folder.join(format!("tokenizer_{language}.json")), kind }
    }

    pub fn load(&self) -> Result<Tokenizer> {
        let (mut tokenizer, path) = (crate::hub::tokenizer::load(&self.path)?, self.path.display());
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
