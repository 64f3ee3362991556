//! The parts of ONNX's `ModelProto` that we need. The numbers are those of the fields in its schema.

use std::collections::{BTreeMap, HashMap, HashSet};

use indexmap::IndexSet;

use super::external::ExternalFiles;
use super::initializer::Initializer;
use super::names::keys_in_signature;
use super::node::Node;
use super::wire::{Field, Packing, Wire};
use crate::checkpoint::contents::Contents;
use crate::checkpoint::error::{Cause, refuse};
use crate::checkpoint::input::Input;
use crate::checkpoint::limits;

const SIGNATURE: &str = "pkg.torch.export.ExportedProgram.graph_signature";

/// What a model says about its weights. The nodes of subgraphs are listed among the others.
#[derive(Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
    /// One for each node. It may be empty.
    pub node_names: Vec<String>,
    /// The tensors that are in `Constant` nodes rather than initializers.
    pub in_nodes: HashSet<String>,
    /// A tensor of a type that only quantised models have.
    pub quantised_tensor: Option<String>,
    /// The keys of the model's state dict, if the exporter recorded them.
    pub recorded_keys: Option<IndexSet<String>>,
    pub is_from_pytorch: bool,
}

/// The model's tensors, not yet checked, and its graph.
pub fn read(input: &Input) -> Result<(Contents, Graph), Cause> {
    let (mut reader, mut metadata, mut has_graph) = (Reader::default(), BTreeMap::new(), false);
    Wire::new(input).fields(Field::Bytes(0..input.len()), |wire, number, field| {
        match number {
            2 => drop(metadata.insert("producer_name".to_string(), wire.text(field)?)),
            3 => drop(metadata.insert("producer_version".into(), wire.text(field)?)),
            14 => metadata.extend([wire.text_pair(field)?]),
            7 => {
                has_graph = true;
                reader.read_graph(wire, field, 0)?;
            }
            25 => reader.read_function(wire, field)?,
            _ => {}
        }
        Ok(())
    })?;
    if !has_graph {
        return Err(Cause::truncated("it starts like an ONNX model, but has no graph"));
    }
    let Reader { mut graph, mut tensors, inner_tensors } = reader;
    graph.is_from_pytorch = metadata.get("producer_name").is_some_and(|name| name == "pytorch");
    add_inner_tensors(&mut tensors, inner_tensors);
    graph.quantised_tensor = tensors.iter().find(|t| t.is_quantised()).map(|t| t.name.clone());

    let mut external = ExternalFiles::beside(input);
    let tensors = tensors.into_iter().map(|tensor| {
        let name = tensor.name.clone();
        let (dtype, shape, storage) =
            tensor.locate(&mut external).map_err(|c| c.in_tensor(&name))?;
        Ok((name, dtype, shape, storage))
    });
    let contents = Contents::of_tensors(tensors.collect::<Result<_, Cause>>()?)?;
    Ok((Contents { metadata, external_bytes: external.total_bytes(), ..contents }, graph))
}

/// Two subgraphs may each have a `w`. The second becomes `w#2`.
fn add_inner_tensors(tensors: &mut Vec<Initializer>, inner: Vec<Initializer>) {
    let mut counts: HashMap<String, usize> = tensors.iter().map(|t| (t.name.clone(), 1)).collect();
    for mut tensor in inner {
        let count = counts.entry(tensor.name.clone()).or_default();
        *count += 1;
        if *count > 1 {
            tensor.name += &format!("#{count}");
        }
        tensors.push(tensor);
    }
}

#[derive(Default)]
struct Reader {
    graph: Graph,
    /// The main graph's initializers.
    tensors: Vec<Initializer>,
    /// Those of subgraphs, and the values of `Constant` nodes.
    inner_tensors: Vec<Initializer>,
}

impl Reader {
    fn read_graph(&mut self, wire: &mut Wire, message: Field, depth: usize) -> Result<(), Cause> {
        if depth > limits::NESTING {
            refuse!(Limit, "its subgraphs are nested past the limit of {} levels", limits::NESTING);
        }
        wire.fields(message, |wire, number, field| {
            match number {
                1 => self.read_node(wire, field, depth)?,
                5 if depth == 0 => self.tensors.push(Initializer::read(wire, field)?),
                5 => self.inner_tensors.push(Initializer::read(wire, field)?),
                15 => return Err(sparse()),
                16 if depth == 0 => {
                    let (key, text) = wire.text_pair(field)?;
                    if key == SIGNATURE {
                        let keys = keys_in_signature(&text);
                        self.graph.recorded_keys = Some(keys).filter(|keys| !keys.is_empty());
                    }
                }
                _ => {}
            }
            Ok(())
        })
    }

    /// Keeps a function's constants. Its nodes have names of their own for their inputs, so they
    /// would tell us nothing.
    fn read_function(&mut self, wire: &mut Wire, message: Field) -> Result<(), Cause> {
        let count = self.graph.nodes.len();
        wire.fields(message, |wire, number, field| match number {
            7 => self.read_node(wire, field, 1),
            _ => Ok(()),
        })?;
        self.graph.nodes.truncate(count);
        self.graph.node_names.truncate(count);
        Ok(())
    }

    fn read_node(&mut self, wire: &mut Wire, message: Field, depth: usize) -> Result<(), Cause> {
        let (mut node, mut name, mut value) = (Node::default(), String::new(), None);
        wire.fields(message, |wire, number, field| {
            match number {
                1 => node.inputs.push(wire.text(field)?),
                2 => node.outputs.push(wire.text(field)?),
                3 => name = wire.text(field)?,
                4 => node.op = wire.text(field)?,
                5 => value = self.read_attribute(wire, field, &mut node, depth)?.or(value.take()),
                _ => {}
            }
            Ok(())
        })?;
        if node.op.is_empty() {
            refuse!(Damaged, "the ONNX graph is damaged: a node has no operator");
        }
        if let ("Constant", [output], Some(mut value)) =
            (node.op.as_str(), &node.outputs[..], value)
        {
            value.name.clone_from(output);
            if value.may_be_weight() {
                self.graph.in_nodes.insert(output.clone());
                self.inner_tensors.push(value);
            }
        }
        self.graph.nodes.push(node);
        self.graph.node_names.push(name);
        Ok(())
    }

    /// A number goes into `node`, a subgraph is read, and a tensor is returned.
    fn read_attribute(
        &mut self,
        wire: &mut Wire,
        message: Field,
        node: &mut Node,
        depth: usize,
    ) -> Result<Option<Initializer>, Cause> {
        let (mut name, mut scalar, mut tensor, mut floats) =
            (String::new(), None, None, Vec::new());
        wire.fields(message, |wire, number, field| {
            match (number, field) {
                (1, field) => name = wire.text(field)?,
                (2, Field::Number(bits)) => scalar = Some(f32::from_bits(bits as u32).into()),
                (3, Field::Number(integer)) => scalar = Some(integer as i64 as f64),
                (5, field) => tensor = Some(Initializer::read(wire, field)?),
                (6 | 11, field) => self.read_graph(wire, field, depth + 1)?,
                (7, field) => wire.numbers(field, Packing::Fixed(4), |bits| {
                    floats.extend((bits as u32).to_le_bytes());
                })?,
                (22, _) => return Err(sparse()),
                _ => {}
            }
            Ok(())
        })?;
        node.attributes.extend(scalar.map(|scalar| (name, scalar)));
        Ok(tensor.or((!floats.is_empty()).then(|| Initializer::of_floats(floats))))
    }
}

fn sparse() -> Cause {
    Cause::Unsupported("it has sparse weights, which forge does not read".into())
}
