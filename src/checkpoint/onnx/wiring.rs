//! An index of a graph, so that each value is looked for among a few nodes and not all of them.

use std::collections::HashMap;

use super::node::Node;
use crate::checkpoint::error::Cause;
use crate::checkpoint::limits::Budget;

pub struct Wiring<'a> {
    nodes: &'a [Node],
    producers: HashMap<&'a str, &'a Node>,
    consumers: HashMap<&'a str, Vec<usize>>,
}

impl<'a> Wiring<'a> {
    pub fn new(nodes: &'a [Node]) -> Self {
        let (mut producers, mut consumers) = (HashMap::new(), HashMap::<_, Vec<_>>::new());
        for (index, node) in nodes.iter().enumerate() {
            producers.extend(node.outputs.iter().map(|name| (name.as_str(), node)));
            for name in &node.inputs {
                consumers.entry(name.as_str()).or_default().push(index);
            }
        }
        Self { nodes, producers, consumers }
    }

    /// The node that makes `value`.
    pub fn producer(&self, value: &str) -> Option<&'a Node> {
        self.producers.get(value).copied()
    }

    /// The positions of the nodes that take `value`, once for each time that they do.
    pub fn consumers(&self, value: &str) -> &[usize] {
        self.consumers.get(value).map_or(&[], Vec::as_slice)
    }

    /// The nodes that take `value`, and the ones that make their other inputs.
    pub fn around(&self, value: &str, work: &mut Budget) -> Result<Vec<Node>, Cause> {
        let consumers = self.consumers(value).iter().map(|&index| &self.nodes[index]);
        let inputs = consumers.clone().flat_map(|node| node.inputs.iter().take(3));
        let producers = inputs.filter_map(|name| self.producer(name));
        let searches = consumers.len() as u64;
        let copy = |node: &Node| {
            // The search goes through all of these once for each consumer.
            let names = node.inputs.iter().chain(&node.outputs).chain(node.attributes.keys());
            let bytes: usize =
                names.chain([&node.op]).map(|name| size_of::<String>() + name.len()).sum();
            work.spend(bytes as u64 * searches).map(|()| node.clone())
        };
        consumers.chain(producers).map(copy).collect()
    }
}
