//! A node of a graph.

use std::collections::BTreeMap;

/// One operation in a graph. Values go from node to node by name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    /// What it computes, such as `MatMul`.
    pub op: String,
    /// The values that it takes: initializers, or the outputs of other nodes.
    pub inputs: Vec<String>,
    /// The values that it makes.
    pub outputs: Vec<String>,
    /// Those of its attributes that are one number, such as `transB`.
    pub attributes: BTreeMap<String, f64>,
}
