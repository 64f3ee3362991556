//! The interface of every optimizer.

use crate::state::{Dict, Error, Value};

/// What a training loop or a scheduler needs from an optimizer.
///
/// The short way to an optimizer of your own is a [`Rule`](super::Rule), which gets all of this.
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

    /// Each group's settings, as a state dict has them. The default is an empty list.
    ///
    /// A one-cycle schedule needs this and [`set_group_setting`](Self::set_group_setting): it moves
    /// the momentum, and keeps its bounds in the groups.
    fn group_settings(&self) -> Vec<Dict> {
        Vec::new()
    }

    /// Changes or adds one of a group's settings, by its name in a state dict. The default is an
    /// error.
    fn set_group_setting(&mut self, _group: usize, name: &str, _value: Value) -> Result<(), Error> {
        Err(Error::invalid(name, "cannot be set: implement `Optimizer::set_group_setting`"))
    }
}
