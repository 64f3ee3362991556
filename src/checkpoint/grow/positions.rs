//! Working out which of an optimizer's positions is which key, since files do not say.
//!
//! The guess is the model's keys in order, less buffers and repeats of a tied weight. It is kept
//! only if the counts and the moments' shapes bear it out, and bear out no other.

use std::collections::{HashMap, HashSet};

use indexmap::IndexSet;

use super::tensors::Transfer;
use super::{GrowError, GrowOptions, within};
use crate::checkpoint::weights::models;
use crate::state::{self, Dict, StateDict, Value, join_path};

const BUFFERS: [&str; 3] = ["running_mean", "running_var", "num_batches_tracked"];
/// What PyTorch's optimizers call the state that has its parameter's shape.
const MOMENTS: [&str; 7] =
    ["exp_avg", "momentum_buffer", "square_avg", "sum", "ax", "prev", "variance"];
/// The most ways of dealing keys to groups, and the most sets of keys, that are weighed at once.
const MOST_GUESSES: usize = 1000;

/// The parameters of one optimizer, by their paths in the grown tree.
pub struct Held {
    pub groups: Vec<Vec<String>>,
    pub added: Vec<String>,
    /// The path of the model, or the part of one, that it trains.
    pub scope: String,
}

/// For each position of each group, the shape of its moments if it has any.
type Slots<'a> = Vec<Vec<Option<&'a [usize]>>>;

pub struct Census<'a> {
    transfer: &'a Transfer,
    options: &'a GrowOptions,
    new_names: HashMap<&'a str, &'a str>,
    fresh: HashSet<&'a str>,
    models: Vec<String>,
    /// The paths of all that an optimizer might train.
    scopes: IndexSet<String>,
    /// The scopes that earlier optimizers were found to train.
    claimed: HashSet<String>,
    optimizers: usize,
}

impl<'a> Census<'a> {
    pub fn new(
        old: &Value,
        transfer: &'a Transfer,
        options: &'a GrowOptions,
        optimizers: usize,
    ) -> Result<Self, GrowError> {
        let all = || transfer.old.keys().chain(transfer.grown.keys());
        let unknown = options.buffers.iter().find(|key| !all().any(|name| mentions(name, key)));
        if let Some(key) = unknown {
            return Err(GrowError::BadOption(format!("the buffer `{key}` matches no key")));
        }
        let models: Vec<String> = models(old).into_iter().map(|(path, _)| path).collect();
        let mut scopes: IndexSet<String> = models.iter().cloned().collect();
        if !matches!(&models[..], [model] if all().all(|name| within(model, name).is_some())) {
            scopes.insert(String::new());
            scopes.extend(
                transfer.old.keys().filter_map(|name| Some(name.split_once('.')?.0.into())),
            );
        }
        // Several optimizers may share out one model, as a GAN's do its two halves.
        for model in models.iter().filter(|_| optimizers > models.len()) {
            let parts = transfer.old.keys().filter_map(|name| within(model, name)?.split_once('.'));
            scopes.extend(parts.map(|(part, _)| join_path(model, part)));
        }
        // Reversed, so that a name's own new place wins over a later one that is tied to it.
        let new_names =
            transfer.copied.iter().rev().map(|(from, to)| (&from[..], &to[..])).collect();
        let fresh = transfer.fresh.iter().map(String::as_str).collect();
        Ok(Self {
            transfer,
            options,
            new_names,
            fresh,
            models,
            scopes,
            claimed: HashSet::new(),
            optimizers,
        })
    }

    /// What the optimizer at `path` holds. `fresh` is its twin in the new tree.
    pub fn held_by(
        &mut self,
        path: &str,
        optimizer: &Value,
        fresh: Option<&Value>,
    ) -> Result<Held, GrowError> {
        let in_doubt = |reason| GrowError::InDoubt { optimizer: path.into(), reason };
        let slots = slots(optimizer).map_err(|error| error.under(path))?;
        if let Some((_, keys)) = self.options.parameters.iter().find(|(at, _)| at == path) {
            return self.as_told(keys, &slots).map_err(in_doubt);
        }
        if self.scopes.len() * self.optimizers > MOST_GUESSES {
            return Err(in_doubt("there are too many models that it might train".into()));
        }
        let fresh_slots = fresh.map(self::slots).transpose().map_err(|error| error.under(path))?;
        let fresh_count = fresh_slots.map(|slots| slots.iter().map(Vec::len).sum());
        let names = recorded_names(optimizer);

        let (mut fits, mut misfits) = (Vec::new(), Vec::new());
        for scope in &self.scopes {
            match self.guess(scope, &slots, names.as_deref(), fresh_count) {
                Ok(held) => fits.push(held),
                Err(reason) if self.scopes.len() == 1 => misfits.push(reason),
                Err(reason) => misfits.push(format!("\n  for {}, {reason}", shown(scope))),
            }
        }
        // A model and its moving average both fit, but it makes no difference which is meant.
        let outcome = |held: &Held| {
            let short = |name: &String| within(&held.scope, name).unwrap_or(name).to_string();
            held.groups.iter().flatten().chain(&held.added).map(short).collect::<Vec<_>>()
        };
        let mut seen = HashSet::new();
        fits.retain(|held| seen.insert((held.groups.clone(), held.added.clone())));
        match &fits[..] {
            [] => Err(in_doubt(misfits.concat())),
            [first, rest @ ..] => {
                match rest.iter().find(|other| outcome(other) != outcome(first)) {
                    Some(other) => Err(in_doubt(format!(
                        "both {} and {} fit it",
                        shown(&first.scope),
                        shown(&other.scope)
                    ))),
                    None => {
                        let unclaimed =
                            fits.iter().position(|held| self.claimed.insert(held.scope.clone()));
                        Ok(fits.swap_remove(unclaimed.unwrap_or(0)))
                    }
                }
            }
        }
    }

    fn guess(
        &self,
        scope: &str,
        slots: &Slots,
        names: Option<&[&str]>,
        fresh_count: Option<usize>,
    ) -> Result<Held, String> {
        let groups = match names {
            Some(names) => {
                self.in_order(names.iter().map(|name| join_path(scope, name)).collect(), slots)?
            }
            None => self.dealt(self.parameters(&self.transfer.old, scope), slots)?,
        };
        let held = self.held(groups, self.added(scope), scope);
        let count = held.groups.iter().map(Vec::len).sum::<usize>() + held.added.len();
        match fresh_count.filter(|&fresh_count| fresh_count != count) {
            Some(fresh_count) => Err(format!(
                "the new optimizer holds {fresh_count} parameters, but adding {:?} makes {count}",
                held.added
            )),
            None => Ok(held),
        }
    }

    fn as_told(&self, keys: &[String], slots: &Slots) -> Result<Held, String> {
        let old = &self.transfer.old;
        let (mut names, mut added, mut models) = (Vec::new(), IndexSet::new(), IndexSet::new());
        for key in keys {
            let exists = |path: &String| old.keys().any(|name| within(path, name).is_some());
            let in_models = self.models.iter().map(|model| join_path(model, key)).filter(exists);
            let path = match (exists(key), &in_models.collect::<Vec<_>>()[..]) {
                (true, _) => key.clone(),
                (_, [path]) => path.clone(),
                (_, []) => return Err(format!("no old key is, or starts with, `{key}`")),
                (_, paths) => return Err(format!("`{key}` could be any of {paths:?}")),
            };
            models.extend(self.models.iter().find(|model| within(model, &path).is_some()));
            added.extend(self.added(&path));
            names.extend(if old.contains_key(&path) {
                vec![path]
            } else {
                self.parameters(old, &path)
            });
        }
        // The only optimizer of a model takes all that is new in it, not only in the named parts.
        if self.optimizers <= self.models.len() {
            added = models.iter().flat_map(|model| self.added(model)).collect();
        }
        if names.iter().collect::<HashSet<_>>().len() < names.len() {
            return Err("a parameter is listed twice".into());
        }
        let scope = if models.len() == 1 { models[0] } else { "" };
        Ok(self.held(self.in_order(names, slots)?, added.into_iter().collect(), scope))
    }

    fn held(&self, mut groups: Vec<Vec<String>>, added: Vec<String>, scope: &str) -> Held {
        groups.iter_mut().flatten().for_each(|name| *name = self.new_names[name.as_str()].into());
        Held { groups, added, scope: scope.into() }
    }

    /// The keys under `scope`, less buffers and repeats of a tied weight.
    fn parameters(&self, weights: &StateDict, scope: &str) -> Vec<String> {
        let buffers = || BUFFERS.into_iter().chain(self.options.buffers.iter().map(String::as_str));
        let mut seen = HashSet::new();
        let parameters = weights.iter().filter(|(name, tensor)| {
            within(scope, name).is_some()
                && tensor.dtype().is_float()
                && !buffers().any(|key| mentions(name, key))
                && tensor.identity().is_none_or(|identity| seen.insert(identity))
        });
        parameters.map(|(name, _)| name.clone()).collect()
    }

    fn added(&self, scope: &str) -> Vec<String> {
        let mut parameters = self.parameters(&self.transfer.grown, scope);
        parameters.retain(|name| self.fresh.contains(name.as_str()));
        parameters
    }

    /// Cuts `names` into the groups, one after another, if their shapes allow.
    fn in_order(&self, names: Vec<String>, slots: &Slots) -> Result<Vec<Vec<String>>, String> {
        check_count(&names, slots)?;
        for (position, (name, slot)) in names.iter().zip(slots.iter().flatten()).enumerate() {
            let shape = self.transfer.old.get(name).ok_or(format!("there is no `{name}`"))?.shape();
            if let Some(moments) = slot.filter(|moments| *moments != shape) {
                return Err(format!(
                    "position {position} has moments of {moments:?}, but `{name}` is {shape:?}"
                ));
            }
        }
        let mut names = names.into_iter();
        Ok(slots.iter().map(|group| names.by_ref().take(group.len()).collect()).collect())
    }

    /// Deals `names` out to the groups, keeping their order within each, if just one way fits.
    fn dealt(&self, names: Vec<String>, slots: &Slots) -> Result<Vec<Vec<String>>, String> {
        check_count(&names, slots)?;
        let ambiguous =
            || format!("its {} groups could be made up in more than one way", slots.len());
        if slots.len() * slots.len() > MOST_GUESSES {
            return Err(ambiguous());
        }
        // For each step, the ways to get there: by how full each group is, the group that took the
        // last name, and whether that is the only way.
        let mut steps = vec![HashMap::from([(vec![0; slots.len()], (0, true))])];
        for (step, name) in names.iter().enumerate() {
            let (shape, mut next) = (self.transfer.old[name].shape(), HashMap::new());
            for (filled, &(_, is_only)) in &steps[step] {
                for (group, slots) in slots.iter().enumerate() {
                    if slots.get(filled[group]).is_some_and(|slot| slot.is_none_or(|s| s == shape))
                    {
                        let mut filled = filled.clone();
                        filled[group] += 1;
                        next.entry(filled)
                            .and_modify(|way| *way = (group, false))
                            .or_insert((group, is_only));
                    }
                }
            }
            if next.len() > MOST_GUESSES || step * next.len() > MOST_GUESSES * MOST_GUESSES {
                return Err(ambiguous());
            }
            steps.push(next);
        }
        let mut filled: Vec<usize> = slots.iter().map(Vec::len).collect();
        match steps[names.len()].get(&filled) {
            None => return self.in_order(names, slots), // It fails too, and says where.
            Some((_, false)) => return Err(ambiguous()),
            Some((_, true)) => {}
        }
        let mut groups: Vec<_> = filled.iter().map(|&len| vec![String::new(); len]).collect();
        for (name, ways) in names.into_iter().zip(&steps[1..]).rev() {
            let group = ways[&filled].0;
            filled[group] -= 1;
            groups[group][filled[group]] = name;
        }
        Ok(groups)
    }
}

fn check_count(names: &[String], slots: &Slots) -> Result<(), String> {
    match slots.iter().map(Vec::len).sum::<usize>() {
        count if count == names.len() => Ok(()),
        count => Err(format!(
            "it holds {count} parameters, but {} keys look like parameters",
            names.len()
        )),
    }
}

fn slots(optimizer: &Value) -> Result<Slots<'_>, state::Error> {
    let state: &Dict = optimizer.get("state")?;
    let shape = |id: i64| {
        let state = state.get(id)?;
        MOMENTS.iter().find_map(|name| Some(state.get::<&Value>(name).ok()?.as_tensor()?.shape()))
    };
    let groups = 0..optimizer.get::<Vec<&Dict>>("param_groups")?.len();
    let ids =
        groups.map(|group| optimizer.get::<Vec<i64>>(&format!("param_groups.{group}.params")));
    ids.map(|ids| Ok(ids?.into_iter().map(shape).collect())).collect()
}

/// PyTorch records the names if the optimizer was given `named_parameters()`.
fn recorded_names(optimizer: &Value) -> Option<Vec<&str>> {
    let groups = optimizer.get::<Vec<&Value>>("param_groups").ok()?.into_iter();
    let names: Option<Vec<Vec<&str>>> = groups.map(|group| group.get("param_names").ok()).collect();
    Some(names?.concat())
}

/// Whether `key` is one or more whole steps of `path`.
fn mentions(path: &str, key: &str) -> bool {
    format!(".{path}.").contains(&format!(".{}.", key.trim_end_matches('.')))
}

fn shown(scope: &str) -> String {
    if scope.is_empty() { "all the models together".into() } else { format!("`{scope}`") }
}
