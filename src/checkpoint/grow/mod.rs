//! Growing: carrying a run over from a smaller model to a larger one.

mod error;
mod groups;
mod optimizer;
mod options;
mod paths;
mod positions;
mod tensors;

pub use error::GrowError;
pub use optimizer::add_group;
pub use options::GrowOptions;
pub use tensors::copy_tensors;

use super::weights::{is_model, is_optimizer, models};
use crate::dict;
use crate::state::Value;
use positions::Matcher;
use tensors::Transfer;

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
    let mut matcher = Matcher::new(&old, &transfer, options, optimizers.len())?;
    let (mut groups, mut grown) = (Vec::new(), Vec::new());
    for (path, optimizer) in &optimizers {
        let fresh = new.get::<&Value>(path).ok().filter(|fresh| is_optimizer(fresh));
        let keys = matcher.keys_of(path, optimizer, fresh)?;
        grown.push(optimizer::grown(optimizer, fresh, &keys).map_err(|e| e.under(path))?);
        let lists =
            keys.groups.into_iter().chain(Some(keys.added).filter(|added| !added.is_empty()));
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
