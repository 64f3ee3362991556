//! What can go wrong with a published model.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

use crate::{checkpoint, data, models};

/// Why a published model could not be fetched or used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// There is no such model, or it lacks a file that is needed.
    #[error("{0}")]
    NotFound(String),
    /// The hub could not be reached, or refused.
    #[error("{0}")]
    Download(String),
    /// A file is damaged, or has a setting that is not supported.
    #[error("cannot use {}: {cause}", path.display())]
    #[non_exhaustive]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// A text could not be turned into tokens or back, or the chat template refused it.
    #[error("{0}")]
    Text(String),
    /// A file could not be read or written.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The weights could not be read or written.
    #[error(transparent)]
    Checkpoint(#[from] checkpoint::Error),
    /// The weights and the config do not make a model.
    #[error(transparent)]
    Model(#[from] models::Error),
    /// A photo could not be read.
    #[error(transparent)]
    Image(#[from] data::Error),
}

impl Error {
    pub(super) fn file(path: &Path, cause: impl Display) -> Error {
        Error::File { path: path.into(), cause: cause.to_string() }
    }

    pub(super) fn text(cause: impl Display) -> Error {
        Error::Text(cause.to_string())
    }

    pub(super) fn writing(path: &Path, cause: io::Error) -> Error {
        io::Error::new(cause.kind(), format!("cannot write {}: {cause}", path.display())).into()
    }
}
