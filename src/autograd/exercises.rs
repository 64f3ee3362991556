//! Lets week 2's suite test the parts of the backward pass one at a time.

use std::collections::HashMap;

use super::{Tensor, backward, node};

/// The `topological_order` of `root`, with each node as the index of its tensor in `known`.
pub fn topological_order(root: &Tensor, known: &[Tensor]) -> Vec<Option<usize>> {
    let ids = known.iter().map(|tensor| tensor.node_for("topological_order").id());
    let indices: HashMap<_, _> = ids.zip(0..).collect();
    let order = backward::topological_order(&root.node_for("topological_order"));
    order.iter().map(|node| indices.get(&node.id()).copied()).collect()
}

/// The exercise `accumulate`.
pub fn accumulate(so_far: Option<Tensor>, contribution: Tensor) -> Tensor {
    backward::accumulate(so_far, contribution)
}

/// How often this thread has compared two nodes' ids, or asked for a node's inputs.
pub fn graph_steps() -> usize {
    node::STEPS.get()
}
