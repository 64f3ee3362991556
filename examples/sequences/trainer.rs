//! Optimizer steps as Transformers like them: clipped, at a rate that rises and then falls.

use anyhow::{Result, ensure};
use forge::prelude::*;
use indicatif::ProgressIterator;

use crate::common::cli;

pub struct Trainer<'a> {
    model: &'a dyn Module,
    pub optimizer: AdamW,
    peak_lr: f64,
    total_steps: usize,
    /// How many steps have been taken.
    pub steps: usize,
}

impl<'a> Trainer<'a> {
    pub fn new(model: &'a dyn Module, peak_lr: f64, total_steps: usize) -> Self {
        let optimizer = AdamW::new(model.parameters()).betas(0.9, 0.98);
        Trainer { model, optimizer, peak_lr, total_steps, steps: 0 }
    }

    /// Takes a step on the loss of each batch, and returns the mean loss.
    pub fn run<Batch>(
        &mut self,
        label: &str,
        batches: impl ExactSizeIterator<Item = Batch>,
        loss_of: impl Fn(Batch) -> Tensor,
    ) -> Result<f64> {
        let (count, parameters, mut total) = (batches.len(), self.model.parameters(), 0.0);
        self.model.set_training(true);
        for batch in batches.progress_with(cli::progress_bar(label.into(), count)) {
            let loss = loss_of(batch);
            total += loss.item::<f64>();
            ensure!(total.is_finite(), "the loss is {total} at {label}: lower the learning rate");
            self.optimizer.zero_grad();
            loss.backward();
            clip_grad_norm(&parameters, 1.0);
            self.optimizer.set_lrs(&[self.lr()]);
            self.optimizer.step();
            self.steps += 1;
        }
        self.model.set_training(false);
        Ok(total / count as f64)
    }

    /// Up in a line over the first twentieth of the run, and down in a line to 0 at its end.
    fn lr(&self) -> f64 {
        let progress = (self.steps as f64 + 0.5) / self.total_steps as f64;
        self.peak_lr * (progress / 0.05).min((1.0 - progress) / 0.95)
    }
}

/// Runs `body`, under the profiler if that is `wanted`.
pub fn profiled<R>(wanted: bool, body: impl FnOnce() -> R) -> R {
    if wanted { forge::autograd::profile(body) } else { body() }
}
