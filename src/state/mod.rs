//! The values that state dicts and checkpoints are made of.
//!
//! A [`StoredTensor`] holds numbers in the dtype they are stored in. A [`StateDict`] names a
//! model's tensors. A [`Value`] is the whole tree that a checkpoint may hold: dicts, lists,
//! numbers, strings and tensors.

mod convert;
mod dict;
mod dtype;
mod state_dict;
mod tensor;
mod value;

pub use convert::FromValue;
pub use dict::{Dict, Key};
pub use dtype::StoredDType;
pub use state_dict::StateDict;
pub use tensor::StoredTensor;
pub use value::Value;

pub(crate) use tensor::byte_count;
pub(crate) use value::join_path;

/// A tree does not hold what was asked of it. `path` is the way to the place, joined by dots.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Nothing is there.
    #[error("`{path}` is missing")]
    Missing {
        /// Where the value was expected.
        path: String,
    },
    /// Something of another type is there.
    #[error("{} should be {expected}, but is {found}", place(path))]
    WrongType {
        /// Where the value is.
        path: String,
        /// What was asked for, such as "a number".
        expected: &'static str,
        /// What is there.
        found: String,
    },
    /// The value has the right type, but cannot be used.
    #[error("{} {reason}", place(path))]
    Invalid {
        /// Where the value is.
        path: String,
        /// What is wrong with it, as the rest of a sentence.
        reason: String,
    },
}

impl Error {
    /// An [`Error::Invalid`], whose message is the path followed by `reason`.
    pub fn invalid(path: impl Into<String>, reason: impl Into<String>) -> Self {
        Self::Invalid { path: path.into(), reason: reason.into() }
    }

    /// The same error as seen from a larger tree, which holds this one at `parent`.
    pub fn under(mut self, parent: &str) -> Self {
        let (Self::Missing { path } | Self::WrongType { path, .. } | Self::Invalid { path, .. }) =
            &mut self;
        *path = join_path(parent, &path);
        self
    }
}

fn place(path: &str) -> String {
    if path.is_empty() { "it".into() } else { format!("`{path}`") }
}
