//! What can go wrong in reading a dataset.

use std::io;
use std::path::PathBuf;

/// A dataset could not be read or fetched.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A folder lacks one of the dataset's files.
    #[error("cannot find {name} in {}: name the folder that holds the four MNIST files", folder.display())]
    NotFound {
        /// Where we looked.
        folder: PathBuf,
        /// The file's usual name.
        name: String,
    },
    /// The system refused to read or write a file.
    #[error("cannot use {}: {cause}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// The system's reason.
        cause: io::Error,
    },
    /// A file does not hold what it should.
    #[error("cannot read {}: {cause}", path.display())]
    Invalid {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// A download failed, or gave the wrong contents.
    #[error("cannot download {url}: {cause}")]
    Download {
        /// The address.
        url: String,
        /// What went wrong.
        cause: String,
    },
    /// An example could not be made, or does not fit its batch.
    #[error("cannot load {name}: {cause}")]
    #[non_exhaustive]
    Example {
        /// Its [name](super::Dataset::example_name).
        name: String,
        /// What went wrong.
        cause: String,
    },
}
