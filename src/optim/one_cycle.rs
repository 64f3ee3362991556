//! The one-cycle policy: the rate rises and falls once, while the momentum does the opposite.

use std::f64::consts::PI;

use super::optimizer::Optimizer;
use super::stateful::{LRScheduler, Stateful, count};
use crate::dict;
use crate::state::{Error, Value};

/// The settings of a [`OneCycleLR`]. Their defaults are PyTorch's.
#[derive(Clone, Debug)]
#[must_use]
pub struct OneCycle {
    /// One for all the groups, or one for each.
    max_lrs: Vec<f64>,
    total_steps: usize,
    pct_start: f64,
    anneal_strategy: AnnealStrategy,
    cycle_momentum: bool,
    base_momentum: f64,
    max_momentum: f64,
    div_factor: f64,
    final_div_factor: f64,
    three_phase: bool,
}

/// The curve that each phase of a [`OneCycleLR`] follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AnnealStrategy {
    /// Half a cosine wave.
    Cos,
    /// A straight line.
    Linear,
}

impl OneCycle {
    /// A cycle of `total_steps` batches that peaks at `max_lr`.
    #[track_caller]
    pub fn new(max_lr: f64, total_steps: usize) -> Self {
        assert!(total_steps > 0, "OneCycleLR: total_steps must be at least 1");
        Self {
            max_lrs: vec![max_lr],
            total_steps,
            pct_start: 0.3,
            anneal_strategy: AnnealStrategy::Cos,
            cycle_momentum: true,
            base_momentum: 0.85,
            max_momentum: 0.95,
            div_factor: 25.0,
            final_div_factor: 1e4,
            three_phase: false,
        }
    }

    /// A peak for each group.
    pub fn max_lrs(self, max_lrs: &[f64]) -> Self {
        Self { max_lrs: max_lrs.to_vec(), ..self }
    }

    /// The share of the steps in which the rate rises: 0.3 by default.
    #[track_caller]
    pub fn pct_start(self, pct_start: f64) -> Self {
        let valid = (0.0..=1.0).contains(&pct_start);
        assert!(valid, "OneCycleLR: pct_start must be from 0 to 1, not {pct_start}");
        Self { pct_start, ..self }
    }

    /// The curve of each phase: a cosine by default.
    pub fn anneal_strategy(self, anneal_strategy: AnnealStrategy) -> Self {
        Self { anneal_strategy, ..self }
    }

    /// Whether the momentum, or Adam's first beta, moves too. It does by default.
    pub fn cycle_momentum(self, cycle_momentum: bool) -> Self {
        Self { cycle_momentum, ..self }
    }

    /// The momentum at the peak of the rate: 0.85 by default.
    pub fn base_momentum(self, base_momentum: f64) -> Self {
        Self { base_momentum, ..self }
    }

    /// The momentum at the start and the end: 0.95 by default.
    pub fn max_momentum(self, max_momentum: f64) -> Self {
        Self { max_momentum, ..self }
    }

    /// The peak rate over the first: 25 by default.
    pub fn div_factor(self, div_factor: f64) -> Self {
        Self { div_factor, ..self }
    }

    /// The first rate over the last: 1e4 by default.
    pub fn final_div_factor(self, final_div_factor: f64) -> Self {
        Self { final_div_factor, ..self }
    }

    /// Whether the rate falls back to the first as fast as it rose, and only then to the last.
    pub fn three_phase(self, three_phase: bool) -> Self {
        Self { three_phase, ..self }
    }

    fn phases(&self) -> Vec<Phase> {
        let (rise, last) =
            (self.pct_start * self.total_steps as f64, self.total_steps as f64 - 1.0);
        let (high, low) = ("max_momentum", "base_momentum");
        let mut phases = vec![Phase::new(rise - 1.0, ["initial_lr", "max_lr"], [high, low])];
        if self.three_phase {
            phases.push(Phase::new(2.0 * rise - 2.0, ["max_lr", "initial_lr"], [low, high]));
            phases.push(Phase::new(last, ["initial_lr", "min_lr"], [high, high]));
        } else {
            phases.push(Phase::new(last, ["max_lr", "min_lr"], [low, high]));
        }
        phases
    }

    /// Writes the values that the phases move between into each group, where PyTorch keeps them.
    fn write_bounds(&self, optimizer: &mut dyn Optimizer) -> Result<(), Error> {
        let (given, groups) = (self.max_lrs.len(), optimizer.lrs().len());
        if given != 1 && given != groups {
            return Err(Error::invalid(
                "max_lrs",
                format!("has {given} rates for {groups} groups"),
            ));
        }
        for (group, &max_lr) in self.max_lrs.iter().cycle().take(groups).enumerate() {
            let initial_lr = max_lr / self.div_factor;
            let min_lr = initial_lr / self.final_div_factor;
            let mut bounds =
                vec![("initial_lr", initial_lr), ("max_lr", max_lr), ("min_lr", min_lr)];
            if self.cycle_momentum {
                bounds.extend([
                    ("max_momentum", self.max_momentum),
                    ("base_momentum", self.base_momentum),
                ]);
            }
            for (name, bound) in bounds {
                optimizer.set_group_setting(group, name, bound.into())?;
            }
        }
        Ok(())
    }
}

/// A stretch of the cycle. The rate and the momentum each go from one of a group's keys to another.
#[derive(Clone, Debug)]
struct Phase {
    end_step: f64,
    lr: [String; 2],
    momentum: [String; 2],
}

impl Phase {
    fn new(end_step: f64, lr: [&str; 2], momentum: [&str; 2]) -> Self {
        Self { end_step, lr: lr.map(String::from), momentum: momentum.map(String::from) }
    }

    fn save(&self) -> Value {
        dict! {
            "end_step" => self.end_step,
            "start_lr" => &self.lr[0],
            "end_lr" => &self.lr[1],
            "start_momentum" => &self.momentum[0],
            "end_momentum" => &self.momentum[1],
        }
    }

    fn load(saved: &Value) -> Result<Self, Error> {
        let one_of = |name, keys: &[&str]| match saved.get(name)? {
            key if keys.contains(&key) => Ok(key),
            _ => Err(Error::invalid(name, format!("must be one of {keys:?}"))),
        };
        let lr = |name| one_of(name, &["initial_lr", "max_lr", "min_lr"]);
        let momentum = |name| one_of(name, &["base_momentum", "max_momentum"]);
        let momenta = [momentum("start_momentum")?, momentum("end_momentum")?];
        Ok(Self::new(saved.get("end_step")?, [lr("start_lr")?, lr("end_lr")?], momenta))
    }
}

/// Raises the rate to a peak, and then lowers it almost to zero. Step it after every batch.
///
/// It sets the rates outright, whatever the optimizer was given. As in PyTorch its bounds are kept
/// in the optimizer's groups, so a resumed run must load the optimizer's state too.
///
/// ```
/// use forge::optim::{OneCycle, OneCycleLR};
/// use forge::prelude::*;
///
/// let mut optimizer = AdamW::new(Linear::new(2, 2).parameters());
/// let mut scheduler = OneCycleLR::with_settings(&mut optimizer, OneCycle::new(0.5, 8).pct_start(0.25));
/// scheduler.step(&mut optimizer);
/// assert_eq!(optimizer.lrs(), [0.5]);
/// ```
#[derive(Clone, Debug)]
pub struct OneCycleLR {
    total_steps: usize,
    phases: Vec<Phase>,
    anneal_strategy: AnnealStrategy,
    cycle_momentum: bool,
    /// Whether the momentum is the first of the optimizer's `betas`.
    use_beta1: bool,
    base_lrs: Vec<f64>,
    last_lrs: Vec<f64>,
    last_epoch: usize,
}

impl OneCycleLR {
    /// Starts `optimizer` on a cycle of `total_steps` batches that peaks at `max_lr`.
    #[track_caller]
    pub fn new(optimizer: &mut dyn Optimizer, max_lr: f64, total_steps: usize) -> Self {
        Self::with_settings(optimizer, OneCycle::new(max_lr, total_steps))
    }

    /// Starts `optimizer` on a cycle with other settings.
    #[track_caller]
    pub fn with_settings(optimizer: &mut dyn Optimizer, settings: OneCycle) -> Self {
        let groups = optimizer.group_settings();
        let has = |name| groups.iter().all(|group| group.get(name).is_some());
        assert!(
            !settings.cycle_momentum || has("betas") || has("momentum"),
            "OneCycleLR: this optimizer has no momentum to cycle: set `cycle_momentum(false)`"
        );
        if let Err(error) = settings.write_bounds(optimizer) {
            panic!("OneCycleLR: {error}");
        }
        let mut scheduler = Self {
            total_steps: settings.total_steps,
            phases: settings.phases(),
            anneal_strategy: settings.anneal_strategy,
            cycle_momentum: settings.cycle_momentum,
            use_beta1: has("betas"),
            base_lrs: optimizer.initial_lrs(),
            last_lrs: Vec::new(),
            last_epoch: 0,
        };
        scheduler.go_to(optimizer, 0);
        scheduler
    }

    /// Moves one batch on. Call it after the optimizer's own step, at most `total_steps` times.
    #[track_caller]
    pub fn step(&mut self, optimizer: &mut dyn Optimizer) {
        let total = self.total_steps;
        assert!(self.last_epoch < total, "OneCycleLR: all of its {total} total_steps are taken");
        self.go_to(optimizer, self.last_epoch + 1);
    }

    #[track_caller]
    fn go_to(&mut self, optimizer: &mut dyn Optimizer, step: usize) {
        self.last_epoch = step;
        for (index, group) in optimizer.group_settings().into_iter().enumerate() {
            if let Err(error) = self.move_group(optimizer, index, &group.into()) {
                panic!(
                    "OneCycleLR: in group {index}, {error}: make the scheduler after the groups"
                );
            }
        }
        self.last_lrs = optimizer.lrs();
    }

    fn move_group(
        &self,
        optimizer: &mut dyn Optimizer,
        index: usize,
        group: &Value,
    ) -> Result<(), Error> {
        let (phase, progress) = self.position();
        let between = |[start, end]: &[String; 2]| -> Result<f64, Error> {
            let (start, end): (f64, f64) = (group.get(start)?, group.get(end)?);
            Ok(match self.anneal_strategy {
                AnnealStrategy::Cos => end + (start - end) * ((PI * progress).cos() + 1.0) / 2.0,
                AnnealStrategy::Linear => start + (end - start) * progress,
            })
        };
        let mut lrs = optimizer.lrs();
        lrs[index] = between(&phase.lr)?;
        if self.cycle_momentum && self.use_beta1 {
            let mut betas: Vec<f64> = group.get("betas")?;
            betas[0] = between(&phase.momentum)?;
            let betas = Value::Tuple(betas.into_iter().map(Value::from).collect());
            optimizer.set_group_setting(index, "betas", betas)?;
        } else if self.cycle_momentum {
            optimizer.set_group_setting(index, "momentum", between(&phase.momentum)?.into())?;
        }
        optimizer.set_lrs(&lrs);
        Ok(())
    }

    /// The present phase, and the share of it that has passed.
    fn position(&self) -> (&Phase, f64) {
        let step = self.last_epoch as f64;
        let index = self.phases.iter().position(|phase| step <= phase.end_step);
        let index = index.unwrap_or(self.phases.len() - 1);
        let start = if index == 0 { 0.0 } else { self.phases[index - 1].end_step };
        let length = self.phases[index].end_step - start;
        (&self.phases[index], if length == 0.0 { 1.0 } else { (step - start) / length })
    }

    /// How many steps have been taken.
    pub fn last_epoch(&self) -> usize {
        self.last_epoch
    }

    /// The rates that the last step set.
    pub fn last_lrs(&self) -> &[f64] {
        &self.last_lrs
    }

    /// The phases and the progress, as PyTorch has them.
    pub fn state_dict(&self) -> Value {
        dict! {
            "total_steps" => self.total_steps,
            "_schedule_phases" => self.phases.iter().map(Phase::save).collect::<Value>(),
            "_anneal_func_type" => if self.anneal_strategy == AnnealStrategy::Cos { "cos" } else { "linear" },
            "cycle_momentum" => self.cycle_momentum,
            "use_beta1" => self.use_beta1,
            "base_lrs" => self.base_lrs.clone(),
            "last_epoch" => self.last_epoch,
            "_step_count" => self.last_epoch + 1,
            "_last_lr" => self.last_lrs.clone(),
        }
    }

    /// Takes the phases and the progress from `saved`. If that fails, nothing changes.
    pub fn load_state_dict(&mut self, saved: &Value) -> Result<(), Error> {
        let mut phases = Vec::new();
        for (index, phase) in saved.get::<Vec<&Value>>("_schedule_phases")?.into_iter().enumerate()
        {
            phases.push(
                Phase::load(phase).map_err(|e| e.under(&format!("_schedule_phases.{index}")))?,
            );
        }
        if phases.is_empty() {
            return Err(Error::invalid("_schedule_phases", "is empty"));
        }
        *self = Self {
            total_steps: count(saved, "total_steps")?,
            phases,
            anneal_strategy: match saved.get("_anneal_func_type")? {
                "cos" => AnnealStrategy::Cos,
                "linear" => AnnealStrategy::Linear,
                _ => return Err(Error::invalid("_anneal_func_type", "must be 'cos' or 'linear'")),
            },
            cycle_momentum: saved.get("cycle_momentum")?,
            use_beta1: self.use_beta1,
            base_lrs: saved.get("base_lrs")?,
            last_lrs: saved.get("_last_lr")?,
            last_epoch: count(saved, "last_epoch")?,
        };
        Ok(())
    }
}

impl Stateful for OneCycleLR {
    fn state_dict(&self) -> Value {
        OneCycleLR::state_dict(self)
    }

    fn load_state_dict(&mut self, saved: &Value) -> Result<(), Error> {
        OneCycleLR::load_state_dict(self, saved)
    }
}

impl LRScheduler for OneCycleLR {
    fn step(&mut self, optimizer: &mut dyn Optimizer) {
        OneCycleLR::step(self, optimizer);
    }

    fn restart(&mut self, optimizer: &mut dyn Optimizer) {
        self.go_to(optimizer, 0);
    }
}
