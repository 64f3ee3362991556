//! The training checkpoint: all that a run's next step depends on.

use super::RunError;
use crate::array::default_generator;
use crate::dict;
use crate::nn::Module;
use crate::optim::{Optimizer, Stateful};
use crate::state::{Error, StoredTensor, Value};

// ANCHOR: state
/// The training checkpoint after `epoch` epochs, in the layout that PyTorch's users know.
pub fn training_state(
    model: &dyn Module,
    optimizer: &dyn Optimizer,
    scheduler: &dyn Stateful,
    epoch: usize,
) -> Value {
    dict! {
        "model_state_dict" => model.state_dict(),
        "optimizer_state_dict" => optimizer.state_dict(),
        "scheduler_state_dict" => scheduler.state_dict(),
        "epoch" => epoch,
        "rng_state" => default_generator().state().to_vec(),
        "flags" => dict! {}, // where a `Run` notes its settings
    }
}
// ANCHOR_END: state

/// Goes back to a [`training_state`], and returns the number of epochs done by then.
///
/// Make the model, the optimizer and the scheduler as before, and only then call this. Where there
/// is no scheduler, pass `&mut ()`.
pub fn restore(
    saved: &Value,
    model: &dyn Module,
    optimizer: &mut dyn Optimizer,
    scheduler: &mut dyn Stateful,
) -> Result<usize, Error> {
    let epoch = saved.get("epoch")?;
    restore_parts(saved, model, optimizer, scheduler)?;
    restore_generator(saved);
    Ok(epoch)
}

pub(super) fn restore_parts(
    saved: &Value,
    model: &dyn Module,
    optimizer: &mut dyn Optimizer,
    scheduler: &mut dyn Stateful,
) -> Result<(), Error> {
    model.load_state_dict(&saved.get("model_state_dict")?).map_err(|mismatch| {
        Error::invalid("model_state_dict", format!("is another model's: {mismatch}"))
    })?;
    optimizer.load_state_dict(saved.get("optimizer_state_dict")?)?;
    // A run with no scheduler may have left the key out.
    let schedule = saved.get("scheduler_state_dict").unwrap_or(&Value::None);
    scheduler.load_state_dict(schedule).map_err(|error| error.under("scheduler_state_dict"))
}

pub(super) fn restore_generator(saved: &Value) {
    // PyTorch saves a tensor here, whose stream forge cannot continue.
    if let Ok(state) = saved.get::<(u64, u64)>("rng_state") {
        default_generator().set_state(state.into());
    }
}

/// Fails if training has ruined any tensor in `tree`.
pub(super) fn check_finite(tree: &Value) -> Result<(), RunError> {
    match tree.tensors().into_iter().find(|(_, tensor)| has_diverged(tensor)) {
        Some((path, _)) => Err(RunError::Diverged(format!("`{path}` is no longer finite"))),
        None => Ok(()),
    }
}

/// Minus infinity is let through, because a mask that a model keeps as a buffer is made of it.
fn has_diverged(tensor: &StoredTensor) -> bool {
    let values = tensor.to_array();
    let singles = values.as_slice::<f32>().unwrap_or_default().iter().map(|&x| f64::from(x));
    let doubles = values.as_slice::<f64>().unwrap_or_default().iter().copied();
    singles.chain(doubles).any(|x| x.is_nan() || x == f64::INFINITY)
}
