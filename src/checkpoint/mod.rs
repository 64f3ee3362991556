//! Checkpoints: trees of values to and from files, and surgery on them.
//!
//! forge writes PyTorch's zip format and safetensors. It reads those, PyTorch's older format and
//! the weights in an ONNX graph, and tells them apart by content. A file is only ever read as
//! data: nothing in it is run, and what it may expand to is bounded.
//!
//! ```
//! use forge::array::Array;
//! use forge::{checkpoint, dict};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("run.pt");
//! let weights = dict! { "bias" => Array::from_vec(vec![0.5f32, 1.5], &[2]) };
//! checkpoint::save(dict! { "epoch" => 3, "model_state_dict" => weights }, &path)?;
//!
//! assert_eq!(checkpoint::load(&path)?.get::<usize>("epoch")?, 3);
//! assert_eq!(checkpoint::load_state_dict(&path)?["bias"].shape(), [2]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod contents;
mod diff;
mod error;
mod format;
mod grow;
mod input;
mod limits;
mod onnx;
mod pickle;
mod safetensors;
mod save;
#[cfg(feature = "hub")]
mod stream;
mod summary;
mod torch;
mod view;
mod weights;
mod zip;

use std::path::Path;

pub use diff::{Difference, diff};
pub use error::{Cause, Error};
pub use format::Format;
pub use grow::{Group, GrowError, GrowOptions, Grown, grow};
pub use onnx::{Recovered, recover_onnx};
pub use save::{SaveOptions, save};
#[cfg(feature = "hub")]
pub(crate) use stream::for_each_tensor;
pub use summary::{Summary, TensorSummary, inspect};
pub use weights::find_weights;

use crate::state::{StateDict, Value};
use contents::Contents;
use input::Input;

/// The course's exercises in this module, so that its tests can call each one alone.
#[doc(hidden)]
pub mod exercises {
    pub use super::grow::{add_group, copy_tensors};
    pub use super::onnx::{LinearWeight, Node, linear_weight, weight_layout};
    pub use super::pickle::Pickler;
    pub use super::torch::{TensorRecord, pickle_tensor};
    pub use super::view::View;
    pub use super::zip::{
        ZIP64_FROM, ZipEntry, ZipWriter, alignment_field, central_record, end_record,
    };
}

/// Reads the whole tree in a checkpoint of any format.
///
/// A safetensors file gives a dict of its tensors, and an ONNX file a dict of its initializers.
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
/// In a training checkpoint they are found as by [`find_weights`], and from an ONNX graph they are
/// recovered as by [`recover_onnx`].
pub fn load_state_dict(path: impl AsRef<Path>) -> Result<StateDict, Error> {
    with_file(path.as_ref(), |input| match Format::detect(input)? {
        Format::Onnx => Ok(onnx::recover(input)?.state),
        _ => Ok(find_weights(&Contents::read(input)?.load(input)?)?),
    })
}

/// Opens `path` for `read`, and names it in any error.
fn with_file<T>(path: &Path, read: impl FnOnce(&Input) -> Result<T, Cause>) -> Result<T, Error> {
    Input::open(path).and_then(|input| read(&input)).map_err(|cause| Error::new(path, cause))
}
