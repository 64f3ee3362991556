//! What one kind of optimizer has to say for itself: its settings, its state and its update.

use crate::array::Array;
use crate::state::{Error, FromValue, Value};

/// One kind of optimizer. [`Optim`](super::Optim) adds the groups of parameters, and with them
/// schedulers, state dicts in PyTorch's layout, resuming and growing.
///
/// The type's fields are its settings, apart from the learning rate and the weight decay, which
/// every group has. `NamedState` shows a whole rule.
pub trait Rule: Clone + Default {
    /// What is remembered about each parameter from step to step. `NamedState` suits most rules.
    type State: ParamState;

    /// The learning rate of a new optimizer.
    const DEFAULT_LR: f64 = 1e-3;

    /// The weight decay of a new optimizer.
    const DEFAULT_WEIGHT_DECAY: f64 = 0.0;

    /// The settings that a file may lack. They then have their defaults.
    const OPTIONAL_SETTINGS: &[&str] = &[];

    /// Every setting, with its name in a state dict. The one list serves to save and to load.
    fn settings(&mut self) -> Settings<'_>;

    /// The entries of a parameter's state, by their names in a state dict.
    fn state_names(&self) -> &'static [&'static str];

    /// Moves one parameter, and applies the weight decay. `grad` is contiguous, and has the
    /// weight's shape and dtype.
    fn update(&self, step: Step, weight: &mut Array, grad: &Array, state: &mut Self::State);

    /// Checks the settings that were just loaded, and may correct them.
    fn after_load(&mut self) -> Result<(), Error> {
        Ok(())
    }

    /// Panics if the rule cannot update a parameter of this shape.
    fn check_shape(_shape: &[usize]) {}
}

/// The settings that every rule has, as they are for one step.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Step {
    /// The learning rate.
    pub lr: f64,
    /// How strongly the weights are pulled toward zero.
    pub weight_decay: f64,
}

impl Step {
    /// `grad + weight_decay * weight`: the decay as part of the gradient, where most rules have it.
    pub fn add_decay(&self, grad: &Array, weight: &Array) -> Array {
        if self.weight_decay == 0.0 { grad.clone() } else { grad + weight * self.weight_decay }
    }
}

/// A rule's settings, by name: `vec![("alpha", &mut self.alpha), ("eps", &mut self.eps)]`.
pub type Settings<'a> = Vec<(&'static str, &'a mut dyn Setting)>;

/// A setting that a state dict can hold: an `f64`, a `bool`, a count, a string, or an `Option`, a
/// pair or a `Vec` of them.
pub trait Setting {
    /// The setting as a state dict has it.
    fn save(&self) -> Value;

    /// Takes the setting from `saved`.
    fn load(&mut self, saved: &Value) -> Result<(), Error>;
}

impl<T: Clone + Into<Value> + for<'a> FromValue<'a>> Setting for T {
    fn save(&self) -> Value {
        self.clone().into()
    }

    fn load(&mut self, saved: &Value) -> Result<(), Error> {
        *self = saved.get("")?;
        Ok(())
    }
}

/// What a rule remembers about one parameter. The default is the state before its first step.
///
/// `names` is always the rule's [`state_names`](Rule::state_names).
pub trait ParamState: Default + Send + Sync {
    /// Is called before each [`update`](Rule::update) of `weight`.
    fn begin_step(&mut self, _names: &[&'static str], _weight: &Array) {}

    /// The state as a dict, or `None` if there is nothing in it yet.
    fn save(&self) -> Option<Value>;

    /// The reverse of [`save`](Self::save), for a parameter of the given `shape`.
    fn load(saved: &Value, names: &[&'static str], shape: &[usize]) -> Result<Self, Error>;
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
