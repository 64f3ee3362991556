//! Optimizers to and from state dicts, in PyTorch's layout.

use super::adam::Moments;
use super::optimizer::Update;
use super::{AdamRule, Optim, ParamGroup, Rule, SgdRule};
use crate::array::Array;
use crate::dict;
use crate::state::{Dict, Error, Value};

/// How one kind of optimizer is written down. A state that is still empty is `None`.
pub trait Stored: Update {
    fn save_settings(&self, group: &mut Dict);
    fn load_settings(group: &Value) -> Result<Self, Error>;
    fn save_state(state: &Self::State) -> Option<Value>;
    fn load_state(saved: &Value, shape: &[usize]) -> Result<Self::State, Error>;
}

impl<R: Rule + Stored> Optim<R> {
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
        let groups = self.groups.iter().map(|group| {
            let mut settings = Dict::new();
            settings.insert("lr", group.lr);
            settings.insert("weight_decay", group.weight_decay);
            group.rule.save_settings(&mut settings);
            settings.insert("maximize", false);
            if let Some(initial_lr) = group.initial_lr {
                settings.insert("initial_lr", initial_lr);
            }
            (settings, group.states.iter().map(R::save_state).collect())
        });
        number_parameters(groups.collect())
    }

    /// Takes the settings and the state from `saved`. If that fails, nothing changes.
    ///
    /// As in PyTorch, parameters are matched by position, so this optimizer must have the same
    /// groups, with the same parameters in the same order, as the one that was saved. A setting
    /// that forge lacks, such as `amsgrad`, is an error and is never ignored.
    pub fn load_state_dict(&mut self, saved: &Value) -> Result<(), Error> {
        let (groups, state) = (saved.get::<Vec<&Value>>("param_groups")?, saved.get("state")?);
        if groups.len() != self.groups.len() {
            return Err(wrong_count("param_groups", groups.len(), self.groups.len()));
        }
        let pairs = self.groups.iter().zip(groups).enumerate();
        let loaded = pairs.map(|(index, (group, saved))| {
            let loaded = load_group(group, saved);
            let (mut group, ids) = loaded.map_err(|e| e.under(&format!("param_groups.{index}")))?;
            for (id, param) in ids.into_iter().zip(&group.params) {
                group.states.push(load_state::<R>(state, id, param.shape())?);
            }
            Ok(group)
        });
        self.groups = loaded.collect::<Result<_, Error>>()?;
        Ok(())
    }
}

/// Lays out an optimizer's state dict. Each group is its settings, and for each of its parameters
/// in order that parameter's state, or `None` if it has none yet.
///
/// A file cannot point at a parameter, so parameters get the ids 0, 1, 2…, which count on from one
/// group to the next. The result is
///
/// ```text
/// {"state": {id: state, …}, "param_groups": [settings, …]}
/// ```
///
/// where each `settings` has gained `"params"`, the list of all of its ids. The keys of `state` are
/// integers, and a parameter without a state has no entry there. See [`dict!`] and [`Dict`]; a `Vec`
/// converts to a list.
// EXERCISE number_parameters
fn number_parameters(groups: Vec<(Dict, Vec<Option<Value>>)>) -> Value {
    let (mut state, mut param_groups, mut first) = (Dict::new(), Vec::new(), 0);
    for (mut settings, states) in groups {
        let ids = first..first + states.len();
        first = ids.end;
        settings.insert("params", ids.clone().collect::<Value>());
        param_groups.push(settings);
        for (id, saved) in ids.zip(states) {
            if let Some(saved) = saved {
                state.insert(id, saved);
            }
        }
    }
    dict! { "state" => state, "param_groups" => param_groups }
}

/// `group` with the `saved` settings and no states, and the ids of its parameters.
fn load_group<R: Rule + Stored>(
    group: &ParamGroup<R>,
    saved: &Value,
) -> Result<(ParamGroup<R>, Vec<i64>), Error> {
    for setting in ["amsgrad", "maximize"] {
        if saved.get::<Option<bool>>(setting)? == Some(true) {
            return Err(Error::invalid(setting, "is set, but forge's optimizers do not have it"));
        }
    }
    let ids: Vec<i64> = saved.get("params")?;
    if ids.len() != group.params.len() {
        return Err(wrong_count("params", ids.len(), group.params.len()));
    }
    let loaded = ParamGroup {
        rule: R::load_settings(saved)?,
        lr: setting(saved, "lr")?,
        weight_decay: setting(saved, "weight_decay")?,
        initial_lr: saved.get("initial_lr")?,
        params: group.params.clone(),
        states: Vec::new(),
    };
    Ok((loaded, ids))
}

fn load_state<R: Stored>(states: &Dict, id: i64, shape: &[usize]) -> Result<R::State, Error> {
    match states.get(id).filter(|&saved| *saved != dict! {}) {
        Some(saved) => R::load_state(saved, shape).map_err(|e| e.under(&format!("state.{id}"))),
        None => Ok(R::State::default()),
    }
}

fn wrong_count(path: &str, saved: usize, here: usize) -> Error {
    let advice = "build the optimizer with the same groups as the saved one";
    Error::invalid(path, format!("has {saved} entries, but this optimizer has {here}: {advice}"))
}

/// A number that may not be negative.
fn setting(saved: &Value, name: &str) -> Result<f64, Error> {
    match saved.get(name)? {
        number @ 0.0.. => Ok(number),
        number => Err(Error::invalid(name, format!("must be at least 0, not {number}"))),
    }
}

/// The tensor called `name` in a parameter's `saved` state. It must have the parameter's `shape`.
fn moment(saved: &Value, name: &str, shape: &[usize]) -> Result<Array, Error> {
    let moment: Array = saved.get(name)?;
    if moment.shape() != shape {
        let reason = format!(
            "is {:?}, but the parameter in that position is {shape:?}: are the parameters in the same order?",
            moment.shape()
        );
        return Err(Error::invalid(name, reason));
    }
    Ok(moment)
}

impl<const W: bool> Stored for AdamRule<W> {
    fn save_settings(&self, group: &mut Dict) {
        group.insert("betas", self.betas);
        group.insert("eps", self.eps);
        group.insert("amsgrad", false);
        group.insert("decoupled_weight_decay", self.decoupled_weight_decay);
    }

    fn load_settings(group: &Value) -> Result<Self, Error> {
        let betas: (f64, f64) = group.get("betas")?;
        if ![betas.0, betas.1].iter().all(|beta| (0.0..1.0).contains(beta)) {
            return Err(Error::invalid("betas", "must be at least 0 and below 1"));
        }
        if group.get::<&Value>("momentum_decay").is_ok() {
            return Err(Error::invalid("momentum_decay", "is a setting of NAdam, not of Adam"));
        }
        // In older files only the class told AdamW from Adam.
        let decoupled: Option<bool> = group.get("decoupled_weight_decay")?;
        Ok(Self {
            betas,
            eps: setting(group, "eps")?,
            decoupled_weight_decay: decoupled.unwrap_or(W),
        })
    }

    fn save_state(state: &Moments) -> Option<Value> {
        save_moments(state)
    }

    fn load_state(saved: &Value, shape: &[usize]) -> Result<Moments, Error> {
        load_moments(saved, shape)
    }
}

/// What Adam remembers of one parameter, or `None` if the parameter has not had a step yet.
///
/// It is a dict of three tensors: `step`, a 0-d `f32` (see `Array::scalar`), and the two moments
/// under the names of their fields.
// EXERCISE save_moments
fn save_moments(moments: &Moments) -> Option<Value> {
    Some(dict! {
        "step" => Array::scalar(moments.step as f32),
        "exp_avg" => moments.exp_avg.clone()?,
        "exp_avg_sq" => moments.exp_avg_sq.clone()?,
    })
}

/// The reverse of [`save_moments`], for a parameter of the given `shape`.
///
/// A missing entry is an error, and so is a moment of another shape: [`moment`] checks for both.
/// `step` is a tensor in new files and a plain integer in old ones; [`Value::get`] reads either as
/// a number.
// EXERCISE load_moments
fn load_moments(saved: &Value, shape: &[usize]) -> Result<Moments, Error> {
    Ok(Moments {
        step: saved.get("step")?,
        exp_avg: Some(moment(saved, "exp_avg", shape)?),
        exp_avg_sq: Some(moment(saved, "exp_avg_sq", shape)?),
    })
}

impl Stored for SgdRule {
    fn save_settings(&self, group: &mut Dict) {
        group.insert("momentum", self.momentum);
        group.insert("dampening", self.dampening);
        group.insert("nesterov", self.nesterov);
    }

    fn load_settings(group: &Value) -> Result<Self, Error> {
        let (momentum, dampening) = (setting(group, "momentum")?, group.get("dampening")?);
        Ok(Self {
            momentum,
            dampening,
            nesterov: group.get::<Option<bool>>("nesterov")? == Some(true),
        })
    }

    fn save_state(velocity: &Option<Array>) -> Option<Value> {
        velocity.clone().map(|velocity| dict! { "momentum_buffer" => velocity })
    }

    fn load_state(saved: &Value, shape: &[usize]) -> Result<Option<Array>, Error> {
        match saved.get("momentum_buffer")? {
            &Value::None => Ok(None),
            _ => moment(saved, "momentum_buffer", shape).map(Some),
        }
    }
}
