//! The weights folder: a training checkpoint for each epoch, and exported weights.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use forge::array::default_generator;
use forge::checkpoint::{diff, find_weights};
use forge::models::Translator;
use forge::prelude::*;
use forge::state::Value;

use super::config::{Model, Training};
use crate::translation::learning_rate;

/// The file of this name. One without a checkpoint's ending gets `.pt`.
pub fn path(folder: &Path, name: &str) -> PathBuf {
    let has_ending = [".pt", ".pth", ".safetensors"].iter().any(|ending| name.ends_with(ending));
    folder.join(if has_ending { name.into() } else { format!("{name}.pt") })
}

pub fn epoch_path(folder: &Path, epoch: usize) -> PathBuf {
    path(folder, &format!("epoch-{epoch}"))
}

/// The epochs that have a training checkpoint.
fn epochs(folder: &Path) -> Vec<usize> {
    let epoch = |name: &str| name.strip_prefix("epoch-")?.strip_suffix(".pt")?.parse().ok();
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries.filter_map(|entry| epoch(entry.file_name().to_str()?)).collect()
}

/// The furthest epoch that has a training checkpoint.
pub fn latest(folder: &Path) -> Option<usize> {
    epochs(folder).into_iter().max()
}

/// The training checkpoints that the folder has, or will have after so many epochs.
pub fn checkpoints(folder: &Path, planned: usize) -> impl Iterator<Item = PathBuf> {
    (1..=planned).chain(epochs(folder)).map(|epoch| epoch_path(folder, epoch))
}

/// Saves an epoch's training checkpoint. If the folder has other weights for that epoch, they and
/// the epochs after them move to a folder of their own, so that nothing is lost.
pub fn keep(state: Value, folder: &Path, epoch: usize) -> Result<()> {
    let path = epoch_path(folder, epoch);
    let weights = state.get("model_state_dict")?;
    let is_same =
        |old: Value| old.get("model_state_dict").is_ok_and(|old| diff(old, weights).is_empty());
    if path.exists() && !forge::load(&path).is_ok_and(is_same) {
        let mut names = (1..).map(|number| folder.join(format!("replaced-{number}")));
        let aside = names.find(|name| !name.exists()).expect("there is no last number");
        fs::create_dir(&aside).with_context(|| format!("cannot make {}", aside.display()))?;
        for later in epochs(folder).into_iter().filter(|&other| other >= epoch) {
            let from = epoch_path(folder, later);
            fs::rename(&from, epoch_path(&aside, later))
                .with_context(|| format!("cannot move {}", from.display()))?;
        }
        eprintln!(
            "warning: the earlier run's epochs from {epoch} on are now in {}",
            aside.display()
        );
    }
    Ok(forge::save(state, path)?)
}

/// The file that `model.preload` names: a training checkpoint, or weights alone.
pub struct Preloaded {
    pub path: PathBuf,
    pub contents: Value,
}

impl Preloaded {
    /// `None` if `preload` is unspecified, or is `latest` and there is no checkpoint yet.
    pub fn find(config: &Model) -> Result<Option<Preloaded>> {
        let path = match config.preload.as_deref() {
            None | Some("") => None,
            Some("latest") => latest(&config.folder).map(|epoch| epoch_path(&config.folder, epoch)),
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
    pub fn resume(&self, optimizer: &mut AdamW) -> Result<usize> {
        let Ok(saved) = self.contents.get("optimizer_state_dict") else { return Ok(0) };
        optimizer.load_state_dict(saved)?;
        default_generator().set_state(self.contents.get::<(u64, u64)>("rng_state")?.into());
        Ok(self.contents.get("epoch")?)
    }

    /// The first release noted no settings in a checkpoint, but the optimizer's count of steps and
    /// its last rate show whether they were the same. An epoch now has so many `batches`.
    pub fn unnoted_change(&self, training: &Training, batches: usize) -> Option<String> {
        if self.contents.get::<&Value>("flags").is_ok() {
            return None;
        }
        let epoch: usize = self.contents.get("epoch").ok()?;
        let steps: usize = self.contents.get("optimizer_state_dict.state.0.step").ok()?;
        let rate: f64 = self.contents.get("optimizer_state_dict.param_groups.0.lr").ok()?;
        if Some(steps) != epoch.checked_mul(batches) {
            return Some("another training.batch_size, or other data".into());
        }
        let expected = learning_rate(training.lr, steps.checked_sub(1)?, training.epochs * batches);
        (rate != expected).then(|| "another training.lr or training.epochs".into())
    }
}
