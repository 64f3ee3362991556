//! Copying a module's values out to a state dict, and back in.

use std::collections::HashSet;
use std::fmt;

use super::Module;
use super::walk::named_tensors;
use crate::autograd::{Tensor, no_grad};
use crate::state::{StateDict, StoredTensor};

/// How a state dict fails to fit a module.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct StateMismatch {
    /// Keys that the module has and the state dict lacks.
    pub missing: Vec<String>,
    /// Keys that the state dict has and the module lacks.
    pub unexpected: Vec<String>,
    /// Keys that both have, with different shapes.
    pub misshapen: Vec<Misshapen>,
}

/// An entry whose shape is not the module's.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Misshapen {
    /// The entry's name.
    pub key: String,
    /// Its shape in the state dict.
    pub found: Vec<usize>,
    /// Its shape in the module.
    pub expected: Vec<usize>,
}

/// A state dict of everything that `named_tensors(module)` lists, under those names, in that order.
///
/// Later training must not change it. `tensor.value()` is such a snapshot, because shared storage
/// is copied before it is written to. Start from `StateDict::new()` and `insert(key, stored)`,
/// where `StoredTensor::from(array)` stores an `Array`.
// EXERCISE state_dict
pub(super) fn copy_out(module: &dyn Module) -> StateDict {
    let mut state = StateDict::new();
    for (key, tensor) in named_tensors(module) {
        state.insert(key, StoredTensor::from(tensor.value()));
    }
    state
}

/// Every difference between the keys and shapes of `state` and of `named_tensors(module)`.
///
/// Start from `StateMismatch::default()`. `missing` and `misshapen` are in the module's order, and
/// `unexpected` is in the order of `state.keys()`. `state.get(key)` gives an entry, which has a
/// `shape()`. Dtypes do not matter, and nothing is changed.
// EXERCISE compare_state
fn differences(module: &dyn Module, state: &StateDict) -> StateMismatch {
    let tensors = named_tensors(module);
    let known: HashSet<&str> = tensors.iter().map(|(key, _)| key.as_str()).collect();
    let unexpected = state
        .keys()
        .map(|key| key.to_string())
        .filter(|key| !known.contains(key.as_str()))
        .collect();
    let mut mismatch = StateMismatch { unexpected, ..StateMismatch::default() };
    for (key, tensor) in tensors {
        match state.get(&key).map(|stored| stored.shape().to_vec()) {
            None => mismatch.missing.push(key),
            Some(found) if found == tensor.shape() => {}
            Some(found) => {
                mismatch.misshapen.push(Misshapen { key, found, expected: tensor.shape().to_vec() })
            }
        }
    }
    mismatch
}

/// Copies each entry of `state` into the module's tensor of that name. An entry that is absent or
/// has another shape is skipped.
///
/// The tensors must stay the same objects, in their own dtypes, because optimizers hold handles to
/// them: see `Tensor::copy_`. `stored.to_array()` gives an entry's values.
// EXERCISE copy_state
pub(super) fn copy_in(module: &dyn Module, state: &StateDict) {
    for (key, tensor) in named_tensors(module) {
        if let Some(stored) = state.get(&key).filter(|stored| stored.shape() == tensor.shape()) {
            no_grad(|| tensor.copy_(&Tensor::new(stored.to_array())));
        }
    }
}

/// Loads all of `state`, or none of it.
///
/// `compare(module, state)` lists the differences. Unless that list `is_empty()` it is the error,
/// and the module must be left exactly as it was. `copy_in` does the copying.
// EXERCISE load_state_dict
pub(super) fn load_strictly(module: &dyn Module, state: &StateDict) -> Result<(), StateMismatch> {
    let mismatch = compare(module, state);
    if !mismatch.is_empty() {
        return Err(mismatch);
    }
    copy_in(module, state);
    Ok(())
}

/// `differences`, less the batch counter that PyTorch's BatchNorm saves and ours does not have.
pub(super) fn compare(module: &dyn Module, state: &StateDict) -> StateMismatch {
    let counter = |(key, _): (String, _)| {
        Some(format!("{}num_batches_tracked", key.strip_suffix("running_mean")?))
    };
    let counters: HashSet<_> = named_tensors(module).into_iter().filter_map(counter).collect();
    let mut mismatch = differences(module, state);
    mismatch.unexpected.retain(|key| !counters.contains(key));
    mismatch
}

impl StateMismatch {
    /// Whether the state dict fits exactly.
    pub fn is_empty(&self) -> bool {
        self.missing.is_empty() && self.unexpected.is_empty() && self.misshapen.is_empty()
    }

    /// What the state dict has in front of every missing key, such as DataParallel's `module.`.
    pub fn extra_prefix(&self) -> Option<&str> {
        let (first, unexpected) =
            (self.missing.first()?, self.unexpected.iter().collect::<HashSet<_>>());
        let mut prefixes = self.unexpected.iter().filter_map(|key| key.strip_suffix(first));
        prefixes.find(|prefix| {
            prefix.ends_with('.')
                && self.missing.iter().all(|key| unexpected.contains(&format!("{prefix}{key}")))
        })
    }
}

impl fmt::Display for StateMismatch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.is_empty() {
            return f.write_str("all keys match");
        }
        let mut faults = Vec::new();
        if let Some(prefix) = self.extra_prefix() {
            faults.push(format!(
                "its keys start with {prefix:?}: remove that with strip_prefix({prefix:?})"
            ));
        }
        for Misshapen { key, found, expected } in &self.misshapen {
            faults.push(format!("{key} is {found:?} in the file but {expected:?} in the model"));
        }
        for (kind, keys) in [("missing", &self.missing), ("unexpected", &self.unexpected)] {
            if !keys.is_empty() {
                faults.push(format!("{kind} keys: {}", keys.join(", ")));
            }
        }
        write!(f, "cannot load the state dict: {}", faults.join("; "))
    }
}

impl std::error::Error for StateMismatch {}
