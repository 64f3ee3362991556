//! Why a run stopped.

use std::io;
use std::path::PathBuf;

use crate::checkpoint;

/// Why a [`Run`](super::Run) could not start or go on. The message says what to do about it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RunError {
    /// A file cannot be written or read, or is named twice.
    #[error(transparent)]
    File(#[from] io::Error),
    /// A checkpoint cannot be written or read.
    #[error(transparent)]
    Checkpoint(#[from] checkpoint::Error),
    /// What is saved belongs to another run, or this run could never be resumed.
    #[error("cannot resume from {}: {cause}", path.display())]
    #[non_exhaustive]
    Resume {
        /// The training checkpoint or the log.
        path: PathBuf,
        /// What does not fit.
        cause: String,
    },
    /// A loss or a weight is no longer a finite number. Nothing of it has been saved.
    #[error("{0}: lower the learning rate")]
    Diverged(String),
}

impl RunError {
    pub(super) fn resume(path: impl Into<PathBuf>, cause: impl ToString) -> RunError {
        RunError::Resume { path: path.into(), cause: cause.to_string() }
    }
}
