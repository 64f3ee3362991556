//! Checkpoints: trees of values to and from files, and surgery on them.
//!
//! forge writes PyTorch's zip format, safetensors, and NumPy's `.npy` and `.npz`. It reads those,
//! PyTorch's older format and the weights in an ONNX graph, and tells them apart by content. A file
//! is only ever read as data: nothing in it is run, and what it may expand to is bounded.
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
mod numpy;
mod onnx;
mod pickle;
mod read;
mod safetensors;
mod save;
#[cfg(feature = "hub")]
mod stream;
mod summary;
mod torch;
mod view;
mod weights;
mod zip;

pub use diff::{Difference, diff};
pub use error::{Cause, Error};
pub use format::Format;
pub use grow::{Group, GrowError, GrowOptions, Grown, grow};
pub use onnx::{Recovered, recover_onnx};
pub use read::{from_bytes, load, load_state_dict, load_weights};
pub use save::{SaveOptions, check_name, save};
#[cfg(feature = "hub")]
pub(crate) use stream::for_each_tensor;
pub use summary::{Summary, TensorSummary, inspect};
pub use weights::{Weights, find_weights};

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
