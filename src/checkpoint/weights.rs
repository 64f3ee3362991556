//! Finding a model's weights in a checkpoint that holds other things too.

use crate::state::{Dict, Error, Key, StateDict, Value};

const USUAL_KEYS: [&str; 5] = ["model_state_dict", "state_dict", "model", "weights", "ema"];

/// The weights in `tree`: the tree itself if it is a dict of tensors, or else the one such dict
/// within it, whether it is called `model_state_dict`, `state_dict`, `model` or anything else.
///
/// If there are several, the error lists them. Choose one with `tree.get::<StateDict>(path)`.
pub fn find_weights(tree: &Value) -> Result<StateDict, Error> {
    let mut found = models(tree);
    // A dict of metrics is no rival to one that has a model's name, or a model's keys.
    let is_likely = |(path, model): &(String, &Value)| {
        USUAL_KEYS.iter().any(|key| path.contains(key))
            || model.tensors().iter().any(|(key, _)| key.ends_with("weight"))
    };
    if found.iter().any(is_likely) {
        found.retain(is_likely);
    }
    if found.len() > 1 {
        let paths: Vec<_> = found.iter().map(|(path, _)| format!("`{path}`")).collect();
        let reason = format!("holds several sets of weights; choose one of {}", paths.join(", "));
        return Err(Error::invalid("", reason));
    }
    match found.pop() {
        Some((path, model)) => model.get("").map_err(|error: Error| error.under(&path)),
        // Reading the likeliest place says which entry is in the way.
        None => tree
            .get(USUAL_KEYS.into_iter().find(|key| tree.get::<&Dict>(key).is_ok()).unwrap_or("")),
    }
}

/// The dicts in `tree` that look like state dicts, with their paths.
pub(super) fn models(tree: &Value) -> Vec<(String, &Value)> {
    let mut found = tree.find_all(|value| is_optimizer(value) || is_model(value));
    found.retain(|(path, value)| !is_optimizer(value) && !is_bookkeeping(path));
    found
}

/// Whether `path` sounds like the state of an optimizer, a generator or the like.
pub(super) fn is_bookkeeping(path: &str) -> bool {
    let path = path.to_lowercase();
    ["optimiz", "sched", "rng", "random", "scaler", "callbacks"]
        .iter()
        .any(|word| path.contains(word))
}

/// A dict of nothing but named tensors.
pub(super) fn is_model(value: &Value) -> bool {
    let Value::Dict(dict) = value else { return false };
    !dict.is_empty()
        && dict.iter().all(|(key, value)| matches!(key, Key::Str(_)) && value.is_tensor())
}

pub(super) fn is_optimizer(value: &Value) -> bool {
    matches!(value, Value::Dict(dict) if dict.get("param_groups").is_some() && dict.get("state").is_some())
}
