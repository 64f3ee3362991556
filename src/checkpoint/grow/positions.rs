//! Working out which of an optimizer's positions is which key, since files do not say.
//!
//! An optimizer trains some *scope*: a model, a part of one, or all of the models together. For each
//! scope, the guess is its keys in order, less buffers and repeats of a tied weight. A guess is kept
//! only if the counts and the moments' shapes bear it out, and bear out no other.

use std::collections::{HashMap, HashSet};

use indexmap::IndexSet;

use super::error::GrowError;
use super::groups::{GroupShapes, MAX_ALTERNATIVES, Parameter, ParameterKeys};
use super::options::GrowOptions;
use super::paths::{mentions, within};
use super::tensors::Transfer;
use crate::checkpoint::weights::models;
use crate::state::{StateDict, Value, join_path};

const BUFFERS: [&str; 3] = ["running_mean", "running_var", "num_batches_tracked"];

/// Matches each optimizer of a checkpoint to the keys of its parameters.
pub struct Matcher<'a> {
    transfer: &'a Transfer,
    options: &'a GrowOptions,
    /// For each old key, its key in the grown tree.
    new_keys: HashMap<&'a str, &'a str>,
    /// The keys that only the grown tree has.
    fresh_keys: HashSet<&'a str>,
    /// The paths of the old tree's state dicts.
    models: Vec<String>,
    scopes: IndexSet<String>,
    /// The scopes that earlier optimizers were found to train.
    matched_scopes: HashSet<String>,
    optimizer_count: usize,
}

impl<'a> Matcher<'a> {
    pub fn new(
        old: &Value,
        transfer: &'a Transfer,
        options: &'a GrowOptions,
        optimizer_count: usize,
    ) -> Result<Self, GrowError> {
        for buffer in &options.buffers {
            if !transfer.all_keys().any(|key| mentions(key, buffer)) {
                return Err(GrowError::BadOption(format!("the buffer `{buffer}` matches no key")));
            }
        }
        let models: Vec<String> = models(old).into_iter().map(|(path, _)| path).collect();
        Ok(Self {
            transfer,
            options,
            // Reversed, so that a key's own new place wins over a later one that is tied to it.
            new_keys: transfer.copied.iter().rev().map(|(from, to)| (&from[..], &to[..])).collect(),
            fresh_keys: transfer.fresh.iter().map(String::as_str).collect(),
            scopes: possible_scopes(transfer, &models, optimizer_count),
            models,
            matched_scopes: HashSet::new(),
            optimizer_count,
        })
    }

    /// The parameters of the old `optimizer` at `path`. `fresh` is the same one in the new tree.
    pub fn keys_of(
        &mut self,
        path: &str,
        optimizer: &Value,
        fresh: Option<&Value>,
    ) -> Result<ParameterKeys, GrowError> {
        let in_doubt = |reason| GrowError::InDoubt { optimizer: path.into(), reason };
        let shapes = GroupShapes::of(optimizer).map_err(|error| error.under(path))?;
        if let Some((_, listed)) = self.options.parameters.iter().find(|(at, _)| at == path) {
            return self.as_listed(listed, &shapes).map_err(in_doubt);
        }
        if self.scopes.len() * self.optimizer_count > MAX_ALTERNATIVES {
            return Err(in_doubt("there are too many models that it might train".into()));
        }
        let fresh = fresh.map(GroupShapes::of).transpose().map_err(|error| error.under(path))?;
        let fresh_count = fresh.map(|shapes| shapes.count());
        let names = recorded_names(optimizer);

        let (mut guesses, mut reasons) = (Vec::new(), String::new());
        for scope in &self.scopes {
            match self.guess(scope, &shapes, names.as_deref(), fresh_count) {
                Ok(keys) => guesses.push(keys),
                Err(reason) if self.scopes.len() == 1 => reasons = reason,
                Err(reason) => reasons += &format!("\n  for {}, {reason}", describe(scope)),
            }
        }
        if guesses.is_empty() {
            return Err(in_doubt(reasons));
        }
        self.choose(guesses).map_err(in_doubt)
    }

    /// One of several `guesses` that all fit, if it makes no difference which. It makes none between
    /// a model and its moving average, which have the same keys under different paths.
    fn choose(&mut self, mut guesses: Vec<ParameterKeys>) -> Result<ParameterKeys, String> {
        let mut seen = HashSet::new();
        guesses.retain(|guess| seen.insert((guess.groups.clone(), guess.added.clone())));
        let first = &guesses[0];
        if let Some(other) =
            guesses.iter().find(|other| relative_keys(other) != relative_keys(first))
        {
            let (first, other) = (describe(&first.scope), describe(&other.scope));
            return Err(format!("both {first} and {other} fit it"));
        }
        // Two optimizers of two equal models get one each.
        let unmatched =
            guesses.iter().position(|guess| !self.matched_scopes.contains(&guess.scope));
        let chosen = guesses.swap_remove(unmatched.unwrap_or(0));
        self.matched_scopes.insert(chosen.scope.clone());
        Ok(chosen)
    }

    /// The optimizer's parameters if it trains `scope`, or why it cannot.
    fn guess(
        &self,
        scope: &str,
        shapes: &GroupShapes,
        names: Option<&[&str]>,
        fresh_count: Option<usize>,
    ) -> Result<ParameterKeys, String> {
        let groups = match names {
            Some(names) => {
                let keys = names.iter().map(|name| join_path(scope, name)).collect();
                shapes.split(&self.with_shapes(keys)?)?
            }
            None => {
                shapes.assign(&self.with_shapes(self.parameters(&self.transfer.old, scope))?)?
            }
        };
        let added = self.added_parameters(scope);
        let count = shapes.count() + added.len();
        if let Some(fresh_count) = fresh_count.filter(|&fresh_count| fresh_count != count) {
            return Err(format!(
                "the new optimizer holds {fresh_count} parameters, but adding {added:?} makes {count}"
            ));
        }
        Ok(ParameterKeys { groups: self.renamed(groups), added, scope: scope.into() })
    }

    /// The optimizer's parameters, from the parameters, layers and models that the user has `listed`.
    fn as_listed(&self, listed: &[String], shapes: &GroupShapes) -> Result<ParameterKeys, String> {
        let old = &self.transfer.old;
        let (mut keys, mut added, mut models) = (Vec::new(), IndexSet::new(), IndexSet::new());
        for item in listed {
            let path = self.full_path(item)?;
            models.extend(self.models.iter().find(|model| within(model, &path).is_some()));
            added.extend(self.added_parameters(&path));
            keys.extend(if old.contains_key(&path) {
                vec![path]
            } else {
                self.parameters(old, &path)
            });
        }
        // The only optimizer of a model takes all that is new in it, not only in the named parts.
        if self.optimizer_count <= self.models.len() {
            added = models.iter().flat_map(|model| self.added_parameters(model)).collect();
        }
        if keys.iter().collect::<HashSet<_>>().len() < keys.len() {
            return Err("a parameter is listed twice".into());
        }
        Ok(ParameterKeys {
            groups: self.renamed(shapes.split(&self.with_shapes(keys)?)?),
            added: added.into_iter().collect(),
            scope: if models.len() == 1 { models[0].clone() } else { String::new() },
        })
    }

    /// The path in the old tree that the user means by `key`, which may lack its model's path.
    fn full_path(&self, key: &str) -> Result<String, String> {
        let exists = |path: &str| self.transfer.old.keys().any(|old| within(path, old).is_some());
        if exists(key) {
            return Ok(key.into());
        }
        let in_models = self.models.iter().map(|model| join_path(model, key));
        match &in_models.filter(|path| exists(path)).collect::<Vec<_>>()[..] {
            [path] => Ok(path.clone()),
            [] => Err(format!("no old key is, or starts with, `{key}`")),
            paths => Err(format!("`{key}` could be any of {paths:?}")),
        }
    }

    /// The keys under `scope`, less buffers and repeats of a tied weight.
    fn parameters(&self, weights: &StateDict, scope: &str) -> Vec<String> {
        let buffers = || BUFFERS.into_iter().chain(self.options.buffers.iter().map(String::as_str));
        let mut seen = HashSet::new();
        let parameters = weights.iter().filter(|(key, tensor)| {
            within(scope, key).is_some()
                && tensor.dtype().is_float()
                && !buffers().any(|buffer| mentions(key, buffer))
                && tensor.identity().is_none_or(|identity| seen.insert(identity))
        });
        parameters.map(|(key, _)| key.clone()).collect()
    }

    /// The parameters under `scope` that only the grown tree has.
    fn added_parameters(&self, scope: &str) -> Vec<String> {
        let mut parameters = self.parameters(&self.transfer.grown, scope);
        parameters.retain(|key| self.fresh_keys.contains(key.as_str()));
        parameters
    }

    fn with_shapes(&self, old_keys: Vec<String>) -> Result<Vec<Parameter<'a>>, String> {
        let parameter = |key: String| match self.transfer.old.get(&key) {
            Some(tensor) => Ok(Parameter { key, shape: tensor.shape() }),
            None => Err(format!("there is no `{key}`")),
        };
        old_keys.into_iter().map(parameter).collect()
    }

    fn renamed(&self, mut groups: Vec<Vec<String>>) -> Vec<Vec<String>> {
        for key in groups.iter_mut().flatten() {
            *key = self.new_keys[key.as_str()].into();
        }
        groups
    }
}

/// The paths of all that an optimizer might train.
fn possible_scopes(
    transfer: &Transfer,
    models: &[String],
    optimizer_count: usize,
) -> IndexSet<String> {
    let mut scopes: IndexSet<String> = models.iter().cloned().collect();
    let is_one_model =
        matches!(models, [model] if transfer.all_keys().all(|key| within(model, key).is_some()));
    if !is_one_model {
        // It may train everything, or one of the entries at the top of the tree.
        scopes.insert(String::new());
        scopes.extend(transfer.old.keys().filter_map(|key| Some(key.split_once('.')?.0.into())));
    }
    // Several optimizers may each train a part of one model, as a GAN's do its two halves.
    if optimizer_count > models.len() {
        for model in models {
            let parts = transfer.old.keys().filter_map(|key| within(model, key)?.split_once('.'));
            scopes.extend(parts.map(|(part, _)| join_path(model, part)));
        }
    }
    scopes
}

/// All of the keys, without the path of their scope.
fn relative_keys(keys: &ParameterKeys) -> Vec<&str> {
    let all = keys.groups.iter().flatten().chain(&keys.added);
    all.map(|key| within(&keys.scope, key).unwrap_or(key)).collect()
}

/// PyTorch records the names if the optimizer was given `named_parameters()`.
fn recorded_names(optimizer: &Value) -> Option<Vec<&str>> {
    let mut names = Vec::new();
    for group in optimizer.get::<Vec<&Value>>("param_groups").ok()? {
        names.extend(group.get::<Vec<&str>>("param_names").ok()?);
    }
    Some(names)
}

fn describe(scope: &str) -> String {
    if scope.is_empty() { "all the models together".into() } else { format!("`{scope}`") }
}
