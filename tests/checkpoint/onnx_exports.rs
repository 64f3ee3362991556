//! What exporters do to weights, and where else a graph keeps them.
//! `scripts/check/onnx_conversion.py` tries PyTorch's exporters themselves.

use std::fs;

use forge::checkpoint::{self, Recovered, recover_onnx};

use crate::{assert_refused, fixture};

/// A protobuf field that holds bytes.
fn field(number: u32, bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let varint =
        |n: usize| if n < 128 { vec![n as u8] } else { vec![n as u8 | 128, (n >> 7) as u8] };
    let bytes = bytes.as_ref();
    [varint((number << 3 | 2) as usize), varint(bytes.len()), bytes.into()].concat()
}

/// A `TensorProto` of ONNX's type `code`, with `len` bytes of zeros.
fn tensor(name: &str, code: u8, shape: &[u8], len: usize) -> Vec<u8> {
    [field(1, shape), vec![2 << 3, code], field(8, name), field(9, vec![0; len])].concat()
}

fn initializer(name: &str, shape: &[u8]) -> Vec<u8> {
    field(5, tensor(name, 1, shape, 4 * shape.iter().product::<u8>() as usize))
}

/// `text` is `NAME OP INPUT,INPUT OUTPUT`.
fn node(text: &str, attribute: &[u8]) -> Vec<u8> {
    let words: Vec<_> = text.split(' ').collect();
    let inputs = words[2].split_terminator(',').flat_map(|input| field(1, input)).collect();
    field(
        1,
        [inputs, field(2, words[3]), field(3, words[0]), field(4, words[1]), field(5, attribute)]
            .concat(),
    )
}

fn model(parts: &[Vec<u8>]) -> Vec<u8> {
    [vec![1 << 3, 8], field(7, parts.concat())].concat()
}

fn recover(parts: &[Vec<u8>]) -> Result<Recovered, checkpoint::Error> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, model(parts)).unwrap();
    recover_onnx(&file)
}

fn listing(parts: &[Vec<u8>]) -> Vec<String> {
    let tree = checkpoint::from_bytes(&model(parts)).unwrap();
    tree.tensors().iter().map(|(name, tensor)| format!("{name} {tensor}")).collect()
}

fn signature(keys: &[&str]) -> Vec<u8> {
    let lines: Vec<_> = keys.iter().map(|key| format!("p: PARAMETER target='{key}'")).collect();
    let key = field(1, "pkg.torch.export.ExportedProgram.graph_signature");
    field(16, [key, field(2, lines.join("\n"))].concat())
}

#[test]
fn weights_that_the_exporter_lost_are_refused_with_the_cause() {
    for (name, words) in [
        ("equal_norms.onnx", ["\"1.weight\" is used twice", "optimize=False"]),
        ("bert_mlm.onnx", ["cannot name", "cls.predictions.bias"]),
        ("conv_bn.onnx", ["folded BatchNorm", "0.weight"]),
        ("bert_fixed_shape.onnx", ["folded a weight", "dynamic shapes"]),
    ] {
        assert_refused(recover_onnx(fixture("reported").join(name)), &words);
    }
}

#[test]
fn weights_are_found_in_constant_nodes_and_subgraphs() {
    let state = recover_onnx(fixture("reported/constants_a.onnx")).unwrap().state;
    assert_eq!(state["fc.weight"].shape(), [3, 3]);

    let parts = [
        node("n Constant  shape", &field(5, tensor("", 7, &[2], 16))),
        node("n Constant  scale", &field(7, [0; 12])),
        node("n If c y", &field(6, initializer("a.weight", &[2]))),
        node("n If c z", &field(6, node("n Loop c z", &field(6, initializer("a.weight", &[4]))))),
    ];
    assert_eq!(
        listing(&parts),
        ["scale float32 [3]", "a.weight float32 [2]", "a.weight#2 float32 [4]"]
    );
    assert_refused(recover(&parts), &["\"scale\"", "unused"]);
    assert_refused(recover(&parts[..1]), &["no weights"]);

    let nested = (0..102).fold(Vec::new(), |inner, _| node("n If c y", &field(6, inner)));
    assert_refused(recover(&[nested]), &["nested past the limit"]);
}

#[test]
fn a_quantised_graph_is_listed_but_not_recovered() {
    assert!(!checkpoint::inspect(fixture("onnx/quantised.onnx")).unwrap().tensors.is_empty());
    let four_bits = [field(5, tensor("a.weight", 22, &[3, 3], 5))];
    assert_eq!(listing(&four_bits), ["a.weight uint8 [5]"]);
    assert_refused(recover(&four_bits), &["quantised"]);
}

#[test]
fn a_weight_may_be_used_twice_only_by_one_module() {
    let twice = |first: &str, second: &str, rest: Vec<u8>| {
        let nodes =
            [format!("{first} Mul x,ln_1.weight y"), format!("{second} Mul y,ln_1.weight z")];
        recover(&[
            initializer("ln_1.weight", &[2]),
            node(&nodes[0], &[]),
            node(&nodes[1], &[]),
            rest,
        ])
    };
    assert!(twice("/ln_1/Mul", "/ln_1_1/Mul", vec![]).is_ok());
    assert!(twice("a", "b", signature(&["ln_1.weight"])).is_ok());
    assert_refused(twice("/ln_1/Mul", "/ln_2/Mul", vec![]), &["used twice"]);
    assert_refused(twice("a", "b", signature(&["ln_1.weight", "ln_2.weight"])), &["used twice"]);
}

#[test]
fn the_recorded_keys_say_what_is_a_weight_and_what_is_missing() {
    let parts = |keys: &[&str]| {
        let nodes = [node("n Mul x,scale y", &[]), node("n Add y,val_3 z", &[])].concat();
        let tensors = ["scale", "rotary.inv_freq", "val_3"].map(|name| initializer(name, &[2]));
        [nodes, tensors.concat(), signature(keys)]
    };
    let recovered = recover(&parts(&["scale"])).unwrap();
    assert_eq!(
        (Vec::from_iter(recovered.state.keys()), recovered.warnings.len()),
        (vec!["scale"], 0)
    );
    assert_refused(recover(&parts(&["scale", "shift"])), &["val_3"]);

    let warnings =
        recover(&[initializer("scale", &[2]), signature(&["scale", "shift"])]).unwrap().warnings;
    assert!(warnings[0].contains("lacks \"shift\""), "{warnings:?}");
}

#[test]
fn a_convolution_of_unknown_origin_comes_with_a_warning() {
    let conv = |name: &str| {
        [initializer("c.weight", &[1, 1, 2]), node(&format!("{name} Conv x,c.weight y"), &[])]
    };
    assert!(recover(&conv("n")).unwrap().warnings[0].contains("BatchNorm"));
    assert!(recover(&conv("/c/Conv")).unwrap().warnings.is_empty());
}

#[cfg(unix)]
#[test]
fn external_values_are_found_through_the_hub_cache() {
    let load = |model_blob: &str, values_blob: &str| {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("hub/models--a--b/snapshots/0f/onnx");
        fs::create_dir_all(&folder).unwrap();
        for (name, blob) in [("external.onnx", model_blob), ("values.bin", values_blob)] {
            let blob = root.path().join(blob);
            fs::create_dir_all(blob.parent().unwrap()).unwrap();
            fs::copy(fixture("onnx").join(name), &blob).unwrap();
            std::os::unix::fs::symlink(blob, folder.join(name)).unwrap();
        }
        checkpoint::load_state_dict(folder.join("external.onnx"))
    };
    let expected = checkpoint::load_state_dict(fixture("onnx/weights.safetensors")).unwrap();
    let places = ["hub/models--a--b/blobs/", "hub/blobs/ab/", "hub/blobs/cd/"];
    for model in places {
        for values in places {
            assert_eq!(load(&format!("{model}1"), &format!("{values}2")).unwrap(), expected);
        }
        assert_refused(load(&format!("{model}1"), "hub/other"), &["outside"]);
        assert_refused(load(&format!("{model}1"), "blobs/ab/2"), &["outside"]);
    }
}
