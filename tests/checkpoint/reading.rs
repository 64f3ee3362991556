//! Files that PyTorch wrote, held against what PyTorch says is in them.

use std::collections::BTreeMap;
use std::fs;

use forge::checkpoint::{self, Format};
use forge::dict;
use forge::state::{Dict, StateDict, StoredDType, Value};
use sha2::{Digest, Sha256};

use crate::{assert_refused, filled, fixture, saved};

fn load(name: &str) -> Value {
    checkpoint::load(fixture("readable").join(name)).unwrap()
}

#[test]
fn every_tensor_has_pytorchs_name_dtype_shape_and_values() {
    let expected = fs::read_to_string(fixture("expected.json")).unwrap();
    let expected: BTreeMap<String, Vec<String>> = serde_json::from_str(&expected).unwrap();
    assert_eq!(expected.len(), fs::read_dir(fixture("readable")).unwrap().count());
    for (file, expected) in expected {
        let tree = load(&file);
        let lines = tree.tensors().into_iter().map(|(name, tensor)| {
            let hash = Sha256::digest(tensor.bytes());
            let hash: String = hash[..8].iter().map(|byte| format!("{byte:02x}")).collect();
            format!("{name} {tensor} {hash}")
        });
        let mut lines: Vec<_> = lines.collect();
        lines.sort();
        assert_eq!(lines, expected, "{file}");

        let summary = checkpoint::inspect(fixture("readable").join(&file)).unwrap();
        let listed = summary.tensors.iter().map(|t| (t.name.clone(), t.dtype, &t.shape[..]));
        assert!(listed.eq(tree.tensors().into_iter().map(|(name, t)| (
            name,
            t.dtype(),
            t.shape()
        ))));
    }
}

#[test]
fn plain_values_are_the_same_in_every_protocol() {
    let tree = load("values.pt");
    let shown = |path| tree.get::<&Value>(path).unwrap().to_string();
    assert_eq!(
        shown("ints"),
        "[0, 255, 256, 65536, -1, 2147483648, -9223372036854775808, 18446744073709551621]"
    );
    assert_eq!(tree.get("floats"), Ok((0.1, f64::INFINITY)));
    assert_eq!(tree.get("text"), Ok("größe"));
    assert_eq!(tree.get("bytes"), Ok(&[0u8, 255][..]));
    assert_eq!(
        ["nothing", "flag", "size", "set", "counter"].map(shown),
        ["None", "True", "(2, 2)", "[3]", "{30: 1}"]
    );
    assert_eq!(load("values_protocol5.pt"), tree);
    assert_eq!(load("values_old_protocol4.pth"), tree);
}

#[test]
fn foreign_objects_are_opaque_and_numpy_numbers_are_numbers() {
    for tree in [load("foreign.pt"), load("foreign_old.pth")] {
        assert_eq!(tree.get("args"), Ok(&Value::Opaque("argparse.Namespace".into())));
        assert_eq!((tree.get("best"), tree.get("count")), (Ok(0.75), Ok(-3i64)));
        assert_refused(
            checkpoint::save(&tree, "never written.pt"),
            &["`args`", "argparse.Namespace"],
        );
    }
}

#[test]
fn every_dtype_widens_to_the_same_numbers() {
    for (name, tensor) in load("dtypes.pt").get::<StateDict>("").unwrap() {
        let expected = match tensor.dtype() {
            StoredDType::Bool => [0.0, 1.0, 1.0, 1.0, 1.0, 1.0],
            _ if name.contains("int") => [0.0, 1.0, 2.0, 96.0, 0.0, 7.0],
            _ => [0.0, 1.0, 2.5, 96.0, 0.015625, 7.0],
        };
        assert_eq!(tensor.dtype().name(), name);
        assert_eq!(tensor.to_array().to_vec::<f64>(), expected, "{name}");
    }
}

#[test]
fn a_summary_has_the_format_the_entries_and_the_metadata() {
    let inspect = |name| checkpoint::inspect(fixture("readable").join(name)).unwrap();
    assert_eq!(inspect("views_old.pth").format, Format::TorchLegacy);
    assert!(inspect("bare_tensor.pt").entries.contains(&("archive/data/0".into(), 24)));
    assert_eq!(inspect("dtypes.safetensors").metadata["made by"], "PyTorch");
}

#[test]
fn damaged_files_name_the_file_and_the_cause() {
    for (name, cause) in [
        ("missing_storage.pt", "`second`: its storage \"1\" is missing"),
        ("short_storage.pt", "`second`: its storage is too short"),
        ("meta.pt", "`first`: it is a meta tensor"),
        ("torchscript.pt", "TorchScript"),
    ] {
        assert_refused(checkpoint::load(fixture("refused").join(name)), &[name, cause]);
    }
    assert!(checkpoint::load("no such file.pt").unwrap_err().is_not_found());
    assert_refused(checkpoint::load(fixture("refused")), &["folder"]);
}

#[test]
fn other_things_under_a_checkpoints_name_are_told_apart() {
    for (bytes, cause) in [
        (&b""[..], "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"\xef\xbb\xbf\r\n<!DOCTYPE html>", "HTML"),
        (b"\x1f\x8b\x08\0\0\0\0\0\0\0", "gzip"),
        (b"\x80\x04K\x01.", "plain pickle"),
        (b"just some words", "not a PyTorch"),
    ] {
        assert_refused(checkpoint::from_bytes(bytes), &[cause]);
    }
}

#[test]
fn a_file_cut_anywhere_is_refused_as_truncated() {
    for name in ["bare_tensor.pt", "views_old.pth", "dtypes.safetensors"] {
        let bytes = fs::read(fixture("readable").join(name)).unwrap();
        for len in 1..bytes.len() {
            assert_refused(checkpoint::from_bytes(&bytes[..len]), &["truncated"]);
        }
    }
}

#[test]
fn a_flipped_bit_is_refused_or_harmless() {
    let tree = dict! { "weight" => filled(&[5], 1.5), "epoch" => 3 };
    let mut bytes = saved(&tree, "file.pt");
    for at in 0..bytes.len() {
        bytes[at] ^= 1 << (at % 8);
        assert!(checkpoint::from_bytes(&bytes).ok().is_none_or(|read| read == tree), "byte {at}");
        bytes[at] ^= 1 << (at % 8);
    }
}

#[test]
fn a_safetensors_header_of_any_length_is_recognised() {
    // These lengths start with the bytes that mark a pickle, an ONNX graph and a web page.
    for len in [0x0280u64, 0x0108, 0x3c] {
        let bytes =
            [&len.to_le_bytes()[..], format!("{:1$}", "{}", len as usize).as_bytes()].concat();
        assert_eq!(checkpoint::from_bytes(&bytes).unwrap(), Dict::new().into());
    }
}

#[test]
fn weights_are_found_under_any_key_or_the_choices_are_listed() {
    let model = dict! { "weight" => filled(&[2], 1.0) };
    let optimizer =
        dict! { "state" => dict! { 0 => &model }, "param_groups" => Value::List(vec![]) };
    let tree = dict! { "net" => &model, "opt" => optimizer, "rng_states" => &model, "epoch" => 1 };
    assert_eq!(checkpoint::find_weights(&tree).map(Value::from), Ok(model.clone()));
    let tree = dict! { "metrics" => dict! { "loss" => filled(&[], 0.5) }, "state_dict" => &model };
    assert_eq!(checkpoint::find_weights(&tree).map(Value::from), Ok(model.clone()));
    let tree =
        dict! { "epoch" => 1, "model" => dict! { "weight" => filled(&[2], 1.0), "extra" => 1 } };
    assert_refused(checkpoint::find_weights(&tree), &["`model.extra` should be a tensor"]);
    let tree = dict! { "model" => &model, "ema" => vec![&model] };
    assert_refused(checkpoint::find_weights(&tree), &["`model`", "`ema.0`"]);
}
