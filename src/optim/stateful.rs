//! The interfaces of schedulers: one to save and restore them, and one to step them.

use super::optimizer::Optimizer;
use crate::state::{Error, Value};

/// Something whose progress can be saved and restored, as every scheduler's can.
///
/// `()` stands for no scheduler, and a pair for two that are stepped together.
pub trait Stateful {
    /// All that [`load_state_dict`](Self::load_state_dict) needs to go on from here.
    fn state_dict(&self) -> Value;

    /// Goes back to a [`state_dict`](Self::state_dict). If that fails, nothing changes.
    fn load_state_dict(&mut self, saved: &Value) -> Result<(), Error>;
}

/// A scheduler that needs nothing but the optimizer for its step, and so can be one stage of a
/// [`SequentialLR`](super::SequentialLR).
pub trait LRScheduler: Stateful + Send + Sync {
    /// Moves the rates one epoch on.
    fn step(&mut self, optimizer: &mut dyn Optimizer);

    /// Goes back to epoch 0, and sets the rates of that epoch.
    fn restart(&mut self, optimizer: &mut dyn Optimizer);
}

/// A saved count, which must leave room to count on.
pub(super) fn count(saved: &Value, name: &str) -> Result<usize, Error> {
    let count = saved.get(name)?;
    if count > isize::MAX as usize {
        return Err(Error::invalid(name, "is too large to count on from"));
    }
    Ok(count)
}

impl Stateful for () {
    fn state_dict(&self) -> Value {
        Value::None
    }

    fn load_state_dict(&mut self, saved: &Value) -> Result<(), Error> {
        match saved {
            Value::None => Ok(()),
            _ => Err(Error::invalid("", "is a scheduler's state, but this run has no scheduler")),
        }
    }
}

impl<A: Stateful, B: Stateful> Stateful for (A, B) {
    fn state_dict(&self) -> Value {
        (self.0.state_dict(), self.1.state_dict()).into()
    }

    fn load_state_dict(&mut self, saved: &Value) -> Result<(), Error> {
        let (first, second): (&Value, &Value) = saved.get("")?;
        let before = self.0.state_dict();
        self.0.load_state_dict(first).map_err(|error| error.under("0"))?;
        if let Err(error) = self.1.load_state_dict(second) {
            self.0.load_state_dict(&before)?;
            return Err(error.under("1"));
        }
        Ok(())
    }
}

impl<T: Stateful + ?Sized> Stateful for &mut T {
    fn state_dict(&self) -> Value {
        T::state_dict(self)
    }

    fn load_state_dict(&mut self, saved: &Value) -> Result<(), Error> {
        T::load_state_dict(self, saved)
    }
}
