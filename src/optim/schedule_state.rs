//! Schedulers to and from state dicts, in PyTorch's layout.

use std::collections::BTreeMap;

use super::optimizer::Optimizer;
use super::schedule::{
    CosineSchedule, ExponentialSchedule, LinearSchedule, MultiStepSchedule, Schedule, Scheduler,
    StepSchedule,
};
use super::stateful::{LRScheduler, Stateful, count};
use crate::state::{Dict, Error, Value};

/// The settings that a [`Schedule`] keeps in its scheduler's state dict.
///
/// By default it keeps none, so `impl ScheduleState for Mine {}` is all that a schedule of your own
/// needs.
pub trait ScheduleState: Schedule {
    /// Adds the settings to `state`.
    fn save_settings(&self, _state: &mut Dict) {}

    /// Takes the settings from `state`. If that fails, nothing changes.
    fn load_settings(&mut self, _state: &Value) -> Result<(), Error> {
        Ok(())
    }
}

impl<S: ScheduleState> Scheduler<S> {
    /// The settings and the progress, as `torch.optim.lr_scheduler` has them.
    pub fn state_dict(&self) -> Value {
        let mut state = Dict::new();
        self.schedule.save_settings(&mut state);
        state.insert("base_lrs", self.base_lrs.clone());
        state.insert("last_epoch", self.last_epoch);
        state.insert("_step_count", self.last_epoch + 1);
        state.insert("_last_lr", self.last_lrs.clone());
        state.into()
    }

    /// Takes the settings and the progress from `saved`. If that fails, nothing changes.
    ///
    /// The present rates are part of the optimizer's state. Making a scheduler may change them, so
    /// make both first and then load both.
    pub fn load_state_dict(&mut self, saved: &Value) -> Result<(), Error> {
        let base_lrs: Vec<f64> = saved.get("base_lrs")?;
        let last_lrs = saved.get::<Option<_>>("_last_lr")?.unwrap_or_else(|| base_lrs.clone());
        let last_epoch = count(saved, "last_epoch")?;
        self.schedule.load_settings(saved)?;
        (self.base_lrs, self.last_lrs, self.last_epoch) = (base_lrs, last_lrs, last_epoch);
        Ok(())
    }
}

impl<S: ScheduleState> Stateful for Scheduler<S> {
    fn state_dict(&self) -> Value {
        Scheduler::state_dict(self)
    }

    fn load_state_dict(&mut self, saved: &Value) -> Result<(), Error> {
        Scheduler::load_state_dict(self, saved)
    }
}

impl<S: ScheduleState + Send + Sync> LRScheduler for Scheduler<S> {
    fn step(&mut self, optimizer: &mut dyn Optimizer) {
        Scheduler::step(self, optimizer);
    }

    fn restart(&mut self, optimizer: &mut dyn Optimizer) {
        self.rewind(optimizer);
    }
}

/// A number of epochs that a schedule divides by.
fn period(saved: &Value, name: &str) -> Result<usize, Error> {
    match saved.get(name)? {
        0 => Err(Error::invalid(name, "must be at least 1")),
        epochs => Ok(epochs),
    }
}

/// The `step_size` and `gamma` of a `StepLR`, or of an `ExponentialLR`, which has steps of 1.
fn steps(saved: &Value) -> Result<StepSchedule, Error> {
    let has = |name| saved.get::<&Value>(name).is_ok();
    // These two have a `gamma` too, which means something else.
    for (name, owner) in [("milestones", "MultiStepLR"), ("max_lrs", "CyclicLR")] {
        if has(name) && !has("step_size") {
            return Err(Error::invalid(
                name,
                format!("is a setting of {owner}, not of this scheduler"),
            ));
        }
    }
    let step_size = if has("gamma") && !has("step_size") { 1 } else { period(saved, "step_size")? };
    Ok(StepSchedule { step_size, gamma: saved.get("gamma")? })
}

impl ScheduleState for StepSchedule {
    fn save_settings(&self, state: &mut Dict) {
        state.insert("step_size", self.step_size);
        state.insert("gamma", self.gamma);
    }

    fn load_settings(&mut self, state: &Value) -> Result<(), Error> {
        *self = steps(state)?;
        Ok(())
    }
}

impl ScheduleState for ExponentialSchedule {
    fn save_settings(&self, state: &mut Dict) {
        state.insert("gamma", self.gamma);
    }

    fn load_settings(&mut self, state: &Value) -> Result<(), Error> {
        let StepSchedule { step_size: 1, gamma } = steps(state)? else {
            return Err(Error::invalid("step_size", "is not 1: load this state into a StepLR"));
        };
        self.gamma = gamma;
        Ok(())
    }
}

impl ScheduleState for MultiStepSchedule {
    fn save_settings(&self, state: &mut Dict) {
        state.insert("milestones", self.milestones.clone().into_iter().collect::<Dict>());
        state.insert("gamma", self.gamma);
    }

    fn load_settings(&mut self, state: &Value) -> Result<(), Error> {
        let mut milestones = BTreeMap::new();
        for (epoch, times) in state.get::<&Dict>("milestones")?.iter() {
            let times =
                times.get("").map_err(|error| error.under(&format!("milestones.{epoch}")))?;
            // No epoch equals a milestone such as 7.5, so PyTorch passes over it too.
            if let Ok(epoch) = epoch.to_value().get("") {
                milestones.insert(epoch, times);
            }
        }
        *self = Self { milestones, gamma: state.get("gamma")? };
        Ok(())
    }
}

impl ScheduleState for CosineSchedule {
    fn save_settings(&self, state: &mut Dict) {
        state.insert("T_max", self.t_max);
        state.insert("eta_min", self.eta_min);
    }

    fn load_settings(&mut self, state: &Value) -> Result<(), Error> {
        *self = Self { t_max: period(state, "T_max")?, eta_min: state.get("eta_min")? };
        Ok(())
    }
}

impl ScheduleState for LinearSchedule {
    fn save_settings(&self, state: &mut Dict) {
        state.insert("start_factor", self.start_factor);
        state.insert("end_factor", self.end_factor);
        state.insert("total_iters", self.total_iters);
    }

    fn load_settings(&mut self, state: &Value) -> Result<(), Error> {
        let (start_factor, end_factor) = (state.get("start_factor")?, state.get("end_factor")?);
        *self = Self { start_factor, end_factor, total_iters: state.get("total_iters")? };
        Ok(())
    }
}
