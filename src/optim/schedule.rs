//! Learning rates that change as training goes on.

use std::collections::BTreeMap;
use std::f64::consts::PI;

use super::optimizer::Optimizer;

/// The shape of a learning rate over time: `floor + (initial rate - floor) * factor(epoch)`.
pub trait Schedule {
    /// The factor after `epoch` steps of the scheduler.
    fn factor(&self, epoch: usize) -> f64;

    /// The rate that a factor of 0 stands for.
    fn floor(&self) -> f64 {
        0.0
    }
}

/// Moves an optimizer's learning rates along a [`Schedule`]. Use it as [`StepLR`],
/// [`CosineAnnealingLR`] and so on, or with a schedule of your own.
///
/// As in PyTorch, each step changes the present rate in proportion. So schedulers combine: step a
/// `LinearLR` and a `CosineAnnealingLR` together for a warm-up and then a decay.
///
/// ```
/// use forge::prelude::*;
///
/// let mut optimizer = SGD::new(Linear::new(2, 2).parameters()).lr(1.0);
/// let mut scheduler = StepLR::new(&mut optimizer, 1, 0.5);
/// scheduler.step(&mut optimizer);
/// assert_eq!(optimizer.lrs(), [0.5]);
/// ```
#[derive(Clone, Debug)]
pub struct Scheduler<S> {
    pub(super) schedule: S,
    pub(super) base_lrs: Vec<f64>,
    pub(super) last_lrs: Vec<f64>,
    pub(super) last_epoch: usize,
}

impl<S: Schedule> Scheduler<S> {
    /// Starts `optimizer` on `schedule`.
    pub fn with_schedule(optimizer: &mut dyn Optimizer, schedule: S) -> Self {
        let base_lrs = optimizer.initial_lrs();
        let mut scheduler = Self { schedule, base_lrs, last_lrs: Vec::new(), last_epoch: 0 };
        scheduler.move_rates(optimizer, 1.0);
        scheduler
    }

    /// Moves the rates one epoch on. Call it after the optimizer's own step.
    pub fn step(&mut self, optimizer: &mut dyn Optimizer) {
        self.adopt_new_groups(optimizer);
        self.last_epoch += 1;
        self.move_rates(optimizer, self.schedule.factor(self.last_epoch - 1));
    }

    /// How many steps have been taken.
    pub fn last_epoch(&self) -> usize {
        self.last_epoch
    }

    /// The rates that the last step set.
    pub fn last_lrs(&self) -> &[f64] {
        &self.last_lrs
    }

    /// Goes back to epoch 0, and to its rates, whatever the present ones are.
    pub(super) fn rewind(&mut self, optimizer: &mut dyn Optimizer) {
        self.adopt_new_groups(optimizer);
        self.last_epoch = 0;
        optimizer.set_lrs(&self.base_lrs);
        self.move_rates(optimizer, 1.0);
    }

    fn adopt_new_groups(&mut self, optimizer: &mut dyn Optimizer) {
        let known = self.base_lrs.len();
        self.base_lrs.extend(optimizer.initial_lrs().into_iter().skip(known));
    }

    fn move_rates(&mut self, optimizer: &mut dyn Optimizer, old_factor: f64) {
        let (factor, floor) = (self.schedule.factor(self.last_epoch), self.schedule.floor());
        let moved = |(lr, base): (f64, &f64)| match factor / old_factor {
            1.0 => lr,
            ratio if ratio.abs() < 1e12 => floor + (lr - floor) * ratio,
            // From the floor, or within rounding of it, there is no proportion to keep.
            _ => lr + (base - floor) * factor,
        };
        self.last_lrs = optimizer.lrs().into_iter().zip(&self.base_lrs).map(moved).collect();
        optimizer.set_lrs(&self.last_lrs);
    }
}

/// Multiplies the rate by `gamma` every `step_size` epochs.
pub type StepLR = Scheduler<StepSchedule>;

/// The schedule of [`StepLR`].
#[derive(Clone, Debug)]
pub struct StepSchedule {
    pub(super) step_size: usize,
    pub(super) gamma: f64,
}

impl StepLR {
    /// Starts `optimizer` on this schedule.
    #[track_caller]
    pub fn new(optimizer: &mut dyn Optimizer, step_size: usize, gamma: f64) -> Self {
        assert!(step_size > 0, "StepLR: step_size must be at least 1");
        Self::with_schedule(optimizer, StepSchedule { step_size, gamma })
    }
}

impl Schedule for StepSchedule {
    fn factor(&self, epoch: usize) -> f64 {
        self.gamma.powf((epoch / self.step_size) as f64)
    }
}

/// Multiplies the rate by `gamma` every epoch.
pub type ExponentialLR = Scheduler<ExponentialSchedule>;

/// The schedule of [`ExponentialLR`].
#[derive(Clone, Debug)]
pub struct ExponentialSchedule {
    pub(super) gamma: f64,
}

impl ExponentialLR {
    /// Starts `optimizer` on this schedule.
    pub fn new(optimizer: &mut dyn Optimizer, gamma: f64) -> Self {
        Self::with_schedule(optimizer, ExponentialSchedule { gamma })
    }
}

impl Schedule for ExponentialSchedule {
    fn factor(&self, epoch: usize) -> f64 {
        self.gamma.powf(epoch as f64)
    }
}

/// Multiplies the rate by `gamma` at each of the epochs in `milestones`.
pub type MultiStepLR = Scheduler<MultiStepSchedule>;

/// The schedule of [`MultiStepLR`].
#[derive(Clone, Debug)]
pub struct MultiStepSchedule {
    /// Each milestone, and how many times it was listed.
    pub(super) milestones: BTreeMap<usize, usize>,
    pub(super) gamma: f64,
}

impl MultiStepLR {
    /// Starts `optimizer` on this schedule. A milestone that is listed twice counts twice.
    pub fn new(optimizer: &mut dyn Optimizer, milestones: &[usize], gamma: f64) -> Self {
        let mut counts = BTreeMap::new();
        for &epoch in milestones {
            *counts.entry(epoch).or_default() += 1;
        }
        Self::with_schedule(optimizer, MultiStepSchedule { milestones: counts, gamma })
    }
}

impl Schedule for MultiStepSchedule {
    fn factor(&self, epoch: usize) -> f64 {
        let passed = self.milestones.range(..=epoch).map(|(_, &count)| count as f64);
        self.gamma.powf(passed.sum())
    }
}

/// Lowers the rate to `eta_min` along half a cosine wave, over `t_max` epochs.
pub type CosineAnnealingLR = Scheduler<CosineSchedule>;

/// The schedule of [`CosineAnnealingLR`].
#[derive(Clone, Debug)]
pub struct CosineSchedule {
    pub(super) t_max: usize,
    pub(super) eta_min: f64,
}

impl CosineAnnealingLR {
    /// Starts `optimizer` on this schedule.
    #[track_caller]
    pub fn new(optimizer: &mut dyn Optimizer, t_max: usize, eta_min: f64) -> Self {
        assert!(t_max > 0, "CosineAnnealingLR: t_max must be at least 1");
        Self::with_schedule(optimizer, CosineSchedule { t_max, eta_min })
    }
}

impl Schedule for CosineSchedule {
    /// A cosine wave, shifted and scaled so that it falls from 1 at epoch 0, through 1/2 halfway,
    /// to 0 at epoch `self.t_max`. Past that it keeps following the wave, and so rises again.
    // EXERCISE cosine_schedule
    fn factor(&self, epoch: usize) -> f64 {
        (1.0 + (PI * epoch as f64 / self.t_max as f64).cos()) / 2.0
    }

    fn floor(&self) -> f64 {
        self.eta_min
    }
}

/// A warm-up: the factor goes from `start_factor` to `end_factor` in `total_iters` even steps.
pub type LinearLR = Scheduler<LinearSchedule>;

/// The schedule of [`LinearLR`].
#[derive(Clone, Debug)]
pub struct LinearSchedule {
    pub(super) start_factor: f64,
    pub(super) end_factor: f64,
    pub(super) total_iters: usize,
}

impl LinearLR {
    /// Starts `optimizer` on this schedule, which lowers its rates at once.
    #[track_caller]
    pub fn new(
        optimizer: &mut dyn Optimizer,
        start_factor: f64,
        end_factor: f64,
        total_iters: usize,
    ) -> Self {
        let valid = start_factor > 0.0 && start_factor <= 1.0 && (0.0..=1.0).contains(&end_factor);
        assert!(valid, "LinearLR: start_factor must be in (0, 1] and end_factor in [0, 1]");
        Self::with_schedule(optimizer, LinearSchedule { start_factor, end_factor, total_iters })
    }
}

impl Schedule for LinearSchedule {
    fn factor(&self, epoch: usize) -> f64 {
        let progress = epoch.min(self.total_iters) as f64 / self.total_iters.max(1) as f64;
        self.start_factor + (self.end_factor - self.start_factor) * progress
    }
}
