//! Noticing what an exporter has done to the weights.
//!
//! It makes a graph that is quick to run, not one that is faithful to the model: it merges equal
//! weights, folds BatchNorm into the layer before it, and computes ahead whatever is constant. The
//! state dict may then be beyond recovery, and we must say so rather than give a part of it.

use std::collections::{HashMap, HashSet};

use super::constants::Constants;
use super::graph::Graph;
use super::names::{is_pytorch_name, last_step, listed, module_of, without_call_number};
use super::node::Node;
use super::wiring::Wiring;
use crate::checkpoint::error::{Cause, refuse};
use crate::checkpoint::limits::Budget;
use crate::state::{StateDict, StoredTensor};

/// What the names of operators on quantised weights contain.
const QUANTISED: [&str; 8] =
    ["uantize", "QLinear", "Integer", "NBits", "Bnb4", "QAttention", "QGemm", "QEmbed"];
/// Operators that take a weight without computing with its values.
const NOT_USES: [&str; 3] = ["Identity", "Shape", "Size"];
const UNOPTIMISED: &str = "export with `optimize=False` (or `do_constant_folding=False`)";

pub fn check_not_quantised(graph: &Graph) -> Result<(), Cause> {
    let mut ops = graph.nodes.iter().map(|node| &node.op);
    let op = ops.find(|op| QUANTISED.iter().any(|part| op.contains(part)));
    match op.or(graph.quantised_tensor.as_ref()) {
        Some(sign) => refuse!(
            Unsupported,
            "this model is quantised (it uses {sign:?}), so its original weights are gone; use the \
             export that is not quantized"
        ),
        None => Ok(()),
    }
}

pub struct Export<'a> {
    graph: &'a Graph,
    wiring: &'a Wiring<'a>,
    constants: &'a Constants,
    /// Every step of every constant's name.
    steps: HashSet<&'a str>,
    /// The modules, such as `encoder.`, that have a module with weights inside them.
    parents: HashSet<&'a str>,
}

impl<'a> Export<'a> {
    pub fn new(graph: &'a Graph, wiring: &'a Wiring, constants: &'a Constants) -> Self {
        let (mut steps, mut parents) = (HashSet::new(), HashSet::new());
        for name in constants.keys().filter(|name| is_pytorch_name(name)) {
            steps.extend(name.split('.'));
            // `a.b.weight` is in `a.b.`, whose parent is `a.`. Further ones are seldom of use.
            let ends = name.rmatch_indices('.').map(|(dot, _)| dot + 1).chain([0]);
            parents.extend(ends.skip(1).take(4).map(|end| &name[..end]));
        }
        Export { graph, wiring, constants, steps, parents }
    }

    /// Whether a constant of this name belongs in the state dict.
    pub fn is_key(&self, name: &str) -> bool {
        match &self.graph.recorded_keys {
            Some(keys) => keys.contains(name),
            None => is_pytorch_name(name),
        }
    }

    /// The recorded keys that `state` lacks, but for counters and ids, which hold nothing learned.
    pub fn missing_keys(&self, state: &StateDict) -> Vec<&'a str> {
        let unneeded = ["num_batches_tracked", "position_ids", "token_type_ids"];
        let keys = self.graph.recorded_keys.iter().flatten().map(String::as_str);
        keys.filter(|key| !state.contains_key(key) && !unneeded.contains(&last_step(key))).collect()
    }

    /// A layer into which BatchNorm was folded keeps its keys, with other values. This fails if that
    /// has happened, and gives a warning if the graph does not show whether it has.
    pub fn check_batch_norms(&self) -> Result<Option<String>, Cause> {
        let Graph { nodes, node_names, recorded_keys, .. } = self.graph;
        let has_batch_norm = nodes.iter().any(|node| node.op == "BatchNormalization");
        let mut lost = recorded_keys.iter().flatten();
        // Equal statistics of BatchNorms that are still there may have been merged instead.
        let lost =
            lost.find(|key| last_step(key) == "running_var" && !self.constants.contains_key(*key));
        let mut unsure = Vec::new();
        for (node, name) in nodes.iter().zip(node_names) {
            let ("Conv" | "ConvTranspose" | "Gemm", [_, weight, ..]) =
                (node.op.as_str(), &node.inputs[..])
            else {
                continue;
            };
            // The fused node takes over the name of BatchNorm's output, or is named anew.
            let has_its_output = node.outputs.iter().any(|output| output.starts_with("getitem"));
            let is_folded = match recorded_keys {
                Some(_) => lost.is_some() && (has_its_output || !has_batch_norm),
                None => has_its_output && self.constants.contains_key(weight),
            };
            if is_folded {
                refuse!(
                    Unsupported,
                    "the exporter folded BatchNorm into the layers before it, such as {weight:?}, so \
                     their original values are not in the file; {UNOPTIMISED}"
                );
            }
            let is_vouched_for =
                if recorded_keys.is_some() { lost.is_none() } else { module_of(name).is_some() };
            if node.op != "Gemm" && !is_vouched_for {
                unsure.push(weight.as_str());
            }
        }
        Ok((!unsure.is_empty()).then(|| {
            format!(
                "if BatchNorm was folded into {}, the values are not the model's own",
                listed(&unsure)
            )
        }))
    }

    /// A Linear's weight gets its `key` from the bias. That is wrong if the bias is tied to a
    /// parameter of another module, as in BERT's language-model head.
    pub fn check_linear_key(&self, key: &str, stored_name: &str) -> Result<(), Cause> {
        let layer = key.trim_end_matches("weight");
        let user = self.wiring.consumers(stored_name).first();
        let module = user.and_then(|&index| module_of(&self.graph.node_names[index]));
        let is_right = match (&self.graph.recorded_keys, module.as_deref()) {
            _ if key == stored_name => true,
            (Some(keys), _) => keys.contains(key),
            // The module that ran the product must be the layer, or one that holds it.
            (None, Some([.., last])) if !is_pytorch_name(stored_name) => {
                layer.split('.').any(|step| step == *last || step == without_call_number(last))
            }
            // A Linear layer has no modules inside it.
            (None, _) => !self.parents.contains(layer),
        };
        if !is_right {
            refuse!(
                Unsupported,
                "cannot name the weight {stored_name:?}: its bias \"{layer}bias\" is tied to another \
                 module's, as in a language model's head; export the model without that head"
            );
        }
        Ok(())
    }

    /// An initializer that more layers use than it has keys stands for weights whose names are lost.
    pub fn check_none_merged(
        &self,
        key_counts: &HashMap<usize, usize>,
        work: &mut Budget,
    ) -> Result<(), Cause> {
        let mut layer_counts: HashMap<usize, usize> = HashMap::new();
        let mut seen = HashSet::new();
        for (name, constant) in self.constants.iter().filter(|(_, c)| c.tensor.dtype().is_float()) {
            let Some(&key_count) = key_counts.get(&constant.source) else { continue };
            for (index, _) in self.uses(name) {
                let node_name = &self.graph.node_names[index];
                work.spend(node_name.len() as u64)?;
                // One module may well run twice.
                let is_new = self
                    .module(node_name)
                    .is_none_or(|module| seen.insert((constant.source, module)));
                let count = layer_counts.entry(constant.source).or_default();
                *count += usize::from(is_new);
                if *count > key_count {
                    refuse!(
                        Unsupported,
                        "{name:?} is used twice: the exporter stores equal or tied weights once, and \
                         the other's name is not in the file; {UNOPTIMISED}"
                    );
                }
            }
        }
        Ok(())
    }

    /// Fails unless the float tensor `name`, which has no key, is known not to be a weight.
    /// `is_complete` says that all of the model's recorded keys have been found.
    pub fn check_not_a_weight(
        &self,
        name: &str,
        tensor: &StoredTensor,
        is_complete: bool,
    ) -> Result<(), Cause> {
        let ops: Vec<&str> = self.uses(name).map(|(_, node)| node.op.as_str()).collect();
        // PyTorch never puts a parameter in a `Constant` node.
        let is_literal = self.graph.is_from_pytorch && self.graph.in_nodes.contains(name);
        let is_unsaved_buffer = self.graph.recorded_keys.is_some() && is_pytorch_name(name);
        if is_literal
            || is_unsaved_buffer
            || !ops.is_empty() && (is_complete || is_attention_mask(tensor))
        {
            return Ok(());
        }
        let cause = if ops.iter().any(|op| op.starts_with("Conv")) {
            format!("the exporter has likely folded BatchNorm into this convolution; {UNOPTIMISED}")
        } else if tensor.shape().len() < 2
            || ops.iter().all(|op| ["MatMul", "Gemm", "Transpose"].contains(op))
        {
            "no named bias says which layer it belongs to".into()
        } else {
            format!(
                "the exporter has likely folded a weight into this constant, so that the weight is \
                 not in the file; export with dynamic shapes, or {UNOPTIMISED}"
            )
        };
        refuse!(Unsupported, "{name:?} ({tensor}) is unused: {cause}")
    }

    /// The nodes that compute with `value`, and their positions.
    fn uses(&self, value: &str) -> impl Iterator<Item = (usize, &'a Node)> {
        let nodes =
            self.wiring.consumers(value).iter().map(|&index| (index, &self.graph.nodes[index]));
        nodes.filter(|(_, node)| !NOT_USES.contains(&node.op.as_str()))
    }

    /// The module that made a node, under the same name each time that it runs.
    fn module(&self, node_name: &'a str) -> Option<Vec<&'a str>> {
        let attribute =
            |step| if self.steps.contains(step) { step } else { without_call_number(step) };
        Some(module_of(node_name)?.into_iter().map(attribute).collect())
    }
}

/// What is added to attention's scores, `[batch, heads, queries, keys]`: zero, or hugely negative.
fn is_attention_mask(tensor: &StoredTensor) -> bool {
    tensor.shape().len() == 4
        && tensor.to_array().to_vec::<f64>().iter().all(|&x| x == 0.0 || x <= -1e4)
}
