//! A graph's tensors, under all of their names.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::names::{is_pytorch_name, weight_key};
use super::node::Node;
use crate::checkpoint::error::Cause;
use crate::checkpoint::limits::Budget;
use crate::state::{StateDict, StoredTensor};

pub type Constants = IndexMap<String, Constant>;

/// An initializer, or a copy of one that an `Identity` node makes.
pub struct Constant {
    pub tensor: StoredTensor,
    /// The position of the initializer.
    pub source: usize,
}

/// The initializers, and after them the copies. An exporter stores equal tensors once, and gives
/// the others back their names with `Identity` nodes.
pub fn with_copies(
    initializers: StateDict,
    nodes: &mut [Node],
    work: &mut Budget,
) -> Result<Constants, Cause> {
    let mut constants: IndexMap<_, _> = (initializers.into_iter().enumerate())
        .map(|(source, (name, tensor))| (name, Constant { tensor, source }))
        .collect();
    // A nameless copy of a bias stands for that bias, and the nodes that take it are told so.
    let mut stand_ins: HashMap<String, String> = HashMap::new();
    for node in nodes {
        for input in &mut node.inputs {
            if let Some(bias) = stand_ins.get(input) {
                work.spend(bias.len() as u64)?;
                input.clone_from(bias);
            }
        }
        if let ("Identity", [from], [to]) = (node.op.as_str(), &node.inputs[..], &node.outputs[..])
            && let Some(Constant { tensor, source }) = constants.get(from)
        {
            let copy = Constant { tensor: tensor.clone(), source: *source };
            constants.entry(to.clone()).or_insert(copy);
            if weight_key(from).is_some() && !is_pytorch_name(to) {
                stand_ins.insert(to.clone(), from.clone());
            }
        }
    }
    Ok(constants)
}
