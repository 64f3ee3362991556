//! What all optimizers share: groups of parameters, and the loop over them.

use std::collections::HashSet;

use crate::array::Array;
use crate::autograd::{Tensor, watch};
use crate::nn::Parameter;
use crate::state::{Error, Value};

/// What a training loop or a scheduler needs from an optimizer.
pub trait Optimizer {
    /// Updates each parameter that has a gradient.
    fn step(&mut self);

    /// Sets every parameter's gradient to `None`.
    fn zero_grad(&mut self);

    /// The learning rate of each group.
    fn lrs(&self) -> Vec<f64>;

    /// Sets the learning rate of each group.
    fn set_lrs(&mut self, lrs: &[f64]);

    /// Each group's learning rate before any schedule changed it. A scheduler calls this first.
    fn initial_lrs(&mut self) -> Vec<f64> {
        self.lrs()
    }

    /// All that [`load_state_dict`](Self::load_state_dict) needs to go on from here.
    ///
    /// The default is [`Value::None`], which says that this optimizer cannot be saved.
    fn state_dict(&self) -> Value {
        Value::None
    }

    /// Goes back to a [`state_dict`](Self::state_dict). The default is an error.
    fn load_state_dict(&mut self, _saved: &Value) -> Result<(), Error> {
        let advice = "implement `Optimizer::state_dict` and `Optimizer::load_state_dict` for it";
        Err(Error::invalid("", format!("cannot be loaded into this optimizer: {advice}")))
    }
}

/// The settings and the update of one kind of optimizer. Only forge implements it; an optimizer of
/// your own implements [`Optimizer`].
pub trait Rule: Update + super::state::Stored {}

/// The private half of `Rule`.
pub trait Update: Clone + Default {
    /// What is remembered about each parameter from step to step.
    type State: Default + Send + Sync;
    const DEFAULT_WEIGHT_DECAY: f64;

    /// `grad` is contiguous, and has the weight's shape and dtype.
    fn update(&self, step: Step, weight: &mut Array, grad: &Array, state: &mut Self::State);
}

/// The settings that every rule has.
#[derive(Clone, Copy)]
pub struct Step {
    pub(super) lr: f64,
    pub(super) weight_decay: f64,
}

/// Parameters that share their settings.
pub struct ParamGroup<R: Rule> {
    /// The learning rate.
    pub lr: f64,
    /// How strongly the weights are pulled toward zero.
    pub weight_decay: f64,
    /// The settings that are particular to this kind of optimizer.
    pub rule: R,
    pub(super) initial_lr: Option<f64>,
    pub(super) params: Vec<Parameter>,
    pub(super) states: Vec<R::State>,
}

impl<R: Rule> ParamGroup<R> {
    /// The group's parameters.
    pub fn params(&self) -> &[Parameter] {
        &self.params
    }
}

/// An optimizer that follows a [`Rule`]. Use it as [`SGD`](super::SGD), [`Adam`](super::Adam) or
/// [`AdamW`](super::AdamW).
///
/// ```
/// use forge::prelude::*;
///
/// let (body, head) = (Linear::new(4, 4), Linear::new(4, 1));
/// let mut optimizer = Adam::new(body.parameters()).lr(1e-4);
/// optimizer.add_param_group(head.parameters()).lr = 1e-2;
/// assert_eq!(optimizer.lrs(), [1e-4, 1e-2]);
/// ```
#[must_use]
pub struct Optim<R: Rule> {
    /// What a new group starts from.
    defaults: (Step, R),
    pub(super) groups: Vec<ParamGroup<R>>,
}

impl<R: Rule> Optim<R> {
    /// An optimizer with one group and PyTorch's default settings, such as a rate of 1e-3.
    #[track_caller]
    pub fn new(params: impl IntoIterator<Item = Parameter>) -> Self {
        let step = Step { lr: 1e-3, weight_decay: R::DEFAULT_WEIGHT_DECAY };
        let mut optimizer = Self { defaults: (step, R::default()), groups: Vec::new() };
        let empty = optimizer.add_param_group(params).params.is_empty();
        assert!(!empty, "optimizer: the list of parameters is empty");
        optimizer
    }

    /// Sets the learning rate of every group, and of those to come.
    #[track_caller]
    pub fn lr(mut self, lr: f64) -> Self {
        self.defaults.0.lr = not_negative("lr", lr);
        self.groups.iter_mut().for_each(|group| group.lr = lr);
        self
    }

    /// Sets the weight decay of every group, and of those to come.
    #[track_caller]
    pub fn weight_decay(mut self, weight_decay: f64) -> Self {
        self.defaults.0.weight_decay = not_negative("weight_decay", weight_decay);
        self.groups.iter_mut().for_each(|group| group.weight_decay = weight_decay);
        self
    }

    pub(super) fn configured(mut self, change: impl Fn(&mut R)) -> Self {
        change(&mut self.defaults.1);
        self.groups.iter_mut().for_each(|group| change(&mut group.rule));
        self
    }

    /// Adds a group with the optimizer's settings, and returns it so that they can be changed.
    #[track_caller]
    pub fn add_param_group(
        &mut self,
        params: impl IntoIterator<Item = Parameter>,
    ) -> &mut ParamGroup<R> {
        let params = Vec::from_iter(params);
        let mut seen = HashSet::new();
        let distinct = self.params().chain(&params).all(|param| seen.insert(param.id()));
        assert!(distinct, "optimizer: a parameter is listed twice, so it would be updated twice");

        let (Step { lr, weight_decay }, rule) = self.defaults.clone();
        let states = params.iter().map(|_| R::State::default()).collect();
        self.groups.push(ParamGroup { lr, weight_decay, rule, initial_lr: None, params, states });
        self.groups.last_mut().expect("one was just added")
    }

    /// The groups, in the order they were added.
    pub fn param_groups(&self) -> &[ParamGroup<R>] {
        &self.groups
    }

    /// The groups, to change their settings.
    pub fn param_groups_mut(&mut self) -> &mut [ParamGroup<R>] {
        &mut self.groups
    }

    fn params(&self) -> impl Iterator<Item = &Parameter> {
        self.groups.iter().flat_map(|group| &group.params)
    }
}

impl<R: Rule> Optimizer for Optim<R> {
    #[track_caller]
    fn step(&mut self) {
        for ParamGroup { lr, weight_decay, rule, params, states, .. } in &mut self.groups {
            let step = Step { lr: *lr, weight_decay: *weight_decay };
            for (param, state) in params.iter().zip(states) {
                if let Some(grad) = param.grad_value() {
                    param.update(|weight| rule.update(step, weight, &grad.contiguous(), state));
                }
            }
        }
        watch::report_work(
            "optimizer",
            &self.params().map(|param| &**param).collect::<Vec<&Tensor>>(),
        );
    }

    fn zero_grad(&mut self) {
        self.params().for_each(|param| param.set_grad(None));
    }

    fn lrs(&self) -> Vec<f64> {
        self.groups.iter().map(|group| group.lr).collect()
    }

    #[track_caller]
    fn set_lrs(&mut self, lrs: &[f64]) {
        let (given, groups) = (lrs.len(), self.groups.len());
        assert!(given == groups, "set_lrs: {given} rates for {groups} groups");
        self.groups.iter_mut().zip(lrs).for_each(|(group, &lr)| group.lr = lr);
    }

    fn initial_lrs(&mut self) -> Vec<f64> {
        self.groups.iter_mut().map(|group| *group.initial_lr.get_or_insert(group.lr)).collect()
    }

    fn state_dict(&self) -> Value {
        Optim::state_dict(self)
    }

    fn load_state_dict(&mut self, saved: &Value) -> Result<(), Error> {
        Optim::load_state_dict(self, saved)
    }
}

#[track_caller]
pub(super) fn not_negative(name: &str, value: f64) -> f64 {
    assert!(value >= 0.0, "optimizer: {name} must be at least 0, not {value}");
    value
}

/// A remembered array in the weight's dtype, which `Module::to` may have changed. It starts at zero.
pub(super) fn state_like<'a>(state: &'a mut Option<Array>, weight: &Array) -> &'a mut Array {
    let state = state.get_or_insert_with(|| weight.zeros_like());
    if state.dtype() != weight.dtype() {
        *state = state.to(weight.dtype());
    }
    state
}
