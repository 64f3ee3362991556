//! The YAML config. Whatever it leaves out is as in the default one.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use forge::models::TranslatorConfig;
use forge::program::read_text;
use serde::Deserialize;

use super::vocabulary::Kind;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub model: Model,
    pub training: Training,
    pub dataset: Dataset,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Model {
    d_model: usize,
    pub heads: usize,
    layers: usize,
    d_ff: usize,
    pub dropout: f64,
    pub folder: PathBuf,
    pub preload: Option<String>,
}

impl Default for Model {
    fn default() -> Self {
        let sizes = TranslatorConfig::new(0, 0);
        Model {
            d_model: sizes.d_model,
            heads: sizes.nhead,
            layers: sizes.num_layers,
            d_ff: sizes.dim_feedforward,
            dropout: sizes.dropout,
            folder: "weights".into(),
            preload: None,
        }
    }
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Training {
    pub epochs: usize,
    pub batch_size: usize,
    pub lr: f64,
    pub seed: u64,
}

impl Default for Training {
    fn default() -> Self {
        Training { epochs: 3, batch_size: 32, lr: 3e-3, seed: 0 }
    }
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Dataset {
    pub path: Option<PathBuf>,
    pub src_lang: String,
    pub tgt_lang: String,
    pub src_tokenizer: Kind,
    pub tgt_tokenizer: Kind,
    pub vocab_size: usize,
    pub max_tokens: usize,
}

impl Default for Dataset {
    fn default() -> Self {
        Dataset {
            path: None,
            src_lang: "en".into(),
            tgt_lang: "fr".into(),
            src_tokenizer: Kind::WordLevel,
            tgt_tokenizer: Kind::WordLevel,
            vocab_size: 8000,
            max_tokens: 100,
        }
    }
}

impl Config {
    pub fn read(path: &Path) -> Result<Config> {
        Config::parse(&read_text(path)?).with_context(|| format!("cannot use {}", path.display()))
    }

    fn parse(yaml: &str) -> Result<Config> {
        let config = serde_saphyr::from_str::<Option<Config>>(yaml).map_err(|error| {
            let number = error.location().map_or(0, |place| place.line() as usize);
            let line = yaml.lines().nth(number.wrapping_sub(1)).unwrap_or_default();
            anyhow!("{}: {:?}", error.without_snippet(), line.trim())
        })?;
        let config = config.context("it is empty")?;
        config.check().map(|()| config)
    }

    fn check(&self) -> Result<()> {
        let Config { model, training, dataset } = self;
        for (key, count, least) in [
            ("model.d_model", model.d_model, 1),
            ("model.heads", model.heads, 1),
            ("model.layers", model.layers, 1),
            ("model.d_ff", model.d_ff, 1),
            ("training.epochs", training.epochs, 1),
            ("training.batch_size", training.batch_size, 1),
            ("dataset.vocab_size", dataset.vocab_size, 5),
            ("dataset.max_tokens", dataset.max_tokens, 1),
        ] {
            let fits = (least..=1_000_000).contains(&count);
            ensure!(fits, "{key} must be from {least} to 1000000, not {count}");
        }
        let shared = model.d_model.is_multiple_of(model.heads);
        ensure!(shared, "model.d_model must be a multiple of model.heads");
        ensure!((0.0..1.0).contains(&model.dropout), "model.dropout must be from 0 to below 1");
        ensure!(training.lr > 0.0 && training.lr.is_finite(), "training.lr must be above 0");

        // The languages name the tokenizers' files.
        let languages = [&dataset.src_lang, &dataset.tgt_lang];
        for (key, code) in ["src_lang", "tgt_lang"].into_iter().zip(languages) {
            let plain = code.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
            ensure!(
                plain && !code.is_empty(),
                "dataset.{key} must be a code like pt-BR, not {code:?}"
            );
        }
        let same = dataset.src_lang.eq_ignore_ascii_case(&dataset.tgt_lang);
        ensure!(!same, "dataset.src_lang and dataset.tgt_lang must differ");
        ensure!(
            dataset.path.is_some() || languages == ["en", "fr"] || languages == ["fr", "en"],
            "dataset.path is unspecified, and the generated numbers are only in en and fr"
        );
        Ok(())
    }
}

impl Model {
    /// Roughly how many parameters it has, when the two vocabularies have so many `tokens` in all.
    pub fn parameters(&self, tokens: usize) -> usize {
        // An encoder layer and a decoder layer have three attentions and two feed-forward networks.
        let layer = 3 * 4 * self.d_model.pow(2) + 2 * 2 * self.d_model * self.d_ff;
        self.layers * layer + tokens * self.d_model
    }

    pub fn sizes(&self, source_vocab_size: usize, target_vocab_size: usize) -> TranslatorConfig {
        let mut sizes = TranslatorConfig::new(source_vocab_size, target_vocab_size);
        (sizes.d_model, sizes.nhead, sizes.num_layers) = (self.d_model, self.heads, self.layers);
        (sizes.dim_feedforward, sizes.dropout) = (self.d_ff, self.dropout);
        sizes
    }
}
