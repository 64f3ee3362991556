//! Finding a Linear layer's weight in an ONNX graph, and turning it the right way round.

use forge::checkpoint::exercises::{Node, linear_weight, weight_layout};
use forge::checkpoint::recover_onnx;
use forge_harness::{suspect, value};

/// A node from a line such as `y = Gemm x w b transB=1`.
fn node(line: &str) -> Node {
    let (outputs, call) = line.split_once("= ").unwrap();
    let (op, arguments) = call.split_once(' ').unwrap_or((call, ""));
    let words = || arguments.split_whitespace();
    let attribute = |(name, number): (&str, &str)| (name.into(), number.parse().unwrap());
    Node {
        op: op.into(),
        inputs: words().filter(|word| !word.contains('=')).map(String::from).collect(),
        outputs: outputs.split_whitespace().map(String::from).collect(),
        attributes: words().filter_map(|word| word.split_once('=')).map(attribute).collect(),
    }
}

/// Checks the weight of the bias `b`, and whether it is transposed, in several orders of the nodes.
#[track_caller]
pub fn check(graph: &[&str], expected: Option<(&str, bool)>, advice: &str) {
    suspect(advice);
    let mut lines = graph.to_vec();
    for turn in 0..2 * lines.len().max(1) {
        let nodes: Vec<_> = lines.iter().copied().map(node).collect();
        let found = linear_weight(&nodes, "b");
        let found = found.as_ref().map(|weight| (weight.name.as_str(), weight.transposed));
        let flipped = expected.map(|(name, transposed)| (name, !transposed));
        value("the weight of the bias b, and whether it is transposed", found)
            .input("nodes", &lines)
            .mistake_if(turn > 0, "the nodes may be in any order: follow names, and not positions")
            .mistake(flipped, format!("`transposed` means stored as [in, out]; {advice}"))
            .otherwise(advice)
            .expect(expected);
        lines.rotate_left(graph.len().min(1));
        if turn + 1 == graph.len() {
            lines.reverse();
        }
    }
}

pub fn weight_is_found_through_a_matmul() {
    let found = Some(("w", true));
    check(&["p = MatMul x w", "y = Add p b"], found, "the weight is the MatMul's second input");
    check(&["p = MatMul x w", "y = Add b p"], found, "the bias may be either input");
    check(&["p = MatMul x w", "y = BiasGelu p b"], found, "BiasGelu adds a bias too");
    check(&["p = MatMul x w", "y = BiasGelu b p"], found, "the bias may be either input");
    let three = [
        "p1 = MatMul x w1",
        "p = MatMul x w",
        "p2 = MatMul p w2",
        "y1 = Add p1 b1",
        "y = Add b p",
        "y2 = Add p2 fc.b",
    ];
    check(&three, found, "take the MatMul whose output is the other input of this bias's Add");
}

pub fn weight_is_found_in_a_gemm() {
    let advice = "a Gemm's weight is [out, in] only if transB is 1";
    check(&["y = Gemm x w b transB=1"], Some(("w", false)), advice);
    check(&["y = Gemm x w b"], Some(("w", true)), advice);
    check(&["y = Gemm x w b transB=0"], Some(("w", true)), advice);
    check(&["y = Gemm x w b transA=1 alpha=1"], Some(("w", true)), advice);
    let two = ["h = Gemm x w1 b1", "y = Gemm h w b transB=1"];
    check(&two, Some(("w", false)), "take the Gemm whose third input is this bias");
}

pub fn other_biases_have_no_weight() {
    let advice = "the other input of the Add must be the output of a MatMul";
    check(&["p = MatMul x w", "s = Mul p scale", "y = Add s b"], None, advice);
    check(&["y = Add x b", "p = MatMul y w"], None, advice);
    check(&["p = Gemm x w c", "y = Add p b"], None, advice);
    check(&["p = MatMulInteger x w", "y = Add p b"], None, advice);
    check(&["p = MatMul x w", "y = Mul p b"], None, "only Add and BiasGelu add a bias");
    check(&["y = LayerNormalization x scale b"], None, "of nodes with three inputs, only Gemm");
    check(&["y = Gemm x b c", "z = Gemm b w c"], None, "a Gemm's bias is its third input");
    check(&["p = MatMul x w", "y = Add p c"], None, "no node takes this bias");
    check(&[], None, "no node takes this bias");
}

pub fn odd_nodes_are_passed_over() {
    let odd = ["c = Constant", "= Add b", "y = Gemm x b", "z = Gemm", "= MatMul x v", "u = Add"];
    let advice = "a node may have any number of inputs or outputs, so do not index blindly";
    check(&odd, None, advice);
    check(&["p = MatMul x", "y = Add p b"], None, advice);
    let linear = ["p = MatMul x w", "y = Add p b"];
    check(&[&odd[..], &linear].concat(), Some(("w", true)), advice);
    let advice = "the bias may have other uses, so go on looking after one that does not fit";
    check(&["n = Shape b", "t = Add x b", linear[0], linear[1]], Some(("w", true)), advice);
    check(&["t = Add x b", "y = Gemm t w b"], Some(("w", true)), advice);
}

/// Checks which stored elements the view reads, row by row.
#[track_caller]
fn check_layout([rows, columns]: [usize; 2], transposed: bool, expected: &[&[usize]]) {
    let view = weight_layout(rows, columns, transposed);
    value("the shape of the view", &view.shape[..])
        .input("(rows, columns, transposed)", (rows, columns, transposed))
        .otherwise("it is [out, in], and a transposed matrix is stored as [in, out]")
        .expect([expected.len(), expected[0].len()]);
    value("the number of strides", view.strides.len()).expect(2);
    let place = |i, j| view.offset + i * view.strides[0] + j * view.strides[1];
    let row = |i| (0..view.shape[1]).map(|j| place(i, j)).collect::<Vec<_>>();
    let read: Vec<_> = (0..view.shape[0]).map(row).collect();
    let is_in_order = read.concat().into_iter().eq(0..rows * columns);
    value("the stored positions that the view reads", read)
        .input("(rows, columns, transposed)", (rows, columns, transposed))
        .input("view", &view)
        .mistake_if(is_in_order, "the weight is left untransposed: even a square one must turn")
        .otherwise("whichever way it is read, a stored row is `columns` elements after the last")
        .expect(expected);
}

pub fn layout_leaves_pytorchs_order_alone() {
    check_layout([2, 3], false, &[&[0, 1, 2], &[3, 4, 5]]);
    check_layout([3, 2], false, &[&[0, 1], &[2, 3], &[4, 5]]);
    check_layout([2, 2], false, &[&[0, 1], &[2, 3]]);
}

pub fn layout_transposes_even_a_square() {
    check_layout([2, 2], true, &[&[0, 2], &[1, 3]]);
    check_layout([2, 3], true, &[&[0, 3], &[1, 4], &[2, 5]]);
    check_layout([4, 2], true, &[&[0, 2, 4, 6], &[1, 3, 5, 7]]);
    check_layout([1, 3], true, &[&[0], &[1], &[2]]);
    check_layout([3, 1], true, &[&[0, 1, 2]]);
}

pub fn an_exported_model_gets_its_weights_back() {
    let recovered = recover_onnx("tests/week8/exported.onnx").unwrap().state;
    let original = forge::load_state_dict("tests/week8/original.safetensors").unwrap();
    value("the number of tensors", recovered.len()).expect(original.len());
    for (name, tensor) in &original {
        value(name, recovered.get(name).map(|found| found.to_array()))
            .expect(Some(tensor.to_array()));
    }
}
