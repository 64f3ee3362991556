//! Growing: carrying a run over from a smaller model to a larger one.

mod optimizer;
mod positions;
mod tensors;

pub use optimizer::add_group;
pub use tensors::copy_tensors;

use super::weights::{is_model, is_optimizer, models};
use crate::dict;
use crate::state::{self, Value};
use positions::Census;
use tensors::Transfer;

/// What [`grow`] cannot work out for itself.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct GrowOptions {
    renames: Vec<(String, String)>,
    buffers: Vec<String>,
    parameters: Vec<(String, Vec<String>)>,
}

impl GrowOptions {
    /// No renames and no hints.
    pub fn new() -> Self {
        Self::default()
    }

    /// Moves the old key `from`, and all under it, to `to`: `layers.2` takes `layers.2.weight`
    /// along, but not `layers.20.weight`. All renames happen at once, so they may form a chain or a
    /// swap. Put a model's path in front to rename in that model alone.
    pub fn rename(mut self, from: &str, to: &str) -> Self {
        self.renames.push((from.trim_end_matches('.').into(), to.trim_end_matches('.').into()));
        self
    }

    /// Says that no optimizer holds the tensors with `key` in their path: they are buffers, are
    /// frozen, or repeat a tied weight. BatchNorm's buffers and integer tensors are known already.
    pub fn buffer(mut self, key: &str) -> Self {
        self.buffers.push(key.into());
        self
    }

    /// Says which old parameters the optimizer at the path `optimizer` holds, in its order, group
    /// after group. Each key names a parameter, or a layer or model with all of its parameters.
    pub fn parameters<K: Into<String>>(
        mut self,
        optimizer: &str,
        keys: impl IntoIterator<Item = K>,
    ) -> Self {
        self.parameters.push((optimizer.into(), keys.into_iter().map(Into::into).collect()));
        self
    }
}

/// A grown checkpoint, and an account of it. Tensors are named by their paths.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Grown {
    /// The checkpoint.
    pub tree: Value,
    /// The tensors that were copied: their old names and their new ones.
    pub copied: Vec<(String, String)>,
    /// The tensors that keep their fresh values.
    pub fresh: Vec<String>,
    /// Every group of every optimizer. To load one, build it with these groups.
    pub groups: Vec<Group>,
}

/// A parameter group of a grown optimizer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Group {
    /// The optimizer's path.
    pub optimizer: String,
    /// The group's position in the optimizer.
    pub index: usize,
    /// Its parameters, in order.
    pub parameters: Vec<String>,
}

/// Why a checkpoint could not be grown.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum GrowError {
    /// Old entries have no place in the new model, or a place of another shape.
    #[error(
        "not every old entry has a place in the new model:\n  {}\nIf layers have moved, give a rename \
         (--rename FROM=TO) for each",
        .0.join("\n  ")
    )]
    NoPlace(Vec<String>),
    /// An option names something that is not there, or contradicts another.
    #[error("{0}")]
    BadOption(String),
    /// It is not certain which parameters an optimizer holds.
    #[error(
        "cannot tell which parameters `{optimizer}` holds: {reason}\nName the tensors that it does not \
         hold (--buffer KEY), or list in its order those that it does (--parameters {optimizer}=KEY,KEY,…)"
    )]
    InDoubt {
        /// The optimizer's path.
        optimizer: String,
        /// What does not add up.
        reason: String,
    },
    /// A checkpoint is not laid out as PyTorch lays it out.
    #[error(transparent)]
    Content(#[from] state::Error),
}

/// Copies the state in `old` into `new`, which is that of a larger model. Each may be bare weights
/// or a training checkpoint.
///
/// Every old tensor must find a place of its own shape. New layers keep their fresh values. Each
/// optimizer keeps its groups and moments, and gets one more group for the new parameters, with the
/// settings of the last group in `new`; its scheduler's lists grow to match. Other values, such as
/// the epoch, come from `old`.
///
/// ```
/// use forge::array::Array;
/// use forge::checkpoint::{GrowOptions, grow};
/// use forge::dict;
///
/// let old = dict! { "0.bias" => Array::ones(&[4]), "1.bias" => Array::ones(&[2]) };
/// let zeros = |len| Array::zeros(&[len]);
/// let new = dict! { "0.bias" => zeros(4), "1.bias" => zeros(4), "2.bias" => zeros(2) };
///
/// let grown = grow(&old, &new, &GrowOptions::new().rename("1", "2"))?;
/// assert_eq!(grown.tree.get::<Array>("2.bias")?, Array::ones(&[2]));
/// assert_eq!(grown.fresh, ["1.bias"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn grow(old: &Value, new: &Value, options: &GrowOptions) -> Result<Grown, GrowError> {
    let (old, mut tree) = aligned(old, new);
    let transfer = Transfer::plan(&old, &tree, options)?;
    transfer.apply(&old, &mut tree);

    let optimizers = old.find_all(is_optimizer);
    let is_known = |path: &String| optimizers.iter().any(|(known, _)| known == path);
    if let Some((path, _)) = options.parameters.iter().find(|(path, _)| !is_known(path)) {
        let known: Vec<_> = optimizers.iter().map(|(path, _)| path).collect();
        return Err(GrowError::BadOption(format!(
            "`{path}` is not one of the optimizers {known:?}"
        )));
    }
    let mut census = Census::new(&old, &transfer, options, optimizers.len())?;
    let (mut groups, mut grown) = (Vec::new(), Vec::new());
    for (path, optimizer) in &optimizers {
        let fresh = new.get::<&Value>(path).ok().filter(|fresh| is_optimizer(fresh));
        let held = census.held_by(path, optimizer, fresh)?;
        grown.push(optimizer::grown(optimizer, fresh, &held).map_err(|e| e.under(path))?);
        let lists =
            held.groups.into_iter().chain(Some(held.added).filter(|added| !added.is_empty()));
        let group = |(index, parameters)| Group { optimizer: path.clone(), index, parameters };
        groups.extend(lists.enumerate().map(group));
    }
    optimizer::install(&mut tree, &optimizers, grown)?;
    Ok(Grown { tree, copied: transfer.copied, fresh: transfer.fresh, groups })
}

/// `old` and `new` with their weights at the same path, if only one of them is bare weights.
fn aligned(old: &Value, new: &Value) -> (Value, Value) {
    match (&models(old)[..], &models(new)[..]) {
        ([(path, _)], _)
            if !path.is_empty() && is_model(new) && !old.find_all(is_optimizer).is_empty() =>
        {
            let mut tree = old.clone();
            for (_, model) in tree.find_all_mut(is_model).into_iter().filter(|(at, _)| at == path) {
                *model = new.clone();
            }
            (old.clone(), tree)
        }
        (_, [(path, _)])
            if !path.is_empty() && is_model(old) && !new.find_all(is_optimizer).is_empty() =>
        {
            (dict! { path => old }, new.clone())
        }
        _ => (old.clone(), new.clone()),
    }
}

/// What follows `scope` in `path`, if `path` is `scope` or lies under it. All lies under "".
fn within<'a>(scope: &str, path: &'a str) -> Option<&'a str> {
    let rest = path.strip_prefix(scope)?;
    if scope.is_empty() || rest.is_empty() { Some(rest) } else { rest.strip_prefix('.') }
}
