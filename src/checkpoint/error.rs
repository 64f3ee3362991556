//! What can go wrong with a file.

use std::io;
use std::path::{Path, PathBuf};

use crate::state;

/// A checkpoint could not be read or written. The message names the file and the cause.
#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
#[non_exhaustive]
pub struct Error {
    /// The file.
    pub path: PathBuf,
    /// What went wrong.
    pub cause: Cause,
}

impl Error {
    /// Blames the file at `path` for `cause`.
    pub fn new(path: impl AsRef<Path>, cause: impl Into<Cause>) -> Self {
        Self { path: path.as_ref().into(), cause: cause.into() }
    }

    /// Whether the file, or the folder for it, does not exist.
    pub fn is_not_found(&self) -> bool {
        matches!(&self.cause, Cause::Io(error) if error.kind() == io::ErrorKind::NotFound)
    }
}

/// Why a checkpoint could not be read or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// The operating system refused.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The file is not a checkpoint, or is of a kind that forge does not read.
    #[error("{0}")]
    Unsupported(String),
    /// The file is cut short, fails a checksum or contradicts itself.
    #[error("{0}")]
    Damaged(String),
    /// The file is past a limit on nesting, size or expansion.
    #[error("{0}")]
    Limit(String),
    /// The tree does not hold what was asked for, or holds what the format cannot.
    #[error(transparent)]
    Content(#[from] state::Error),
}

impl Cause {
    pub(super) fn truncated(what: &str) -> Self {
        Self::Damaged(format!("the file is truncated: {what}; copy or download it again"))
    }

    /// Says which tensor the trouble is with.
    pub(super) fn in_tensor(mut self, name: &str) -> Self {
        if let Self::Unsupported(text) | Self::Damaged(text) | Self::Limit(text) = &mut self {
            *text = format!("tensor `{}`: {text}", name.escape_debug());
        }
        self
    }
}

/// Returns early with a [`Cause`] of the given kind and a formatted message.
macro_rules! refuse {
    ($kind:ident, $($message:tt)*) => {
        return Err($crate::checkpoint::error::Cause::$kind(format!($($message)*)))
    };
}
pub(super) use refuse;
