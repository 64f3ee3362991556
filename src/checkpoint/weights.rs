//! Finding a model's weights in a checkpoint that holds other things too.

use crate::state::{Dict, Error, Key, StateDict, Value, join_path};

/// What people call a model's weights. The first three can hardly be anything else.
const USUAL_KEYS: [&str; 5] = ["model_state_dict", "state_dict", "model", "weights", "ema"];
/// How PyTorch ends the key of what a module's `get_extra_state` gives, which may be any object.
const EXTRA_STATE: &str = "_extra_state";

/// A model's weights, as they were found in a file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Weights {
    /// The tensors. There is at least one.
    pub state: StateDict,
    /// A sentence for each thing that was left out, or is in doubt.
    pub warnings: Vec<String>,
}

impl Weights {
    /// The weights in `tree`: the tree itself if it is a dict of tensors, or else the one such dict
    /// within it, whether it is called `model_state_dict`, `state_dict`, `model` or anything else.
    ///
    /// If there are several, the error lists them. Choose one with [`Weights::at`].
    pub fn find(tree: &Value) -> Result<Weights, Error> {
        let (path, model) = locate(tree)?;
        Weights::of(model, &path)
    }

    /// The tensors of the dict at `path` in `tree`. Its other entries are left out, with a warning.
    pub fn at(tree: &Value, path: &str) -> Result<Weights, Error> {
        Weights::of(tree.get(path)?, path)
    }

    fn of(model: &Value, path: &str) -> Result<Weights, Error> {
        let dict: &Dict = model.get("").map_err(|error| error.under(path))?;
        let mut weights = Weights { state: StateDict::new(), warnings: Vec::new() };
        for (key, entry) in dict.iter() {
            let is_extra = is_extra_state(key);
            let leaves = if is_extra { vec![(String::new(), entry)] } else { entry.leaves() };
            for (inner, leaf) in leaves {
                let name = join_path(&key.to_string(), inner);
                weights.add(&name, leaf, is_extra, &join_path(path, &name))?;
            }
        }
        if weights.state.is_empty() {
            return Err(Error::invalid(path, "holds no tensors"));
        }
        Ok(weights)
    }

    fn add(&mut self, name: &str, value: &Value, is_extra: bool, path: &str) -> Result<(), Error> {
        match value {
            Value::Tensor(_) if self.state.contains_key(name) => {
                return Err(Error::invalid(path, "names two tensors"));
            }
            Value::Tensor(tensor) => drop(self.state.insert(name, tensor.clone())),
            _ if !is_extra && !value.find_all(is_unreadable_tensor).is_empty() => {
                let reason =
                    format!("is a kind of tensor that forge does not read: {}", value.brief());
                return Err(Error::invalid(path, reason));
            }
            _ => {
                let (path, value) = (path.escape_debug(), value.brief());
                self.warnings.push(format!("`{path}` is left out, as it is not a tensor: {value}"));
            }
        }
        Ok(())
    }
}

/// The weights in `tree`, found as by [`Weights::find`]. Here an entry that is not a tensor is an
/// error.
///
/// If there are several, the error lists them. Choose one with `tree.get::<StateDict>(path)`.
pub fn find_weights(tree: &Value) -> Result<StateDict, Error> {
    let (path, model) = locate(tree)?;
    let state: StateDict = model.get("").map_err(|error| error.under(&path))?;
    if state.is_empty() { Err(Error::invalid(path, "holds no tensors")) } else { Ok(state) }
}

/// The dict that holds the model's weights, and its path.
fn locate(tree: &Value) -> Result<(String, &Value), Error> {
    let mut found = Vec::new();
    collect_candidates(tree, String::new(), &mut found);
    // A dict of metrics is no rival to one that has a model's name, or a model's keys.
    if found.iter().any(|(path, dict)| is_likely(path, dict)) {
        found.retain(|(path, dict)| is_likely(path, dict));
    }
    if found.len() > 1 {
        let paths: Vec<_> = found.iter().map(|(path, _)| format!("`{path}`")).collect();
        let reason = format!("holds several sets of weights; choose one of {}", paths.join(", "));
        return Err(Error::invalid("", reason));
    }
    let found = found.pop();
    if found.as_ref().is_none_or(|(path, _)| !is_named(path, &USUAL_KEYS[..3])) {
        check_model_is_readable(tree)?;
    }
    if let Some(found) = found {
        return Ok(found);
    }
    // An `.npz` file may hold arrays of text beside those of numbers.
    let text = Value::Opaque("numpy.ndarray".into());
    if tree.children().iter().all(|(_, child)| child.is_tensor() || **child == text) {
        return Ok((String::new(), tree));
    }
    // Reading the likeliest place says what is in the way.
    let path = USUAL_KEYS.into_iter().find(|key| tree.get::<&Dict>(key).is_ok()).unwrap_or("");
    tree.get::<StateDict>(path)?;
    Ok((path.into(), tree.get(path)?))
}

/// Adds to `found` each dict that might be a state dict, even one that holds more than tensors.
fn collect_candidates<'a>(value: &'a Value, path: String, found: &mut Vec<(String, &'a Value)>) {
    if is_optimizer(value) || is_bookkeeping(&path) {
        return;
    }
    if is_model(value) {
        return found.push((path, value));
    }
    let (children, before) = (value.children(), found.len());
    for (key, child) in &children {
        collect_candidates(child, join_path(&path, key), found);
    }
    // A training checkpoint may hold a tensor too, such as its loss. So a dict that holds other
    // things as well must be named as a model or have a weight of its own.
    let mut tensors = children.iter().filter(|(_, child)| child.is_tensor()).peekable();
    let has_tensors = matches!(value, Value::Dict(_)) && tensors.peek().is_some();
    let has_weight = tensors.any(|(key, _)| is_weight_key(&key.to_string()));
    let holds_model = found[before..].iter().any(|(path, dict)| is_likely(path, dict));
    if has_tensors && (has_weight || is_named(&path, &USUAL_KEYS)) && !holds_model {
        found.truncate(before);
        found.push((path, value));
    } else if has_tensors
        && has_weight
        && !found[before..].iter().any(|(path, _)| is_named(path, &USUAL_KEYS))
    {
        // Both it and a dict inside it look like the model.
        found.push((path, value));
    }
}

/// Another dict must not stand in for a model that was saved in a form that we cannot see into.
fn check_model_is_readable(tree: &Value) -> Result<(), Error> {
    for (path, value) in tree.find_all(|value| matches!(value, Value::Opaque(_))) {
        let parent = path.split('.').next().unwrap_or_default();
        let is_model = is_named(&path, &USUAL_KEYS[..3])
            || is_named(parent, &USUAL_KEYS[..3]) && is_unreadable_tensor(value);
        if is_model {
            let reason =
                format!("is {value}, which forge cannot read; save the model's state_dict()");
            return Err(Error::invalid(path, reason));
        }
    }
    Ok(())
}

fn is_likely(path: &str, dict: &Value) -> bool {
    USUAL_KEYS.iter().any(|key| path.contains(key))
        || dict.tensors().iter().any(|(key, _)| key.ends_with("weight"))
}

/// Whether the last step of `path` is one of `keys`.
fn is_named(path: &str, keys: &[&str]) -> bool {
    path.rsplit('.').next().is_some_and(|step| keys.contains(&step))
}

fn is_weight_key(key: &str) -> bool {
    is_named(key, &["weight", "bias"])
}

fn is_extra_state(key: &Key) -> bool {
    matches!(key, Key::Str(key) if key.ends_with(EXTRA_STATE))
}

/// A sparse, quantised or nested tensor, or a quantised module.
fn is_unreadable_tensor(value: &Value) -> bool {
    let Value::Opaque(class) = value else { return false };
    class.starts_with("torch.") && (class.contains("._rebuild") || class.contains(".quantized."))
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

/// A dict of nothing but named tensors, and its modules' extra state.
pub(super) fn is_model(value: &Value) -> bool {
    let Value::Dict(dict) = value else { return false };
    let fits = |(key, value): (&Key, &Value)| {
        matches!(key, Key::Str(_)) && value.is_tensor() || is_extra_state(key)
    };
    !dict.is_empty() && dict.iter().all(fits)
}

pub(super) fn is_optimizer(value: &Value) -> bool {
    matches!(value, Value::Dict(dict) if dict.get("param_groups").is_some() && dict.get("state").is_some())
}
