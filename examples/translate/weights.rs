//! The weights folder: a training checkpoint for each epoch, and exported weights.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use forge::array::default_generator;
use forge::checkpoint::find_weights;
use forge::dict;
use forge::models::Translator;
use forge::prelude::*;
use forge::state::Value;

use crate::config::Model;
use crate::sequences::trainer::Trainer;

/// The file of this name. One without a checkpoint's ending gets `.pt`.
pub fn path(folder: &Path, name: &str) -> PathBuf {
    let has_ending = [".pt", ".pth", ".safetensors"].iter().any(|ending| name.ends_with(ending));
    folder.join(if has_ending { name.into() } else { format!("{name}.pt") })
}

pub fn epoch_path(folder: &Path, epoch: usize) -> PathBuf {
    path(folder, &format!("epoch-{epoch}"))
}

/// The training checkpoint that has come furthest.
pub fn latest(folder: &Path) -> Option<PathBuf> {
    let epoch = |name: &str| name.strip_prefix("epoch-")?.strip_suffix(".pt")?.parse().ok();
    let entries = folder.read_dir().ok()?.flatten();
    Some(epoch_path(folder, entries.filter_map(|entry| epoch(entry.file_name().to_str()?)).max()?))
}

/// All that training needs to go on exactly.
pub fn training_state(model: &Translator, trainer: &Trainer, epoch: usize) -> Value {
    dict! {
        "model_state_dict" => model.state_dict(),
        "optimizer_state_dict" => trainer.optimizer.state_dict(),
        "epoch" => epoch,
        "rng_state" => default_generator().state().to_vec(),
        "heads" => model.config().nhead,
    }
}

/// The file that `model.preload` names: a training checkpoint, or weights alone.
pub struct Preloaded {
    pub path: PathBuf,
    contents: Value,
}

impl Preloaded {
    /// `None` if `preload` is unspecified, or is `latest` and there is no checkpoint yet.
    pub fn find(config: &Model) -> Result<Option<Preloaded>> {
        let path = match config.preload.as_deref() {
            None | Some("") => None,
            Some("latest") => latest(&config.folder),
            Some(name) => Some(path(&config.folder, name)),
        };
        path.map(|path| Ok(Preloaded { contents: forge::load(&path)?, path })).transpose()
    }

    pub fn require(config: &Model) -> Result<Preloaded> {
        Preloaded::find(config)?.with_context(|| match config.preload.as_deref() {
            Some("latest") => format!("{} has no checkpoint: train first", config.folder.display()),
            _ => "model.preload is unspecified: set it in the config, or pass --preload latest"
                .into(),
        })
    }

    pub fn weights(&self) -> Result<StateDict> {
        find_weights(&self.contents).with_context(|| format!("cannot use {}", self.path.display()))
    }

    pub fn load_into(&self, model: &Translator) -> Result<()> {
        let misfit = format!("{} does not fit the config and tokenizers", self.path.display());
        // This is the one size that the weights' shapes do not show.
        let heads = self.contents.get("heads").unwrap_or(model.config().nhead);
        ensure!(heads == model.config().nhead, "{misfit}: it has model.heads {heads}");
        model.load_state_dict(&self.weights()?).context(misfit)
    }

    /// Restores the optimizer and the generator, and returns the epochs done: 0 for weights alone.
    pub fn resume(&self, trainer: &mut Trainer) -> Result<usize> {
        let Ok(optimizer) = self.contents.get("optimizer_state_dict") else { return Ok(0) };
        trainer.optimizer.load_state_dict(optimizer)?;
        default_generator().set_state(self.contents.get::<(u64, u64)>("rng_state")?.into());
        Ok(self.contents.get("epoch")?)
    }
}
