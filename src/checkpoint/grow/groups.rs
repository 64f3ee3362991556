//! Fitting a list of parameters to an optimizer's groups, by their number and their shapes.

use std::collections::HashMap;

use crate::state::{self, Dict, StoredTensor, Value};

/// What PyTorch's optimizers call the state that has its parameter's shape.
const MOMENTS: [&str; 7] =
    ["exp_avg", "momentum_buffer", "square_avg", "sum", "ax", "prev", "variance"];
/// With more alternatives than this to weigh at once, we stop and ask the user.
pub const MAX_ALTERNATIVES: usize = 1000;

/// The parameters of one optimizer, by their paths in the grown tree.
pub struct ParameterKeys {
    /// The old parameters, group by group.
    pub groups: Vec<Vec<String>>,
    /// The new ones.
    pub added: Vec<String>,
    /// The path of the model, or the part of one, that it trains.
    pub scope: String,
}

/// A tensor of the model that an optimizer might hold.
pub struct Parameter<'a> {
    pub key: String,
    pub shape: &'a [usize],
}

/// All that an optimizer's state dict says about its parameters: for each position of each group,
/// the shape of the moments there. A parameter that has had no step yet has none.
pub struct GroupShapes<'a>(Vec<Vec<Option<&'a [usize]>>>);

/// How many parameters each group has been given so far.
type Counts = Vec<usize>;

/// How the search in [`GroupShapes::assign`] came to some [`Counts`].
#[derive(Clone, Copy)]
struct Step {
    /// The group that was given the latest parameter.
    group: usize,
    /// Whether no other assignment of the parameters so far gives these counts.
    is_unique: bool,
}

impl<'a> GroupShapes<'a> {
    pub fn of(optimizer: &'a Value) -> Result<Self, state::Error> {
        let states: &Dict = optimizer.get("state")?;
        let mut groups = Vec::new();
        for group in 0..optimizer.get::<Vec<&Dict>>("param_groups")?.len() {
            let ids: Vec<i64> = optimizer.get(&format!("param_groups.{group}.params"))?;
            groups.push(ids.into_iter().map(|id| moment_shape(states.get(id)?)).collect());
        }
        Ok(GroupShapes(groups))
    }

    /// The number of parameters in all groups.
    pub fn count(&self) -> usize {
        self.0.iter().map(Vec::len).sum()
    }

    /// Cuts `parameters` into the groups, one after another, if their shapes allow.
    pub fn split(&self, parameters: &[Parameter]) -> Result<Vec<Vec<String>>, String> {
        self.check_count(parameters)?;
        let positions = self.0.iter().flatten();
        for (position, (Parameter { key, shape }, moments)) in
            parameters.iter().zip(positions).enumerate()
        {
            if let Some(moments) = moments
                && moments != shape
            {
                return Err(format!(
                    "position {position} has moments of {moments:?}, but `{key}` is {shape:?}"
                ));
            }
        }
        let mut keys = parameters.iter().map(|parameter| parameter.key.clone());
        Ok(self.0.iter().map(|group| keys.by_ref().take(group.len()).collect()).collect())
    }

    /// Assigns `parameters` to the groups, keeping their order within each, if just one way fits.
    ///
    /// Groups may interleave, as when weights decay and biases do not. Trying every assignment would
    /// take exponential time, so this is a dynamic program: where the next parameter can go depends
    /// only on how many each group has already, and not on which.
    pub fn assign(&self, parameters: &[Parameter]) -> Result<Vec<Vec<String>>, String> {
        self.check_count(parameters)?;
        let group_count = self.0.len();
        let ambiguous =
            || format!("its {group_count} groups could be made up in more than one way");
        if group_count * group_count > MAX_ALTERNATIVES {
            return Err(ambiguous());
        }

        // `reachable[i]` has the counts that the first `i` parameters can lead to.
        let start = (vec![0; group_count], Step { group: 0, is_unique: true });
        let mut reachable = vec![HashMap::from([start])];
        for (i, parameter) in parameters.iter().enumerate() {
            let next = self.add_parameter(&reachable[i], parameter.shape);
            if next.len() > MAX_ALTERNATIVES || i * next.len() > MAX_ALTERNATIVES.pow(2) {
                return Err(ambiguous());
            }
            reachable.push(next);
        }

        // Every group must end up full. From there, the steps lead back to the start.
        let mut counts: Counts = self.0.iter().map(Vec::len).collect();
        match reachable[parameters.len()].get(&counts) {
            None => return self.split(parameters), // It fails too, and says where.
            Some(step) if !step.is_unique => return Err(ambiguous()),
            Some(_) => {}
        }
        let mut groups = vec![Vec::new(); group_count];
        for (i, parameter) in parameters.iter().enumerate().rev() {
            let group = reachable[i + 1][&counts].group;
            counts[group] -= 1;
            groups[group].push(parameter.key.clone());
        }
        groups.iter_mut().for_each(|group| group.reverse());
        Ok(groups)
    }

    /// The counts that those `before` lead to when some group takes a parameter of this `shape`.
    fn add_parameter(
        &self,
        before: &HashMap<Counts, Step>,
        shape: &[usize],
    ) -> HashMap<Counts, Step> {
        let mut after = HashMap::new();
        for (counts, step) in before {
            for (group, positions) in self.0.iter().enumerate() {
                let Some(moments) = positions.get(counts[group]) else { continue }; // It is full.
                if moments.is_none_or(|moments| moments == shape) {
                    let mut counts = counts.clone();
                    counts[group] += 1;
                    let is_unique = step.is_unique && !after.contains_key(&counts);
                    after.insert(counts, Step { group, is_unique });
                }
            }
        }
        after
    }

    fn check_count(&self, parameters: &[Parameter]) -> Result<(), String> {
        let (count, keys) = (self.count(), parameters.len());
        if count != keys {
            return Err(format!(
                "it holds {count} parameters, but {keys} keys look like parameters"
            ));
        }
        Ok(())
    }
}

/// The shape of a parameter, going by its optimizer's `state` for it.
fn moment_shape(state: &Value) -> Option<&[usize]> {
    MOMENTS.iter().find_map(|name| Some(state.get::<&StoredTensor>(name).ok()?.shape()))
}
