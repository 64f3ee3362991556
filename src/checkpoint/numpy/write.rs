//! Writing `.npy` and `.npz` files.

use std::io::{self, Write};

use super::header;
use crate::checkpoint::error::{Cause, refuse};
use crate::checkpoint::zip::ZipWriter;
use crate::state::{StateDict, StoredTensor, Value};

/// A file that is known to be writable, and only has to be written.
pub enum Prepared {
    Npy(Npy),
    /// The entries, with their names.
    Npz(Vec<(String, Npy)>),
}

pub struct Npy {
    header: Vec<u8>,
    tensor: StoredTensor,
}

impl Npy {
    fn new(tensor: StoredTensor) -> Result<Npy, Cause> {
        Ok(Npy { header: header::encode(tensor.dtype(), tensor.shape())?, tensor })
    }
}

impl Prepared {
    pub fn npy(tree: &Value) -> Result<Self, Cause> {
        match tree.as_tensor() {
            Some(tensor) => Ok(Self::Npy(Npy::new(tensor.clone())?)),
            None => refuse!(Unsupported, "an .npy file holds one tensor, with no name; use .npz"),
        }
    }

    /// Nested dicts are flattened to their paths.
    pub fn npz(tree: &Value) -> Result<Self, Cause> {
        let state: StateDict = tree.get("").map_err(|error| {
            Cause::Unsupported(format!("an .npz file holds only named tensors ({error}); use .pt"))
        })?;
        if state.is_empty() {
            refuse!(Unsupported, "there is no tensor to put in this .npz file");
        }
        let mut entries = Vec::new();
        for (name, tensor) in state {
            let entry = format!("{name}.npy");
            if entry.len() > usize::from(u16::MAX) || entry.contains(['\\', '\0']) {
                refuse!(Unsupported, "a zip archive cannot hold the name {name:?}; use .pt");
            }
            entries.push((entry, Npy::new(tensor).map_err(|cause| cause.in_tensor(&name))?));
        }
        Ok(Self::Npz(entries))
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        match self {
            Self::Npy(Npy { header, tensor }) => {
                out.write_all(header)?;
                out.write_all(tensor.bytes())
            }
            Self::Npz(entries) => {
                let (mut zip, mut written) = (ZipWriter::new(out), Vec::new());
                for (name, Npy { header, tensor }) in entries {
                    written.push(zip.write_entry(name, &[header, tensor.bytes()].concat())?);
                }
                zip.finish(&written)
            }
        }
    }
}
