//! The layout of an optimizer's state dict, and Adam's and SGD's states in it. All is PyTorch's.

use super::rule::ParamState;
use crate::array::Array;
use crate::dict;
use crate::state::{Dict, Error, Value};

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
pub(super) fn number_parameters(groups: Vec<(Dict, Vec<Option<Value>>)>) -> Value {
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

pub(super) fn wrong_count(path: &str, saved: usize, here: usize) -> Error {
    let advice = "build the optimizer with the same groups as the saved one";
    Error::invalid(path, format!("has {saved} entries, but this optimizer has {here}: {advice}"))
}

/// A number that may not be negative.
pub(super) fn setting(saved: &Value, name: &str) -> Result<f64, Error> {
    at_least_zero(name, saved.get(name)?)
}

pub(super) fn at_least_zero(name: &str, number: f64) -> Result<f64, Error> {
    match number {
        0.0.. => Ok(number),
        _ => Err(Error::invalid(name, format!("must be at least 0, not {number}"))),
    }
}

/// The tensor called `name` in a parameter's `saved` state. It must have the parameter's `shape`.
pub(super) fn moment(saved: &Value, name: &str, shape: &[usize]) -> Result<Array, Error> {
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

/// What Adam remembers about one parameter, under PyTorch's names. All are empty at first.
#[derive(Clone, Debug, Default)]
pub struct Moments {
    pub(super) step: u64,
    pub(super) exp_avg: Option<Array>,
    pub(super) exp_avg_sq: Option<Array>,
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

/// Adam's [`Moments`], and with `amsgrad` the largest second moment so far.
#[derive(Default)]
pub struct AdamState {
    pub(super) moments: Moments,
    pub(super) max_exp_avg_sq: Option<Array>,
}

impl ParamState for AdamState {
    fn save(&self) -> Option<Value> {
        let mut saved = save_moments(&self.moments)?;
        if let (Value::Dict(saved), Some(largest)) = (&mut saved, &self.max_exp_avg_sq) {
            saved.insert("max_exp_avg_sq", largest.clone());
        }
        Some(saved)
    }

    fn load(saved: &Value, names: &[&'static str], shape: &[usize]) -> Result<Self, Error> {
        let mut state = Self { moments: load_moments(saved, shape)?, max_exp_avg_sq: None };
        if names.contains(&"max_exp_avg_sq") {
            state.max_exp_avg_sq = Some(moment(saved, "max_exp_avg_sq", shape)?);
        }
        Ok(state)
    }
}

/// PyTorch's `momentum_buffer`.
#[derive(Default)]
pub struct Velocity(pub(super) Option<Array>);

impl ParamState for Velocity {
    fn save(&self) -> Option<Value> {
        self.0.clone().map(|velocity| dict! { "momentum_buffer" => velocity })
    }

    fn load(saved: &Value, _: &[&'static str], shape: &[usize]) -> Result<Self, Error> {
        match saved.get("momentum_buffer")? {
            &Value::None => Ok(Self(None)),
            _ => Ok(Self(Some(moment(saved, "momentum_buffer", shape)?))),
        }
    }
}
