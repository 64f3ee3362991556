//! The `forge` command, run as a user runs it.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use forge::checkpoint;
use forge::dict;
use forge::state::{StoredDType, Value};
use tempfile::TempDir;

use crate::grow::{model, training};
use crate::{filled, fixture};

/// A folder to run the command in.
struct Desk(TempDir);

impl Desk {
    fn with(files: &[(&str, &Value)]) -> Self {
        let desk = Self(tempfile::tempdir().unwrap());
        files.iter().for_each(|(name, tree)| checkpoint::save(*tree, desk.path(name)).unwrap());
        desk
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn forge(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_forge"));
        command.current_dir(self.0.path()).args(arguments.split(' '));
        command
    }

    /// Requires the exit `status`, and `words` on standard output or, for an error, standard error.
    #[track_caller]
    fn expect(&self, arguments: &str, status: i32, words: &[&str]) -> String {
        let output = self.forge(arguments).output().unwrap();
        let [out, err] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(status), "{out}{err}");
        let text = if status == 2 { err } else { out };
        let spaced = text.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(words.iter().all(|word| spaced.contains(word)), "expected {words:?} in:\n{text}");
        text
    }
}

#[test]
fn inspect_lists_entries_tensors_totals_and_values() {
    let tree = dict! { "w" => filled(&[2, 3], 0.0), "epoch" => 4, "\x1b[2J" => vec![0.5] };
    let desk = Desk::with(&[("a.pt", &tree)]);
    let listed = ["archive/data/0 24", "w [2, 3] float32 6 24", "total of 1 6 24", "epoch 4"];
    assert!(!desk.expect("inspect a.pt", 0, &listed).contains('\x1b'));
    let json: serde_json::Value =
        serde_json::from_str(&desk.expect("inspect a.pt --json", 0, &[])).unwrap();
    let zeros = "9d908ecfb6b256def8b49a7c504e6c889c4b0e41fe6ce3e01863dd7b61a20aa0";
    let tensor =
        serde_json::json!({"name": "w", "dtype": "float32", "shape": [2, 3], "sha256": zeros});
    assert_eq!(json, serde_json::json!({"format": "torch", "tensors": [tensor]}));
    desk.expect("inspect absent.pt", 2, &["absent.pt"]);
}

#[test]
fn export_finds_strips_converts_and_never_overwrites_unasked() {
    let weights = dict! { "module.w" => filled(&[2], 1e6), "module.count" => forge::array::Array::scalar(3i64) };
    let desk = Desk::with(&[
        ("one.pt", &dict! { "state_dict" => &weights, "epoch" => 1 }),
        ("two.pt", &dict! { "a" => &weights, "b" => &weights }),
    ]);
    desk.expect(
        "export one.pt out.safetensors --strip-prefix module. --dtype float16",
        0,
        &["2 tensors", "infinite"],
    );
    let out = checkpoint::load_state_dict(desk.path("out.safetensors")).unwrap();
    assert_eq!((out["w"].dtype(), out["count"].dtype()), (StoredDType::F16, StoredDType::I64));

    desk.expect("export one.pt out.safetensors", 2, &["out.safetensors", "--force"]);
    desk.expect("export two.pt out.pt", 2, &["two.pt", "`a`, `b`", "--key"]);
    desk.expect("export two.pt out.pt --key c", 2, &["`c` is missing", "['a', 'b']"]);
    desk.expect("export one.pt out.pt --strip-prefix model.", 2, &["no key starts with"]);
    desk.expect("export two.pt out.safetensors --key b --force", 0, &[]);
    assert_eq!(checkpoint::load(desk.path("out.safetensors")).unwrap(), weights);
}

#[test]
fn diff_compares_across_formats() {
    let a = dict! { "same" => filled(&[1], f32::NAN), "near" => filled(&[2], 1.0), "shape" => filled(&[2], 0.0) };
    let b = dict! { "same" => filled(&[1], f32::NAN), "near" => filled(&[2], 1.25), "shape" => filled(&[3], 0.0), "more" => 1 };
    let desk = Desk::with(&[("a.pt", &a), ("a.safetensors", &a), ("b.pt", &b)]);
    desk.expect("diff a.pt a.safetensors", 0, &["equal"]);
    let lines = [
        "2.500e-1, in near",
        "shape: float32 [2] against float32 [3]",
        "more: only in the second",
        "3 places",
    ];
    desk.expect("diff a.safetensors b.pt", 1, &lines);
}

#[test]
fn grow_says_what_it_did() {
    let old = training(&model(&[&[4, 3], &[2, 4]], 1.0), true);
    let desk = Desk::with(&[
        ("old.pt", &old),
        ("new.pt", &training(&model(&[&[4, 3], &[4, 4], &[2, 4]], 0.0), false)),
    ]);
    desk.expect("grow old.pt new.pt out.pt", 2, &["old.pt", "model.1.weight", "--rename"]);
    let said = [
        "copied model.2.bias (from model.1.bias)",
        "new model.1.bias",
        "optimizer group 1: model.1.weight, model.1.bias",
    ];
    desk.expect("grow old.pt new.pt out.pt --rename 1=2", 0, &said);
    assert_eq!(checkpoint::load(desk.path("out.pt")).unwrap().get("epoch"), Ok(5usize));
    desk.expect("grow old.pt new.pt out.pt --rename 1=2", 2, &["--force"]);
}

#[test]
fn convert_creates_both_files_or_neither() {
    let desk = Desk::with(&[]);
    for name in ["raw.onnx", "stray.onnx"] {
        fs::copy(fixture("onnx").join(name), desk.path(name)).unwrap();
    }
    desk.expect("convert stray.onnx out.safetensors", 2, &["val_9"]);
    desk.expect("convert raw.onnx out.safetensors --sha256 00", 2, &["raw.onnx", "pinned"]);
    desk.expect(
        "convert raw.onnx out.safetensors --report absent/report.json",
        2,
        &["report.json"],
    );
    desk.expect(
        "convert raw.onnx out.safetensors --report out.safetensors",
        2,
        &["out.safetensors"],
    );
    let config = r#"{"model_type": "bert", "vocab_size": 6, "hidden_size": 4, "num_hidden_layers": 1,
        "num_attention_heads": 1, "intermediate_size": 4, "max_position_embeddings": 4}"#;
    fs::write(desk.path("config.json"), config).unwrap();
    desk.expect(
        "convert raw.onnx out.safetensors --config config.json",
        2,
        &["does not fit", "word_embeddings"],
    );
    desk.expect(
        "convert raw.onnx out.safetensors --config config.json --config-sha256 00",
        2,
        &["config.json", "pinned"],
    );
    assert_eq!(desk.0.path().read_dir().unwrap().count(), 3);

    let printed = desk.expect(
        "convert raw.onnx out.safetensors",
        0,
        &["\"tensors\": 15", "\"transposed\": 4"],
    );
    assert_eq!(fs::read_to_string(desk.path("convert.json")).unwrap(), printed);
    let hash =
        &checkpoint::inspect(desk.path("out.safetensors")).unwrap().metadata["source_sha256"];
    assert!(printed.contains(&format!("\"onnx_sha256\": \"{hash}\"")));
    desk.expect("diff raw.onnx out.safetensors", 0, &["equal"]);
    desk.expect("convert raw.onnx again.safetensors", 2, &["convert.json already exists"]);
    desk.expect(
        &format!("convert raw.onnx again.safetensors --report r --sha256 {}", hash.to_uppercase()),
        0,
        &[],
    );
}

#[test]
fn completions_are_printed_and_a_closed_pipe_is_quiet() {
    let desk = Desk::with(&[]);
    desk.expect("completions bash", 0, &["--strip-prefix"]);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output =
        desk.forge("completions zsh").stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));
}

#[test]
fn export_names_what_it_leaves_out() {
    let desk = Desk::with(&[]);
    fs::copy(fixture("reported/extra_state.pt"), desk.path("in.pt")).unwrap();
    let words = ["4 tensors", "`model.0._extra_state` is left out"];
    desk.expect("export in.pt a.safetensors", 0, &words);
    desk.expect("export in.pt b.pt --key model", 0, &words);
    desk.expect("export in.pt c.onnx", 2, &["c.onnx", "does not write"]);
}

#[test]
fn diff_never_calls_equal_what_it_cannot_see() {
    let desk = Desk::with(&[("empty.pt", &forge::state::Dict::new().into())]);
    for name in ["constants_a.onnx", "constants_b.onnx"] {
        fs::copy(fixture("reported").join(name), desk.path(name)).unwrap();
    }
    desk.expect("diff constants_a.onnx constants_b.onnx", 1, &["fc.weight"]);
    desk.expect("inspect constants_a.onnx", 0, &["fc.weight [3, 3]"]);
    desk.expect("diff empty.pt empty.pt", 2, &["finds nothing"]);
}

#[test]
fn numpy_files_go_in_and_out() {
    let weights = dict! { "w" => filled(&[2, 3], 0.5), "b" => filled(&[2], 1.0) };
    let desk = Desk::with(&[("in.pt", &weights), ("bare.pt", &filled(&[2], 1.0))]);
    desk.expect("export in.pt all.npz", 0, &["2 tensors"]);
    desk.expect("inspect all.npz", 0, &["format npz", "w [2, 3] float32"]);
    desk.expect("diff in.pt all.npz", 0, &["equal: 2 tensors"]);
    desk.expect("export all.npz b.npy", 2, &["--key"]);
    desk.expect("export all.npz b.npy --key b", 0, &["1 tensors"]);
    desk.expect("diff b.npy bare.pt", 0, &["equal: 1 tensors"]);
    desk.expect("export b.npy named.safetensors", 0, &[]);
    desk.expect("inspect named.safetensors", 0, &["b [2] float32"]);
}
