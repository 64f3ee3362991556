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
}

impl Format {
    /// The format that [`save`](super::save) gives a file with this name.
    pub fn for_path(path: impl AsRef<Path>) -> Self {
        match path.as_ref().extension() {
            Some(extension) if extension.eq_ignore_ascii_case("safetensors") => Self::Safetensors,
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
            _ => "not a PyTorch, safetensors or ONNX file",
        };
        refuse!(Unsupported, "this is {found}")
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Torch => "torch",
            Self::TorchLegacy => "torch-legacy",
            Self::Safetensors => "safetensors",
            Self::Onnx => "onnx",
        })
    }
}
