//! The loss for choosing one class among several.

use super::reduction::Reduction;
use crate::array::{Array, DType};
use crate::autograd::Tensor;

/// The mean of `-log softmax(logits)[target]`, for `[batch, classes]` and `i64` `[batch]`.
///
/// ```
/// use forge::prelude::*;
///
/// let loss = cross_entropy(&Tensor::zeros(&[1, 4]), &Tensor::new([2i64]));
/// assert!((loss.item::<f64>() - 4f64.ln()).abs() < 1e-6);
/// ```
#[track_caller]
pub fn cross_entropy(logits: &Tensor, targets: &Tensor) -> Tensor {
    CrossEntropyLoss::new().forward(logits, targets)
}

/// [`cross_entropy`] with settings.
#[derive(Clone, Debug)]
#[must_use]
pub struct CrossEntropyLoss {
    ignore_index: i64,
    label_smoothing: f64,
    reduction: Reduction,
    weight: Option<Array>,
}

impl Default for CrossEntropyLoss {
    fn default() -> Self {
        Self { ignore_index: -100, label_smoothing: 0.0, reduction: Reduction::Mean, weight: None }
    }
}

/// The loss of each row, `[rows]`, for `logits` `[rows, classes]` and `i64` `targets` `[rows]`.
///
/// With `log_p` the log-softmax of a row, its loss is `-log_p[target]`. With `smoothing` `s` it is
/// `1 - s` times that, plus `s` times the mean of `-log_p` over all the classes. Without smoothing,
/// a logit of -∞ for a wrong class must not make the loss NaN. Use tensor ops, such as `gather`.
/// The work must grow in proportion to the logits, as there may be 50,000 classes.
// EXERCISE cross_entropy
#[track_caller]
fn row_losses(logits: &Tensor, targets: &Tensor, smoothing: f64) -> Tensor {
    tuned!(cross_entropy(logits, targets, smoothing, row_losses));
    let log_p = logits.log_softmax(1);
    let of_target = log_p.gather(1, &targets.unsqueeze(1)).squeeze(1);
    if smoothing == 0.0 {
        return -of_target;
    }
    of_target * (smoothing - 1.0) - log_p.mean_dim(1, false) * smoothing
}

/// The mean of those `losses` whose entry in the mask `ignored` is false, as a 0-d tensor.
///
/// Both have the same shape, and the ignored losses are 0 already. If all are ignored the mean is
/// 0 / 0, which is NaN. `logical_not` flips a mask, and summing one counts its true entries.
// EXERCISE mean_loss
#[track_caller]
fn mean_of_kept(losses: &Tensor, ignored: &Tensor) -> Tensor {
    losses.sum() / ignored.logical_not().sum()
}

impl CrossEntropyLoss {
    /// PyTorch's defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// A target that counts for nothing, such as padding. It is -100 by default.
    pub fn ignore_index(self, ignore_index: i64) -> Self {
        Self { ignore_index, ..self }
    }

    /// The share of each target's probability that is spread evenly over all classes.
    #[track_caller]
    pub fn label_smoothing(self, label_smoothing: f64) -> Self {
        let valid = (0.0..=1.0).contains(&label_smoothing);
        assert!(valid, "cross_entropy: label_smoothing must be from 0 to 1, not {label_smoothing}");
        Self { label_smoothing, ..self }
    }

    /// How much each class counts, `[classes]`. The mean is then a weighted mean.
    pub fn weight(self, weight: impl Into<Array>) -> Self {
        Self { weight: Some(weight.into()), ..self }
    }

    /// The mean leaves out the ignored targets.
    pub fn reduction(self, reduction: Reduction) -> Self {
        Self { reduction, ..self }
    }

    /// The loss for `logits` `[classes]` or `[batch, classes, ..]`. The `targets` are class numbers,
    /// and have that shape without the classes. In the full library they may also be a probability
    /// for each class, in the shape of the logits.
    #[track_caller]
    pub fn forward(&self, logits: &Tensor, targets: &Tensor) -> Tensor {
        // LIBRARY ONLY
        if targets.dtype().is_float() && targets.shape() == logits.shape() && logits.ndim() > 0 {
            return self.of_probabilities(logits, targets);
        }
        let (rows, classes) = self.rows("cross_entropy", logits, targets);
        let (losses, weights) = match self.class_weights(rows.dtype()) {
            None => (row_losses(&rows, &classes, self.label_smoothing), None),
            Some(weight) => self.weighted_losses(&rows, &classes, &weight),
        };
        self.reduce(losses, weights, targets)
    }

    /// With class weights too, the mean is a plain one over the examples.
    // LIBRARY ONLY
    #[track_caller]
    fn of_probabilities(&self, logits: &Tensor, targets: &Tensor) -> Tensor {
        assert!(
            self.ignore_index < 0,
            "cross_entropy: ignore_index needs class numbers, not probabilities"
        );
        self.check_weight("cross_entropy", logits.size(if logits.ndim() == 1 { 0 } else { 1 }));
        let weight = self.class_weights(logits.dtype());
        self.reduction.apply(super::soft_targets::losses(
            logits,
            targets,
            weight,
            self.label_smoothing,
        ))
    }

    /// The `scores` as `[rows, classes]` and the `targets` as `[rows]`, with 0 for an ignored one.
    #[track_caller]
    pub(super) fn rows(&self, op: &str, scores: &Tensor, targets: &Tensor) -> (Tensor, Tensor) {
        let classes = self.check(op, scores, targets);
        let rows = match scores.ndim() as isize {
            1 | 2 => scores.clone(),
            ndim => scores.permute(&[0].into_iter().chain(2..ndim).chain([1]).collect::<Vec<_>>()),
        };
        let count = targets.numel();
        let flat = targets.reshaped(&[count]);
        (rows.reshaped(&[count, classes]), zero_where(&flat.eq(self.ignore_index), flat))
    }

    pub(super) fn class_weights(&self, dtype: DType) -> Option<Tensor> {
        self.weight.as_ref().map(|weight| weight.to(dtype).into())
    }

    /// The result, from each row's loss and the weight of its target.
    #[track_caller]
    pub(super) fn reduce(
        &self,
        losses: Tensor,
        weights: Option<Tensor>,
        targets: &Tensor,
    ) -> Tensor {
        let ignored = targets.reshaped(&[targets.numel()]).eq(self.ignore_index);
        let losses = zero_where(&ignored, losses);
        match (self.reduction, weights) {
            (Reduction::Mean, None) => mean_of_kept(&losses, &ignored),
            (Reduction::Mean, Some(weights)) => {
                mean_of_kept(&losses, &ignored)
                    / mean_of_kept(&zero_where(&ignored, weights), &ignored)
            }
            (other, _) => other.apply(losses.reshaped(targets.shape())),
        }
    }

    /// Each row's loss, where each class's part has that class's weight, and its target's weight.
    #[track_caller]
    fn weighted_losses(
        &self,
        rows: &Tensor,
        targets: &Tensor,
        weight: &Tensor,
    ) -> (Tensor, Option<Tensor>) {
        let (weights, smoothing) = (weight.index_select(0, targets), self.label_smoothing);
        let of_target = row_losses(rows, targets, 0.0) * &weights;
        if smoothing == 0.0 {
            return (of_target, Some(weights));
        }
        let of_all = (rows.logsumexp(1, true) - rows).matmul(weight) / weight.numel();
        (of_target * (1.0 - smoothing) + of_all * smoothing, Some(weights))
    }

    /// Returns the number of classes.
    #[track_caller]
    fn check(&self, op: &str, logits: &Tensor, targets: &Tensor) -> usize {
        let classes = match (logits.shape(), targets.shape()) {
            ([classes], []) => *classes,
            ([batch, classes, rest @ ..], [rows, others @ ..])
                if (batch, rest) == (rows, others) =>
            {
                *classes
            }
            (logits, targets) => panic!(
                "{op}: logits {logits:?} do not fit targets {targets:?}: they must be \
                 [batch, classes, ..] and [batch, ..]"
            ),
        };
        self.check_weight(op, classes);
        let dtype = targets.dtype();
        assert!(dtype == DType::I64, "{op}: targets must be int64 class numbers, not {dtype}");
        for target in targets.to_vec::<i64>() {
            let valid = target == self.ignore_index || (0..classes as i64).contains(&target);
            assert!(valid, "{op}: target {target} is out of range for {classes} classes");
        }
        classes
    }

    #[track_caller]
    fn check_weight(&self, op: &str, classes: usize) {
        if let Some(shape) = self.weight.as_ref().map(Array::shape).filter(|s| **s != [classes]) {
            panic!("{op}: the weight is {shape:?}, but must be [{classes}]");
        }
    }
}

#[track_caller]
fn zero_where(mask: &Tensor, x: Tensor) -> Tensor {
    if mask.any() { x.masked_fill(mask, 0) } else { x }
}
