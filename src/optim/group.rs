//! A group of parameters: its step, and its part of a state dict.

use super::foreign;
use super::rule::{ParamState, Rule, Step};
use super::state::{setting, wrong_count};
use crate::dict;
use crate::nn::Parameter;
use crate::state::{Dict, Error, Value};

/// The keys of a saved group that are the same for every rule.
const COMMON_KEYS: [&str; 5] = ["lr", "weight_decay", "maximize", "initial_lr", "params"];

/// Parameters that share their settings.
pub struct ParamGroup<R: Rule> {
    /// The learning rate.
    pub lr: f64,
    /// How strongly the weights are pulled toward zero.
    pub weight_decay: f64,
    /// Whether the steps go up the gradient.
    pub maximize: bool,
    /// The settings that are particular to this kind of optimizer.
    pub rule: R,
    /// Other keys, which are saved and loaded with the group, such as `param_names` or your own.
    pub extra: Dict,
    pub(super) initial_lr: Option<f64>,
    pub(super) params: Vec<Parameter>,
    pub(super) states: Vec<R::State>,
}

impl<R: Rule> ParamGroup<R> {
    /// A group with the rule's default settings and no parameters.
    pub(super) fn empty() -> Self {
        Self {
            lr: R::DEFAULT_LR,
            weight_decay: R::DEFAULT_WEIGHT_DECAY,
            maximize: false,
            rule: R::default(),
            extra: Dict::new(),
            initial_lr: None,
            params: Vec::new(),
            states: Vec::new(),
        }
    }

    /// A group with these settings for `params`, which have had no step.
    pub(super) fn with_params(&self, params: Vec<Parameter>) -> Self {
        let states = params.iter().map(|_| R::State::default()).collect();
        Self { rule: self.rule.clone(), extra: self.extra.clone(), params, states, ..*self }
    }

    /// The group's parameters.
    pub fn params(&self) -> &[Parameter] {
        &self.params
    }

    pub(super) fn step(&mut self) {
        let step = Step { lr: self.lr, weight_decay: self.weight_decay };
        for (param, state) in self.params.iter().zip(&mut self.states) {
            let Some(grad) = param.grad_value() else { continue };
            let grad = if self.maximize { -grad } else { grad }.contiguous();
            param.update(|weight| {
                state.begin_step(self.rule.state_names(), weight);
                self.rule.update(step, weight, &grad, state);
                let fits = weight.shape() == grad.shape() && weight.dtype() == grad.dtype();
                assert!(fits, "optimizer: `Rule::update` must keep the weight's shape and dtype");
            });
        }
    }

    /// All that a state dict has for this group, but the ids of its parameters.
    pub(super) fn save_settings(&self) -> Dict {
        let mut saved = Dict::new();
        saved.insert("lr", self.lr);
        saved.insert("weight_decay", self.weight_decay);
        for (name, setting) in self.rule.clone().settings() {
            saved.insert(name, setting.save());
        }
        saved.insert("maximize", self.maximize);
        if let Some(initial_lr) = self.initial_lr {
            saved.insert("initial_lr", initial_lr);
        }
        for (key, value) in self.extra.iter() {
            if saved.get(key.to_value()).is_none() {
                saved.insert(key.to_value(), value);
            }
        }
        saved
    }

    /// A group with the `saved` settings and no parameters.
    fn load_settings(saved: &Value) -> Result<Self, Error> {
        let (mut rule, mut extra) = (R::default(), saved.get::<&Dict>("")?.clone());
        for (name, setting) in rule.settings() {
            let absent = saved.get::<Option<&Value>>(name)?.is_none();
            if !(absent && R::OPTIONAL_SETTINGS.contains(&name)) {
                setting.load(saved.get(name)?).map_err(|error| error.under(name))?;
            }
            extra.remove(name);
        }
        rule.after_load()?;
        for key in COMMON_KEYS {
            extra.remove(key);
        }
        // A one-cycle schedule of straight lines ends below zero, after the last optimizer step.
        let cycles = extra.get("max_lr").is_some();
        Ok(Self {
            lr: if cycles { saved.get("lr")? } else { setting(saved, "lr")? },
            weight_decay: setting(saved, "weight_decay")?,
            maximize: saved.get::<Option<bool>>("maximize")?.unwrap_or(false),
            initial_lr: saved.get("initial_lr")?,
            rule,
            extra: extra
                .into_iter()
                .filter(|(_, value)| can_be_saved(value))
                .map(|(key, value)| (key.to_value(), value))
                .collect(),
            ..Self::empty()
        })
    }

    /// Changes the setting that a state dict calls `name`.
    pub(super) fn set(&mut self, name: &str, value: Value) -> Result<(), Error> {
        let mut settings = self.save_settings();
        settings.insert(name, value);
        let mut changed = Self::load_settings(&settings.into())?;
        changed.params = std::mem::take(&mut self.params);
        changed.states = std::mem::take(&mut self.states);
        *self = changed;
        Ok(())
    }

    /// This group's parameters with what `optimizer`, a whole state dict, has for group `index`.
    pub(super) fn loaded(&self, optimizer: &Value, index: usize) -> Result<Self, Error> {
        let path = format!("param_groups.{index}");
        let (saved, states): (&Value, &Dict) = (optimizer.get(&path)?, optimizer.get("state")?);
        let ids: Vec<i64> = optimizer.get(&format!("{path}.params"))?;
        if ids.len() != self.params.len() {
            return Err(wrong_count("params", ids.len(), self.params.len()).under(&path));
        }
        let known: Vec<&str> = R::default().settings().iter().map(|(name, _)| *name).collect();
        foreign::check(saved, states, &known).map_err(|error| error.under(&path))?;
        let mut group = Self::load_settings(saved).map_err(|error| error.under(&path))?;

        // As in PyTorch, the parameters keep their names if the file gives them none.
        if let (None, Some(names)) = (group.extra.get("param_names"), self.extra.get("param_names"))
        {
            group.extra.insert("param_names", names);
        }
        group.params = self.params.clone();
        for (id, param) in ids.into_iter().zip(&self.params) {
            let state = match states.get(id).filter(|&state| *state != dict! {}) {
                Some(state) => R::State::load(state, group.rule.state_names(), param.shape()),
                None => Ok(R::State::default()),
            };
            group.states.push(state.map_err(|error| error.under(&format!("state.{id}")))?);
        }
        Ok(group)
    }
}

/// To keep a Python object that only Python can rebuild would make every later save fail.
fn can_be_saved(value: &Value) -> bool {
    value.find_all(|part| matches!(part, Value::Opaque(_))).is_empty()
}
