//! Checkpoints: what PyTorch wrote, what we write, what nobody should write, and the command.
//!
//! `scripts/record/checkpoint_fixtures.py` makes the files in `tests/fixtures/checkpoints`, but
//! for those in `reported`, which were made with PyTorch 2.16 to show a fault each.

#[cfg(feature = "cli")]
mod command;
mod exchange;
mod files;
mod grow;
mod hostile;
mod numpy;
mod onnx;
mod onnx_exports;
mod optimizers;
mod reading;
mod round_trip;
mod weights;

use std::path::{Path, PathBuf};

use forge::array::Array;
use forge::state::Value;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/checkpoints").join(name)
}

/// A tensor of `f32` that is `value` throughout.
fn filled(shape: &[usize], value: f32) -> Value {
    Array::from_vec(vec![value; shape.iter().product()], shape).into()
}

/// The bytes of `tree`, saved under `name`.
fn saved(tree: &Value, name: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    forge::checkpoint::save(tree, &path).unwrap();
    std::fs::read(path).unwrap()
}

/// Requires an error whose message has all of `words`.
#[track_caller]
fn assert_refused<T, E: std::fmt::Display>(result: Result<T, E>, words: &[&str]) {
    let Err(error) = result else { panic!("accepted, but should be refused with {words:?}") };
    let message = error.to_string();
    assert!(words.iter().all(|word| message.contains(word)), "expected {words:?} in: {message}");
}
