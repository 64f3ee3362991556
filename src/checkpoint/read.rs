//! Reading a file of any format.

use std::path::Path;

use super::contents::Contents;
use super::error::{Cause, Error};
use super::format::Format;
use super::input::{Input, with_file};
use super::weights::Weights;
use super::{numpy, onnx, safetensors, torch};
use crate::state::{StateDict, Value};

/// Reads the whole tree in a checkpoint of any format.
///
/// A safetensors or `.npz` file gives a dict of its tensors, an `.npy` file its one tensor, and an
/// ONNX file a dict of its weights as they are stored.
pub fn load(path: impl AsRef<Path>) -> Result<Value, Error> {
    with_file(path.as_ref(), |input| Contents::read(input)?.load(input))
}

/// Like [`load`], for a checkpoint that is already in memory.
pub fn from_bytes(bytes: &[u8]) -> Result<Value, Cause> {
    let input = Input::Memory(bytes);
    Contents::read(&input)?.load(&input)
}

/// Reads a model's weights from a checkpoint of any format.
///
/// This is [`load_weights`], with the warnings printed on standard error.
pub fn load_state_dict(path: impl AsRef<Path>) -> Result<StateDict, Error> {
    let Weights { state, warnings } = load_weights(&path)?;
    for warning in warnings {
        eprintln!("warning: {}: {warning}", path.as_ref().display());
    }
    Ok(state)
}

/// Reads a model's weights, and says what was left out of them.
///
/// In a training checkpoint they are found as by [`Weights::find`], and from an ONNX graph they are
/// recovered as by [`recover_onnx`](super::recover_onnx).
pub fn load_weights(path: impl AsRef<Path>) -> Result<Weights, Error> {
    with_file(path.as_ref(), |input| match Format::detect(input)? {
        Format::Onnx => {
            let recovered = onnx::recover(input)?;
            Ok(Weights { state: recovered.state, warnings: recovered.warnings })
        }
        _ => Ok(Weights::find(&Contents::read(input)?.load(input)?)?),
    })
}

impl Contents {
    pub fn read(input: &Input) -> Result<Self, Cause> {
        match Format::detect(input)? {
            Format::Torch => torch::read_archive(input),
            Format::TorchLegacy => torch::read_legacy(input),
            Format::Safetensors => safetensors::read(input),
            Format::Onnx => onnx::read(input).map(|(contents, _)| contents),
            Format::Npy => numpy::read_npy(input),
            Format::Npz => numpy::read_npz(input),
        }?
        .checked(input)
    }
}
