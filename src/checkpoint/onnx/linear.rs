//! Giving a Linear layer's weight its name and its layout back.
//!
//! An exporter keeps the name of a Linear's bias. The weight becomes `onnx::MatMul_123` or
//! `val_45`, and is often stored transposed. Only the graph says which weight goes with which bias.

use super::node::Node;
use crate::checkpoint::view::View;
use crate::state::StoredTensor;

/// A Linear layer's weight, as a graph holds it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LinearWeight {
    /// Its name in the graph.
    pub name: String,
    /// Whether it is stored as `[in, out]`, where PyTorch has `[out, in]`.
    pub transposed: bool,
}

/// Finds the weight of the Linear layer whose bias is the value named `bias`.
///
/// A Linear layer takes one of two forms:
///
/// - An `Add` or a `BiasGelu` node has two inputs, in either order: the bias, and the output of a
///   `MatMul` node. The weight is the second input of that `MatMul`, and is `[in, out]`.
/// - A `Gemm` node has the inputs `[x, weight, bias]`. The weight is `[out, in]` if the attribute
///   `transB` is 1, and `[in, out]` if it is 0 or absent.
///
/// Gives `None` if the bias is in neither, as a LayerNorm's is. The nodes may be in any order, and
/// may have any number of inputs.
// EXERCISE onnx_linear_weight
pub fn linear_weight(nodes: &[Node], bias: &str) -> Option<LinearWeight> {
    nodes.iter().find_map(|node| match (node.op.as_str(), &node.inputs[..]) {
        ("Add" | "BiasGelu", [a, b]) if a == bias || b == bias => {
            let product = if a == bias { b } else { a };
            let matmul = nodes.iter().find(|n| n.op == "MatMul" && n.outputs.contains(product))?;
            Some(LinearWeight { name: matmul.inputs.get(1)?.clone(), transposed: true })
        }
        ("Gemm", [_, weight, c]) if c == bias => {
            let transposed = node.attributes.get("transB") != Some(&1.0);
            Some(LinearWeight { name: weight.clone(), transposed })
        }
        _ => None,
    })
}

/// How to read a Linear's weight as PyTorch's `[out, in]`.
///
/// The stored matrix has `rows` rows of `columns` elements, in row-major order. It is `[in, out]`
/// if `transposed` is true, and already `[out, in]` if not. The result is the view of those
/// elements, from offset 0, that has the shape `[out, in]`. Its strides are in elements.
// EXERCISE onnx_weight_layout
pub fn weight_layout(rows: usize, columns: usize, transposed: bool) -> View {
    if transposed {
        View { offset: 0, shape: vec![columns, rows], strides: vec![1, columns] }
    } else {
        View { offset: 0, shape: vec![rows, columns], strides: vec![columns, 1] }
    }
}

/// `stored` as `[out, in]`, bit for bit, if it is a matrix.
pub fn to_pytorch(stored: &StoredTensor, transposed: bool) -> Option<StoredTensor> {
    let &[rows, columns] = stored.shape() else { return None };
    Some(weight_layout(rows, columns, transposed).read(stored))
}
