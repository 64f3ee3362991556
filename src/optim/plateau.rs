//! Lowering the rate when a metric stops improving.

use super::optimizer::Optimizer;
use super::stateful::{Stateful, count};
use crate::dict;
use crate::state::{Error, Value};

/// Multiplies the rates by a factor whenever a metric has not improved for a while.
///
/// ```
/// use forge::optim::ReduceLROnPlateau;
/// use forge::prelude::*;
///
/// let mut optimizer = SGD::new(Linear::new(2, 2).parameters()).lr(1.0);
/// let mut scheduler = ReduceLROnPlateau::new(&mut optimizer).factor(0.5).patience(1);
/// for validation_loss in [3.0, 2.0, 2.5, 2.1] {
///     scheduler.step(&mut optimizer, validation_loss);
/// }
/// assert_eq!(optimizer.lrs(), [0.5]);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ReduceLROnPlateau {
    mode: PlateauMode,
    factor: f64,
    patience: usize,
    threshold: f64,
    threshold_mode: ThresholdMode,
    cooldown: usize,
    min_lrs: Vec<f64>,
    /// The least rate of a group that is added later. It is `None` if each group was given its own.
    default_min_lr: Option<f64>,
    eps: f64,
    best: f64,
    num_bad_epochs: usize,
    cooldown_counter: usize,
    last_epoch: usize,
    last_lrs: Vec<f64>,
}

/// Which way a metric improves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PlateauMode {
    /// Downward, as a loss does.
    Min,
    /// Upward, as an accuracy does.
    Max,
}

impl PlateauMode {
    fn worst(self) -> f64 {
        match self {
            Self::Min => f64::INFINITY,
            Self::Max => f64::NEG_INFINITY,
        }
    }
}

/// What the threshold of an improvement is measured in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ThresholdMode {
    /// A share of the best value so far.
    Rel,
    /// The metric's own units.
    Abs,
}

impl ReduceLROnPlateau {
    /// A scheduler for `optimizer`, with PyTorch's defaults.
    pub fn new(optimizer: &mut dyn Optimizer) -> Self {
        let last_lrs = optimizer.lrs();
        Self {
            mode: PlateauMode::Min,
            factor: 0.1,
            patience: 10,
            threshold: 1e-4,
            threshold_mode: ThresholdMode::Rel,
            cooldown: 0,
            min_lrs: vec![0.0; last_lrs.len()],
            default_min_lr: Some(0.0),
            eps: 1e-8,
            best: PlateauMode::Min.worst(),
            num_bad_epochs: 0,
            cooldown_counter: 0,
            last_epoch: 0,
            last_lrs,
        }
    }

    /// Which way the metric improves: downward by default.
    pub fn mode(self, mode: PlateauMode) -> Self {
        Self { mode, best: mode.worst(), ..self }
    }

    /// What the rates are multiplied by: 0.1 by default.
    #[track_caller]
    pub fn factor(self, factor: f64) -> Self {
        assert!(factor < 1.0, "ReduceLROnPlateau: factor must be below 1, not {factor}");
        Self { factor, ..self }
    }

    /// How many epochs in a row may fail to improve before one more lowers the rates: 10 by default.
    pub fn patience(self, patience: usize) -> Self {
        Self { patience, ..self }
    }

    /// By how much the metric must beat its best to count as improving: 1e-4 by default.
    pub fn threshold(self, threshold: f64) -> Self {
        Self { threshold, ..self }
    }

    /// What the threshold is measured in: a share of the best by default.
    pub fn threshold_mode(self, threshold_mode: ThresholdMode) -> Self {
        Self { threshold_mode, ..self }
    }

    /// How many epochs after a reduction do not count against the patience.
    pub fn cooldown(self, cooldown: usize) -> Self {
        Self { cooldown, ..self }
    }

    /// The least rate of every group.
    pub fn min_lr(self, min_lr: f64) -> Self {
        Self { min_lrs: vec![min_lr; self.min_lrs.len()], default_min_lr: Some(min_lr), ..self }
    }

    /// The least rate of each group.
    #[track_caller]
    pub fn min_lrs(self, min_lrs: &[f64]) -> Self {
        let (given, groups) = (min_lrs.len(), self.min_lrs.len());
        assert!(given == groups, "ReduceLROnPlateau: {given} min_lrs for {groups} groups");
        Self { min_lrs: min_lrs.to_vec(), default_min_lr: None, ..self }
    }

    /// A reduction of no more than this is left out: 1e-8 by default.
    pub fn eps(self, eps: f64) -> Self {
        Self { eps, ..self }
    }

    /// Takes one epoch's `metric`, and lowers the rates if the patience has run out.
    #[track_caller]
    pub fn step(&mut self, optimizer: &mut dyn Optimizer, metric: f64) {
        self.last_epoch += 1;
        if self.improves(metric) {
            (self.best, self.num_bad_epochs) = (metric, 0);
        } else {
            self.num_bad_epochs += 1;
        }
        if self.cooldown_counter > 0 {
            (self.cooldown_counter, self.num_bad_epochs) = (self.cooldown_counter - 1, 0);
        }
        if self.num_bad_epochs > self.patience {
            self.lower_rates(optimizer);
            (self.cooldown_counter, self.num_bad_epochs) = (self.cooldown, 0);
        }
        self.last_lrs = optimizer.lrs();
    }

    fn improves(&self, metric: f64) -> bool {
        match (self.mode, self.threshold_mode) {
            (PlateauMode::Min, ThresholdMode::Rel) => metric < self.best * (1.0 - self.threshold),
            (PlateauMode::Min, ThresholdMode::Abs) => metric < self.best - self.threshold,
            (PlateauMode::Max, ThresholdMode::Rel) => metric > self.best * (1.0 + self.threshold),
            (PlateauMode::Max, ThresholdMode::Abs) => metric > self.best + self.threshold,
        }
    }

    #[track_caller]
    fn lower_rates(&mut self, optimizer: &mut dyn Optimizer) {
        let mut lrs = optimizer.lrs();
        let (given, groups) = (self.min_lrs.len(), lrs.len());
        if given != groups {
            let Some(min_lr) = self.default_min_lr else {
                panic!(
                    "ReduceLROnPlateau: {given} min_lrs for {groups} groups: add the groups first"
                );
            };
            self.min_lrs = vec![min_lr; groups];
        }
        for (lr, &min_lr) in lrs.iter_mut().zip(&self.min_lrs) {
            let lower = (*lr * self.factor).max(min_lr);
            if *lr - lower > self.eps {
                *lr = lower;
            }
        }
        optimizer.set_lrs(&lrs);
    }

    /// How many steps have been taken.
    pub fn last_epoch(&self) -> usize {
        self.last_epoch
    }

    /// The rates after the last step.
    pub fn last_lrs(&self) -> &[f64] {
        &self.last_lrs
    }

    /// The settings and the progress, as PyTorch has them.
    pub fn state_dict(&self) -> Value {
        dict! {
            "factor" => self.factor,
            "default_min_lr" => self.default_min_lr,
            "min_lrs" => self.min_lrs.clone(),
            "patience" => self.patience,
            "cooldown" => self.cooldown,
            "eps" => self.eps,
            "last_epoch" => self.last_epoch,
            "_last_lr" => self.last_lrs.clone(),
            "mode_worse" => self.mode.worst(),
            "mode" => if self.mode == PlateauMode::Min { "min" } else { "max" },
            "threshold" => self.threshold,
            "threshold_mode" => if self.threshold_mode == ThresholdMode::Rel { "rel" } else { "abs" },
            "best" => self.best,
            "cooldown_counter" => self.cooldown_counter,
            "num_bad_epochs" => self.num_bad_epochs,
        }
    }

    /// Takes the settings and the progress from `saved`. If that fails, nothing changes.
    pub fn load_state_dict(&mut self, saved: &Value) -> Result<(), Error> {
        *self = Self {
            mode: match saved.get("mode")? {
                "min" => PlateauMode::Min,
                "max" => PlateauMode::Max,
                _ => return Err(Error::invalid("mode", "must be 'min' or 'max'")),
            },
            threshold_mode: match saved.get("threshold_mode")? {
                "rel" => ThresholdMode::Rel,
                "abs" => ThresholdMode::Abs,
                _ => return Err(Error::invalid("threshold_mode", "must be 'rel' or 'abs'")),
            },
            factor: match saved.get("factor")? {
                factor @ ..1.0 => factor,
                _ => return Err(Error::invalid("factor", "must be below 1")),
            },
            patience: saved.get("patience")?,
            threshold: saved.get("threshold")?,
            cooldown: saved.get("cooldown")?,
            min_lrs: saved.get("min_lrs")?,
            default_min_lr: saved.get("default_min_lr")?,
            eps: saved.get("eps")?,
            best: saved.get("best")?,
            num_bad_epochs: count(saved, "num_bad_epochs")?,
            cooldown_counter: saved.get("cooldown_counter")?,
            last_epoch: count(saved, "last_epoch")?,
            last_lrs: saved.get::<Option<_>>("_last_lr")?.unwrap_or_else(|| self.last_lrs.clone()),
        };
        Ok(())
    }
}

impl Stateful for ReduceLROnPlateau {
    fn state_dict(&self) -> Value {
        ReduceLROnPlateau::state_dict(self)
    }

    fn load_state_dict(&mut self, saved: &Value) -> Result<(), Error> {
        ReduceLROnPlateau::load_state_dict(self, saved)
    }
}
