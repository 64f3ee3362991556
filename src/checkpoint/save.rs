//! Writing a checkpoint, in the format that its name asks for.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use super::error::{Cause, Error, refuse};
use super::format::Format;
use super::{numpy, safetensors, torch};
use crate::files::{check_extension, create_atomically, write_atomically};
use crate::state::Value;

/// Saves a state dict, or any other tree, to `path`.
///
/// A name that ends in `.safetensors` or `.npz` gets that format, which holds only named tensors,
/// and `.npy` holds one tensor. The name of a format that forge does not write, such as `.onnx`, is
/// an error. Any other gets a zip archive that `torch.load` opens.
///
/// A file that is there is replaced in one step, so a save that fails or is killed leaves it whole.
/// So does a power cut, unless [`set_sync`](crate::files::set_sync) has chosen speed.
pub fn save(tree: impl Into<Value>, path: impl AsRef<Path>) -> Result<(), Error> {
    SaveOptions::new().save(tree, path)
}

/// Fails if [`save`] would refuse this name, so that a program can find out before it trains.
pub fn check_name(path: impl AsRef<Path>) -> Result<(), Error> {
    check_extension(&path, &["pt", "safetensors", "npy", "npz"])
        .map_err(|error| Error::new(path, error))
}

/// A [`save`] with more to say.
///
/// ```
/// use forge::checkpoint::{self, SaveOptions};
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("model.safetensors");
/// # let state = forge::state::StateDict::new();
///
/// SaveOptions::new().overwrite(false).metadata("licence", "MIT").save(&state, &path)?;
/// assert_eq!(checkpoint::inspect(&path)?.metadata["licence"], "MIT");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct SaveOptions {
    keep_existing: bool,
    metadata: BTreeMap<String, String>,
}

impl SaveOptions {
    /// What [`save`] does.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether a file that is already there is replaced, as it is by default, or is an error.
    pub fn overwrite(mut self, overwrite: bool) -> Self {
        self.keep_existing = !overwrite;
        self
    }

    /// Adds to the metadata of a safetensors file. `format` is `pt` unless it is set here.
    pub fn metadata(mut self, key: impl Into<String>, text: impl Into<String>) -> Self {
        self.metadata.insert(key.into(), text.into());
        self
    }

    /// Saves `tree` to `path`.
    pub fn save(&self, tree: impl Into<Value>, path: impl AsRef<Path>) -> Result<(), Error> {
        let path = path.as_ref();
        check_name(path)?;
        self.save_tree(&tree.into(), path).map_err(|cause| Error::new(path, cause))
    }

    fn save_tree(&self, tree: &Value, path: &Path) -> Result<(), Cause> {
        let publish = |write: &dyn Fn(&mut dyn Write) -> io::Result<()>| {
            Ok(if self.keep_existing {
                create_atomically(path, write)
            } else {
                write_atomically(path, write)
            }?)
        };
        match Format::for_path(path) {
            Format::Safetensors => {
                let file = safetensors::Prepared::new(tree, self.metadata.clone())?;
                publish(&|out| file.write(out))
            }
            _ if !self.metadata.is_empty() => refuse!(
                Unsupported,
                "only a .safetensors file has metadata; put it in the tree instead"
            ),
            Format::Npy => {
                let file = numpy::Prepared::npy(tree)?;
                publish(&|out| file.write(out))
            }
            Format::Npz => {
                let file = numpy::Prepared::npz(tree)?;
                publish(&|out| file.write(out))
            }
            _ => {
                let file = torch::Prepared::new(tree)?;
                publish(&|out| file.write(out))
            }
        }
    }
}
