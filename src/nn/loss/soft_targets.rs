//! Cross-entropy against a probability for each class.

use crate::autograd::Tensor;

/// The loss of each example, for `logits` and `targets` that are both `[classes]` or both
/// `[batch, classes, ..]`. `weight` is `[classes]`.
#[track_caller]
pub(super) fn losses(
    logits: &Tensor,
    targets: &Tensor,
    weight: Option<Tensor>,
    smoothing: f64,
) -> Tensor {
    let dim = if logits.ndim() == 1 { 0 } else { 1 };
    let classes = logits.size(dim);
    let shares = targets * (1.0 - smoothing) + smoothing / classes as f64;
    let mut shape = vec![1; logits.ndim()];
    shape[dim as usize] = classes;
    let shares = match weight {
        Some(weight) => shares * weight.reshaped(&shape),
        None => shares,
    };
    -(logits.log_softmax(dim) * shares).sum_dim(dim, false)
}
