//! The loss for choosing one class, from log-probabilities.

use super::cross_entropy::CrossEntropyLoss;
use super::reduction::Reduction;
use crate::array::Array;
use crate::autograd::Tensor;

/// The mean of `-log_p[target]`, for log-probabilities `[batch, classes]` and `i64` `[batch]`.
///
/// After a `log_softmax` it is [`cross_entropy`](super::cross_entropy()).
#[track_caller]
pub fn nll_loss(log_p: &Tensor, targets: &Tensor) -> Tensor {
    NLLLoss::new().forward(log_p, targets)
}

/// [`nll_loss`] with settings. They mean what [`CrossEntropyLoss`]'s do.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct NLLLoss(CrossEntropyLoss);

impl NLLLoss {
    /// PyTorch's defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// A target that counts for nothing, such as padding. It is -100 by default.
    pub fn ignore_index(self, ignore_index: i64) -> Self {
        Self(self.0.ignore_index(ignore_index))
    }

    /// How much each class counts, `[classes]`. The mean is then a weighted mean.
    pub fn weight(self, weight: impl Into<Array>) -> Self {
        Self(self.0.weight(weight))
    }

    /// The mean leaves out the ignored targets.
    pub fn reduction(self, reduction: Reduction) -> Self {
        Self(self.0.reduction(reduction))
    }

    /// The loss for `log_p` `[classes]` or `[batch, classes, ..]`. The `targets` are class numbers,
    /// and have that shape without the classes.
    #[track_caller]
    pub fn forward(&self, log_p: &Tensor, targets: &Tensor) -> Tensor {
        let (rows, classes) = self.0.rows("nll_loss", log_p, targets);
        let losses = -rows.gather(1, &classes.unsqueeze(1)).squeeze(1);
        match self.0.class_weights(rows.dtype()).map(|weight| weight.index_select(0, &classes)) {
            Some(weights) => self.0.reduce(losses * &weights, Some(weights), targets),
            None => self.0.reduce(losses, None, targets),
        }
    }
}
