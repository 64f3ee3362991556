//! Giving an optimizer's state one more group, and its scheduler one more learning rate.

use std::collections::{HashMap, HashSet};

use super::groups::ParameterKeys;
use super::paths::within;
use crate::checkpoint::weights::is_optimizer;
use crate::state::{Dict, Error, Value};

/// The lists in PyTorch's schedulers that have an item for each group.
const PER_GROUP: [&str; 7] =
    ["base_lrs", "_last_lr", "lr_lambdas", "min_lrs", "max_lrs", "base_momentums", "max_momentums"];

/// The state dict `optimizer`, with a group for `count` new parameters after its old groups.
///
/// An optimizer's state dict looks like this, where an id is any integer:
///
/// ```text
/// {"state": {id: moments, …}, "param_groups": [{"lr": …, "params": [id, …]}, …]}
/// ```
///
/// The new group is `settings`, with `params` set to `count` distinct ids that no old group uses.
/// Old ids need not be `0, 1, 2…`: old files have memory addresses. Everything else stays as it is,
/// so the old moments stay with their ids and the new parameters start with none. A damaged state dict
/// must not cause a panic: pass the errors of `get` on.
// EXERCISE add_group
pub fn add_group(optimizer: &Value, mut settings: Dict, count: usize) -> Result<Value, Error> {
    let groups: Vec<&Value> = optimizer.get("param_groups")?;
    let mut taken = HashSet::new();
    for group in &groups {
        taken.extend(group.get::<Vec<i64>>("params")?);
    }
    let free = (taken.len() as i64..).filter(|id| !taken.contains(id));
    settings.insert("params", free.take(count).collect::<Value>());

    let mut grown = optimizer.get::<&Dict>("")?.clone();
    grown.insert(
        "param_groups",
        groups.into_iter().cloned().chain([settings.into()]).collect::<Value>(),
    );
    Ok(grown.into())
}

/// The `old` optimizer with the parameters that `keys` adds. `fresh` is the same optimizer in the new tree.
pub fn grown(old: &Value, fresh: Option<&Value>, keys: &ParameterKeys) -> Result<Value, Error> {
    let mut grown = old.clone();
    if !keys.added.is_empty() {
        let mut settings = last_group(old)?.clone();
        if let Some(fresh) = fresh.map(last_group).transpose()? {
            for (key, value) in settings.iter_mut() {
                // A fresh optimizer that has no scheduler yet is still at its initial rate.
                let or_lr = || fresh.get("lr").filter(|_| *key == "initial_lr".into());
                *value = fresh.get(key.clone()).or_else(or_lr).unwrap_or(value).clone();
            }
        }
        grown = add_group(old, settings, keys.added.len())?;
    }
    let has_names = |value: &Value| value.get::<&Value>("param_names").is_ok();
    let names = keys.groups.iter().chain([&keys.added]);
    for ((_, group), names) in grown.find_all_mut(has_names).into_iter().zip(names) {
        if let Value::Dict(group) = group {
            let names = names.iter().map(|name| within(&keys.scope, name).unwrap_or(name));
            group.insert("param_names", names.collect::<Value>());
        }
    }
    Ok(grown)
}

fn last_group(optimizer: &Value) -> Result<&Dict, Error> {
    let last = optimizer.get::<Vec<&Dict>>("param_groups")?.pop();
    last.ok_or_else(|| Error::invalid("param_groups", "is empty"))
}

pub fn is_scheduler(value: &Value) -> bool {
    matches!(value, Value::Dict(dict) if PER_GROUP.iter().any(|list| dict.get(*list).is_some()))
}

/// Puts the `grown` optimizers where the `old` ones are in `tree`, and extends their schedulers.
pub fn install(tree: &mut Value, old: &[(String, &Value)], grown: Vec<Value>) -> Result<(), Error> {
    let rates = |optimizer: &Value| -> Vec<Option<f64>> {
        let groups = optimizer.get::<Vec<&Value>>("param_groups").unwrap_or_default();
        groups.iter().map(|group| group.get("lr").ok()).collect()
    };
    let (old_rates, new_rates): (Vec<_>, Vec<_>) =
        old.iter().zip(&grown).map(|((_, old), grown)| (rates(old), rates(grown))).unzip();

    let schedulers = tree.find_all_mut(is_scheduler);
    let paired_in_order = schedulers.len() == old.len();
    for (position, (path, scheduler)) in schedulers.into_iter().enumerate() {
        // A scheduler does not name its optimizer, but it does remember the rates that it set.
        let last: Option<Vec<Option<f64>>> = scheduler.get("_last_lr").ok();
        let fits = |&index: &usize| {
            old.len() == 1 || last.as_ref().is_none_or(|last| *last == old_rates[index])
        };
        let fitting: Vec<usize> = (0..old.len()).filter(fits).collect();
        let owner = match fitting[..] {
            [] => continue,
            _ if paired_in_order && fitting.contains(&position) => position,
            [first, ..] if fitting.iter().all(|&other| new_rates[other] == new_rates[first]) => {
                first
            }
            _ => {
                return Err(Error::invalid(
                    path,
                    "could belong to several optimizers; keep the schedulers in a list, in the optimizers' order",
                ));
            }
        };
        if new_rates[owner].len() > old_rates[owner].len() {
            extend_lists(scheduler, old_rates[owner].len(), last_group(&grown[owner])?);
        }
    }
    let mut grown: HashMap<&String, Value> = old.iter().map(|(path, _)| path).zip(grown).collect();
    for (path, slot) in tree.find_all_mut(is_optimizer) {
        if let Some(optimizer) = grown.remove(&path) {
            *slot = optimizer;
        }
    }
    Ok(())
}

/// Adds an item for `group` to each list that has one for each of the `old_groups`.
fn extend_lists(scheduler: &mut Value, old_groups: usize, group: &Dict) {
    for (key, value) in scheduler.children_mut() {
        let name = key.to_string();
        match value {
            Value::List(items)
                if PER_GROUP.contains(&name.as_str()) && items.len() == old_groups =>
            {
                let item = match name.as_str() {
                    "base_lrs" => group.get("initial_lr").or(group.get("lr")),
                    "_last_lr" => group.get("lr"),
                    _ => items.last(),
                };
                items.push(item.cloned().unwrap_or_default());
            }
            // `SequentialLR` and its like hold other schedulers.
            _ => extend_lists(value, old_groups, group),
        }
    }
}
