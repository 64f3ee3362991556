//! The optimizer that a rule becomes: a list of groups.

use std::collections::HashSet;

use super::group::ParamGroup;
use super::optimizer::Optimizer;
use super::rule::{ParamState, Rule, not_negative};
use super::state::{number_parameters, wrong_count};
use crate::autograd::{Tensor, watch};
use crate::nn::Parameter;
use crate::state::{Dict, Error, Value};

/// An optimizer that follows a [`Rule`]. Use it as [`SGD`](super::SGD), [`Adam`](super::Adam) and
/// so on, or with a rule of your own.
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
    defaults: ParamGroup<R>,
    groups: Vec<ParamGroup<R>>,
}

impl<R: Rule> Optim<R> {
    /// An optimizer with one group and the rule's default settings, which for forge's rules are
    /// PyTorch's.
    #[track_caller]
    pub fn new(params: impl IntoIterator<Item = Parameter>) -> Self {
        let mut optimizer = Self { defaults: ParamGroup::empty(), groups: Vec::new() };
        let empty = optimizer.add_param_group(params).params.is_empty();
        assert!(!empty, "optimizer: the list of parameters is empty");
        optimizer
    }

    /// Sets the learning rate of every group, and of those to come.
    #[track_caller]
    pub fn lr(self, lr: f64) -> Self {
        not_negative("lr", lr);
        self.for_all_groups(|group| group.lr = lr)
    }

    /// Sets the weight decay of every group, and of those to come.
    #[track_caller]
    pub fn weight_decay(self, weight_decay: f64) -> Self {
        not_negative("weight_decay", weight_decay);
        self.for_all_groups(|group| group.weight_decay = weight_decay)
    }

    /// Makes every group, and those to come, step up the gradient.
    pub fn maximize(self, maximize: bool) -> Self {
        self.for_all_groups(|group| group.maximize = maximize)
    }

    /// Changes the rule's settings in every group, and in those to come.
    pub fn configured(self, change: impl Fn(&mut R)) -> Self {
        self.for_all_groups(|group| change(&mut group.rule))
    }

    fn for_all_groups(mut self, change: impl Fn(&mut ParamGroup<R>)) -> Self {
        change(&mut self.defaults);
        self.groups.iter_mut().for_each(change);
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
        for param in &params {
            R::check_shape(param.shape());
        }
        self.groups.push(self.defaults.with_params(params));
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

    /// The settings and the state, as `torch.optim` has them. Later steps do not change it.
    ///
    /// ```
    /// use forge::prelude::*;
    ///
    /// let layer = Linear::new(2, 2);
    /// let saved = Adam::new(layer.parameters()).lr(0.5).state_dict();
    /// assert_eq!(saved.get("param_groups.0.params"), Ok(vec![0i64, 1]));
    ///
    /// let mut resumed = Adam::new(layer.parameters());
    /// resumed.load_state_dict(&saved)?;
    /// assert_eq!(resumed.lrs(), [0.5]);
    /// # Ok::<(), forge::state::Error>(())
    /// ```
    pub fn state_dict(&self) -> Value {
        let saved = |group: &ParamGroup<R>| {
            (group.save_settings(), group.states.iter().map(ParamState::save).collect())
        };
        number_parameters(self.groups.iter().map(saved).collect())
    }

    /// Takes the settings and the state from `saved`. If that fails, nothing changes.
    ///
    /// As in PyTorch, parameters are matched by position, so this optimizer must have the same
    /// groups, with the same parameters in the same order, as the one that was saved. The state of
    /// another kind of optimizer is an error, and so is a setting of PyTorch's or timm's that this
    /// one lacks. A group's other keys are kept, in [`ParamGroup::extra`].
    pub fn load_state_dict(&mut self, saved: &Value) -> Result<(), Error> {
        let count = saved.get::<Vec<&Value>>("param_groups")?.len();
        if count != self.groups.len() {
            return Err(wrong_count("param_groups", count, self.groups.len()));
        }
        let loaded =
            self.groups.iter().enumerate().map(|(index, group)| group.loaded(saved, index));
        self.groups = loaded.collect::<Result<_, Error>>()?;
        Ok(())
    }

    fn params(&self) -> impl Iterator<Item = &Parameter> {
        self.groups.iter().flat_map(|group| &group.params)
    }
}

impl<R: Rule> Optimizer for Optim<R> {
    #[track_caller]
    fn step(&mut self) {
        self.groups.iter_mut().for_each(ParamGroup::step);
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

    fn group_settings(&self) -> Vec<Dict> {
        self.groups.iter().map(ParamGroup::save_settings).collect()
    }

    fn set_group_setting(&mut self, group: usize, name: &str, value: Value) -> Result<(), Error> {
        let missing = || Error::Missing { path: format!("param_groups.{group}") };
        self.groups.get_mut(group).ok_or_else(missing)?.set(name, value)
    }
}
