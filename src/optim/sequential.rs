//! One scheduler after another.

use std::fmt;

use super::optimizer::Optimizer;
use super::stateful::{LRScheduler, Stateful, count};
use crate::dict;
use crate::state::{Error, Value};

/// Follows one scheduler until a milestone, and then the next from its own epoch 0.
///
/// ```
/// use forge::optim::SequentialLR;
/// use forge::prelude::*;
///
/// let mut optimizer = SGD::new(Linear::new(2, 2).parameters()).lr(1.0);
/// let warm_up = Box::new(LinearLR::new(&mut optimizer, 0.5, 1.0, 2));
/// let decay = Box::new(StepLR::new(&mut optimizer, 1, 0.25));
/// let mut scheduler = SequentialLR::new(&mut optimizer, vec![warm_up, decay], &[2]);
/// for expected in [0.5, 0.75, 1.0, 0.25] {
///     assert_eq!(optimizer.lrs(), [expected]);
///     scheduler.step(&mut optimizer);
/// }
/// ```
pub struct SequentialLR {
    schedulers: Vec<Box<dyn LRScheduler>>,
    milestones: Vec<usize>,
    last_epoch: usize,
    last_lrs: Vec<f64>,
}

impl SequentialLR {
    /// Starts `optimizer` on the first of `schedulers`, which were all made for it. `milestones`
    /// has the epoch at which each of the others takes over.
    #[track_caller]
    pub fn new(
        optimizer: &mut dyn Optimizer,
        schedulers: Vec<Box<dyn LRScheduler>>,
        milestones: &[usize],
    ) -> Self {
        if let Err(error) = check_milestones(milestones, schedulers.len()) {
            panic!("SequentialLR: {error}");
        }
        let milestones = milestones.to_vec();
        let mut sequence = Self { schedulers, milestones, last_epoch: 0, last_lrs: Vec::new() };
        sequence.restart(optimizer);
        sequence
    }

    /// Moves the rates one epoch on. Call it after the optimizer's own step.
    pub fn step(&mut self, optimizer: &mut dyn Optimizer) {
        self.last_epoch += 1;
        let stage = self.stage();
        if self.milestones.contains(&self.last_epoch) {
            self.schedulers[stage].restart(optimizer);
        } else {
            self.schedulers[stage].step(optimizer);
        }
        self.last_lrs = optimizer.lrs();
    }

    /// How many steps have been taken.
    pub fn last_epoch(&self) -> usize {
        self.last_epoch
    }

    /// The rates that the last step set.
    pub fn last_lrs(&self) -> &[f64] {
        &self.last_lrs
    }

    /// The milestones, the progress and each scheduler's state, as PyTorch has them.
    pub fn state_dict(&self) -> Value {
        dict! {
            "_milestones" => self.milestones.clone(),
            "last_epoch" => self.last_epoch,
            "_last_lr" => self.last_lrs.clone(),
            "_schedulers" => self.states(),
        }
    }

    /// Takes all of that from `saved`. If that fails, nothing changes.
    pub fn load_state_dict(&mut self, saved: &Value) -> Result<(), Error> {
        let (milestones, states): (Vec<usize>, Vec<&Value>) =
            (saved.get("_milestones")?, saved.get("_schedulers")?);
        let (last_epoch, last_lrs) = (count(saved, "last_epoch")?, saved.get("_last_lr")?);
        if states.len() != self.schedulers.len() {
            let reason = format!(
                "has {} entries, but there are {} here",
                states.len(),
                self.schedulers.len()
            );
            return Err(Error::invalid("_schedulers", reason));
        }
        check_milestones(&milestones, states.len())?;
        let before = self.states();
        if let Err(error) = self.load_states(states.into_iter().map(from_epoch_zero).collect()) {
            self.load_states(before)?;
            return Err(error);
        }
        (self.milestones, self.last_epoch, self.last_lrs) = (milestones, last_epoch, last_lrs);
        Ok(())
    }

    /// The index of the scheduler whose turn it is.
    fn stage(&self) -> usize {
        self.milestones.partition_point(|&milestone| milestone <= self.last_epoch)
    }

    fn states(&self) -> Vec<Value> {
        self.schedulers.iter().map(|scheduler| scheduler.state_dict()).collect()
    }

    fn load_states(&mut self, states: Vec<Value>) -> Result<(), Error> {
        for (index, (scheduler, state)) in self.schedulers.iter_mut().zip(states).enumerate() {
            scheduler
                .load_state_dict(&state)
                .map_err(|e| e.under(&format!("_schedulers.{index}")))?;
        }
        Ok(())
    }
}

fn check_milestones(milestones: &[usize], schedulers: usize) -> Result<(), Error> {
    if milestones.len() + 1 == schedulers && milestones.is_sorted() {
        return Ok(());
    }
    let reason = format!(
        "must be in order, and one fewer than the {schedulers} schedulers, not {milestones:?}"
    );
    Err(Error::invalid("milestones", reason))
}

/// PyTorch puts a scheduler whose turn has not come at epoch -1. Its turn starts at 0 either way.
fn from_epoch_zero(state: &Value) -> Value {
    let mut state = state.clone();
    if let Value::Dict(state) = &mut state
        && state.get("last_epoch") == Some(&Value::Int(-1))
    {
        state.insert("last_epoch", 0);
    }
    state
}

impl Stateful for SequentialLR {
    fn state_dict(&self) -> Value {
        SequentialLR::state_dict(self)
    }

    fn load_state_dict(&mut self, saved: &Value) -> Result<(), Error> {
        SequentialLR::load_state_dict(self, saved)
    }
}

impl LRScheduler for SequentialLR {
    fn step(&mut self, optimizer: &mut dyn Optimizer) {
        SequentialLR::step(self, optimizer);
    }

    fn restart(&mut self, optimizer: &mut dyn Optimizer) {
        self.last_epoch = 0;
        let stage = self.stage();
        self.schedulers[stage].restart(optimizer);
        self.last_lrs = optimizer.lrs();
    }
}

impl fmt::Debug for SequentialLR {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "SequentialLR({})", self.state_dict())
    }
}
