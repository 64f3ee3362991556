//! Telling formats apart by their first bytes, since their extensions mean little.

use std::fmt;
use std::path::Path;

use super::error::{Cause, refuse};
use super::input::{Input, little_endian};

/// A kind of file that forge reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// The zip archive that PyTorch has written since 1.6, and that forge writes.
    Torch,
    /// What PyTorch wrote before 1.6.
    TorchLegacy,
    /// Hugging Face's safetensors.
    Safetensors,
    /// An ONNX graph.
    Onnx,
    /// NumPy's file of one array.
    Npy,
    /// NumPy's zip archive of named arrays.
    Npz,
}

impl Format {
    /// The format that [`save`](super::save) gives a file with this name.
    pub fn for_path(path: impl AsRef<Path>) -> Self {
        let extension = path.as_ref().extension().unwrap_or_default().to_ascii_lowercase();
        match extension.to_str() {
            Some("safetensors") => Self::Safetensors,
            Some("npy") => Self::Npy,
            Some("npz") => Self::Npz,
            _ => Self::Torch,
        }
    }

    pub(super) fn detect(input: &Input) -> Result<Self, Cause> {
        let head = input.bytes(0, input.len().min(512), "its start")?;
        // This comes first because it starts with a length, which may look like any other mark.
        if head.get(8) == Some(&b'{') && little_endian(&head[..8]) < 1 << 40 {
            return Ok(Self::Safetensors);
        }
        let text = String::from_utf8_lossy(&head).to_lowercase();
        let text = text.trim_start_matches('\u{feff}').trim_start();
        let found = match head[..] {
            [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => return Ok(Self::Npy),
            [b'P', b'K', 3, 4, ..] if starts_with_npy_entry(input) => return Ok(Self::Npz),
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => return Ok(Self::Torch),
            [0x80, 2..=5, ..] => return Ok(Self::TorchLegacy),
            // Field 1, the version of the format, and then a field of text or a message.
            [0x08, 1..=0x7f, tag, ..] if tag & 7 == 2 || tag == 0x28 => return Ok(Self::Onnx),
            [] => refuse!(Damaged, "the file is empty; the save or download that made it failed"),
            [0x1f, 0x8b, ..] => "compressed with gzip; unpack it first",
            [b'G', b'G', b'U', b'F', ..] => "a GGUF model, which forge does not read",
            [0x89, b'H', b'D', b'F', ..] => "an HDF5 file, which forge does not read",
            _ if text.starts_with("version https://git-lfs") => {
                "a Git LFS pointer, not the checkpoint itself; run `git lfs pull`"
            }
            _ if text.starts_with('<') => {
                "an HTML page, not a checkpoint; download the file itself, not the page about it"
            }
            _ if text.starts_with('{') => "JSON, not a checkpoint; name the file of weights",
            _ if head.get(257..262) == Some(b"ustar") => "a tar archive; unpack it first",
            _ if head.len() < 9 => return Err(Cause::truncated("only a few bytes are there")),
            _ => "not a PyTorch, safetensors or ONNX file, nor one of NumPy's",
        };
        refuse!(Unsupported, "this is {found}")
    }
}

/// A zip archive's first header has the length of its entry's name at byte 26, and the name at 30.
fn starts_with_npy_entry(archive: &Input) -> bool {
    let name = archive.bytes(26, 2, "").and_then(|len| archive.bytes(30, little_endian(&len), ""));
    name.is_ok_and(|name| name.ends_with(b".npy"))
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Torch => "torch",
            Self::TorchLegacy => "torch-legacy",
            Self::Safetensors => "safetensors",
            Self::Onnx => "onnx",
            Self::Npy => "npy",
            Self::Npz => "npz",
        })
    }
}
