//! From a graph's initializers back to the state dict that it was exported from.

use std::collections::HashMap;
use std::path::Path;

use super::constants::{Constant, Constants, with_copies};
use super::exporter::{Export, check_not_quantised};
use super::graph::read;
use super::linear::{LinearWeight, linear_weight, to_pytorch};
use super::names::{last_step, listed, weight_key};
use super::node::Node;
use super::wiring::Wiring;
use crate::checkpoint::error::{Cause, Error, refuse};
use crate::checkpoint::format::Format;
use crate::checkpoint::input::{Input, with_file};
use crate::checkpoint::limits::Budget;
use crate::state::{StateDict, StoredTensor};

/// The weights of an ONNX graph, and an account of its initializers.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Recovered {
    /// The weights, with PyTorch's names and layouts.
    pub state: StateDict,
    /// The number of initializers in the graph and its subgraphs, with the `Constant` nodes that
    /// may hold weights.
    pub initializers: usize,
    /// The keys of `state` whose tensors were transposed.
    pub transposed: Vec<String>,
    /// The initializers that are not weights: shapes, indices and single numbers.
    pub unused_constants: Vec<String>,
    /// A sentence for each thing that is missing from `state`, or in doubt.
    pub warnings: Vec<String>,
}

/// Recovers the PyTorch state dict of a BERT-style model from its ONNX export.
///
/// Initializers with PyTorch's names keep them. A Linear layer's weight is found from its bias and
/// laid out as `[out, in]`. Values are copied, never changed. It is an error if a weight finds no
/// name, or if the exporter has merged, folded or quantised weights so that the originals are gone.
pub fn recover_onnx(path: impl AsRef<Path>) -> Result<Recovered, Error> {
    with_file(path.as_ref(), |input| match Format::detect(input)? {
        Format::Onnx => recover(input),
        other => refuse!(Unsupported, "this is a {other} file, not an ONNX graph"),
    })
}

pub fn recover(input: &Input) -> Result<Recovered, Cause> {
    let (contents, mut graph) = read(input)?;
    check_not_quantised(&graph)?;
    let mut budget = Budget::for_data(input.len().saturating_add(contents.external_bytes));
    let initializers: StateDict = contents.checked(input)?.load(input)?.get("")?;
    let mut recovered = Recovered { initializers: initializers.len(), ..Recovered::default() };
    let mut work = Budget::for_tree(input.len());
    let constants = with_copies(initializers, &mut graph.nodes, &mut work)?;
    for constant in constants.values() {
        budget.spend(constant.tensor.bytes().len() as u64)?;
    }
    let wiring = Wiring::new(&graph.nodes);
    let export = Export::new(&graph, &wiring, &constants);
    recovered.warnings.extend(export.check_batch_norms()?);

    let linears = find_linears(&graph.nodes, &wiring, &constants, &mut work)?;
    let key_counts = recovered.name_weights(&export, &constants, &linears)?;
    let missing = export.missing_keys(&recovered.state);
    let is_complete = graph.recorded_keys.is_some() && missing.is_empty();
    if !is_complete {
        export.check_none_merged(&key_counts, &mut work)?;
    }

    let mut left_out = Vec::new();
    let initializers = constants.iter().take(recovered.initializers);
    for (name, Constant { tensor, .. }) in
        initializers.filter(|(_, c)| !key_counts.contains_key(&c.source))
    {
        if tensor.dtype().is_float() && tensor.numel() > 1 {
            export.check_not_a_weight(name, tensor, is_complete)?;
            left_out.push(name.as_str());
        }
        is_fixed_buffer(name, tensor)?;
        recovered.unused_constants.push(name.clone());
    }
    if recovered.state.is_empty() {
        refuse!(Unsupported, "forge finds no weights in this graph that have PyTorch's names");
    }
    if !left_out.is_empty() && !is_complete {
        recovered
            .warnings
            .push(format!("left out as constants, not weights: {}", listed(&left_out)));
    }
    if !missing.is_empty() {
        let cause = "which the model did not use, or the exporter optimised away";
        recovered.warnings.push(format!("the graph lacks {}, {cause}", listed(&missing)));
    }
    Ok(recovered)
}

/// For the bias of each Linear layer, the key of its weight and where the graph has that.
type Linears<'a> = HashMap<&'a str, (String, LinearWeight)>;

impl Recovered {
    /// Fills `state`. Returns how many keys each initializer that has a place went to.
    fn name_weights(
        &mut self,
        export: &Export,
        constants: &Constants,
        linears: &Linears,
    ) -> Result<HashMap<usize, usize>, Cause> {
        let mut key_counts = HashMap::new();
        for (name, constant) in constants.iter().filter(|(name, _)| export.is_key(name)) {
            if let Some((key, weight)) = linears.get(name.as_str()) {
                export.check_linear_key(key, &weight.name)?;
                let Constant { tensor: stored, source } = &constants[&weight.name];
                let tensor = to_pytorch(stored, weight.transposed);
                let Some(tensor) = tensor.filter(|t| t.shape()[0] == constant.tensor.numel())
                else {
                    refuse!(Damaged, "{:?} is {stored}, which does not fit {name:?}", weight.name);
                };
                let is_new = self.state.insert(key, tensor).is_none();
                *key_counts.entry(*source).or_default() += usize::from(is_new);
                self.transposed.extend(weight.transposed.then(|| key.clone()));
            }
            let count = key_counts.entry(constant.source).or_default();
            if !is_fixed_buffer(name, &constant.tensor)? && !self.state.contains_key(name) {
                self.state.insert(name, constant.tensor.clone());
                *count += 1;
            }
        }
        Ok(key_counts)
    }
}

fn find_linears<'a>(
    nodes: &[Node],
    wiring: &Wiring,
    constants: &'a Constants,
    work: &mut Budget,
) -> Result<Linears<'a>, Cause> {
    let scales = |node: &Node| {
        ["alpha", "beta"].iter().any(|a| node.attributes.get(*a).is_some_and(|&x| x != 1.0))
    };
    if nodes.iter().any(|node| node.op == "Gemm" && scales(node)) {
        refuse!(Unsupported, "a Gemm node scales its weight or its bias, so it is no Linear layer");
    }
    let (mut linears, mut owners) = (HashMap::new(), HashMap::new());
    for (bias, key) in constants.keys().filter_map(|name| Some((name.as_str(), weight_key(name)?)))
    {
        let mut weight = linear_weight(&wiring.around(bias, work)?, bias);
        // An export without constant folding leaves the transposition in the graph.
        if let Some(weight) = &mut weight
            && let Some(Node { op, inputs, .. }) = wiring.producer(&weight.name)
            && let ("Transpose", [stored]) = (op.as_str(), &inputs[..])
        {
            *weight = LinearWeight { name: stored.clone(), transposed: !weight.transposed };
        }
        match weight.filter(|weight| constants.contains_key(&weight.name)) {
            Some(weight) if weight.name != key && constants.contains_key(&key) => {
                refuse!(
                    Damaged,
                    "both {:?} and an initializer of that name could be {key:?}",
                    weight.name
                );
            }
            Some(weight) => {
                if let Some(other) = owners.insert(weight.name.clone(), bias) {
                    refuse!(
                        Unsupported,
                        "{:?} is used twice: with {other:?} and with {bias:?}",
                        weight.name
                    );
                }
                linears.insert(bias, (key, weight));
            }
            None if constants.contains_key(&key) => {}
            None => refuse!(Unsupported, "no MatMul or Gemm gives a weight to go with {bias:?}"),
        }
    }
    Ok(linears)
}

/// Whether this is a buffer that BERT makes for itself. It is an error if its values are others.
fn is_fixed_buffer(name: &str, tensor: &StoredTensor) -> Result<bool, Cause> {
    let (step, expected) = match last_step(name) {
        "position_ids" => (1, "0, 1, 2…"),
        "token_type_ids" => (0, "all zeros"),
        _ => return Ok(false),
    };
    let array = tensor.to_array();
    if !array.as_slice::<i64>().is_some_and(|ids| (0..).zip(ids).all(|(at, &id)| id == at * step)) {
        refuse!(
            Unsupported,
            "{name:?} should be {expected}, so leaving it out would change the model"
        );
    }
    Ok(true)
}
