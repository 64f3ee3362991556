//! The walk over a tree of modules, and what follows directly from it.

use std::collections::HashSet;

use super::{Buffer, Module, Parameter};
use crate::autograd::Tensor;

/// `name` inside the module at `path`. The root's path is empty, and adds no dot.
pub(super) fn join(path: &str, name: &str) -> String {
    if path.is_empty() { name.into() } else { format!("{path}.{name}") }
}

/// `root` and all its descendants, each with its path.
///
/// `root` comes first, with the empty path. Each child follows in the order of
/// `named_children()`, and its whole subtree comes before the next child. A child's path is
/// `join(its parent's path, its name)`. Module trees are shallow, so you may recurse.
// EXERCISE named_modules
pub(super) fn named_modules(root: &dyn Module) -> Vec<(String, &dyn Module)> {
    let mut modules = Vec::new();
    let mut unvisited = vec![(String::new(), root)];
    while let Some((path, module)) = unvisited.pop() {
        let children = module.named_children().into_iter().rev();
        unvisited.extend(children.map(|(name, child)| (join(&path, &name), child)));
        modules.push((path, module));
    }
    modules
}

/// Every parameter under `root` with its full name, in the order of `named_modules`.
///
/// A module's own are in `module.members().parameters`, as pairs of a name and a parameter. One
/// that is tied, so that several modules hold it, is listed once, under its first name. `id()`
/// tells parameters apart: two with equal values are still two.
// EXERCISE named_parameters
pub(super) fn named_parameters(root: &dyn Module) -> Vec<(String, Parameter)> {
    let (mut parameters, mut seen) = (Vec::new(), HashSet::new());
    for (path, module) in named_modules(root) {
        for (name, parameter) in module.members().parameters {
            if seen.insert(parameter.id()) {
                parameters.push((join(&path, &name), parameter.clone()));
            }
        }
    }
    parameters
}

/// Sets the mode of `root` and of every module under it. `module.mode().set(training)` sets one.
// EXERCISE set_training
pub(super) fn set_training(root: &dyn Module, training: bool) {
    for (_, module) in named_modules(root) {
        module.mode().set(training);
    }
}

/// The entries of a state dict that are not parameters, with a shared one under its first name.
pub(super) fn named_buffers(root: &dyn Module) -> Vec<(String, Buffer)> {
    let modules = named_modules(root);
    let parameters = modules.iter().flat_map(|(_, module)| module.members().parameters);
    let mut listed: HashSet<_> = parameters.map(|(_, x)| x.id()).collect();
    let buffers = named_tensors(root).into_iter().filter(|(_, x)| listed.insert(x.id()));
    buffers.map(|(name, x)| (name, Buffer(x))).collect()
}

/// Handles to every parameter and buffer, under every name that each has, in a state dict's order.
pub(crate) fn named_tensors(root: &dyn Module) -> Vec<(String, Tensor)> {
    let own = |(path, module): (String, &dyn Module)| -> Vec<_> {
        let members = module.members();
        let parameters = members.parameters.iter().map(|(name, x)| (name, Tensor::clone(x)));
        let buffers = members.buffers.iter().map(|(name, x)| (name, Tensor::clone(x)));
        parameters.chain(buffers).map(|(name, x)| (join(&path, name), x)).collect()
    };
    named_modules(root).into_iter().flat_map(own).collect()
}
