//! From the losses of single elements to the result.

use crate::autograd::Tensor;

/// How the losses of single elements become the result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reduction {
    /// Their mean.
    #[default]
    Mean,
    /// Their sum.
    Sum,
    /// All of them, unreduced.
    None,
    /// Their sum, over the size of the first dim. It makes a KL divergence of `KLDivLoss`.
    BatchMean,
}

impl Reduction {
    #[track_caller]
    pub(super) fn apply(self, losses: Tensor) -> Tensor {
        match self {
            Reduction::Mean => losses.mean(),
            Reduction::Sum => losses.sum(),
            Reduction::None => losses,
            Reduction::BatchMean => losses.sum() / *losses.shape().first().unwrap_or(&1),
        }
    }
}
