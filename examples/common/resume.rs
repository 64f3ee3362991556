//! Keeping a training checkpoint, so that a run that is stopped or killed can go on exactly.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use forge::array::default_generator;
use forge::optim::{ScheduleState, Scheduler};
use forge::prelude::*;
use forge::state::Value;
use forge::{checkpoint, dict};

use super::cli;

#[derive(clap::Args)]
pub struct Resume {
    /// Keep a training checkpoint here after each epoch, and continue from it if it exists
    #[arg(long, value_name = "FILE")]
    pub state: Option<PathBuf>,
    /// End the run early, after epoch N
    #[arg(long, value_name = "N", value_parser = cli::count)]
    pub stop_after: Option<usize>,
}

/// All that decides how a run goes on, with the default generator.
pub struct Run<'a, S> {
    pub model: &'a dyn Module,
    pub optimizer: Adam,
    pub scheduler: Scheduler<S>,
    /// A dict of the flags that must stay the same, by their names without the dashes.
    pub flags: Value,
}

impl<S: ScheduleState> Run<'_, S> {
    // ANCHOR: state
    /// The training checkpoint after `epoch` epochs.
    pub fn state(&self, epoch: usize) -> Value {
        dict! {
            "model_state_dict" => self.model.state_dict(),
            "optimizer_state_dict" => self.optimizer.state_dict(),
            "scheduler_state_dict" => self.scheduler.state_dict(),
            "epoch" => epoch,
            "rng_state" => default_generator().state().to_vec(),
            "flags" => &self.flags,
        }
    }
    // ANCHOR_END: state

    /// Goes back to a [`state`](Self::state), and returns the number of epochs done by then.
    pub fn restore(&mut self, state: &Value) -> Result<usize> {
        for (flag, now) in self.flags.children() {
            // A checkpoint that PyTorch wrote has no flags to compare.
            let then = state.get(&format!("flags.{flag}")).unwrap_or(now);
            ensure!(
                then == now,
                "that run has --{flag} {then}, not {now}; to start anew, name another file"
            );
        }
        self.model.load_state_dict(&state.get("model_state_dict")?)?;
        self.optimizer.load_state_dict(state.get("optimizer_state_dict")?)?;
        self.scheduler.load_state_dict(state.get("scheduler_state_dict")?)?;
        // Nor can forge continue the stream of PyTorch's generator, which is a tensor.
        if let Ok(generator) = state.get::<(u64, u64)>("rng_state") {
            default_generator().set_state(generator.into());
        }
        Ok(state.get("epoch")?)
    }
}

impl Resume {
    /// Restores `run` if there is a checkpoint, and returns the epochs that are left of `epochs`.
    pub fn start<S: ScheduleState>(
        &self,
        run: &mut Run<S>,
        epochs: usize,
    ) -> Result<std::ops::RangeInclusive<usize>> {
        let done = self.state.as_deref().map_or(Ok(0), |path| resume(run, path))?;
        Ok(done.saturating_add(1)..=self.stop_after.unwrap_or(epochs).min(epochs))
    }

    /// Saves `run`, which has just finished `epoch`.
    pub fn keep<S: ScheduleState>(&self, run: &Run<S>, epoch: usize) -> Result<()> {
        if let Some(path) = &self.state {
            checkpoint::save(run.state(epoch), path)?;
        }
        Ok(())
    }
}

fn resume<S: ScheduleState>(run: &mut Run<S>, path: &Path) -> Result<usize> {
    cli::check_writable(path)?;
    let is_zip = checkpoint::Format::for_path(path) == checkpoint::Format::Torch;
    ensure!(is_zip, "--state needs a name like run.pt: safetensors holds only weights");
    let state = match checkpoint::load(path) {
        Err(error) if error.is_not_found() => return Ok(0),
        state => state?,
    };
    let done =
        run.restore(&state).with_context(|| format!("cannot resume from {}", path.display()))?;
    println!("resuming from {} after epoch {done}", path.display());
    Ok(done)
}
