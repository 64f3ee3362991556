//! Weights out of ONNX graphs.

use std::fs;

use forge::checkpoint::{self, recover_onnx};

use crate::{assert_refused, fixture};

#[test]
fn every_form_of_linear_layer_and_of_storage_gives_the_state_dict() {
    let expected = checkpoint::load_state_dict(fixture("onnx/weights.safetensors")).unwrap();
    for name in ["raw.onnx", "typed.onnx", "external.onnx"] {
        let recovered = recover_onnx(fixture("onnx").join(name)).unwrap();
        assert_eq!(recovered.state, expected, "{name}");
        assert_eq!(recovered.unused_constants, ["val_5", "val_6"]);
        assert_eq!(
            recovered.transposed,
            ["square.weight", "wide.weight", "gemm.weight", "twin.weight"]
        );
    }
}

#[test]
fn a_graph_that_does_not_add_up_is_refused_by_name() {
    for (name, cause) in [
        ("stray.onnx", "\"val_9\" (float32 [2]) is unused"),
        ("positions.onnx", "position_ids"),
        ("quantised.onnx", "is quantised"),
        ("used_twice.onnx", "\"onnx::MatMul_7\" is used twice"),
        ("weights.safetensors", "not an ONNX"),
    ] {
        assert_refused(recover_onnx(fixture("onnx").join(name)), &[name, cause]);
    }
}

#[test]
fn external_values_must_be_whole_and_inside_the_models_folder() {
    let outer = tempfile::tempdir().unwrap();
    let (model, beside) = (outer.path().join("in/model.onnx"), outer.path().join("in/values.bin"));
    let (graph, values) = (
        fs::read(fixture("onnx/external.onnx")).unwrap(),
        fs::read(fixture("onnx/values.bin")).unwrap(),
    );
    fs::create_dir(outer.path().join("in")).unwrap();
    fs::write(outer.path().join("out.bin"), &values).unwrap();

    fs::write(&model, &graph).unwrap();
    assert_refused(checkpoint::load(&model), &["values.bin", "missing"]);
    fs::write(&beside, &values[..values.len() - 1]).unwrap();
    assert_refused(checkpoint::load(&model), &["values.bin", "truncated"]);
    #[cfg(unix)]
    {
        fs::remove_file(&beside).unwrap();
        std::os::unix::fs::symlink("../out.bin", &beside).unwrap();
        assert_refused(checkpoint::load(&model), &["outside"]);
    }
    let mut escaping = graph.clone();
    for at in (0..graph.len()).filter(|&at| graph[at..].starts_with(b"values.bin")) {
        escaping[at..][..10].copy_from_slice(b"../out.bin");
    }
    fs::write(&model, escaping).unwrap();
    assert_refused(checkpoint::load(&model), &["outside"]);
}

#[test]
fn a_cut_graph_is_refused() {
    let bytes = fs::read(fixture("onnx/raw.onnx")).unwrap();
    // Only the list of operator sets follows the graph.
    for len in 1..bytes.len() - 8 {
        assert_refused(checkpoint::from_bytes(&bytes[..len]), &["truncated"]);
    }
}
