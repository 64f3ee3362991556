//! From a graph's initializers back to the state dict that it was exported from.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use indexmap::IndexMap;

use super::linear::to_pytorch;
use super::{LinearWeight, Node, linear_weight, read};
use crate::checkpoint::error::{Cause, Error, refuse};
use crate::checkpoint::input::Input;
use crate::checkpoint::limits::Budget;
use crate::checkpoint::{Format, with_file};
use crate::state::{StateDict, StoredTensor};

/// The weights of an ONNX graph, and an account of its initializers.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Recovered {
    /// The weights, with PyTorch's names and layouts.
    pub state: StateDict,
    /// The number of initializers in the graph.
    pub initializers: usize,
    /// The keys of `state` whose tensors were transposed.
    pub transposed: Vec<String>,
    /// The initializers that are not weights: shapes, indices and single numbers.
    pub unused_constants: Vec<String>,
}

/// Recovers the PyTorch state dict of a BERT-style model from its ONNX export.
///
/// Initializers with PyTorch's names keep them. A Linear layer's weight is found from its bias and
/// laid out as `[out, in]`. Values are copied, never changed. A float tensor of more than one value
/// that finds no place is an error, and so is a weight that would fill two.
pub fn recover_onnx(path: impl AsRef<Path>) -> Result<Recovered, Error> {
    with_file(path.as_ref(), |input| match Format::detect(input)? {
        Format::Onnx => recover(input),
        other => refuse!(Unsupported, "this is a {other} file, not an ONNX graph"),
    })
}

/// An initializer, or a copy of one that an `Identity` node makes.
struct Constant {
    tensor: StoredTensor,
    /// The position of the initializer.
    source: usize,
}

pub fn recover(input: &Input) -> Result<Recovered, Cause> {
    let (contents, mut nodes) = read(input)?;
    let mut budget = Budget::for_data(input.len().saturating_add(contents.external_bytes));
    let initializers: StateDict = contents.checked(input)?.load(input)?.get("")?;
    let mut recovered = Recovered { initializers: initializers.len(), ..Recovered::default() };
    let mut work = Budget::for_tree(input.len());
    let constants = constants(initializers, &mut nodes, &mut work)?;
    constants
        .values()
        .try_for_each(|constant| budget.spend(constant.tensor.bytes().len() as u64))?;
    let linears = find_linears(&nodes, &constants, &mut work)?;

    let mut used = HashSet::new();
    for (name, constant) in constants.iter().filter(|(name, _)| is_pytorch_name(name)) {
        used.insert(constant.source);
        if let Some((key, weight)) = linears.get(name.as_str()) {
            let stored = &constants[&weight.name];
            let tensor = to_pytorch(&stored.tensor, weight.transposed);
            let Some(tensor) = tensor.filter(|t| t.shape()[0] == constant.tensor.numel()) else {
                refuse!(
                    Damaged,
                    "{:?} is {}, which does not fit {name:?}",
                    weight.name,
                    stored.tensor
                );
            };
            used.insert(stored.source);
            recovered.state.insert(key, tensor);
            recovered.transposed.extend(weight.transposed.then(|| key.clone()));
        }
        if !is_fixed_buffer(name, &constant.tensor)? && !recovered.state.contains_key(name) {
            recovered.state.insert(name, constant.tensor.clone());
        }
    }
    let initializers = constants.into_iter().take(recovered.initializers);
    for (name, Constant { tensor, .. }) in initializers.filter(|(_, c)| !used.contains(&c.source)) {
        if tensor.dtype().is_float() && tensor.numel() > 1 {
            refuse!(
                Unsupported,
                "{name:?} ({tensor}) is unused: no named bias says which layer it belongs to"
            );
        }
        is_fixed_buffer(&name, &tensor)?;
        recovered.unused_constants.push(name);
    }
    Ok(recovered)
}

/// The initializers, and after them the copies. An exporter stores equal tensors once, and gives
/// the others back their names with `Identity` nodes.
fn constants(
    initializers: StateDict,
    nodes: &mut [Node],
    work: &mut Budget,
) -> Result<IndexMap<String, Constant>, Cause> {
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

/// For the bias of each Linear layer, the key of its weight and where the graph has that.
fn find_linears<'a>(
    nodes: &[Node],
    constants: &'a IndexMap<String, Constant>,
    work: &mut Budget,
) -> Result<HashMap<&'a str, (String, LinearWeight)>, Cause> {
    let scales = |node: &Node| {
        ["alpha", "beta"].iter().any(|a| node.attributes.get(*a).is_some_and(|&x| x != 1.0))
    };
    if nodes.iter().any(|node| node.op == "Gemm" && scales(node)) {
        refuse!(Unsupported, "a Gemm node scales its weight or its bias, so it is no Linear layer");
    }
    let graph = Neighbours::new(nodes);
    let (mut linears, mut owners) = (HashMap::new(), HashMap::new());
    for (bias, key) in constants.keys().filter_map(|name| Some((name.as_str(), weight_key(name)?)))
    {
        let mut weight = linear_weight(&graph.around(bias, work)?, bias);
        // An export without constant folding leaves the transposition in the graph.
        if let Some(weight) = &mut weight
            && let Some(Node { op, inputs, .. }) = graph.makers.get(weight.name.as_str())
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

/// An index of the graph, so that each bias is looked for among a few nodes and not all of them.
struct Neighbours<'a> {
    makers: HashMap<&'a str, &'a Node>,
    takers: HashMap<&'a str, Vec<&'a Node>>,
}

impl<'a> Neighbours<'a> {
    fn new(nodes: &'a [Node]) -> Self {
        let (mut makers, mut takers) = (HashMap::new(), HashMap::<_, Vec<_>>::new());
        for node in nodes {
            makers.extend(node.outputs.iter().map(|name| (name.as_str(), node)));
            node.inputs.iter().for_each(|name| takers.entry(name.as_str()).or_default().push(node));
        }
        Self { makers, takers }
    }

    /// The nodes that take `value`, and the ones that make their other inputs.
    fn around(&self, value: &str, work: &mut Budget) -> Result<Vec<Node>, Cause> {
        let takers = self.takers.get(value).map_or(&[][..], Vec::as_slice);
        let makers = takers.iter().flat_map(|node| node.inputs.iter().take(3));
        let makers = makers.filter_map(|name| self.makers.get(name.as_str()));
        let copy = |&node: &&Node| {
            // The search goes through all of these once for each taker.
            let names = node.inputs.iter().chain(&node.outputs).chain(node.attributes.keys());
            let bytes: usize =
                names.chain([&node.op]).map(|name| size_of::<String>() + name.len()).sum();
            work.spend(bytes as u64 * takers.len() as u64).map(|()| node.clone())
        };
        takers.iter().chain(makers).map(copy).collect()
    }
}

/// Whether `name` is a path of attributes, and not something that an exporter made up.
fn is_pytorch_name(name: &str) -> bool {
    let is_word =
        |step: &str| !step.is_empty() && step.chars().all(|c| c.is_alphanumeric() || c == '_');
    let last = name.rsplit('.').next().unwrap_or(name);
    name.split('.').all(is_word)
        && (matches!(last, "weight" | "bias")
            || name.contains('.') && !last.starts_with(char::is_numeric))
}

/// The key of the weight that goes with `name`, if that is the key of a bias.
fn weight_key(name: &str) -> Option<String> {
    let layer =
        name.strip_suffix("bias").filter(|layer| layer.is_empty() || layer.ends_with('.'))?;
    is_pytorch_name(name).then(|| format!("{layer}weight"))
}

/// Whether this is a buffer that BERT makes for itself. It is an error if its values are others.
fn is_fixed_buffer(name: &str, tensor: &StoredTensor) -> Result<bool, Cause> {
    let (step, expected) = match name.rsplit('.').next() {
        Some("position_ids") => (1, "0, 1, 2…"),
        Some("token_type_ids") => (0, "all zeros"),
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
