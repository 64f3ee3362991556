//! Moving the old weights, and the values round them, into the new tree.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::error::GrowError;
use super::optimizer::is_scheduler;
use super::options::GrowOptions;
use super::paths::within;
use crate::checkpoint::weights::{is_bookkeeping, is_optimizer, models};
use crate::state::{self, StateDict, Value, join_path};

/// The state dict `new`, with each tensor of `old` in place of the one that has its key.
///
/// The result has the keys of `new`, in their order. Those that `old` lacks keep their values.
///
/// Every old tensor must find a place. If its key is not in `new`, or is there with another shape,
/// the result is an error: one sentence for *each* such tensor, in any words that include its key.
// EXERCISE copy_tensors
pub fn copy_tensors(old: &StateDict, new: &StateDict) -> Result<StateDict, Vec<String>> {
    let (mut grown, mut problems) = (new.clone(), Vec::new());
    for (key, tensor) in old {
        match new.get(key) {
            Some(place) if place.shape() == tensor.shape() => {
                drop(grown.insert(key, tensor.clone()))
            }
            Some(place) => {
                problems.push(format!(
                    "`{key}` was {:?} and is {:?}",
                    tensor.shape(),
                    place.shape()
                ));
            }
            None => problems.push(format!("`{key}` is not in the new model")),
        }
    }
    if problems.is_empty() { Ok(grown) } else { Err(problems) }
}

/// Where each weight goes. Weights are named by their paths in the whole tree.
pub struct Transfer {
    pub old: StateDict,
    /// The weights of the new model, with the old values in place.
    pub grown: StateDict,
    pub copied: Vec<(String, String)>,
    pub fresh: Vec<String>,
}

impl Transfer {
    pub fn plan(
        old_tree: &Value,
        new_tree: &Value,
        options: &GrowOptions,
    ) -> Result<Self, GrowError> {
        let is_training = !old_tree.find_all(is_optimizer).is_empty();
        let (old, new) = (weights(old_tree, is_training)?, weights(new_tree, is_training)?);
        let copied = renamed(&old, old_tree, &options.renames)?;
        let mut moved = StateDict::new();
        for (from, to) in &copied {
            if moved.insert(to, old[from].clone()).is_some() {
                let message =
                    format!("two old tensors would become `{to}`; rename the other one too");
                return Err(GrowError::BadOption(message));
            }
        }
        let mut grown = copy_tensors(&moved, &new).map_err(GrowError::NoPlace)?;

        // A weight that is tied in the new model must end with one value under all of its names.
        let mut sources = HashMap::new();
        for (key, tensor) in &moved {
            if let Some(identity) = new[key].identity()
                && let Some(other) =
                    sources.insert(identity, key).filter(|other| moved[other] != *tensor)
            {
                return Err(GrowError::NoPlace(vec![format!(
                    "`{other}` and `{key}` differ, but are tied now"
                )]));
            }
        }
        let (mut copied, mut fresh) = (copied, Vec::new());
        let origins: HashMap<_, _> =
            copied.iter().map(|(from, to)| (to.clone(), from.clone())).collect();
        for (key, tensor) in new.iter().filter(|(key, _)| !moved.contains_key(key)) {
            match tensor.identity().and_then(|identity| sources.get(&identity)) {
                Some(&source) => {
                    grown.insert(key, moved[source].clone());
                    copied.push((origins[source].clone(), key.clone()));
                }
                None => fresh.push(key.clone()),
            }
        }
        Ok(Self { old, grown, copied, fresh })
    }

    /// The old keys, and then the new ones.
    pub fn all_keys(&self) -> impl Iterator<Item = &str> {
        self.old.keys().chain(self.grown.keys())
    }

    /// Puts the grown weights into `tree`, and with them all that `old` holds besides weights.
    pub fn apply(&self, old: &Value, tree: &mut Value) {
        for (path, slot) in tree.find_all_mut(Value::is_tensor) {
            if let Some(tensor) = self.grown.get(&path) {
                *slot = tensor.clone().into();
            }
        }
        let weights: BTreeSet<&str> = self.all_keys().collect();
        let holds_weights = |path: &str| {
            let first_under = if path.is_empty() { String::new() } else { format!("{path}.") };
            let next = weights.range(first_under.as_str()..).next();
            weights.contains(path) || next.is_some_and(|name| within(path, name).is_some())
        };
        carry(old, tree, "", &holds_weights);
    }
}

/// The tensors of the models in `tree`. A training checkpoint has others: moments, random states,
/// and single ones at the top such as the last loss.
fn weights(tree: &Value, is_training: bool) -> Result<StateDict, state::Error> {
    let models = models(tree);
    let in_models: HashSet<String> = (models.iter())
        .flat_map(|(path, model)| {
            model.tensors().into_iter().map(move |(key, _)| join_path(path, key))
        })
        .collect();
    let mut weights = StateDict::new();
    for (path, value) in tree.find_all(|v| v.is_tensor() || is_optimizer(v) || is_scheduler(v)) {
        let is_other = !in_models.contains(&path) && (is_bookkeeping(&path) || !path.contains('.'));
        if let Some(tensor) = value.as_tensor().filter(|_| !(is_training && is_other))
            && weights.insert(&path, tensor.clone()).is_some()
        {
            return Err(state::Error::invalid(path, "names two tensors"));
        }
    }
    Ok(weights)
}

/// Each old name with its new one.
fn renamed(
    old: &StateDict,
    tree: &Value,
    renames: &[(String, String)],
) -> Result<Vec<(String, String)>, GrowError> {
    let mut unused: BTreeSet<usize> = (0..renames.len()).collect();
    let names = old.keys().map(|name| {
        // A rename may start at any dict or list on the way to the tensor, but not within a key.
        let starts = name.match_indices('.').map(|(dot, _)| dot + 1);
        let starts = starts
            .filter(|&start| !renames.is_empty() && tree.get::<&Value>(&name[..start - 1]).is_ok());
        let matches = [0].into_iter().chain(starts).flat_map(|start| {
            let rules = renames.iter().enumerate();
            rules.filter_map(move |(rule, (from, _))| {
                Some((within(from, &name[start..])?, start, rule))
            })
        });
        // The rule that reaches furthest into the name wins.
        let Some((rest, start, rule)) = matches.min_by_key(|(rest, start, _)| (rest.len(), *start))
        else {
            return (name.into(), name.into());
        };
        unused.remove(&rule);
        (name.into(), format!("{}{}", &name[..start], join_path(&renames[rule].1, rest)))
    });
    let names = names.collect();
    match unused.first().map(|&rule| &renames[rule].0) {
        Some(from) => {
            Err(GrowError::BadOption(format!("the rename of `{from}` matches no old key")))
        }
        None => Ok(names),
    }
}

/// Copies what is not a weight from `old` to the same place in `new`, making the place if need be.
fn carry(old: &Value, new: &mut Value, path: &str, holds_weights: &dyn Fn(&str) -> bool) {
    match (old, new) {
        (Value::Dict(from), Value::Dict(to)) if !is_optimizer(old) && !is_scheduler(old) => {
            for (key, value) in from.iter() {
                let path = join_path(path, key);
                match to.get_mut(key.clone()) {
                    Some(place) => carry(value, place, &path, holds_weights),
                    None if holds_weights(&path) => {} // It has been renamed.
                    None => drop(to.insert(key.clone(), value)),
                }
            }
        }
        (Value::List(from) | Value::Tuple(from), Value::List(to) | Value::Tuple(to))
            if holds_weights(path)
                || from.iter().any(|item| is_optimizer(item) || is_scheduler(item)) =>
        {
            for (index, value) in from.iter().enumerate() {
                let path = join_path(path, index);
                match to.get_mut(index) {
                    Some(place) => carry(value, place, &path, holds_weights),
                    None if holds_weights(&path) => {}
                    None => to.push(value.clone()),
                }
            }
        }
        (_, new) if !holds_weights(path) => *new = old.clone(),
        _ => {}
    }
}
