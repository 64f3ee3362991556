//! What can go wrong in growing.

use crate::state;

/// Why a checkpoint could not be grown.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum GrowError {
    /// Old entries have no place in the new model, or a place of another shape.
    #[error(
        "not every old entry has a place in the new model:\n  {}\nIf layers have moved, give a rename \
         (--rename FROM=TO) for each",
        .0.join("\n  ")
    )]
    NoPlace(Vec<String>),
    /// An option names something that is not there, or contradicts another.
    #[error("{0}")]
    BadOption(String),
    /// It is not certain which parameters an optimizer holds.
    #[error(
        "cannot tell which parameters `{optimizer}` holds: {reason}\nName the tensors that it does not \
         hold (--buffer KEY), or list in its order those that it does (--parameters {optimizer}=KEY,KEY,…)"
    )]
    InDoubt {
        /// The optimizer's path.
        optimizer: String,
        /// What does not add up.
        reason: String,
    },
    /// A checkpoint is not laid out as PyTorch lays it out.
    #[error(transparent)]
    Content(#[from] state::Error),
}
