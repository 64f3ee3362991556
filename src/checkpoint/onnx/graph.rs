//! The parts of ONNX's `ModelProto` that we need. The numbers are those of the fields in its schema.

use std::collections::BTreeMap;

use super::initializer::{ExternalFiles, Initializer};
use super::wire::{Field, Wire};
use crate::checkpoint::contents::Contents;
use crate::checkpoint::error::{Cause, refuse};
use crate::checkpoint::input::Input;

/// What the names of operators on quantised weights contain.
const QUANTISED: [&str; 8] =
    ["uantize", "QLinear", "Integer", "NBits", "Bnb4", "QAttention", "QGemm", "QEmbed"];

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

/// The graph's initializers, not yet checked, and its nodes.
pub fn read(input: &Input) -> Result<(Contents, Vec<Node>), Cause> {
    let (mut nodes, mut initializers, mut metadata) = (Vec::new(), Vec::new(), BTreeMap::new());
    let mut has_graph = false;
    Wire::new(input).fields(Field::Bytes(0..input.len()), |wire, number, field| {
        match number {
            2 => drop(metadata.insert("producer_name".into(), wire.text(field)?)),
            3 => drop(metadata.insert("producer_version".into(), wire.text(field)?)),
            14 => metadata.extend([wire.text_pair(field)?]),
            7 => {
                has_graph = true;
                wire.fields(field, |wire, number, field| {
                    match number {
                        1 => nodes.push(read_node(wire, field)?),
                        5 => initializers.push(Initializer::read(wire, field)?),
                        15 => {
                            refuse!(Unsupported, "it has sparse weights, which forge does not read")
                        }
                        _ => {}
                    }
                    Ok(())
                })?;
            }
            _ => {}
        }
        Ok(())
    })?;
    if !has_graph {
        return Err(Cause::truncated("it starts like an ONNX model, but has no graph"));
    }
    if let Some(node) =
        nodes.iter().find(|node| QUANTISED.iter().any(|part| node.op.contains(part)))
    {
        refuse!(
            Unsupported,
            "this model is quantised (it uses {:?}), so its original weights are gone; use the \
             export that is not quantized",
            node.op
        );
    }
    let mut external = ExternalFiles::beside(input);
    let tensors = initializers.into_iter().map(|initializer| {
        let name = initializer.name.clone();
        let (dtype, shape, storage) =
            initializer.locate(&mut external).map_err(|c| c.in_tensor(&name))?;
        Ok((name, dtype, shape, storage))
    });
    let contents = Contents::of_tensors(tensors.collect::<Result<_, Cause>>()?)?;
    Ok((Contents { metadata, external_bytes: external.total_bytes(), ..contents }, nodes))
}

fn read_node(wire: &mut Wire, message: Field) -> Result<Node, Cause> {
    let mut node = Node::default();
    wire.fields(message, |wire, number, field| {
        match number {
            1 => node.inputs.push(wire.text(field)?),
            2 => node.outputs.push(wire.text(field)?),
            4 => node.op = wire.text(field)?,
            5 => node.attributes.extend(read_attribute(wire, field)?),
            _ => {}
        }
        Ok(())
    })?;
    if node.op.is_empty() {
        refuse!(Damaged, "the ONNX graph is damaged: a node has no operator");
    }
    Ok(node)
}

fn read_attribute(wire: &mut Wire, message: Field) -> Result<Option<(String, f64)>, Cause> {
    let (mut name, mut value) = (String::new(), None);
    wire.fields(message, |wire, number, field| {
        match (number, field) {
            (1, field) => name = wire.text(field)?,
            (2, Field::Number(bits)) => value = Some(f32::from_bits(bits as u32).into()),
            (3, Field::Number(integer)) => value = Some(integer as i64 as f64),
            _ => {}
        }
        Ok(())
    })?;
    Ok(value.map(|value| (name, value)))
}
