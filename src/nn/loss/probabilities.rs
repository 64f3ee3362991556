//! Losses between probabilities.

use super::elementwise::check_same_shape;
use super::reduction::Reduction;
use crate::array::Array;
use crate::autograd::{Keep, Tensor};

/// The mean cross-entropy of `probabilities` against `targets`. Both have one shape, and are from 0
/// to 1. Where you have the logits,
/// [`binary_cross_entropy_with_logits`](super::binary_cross_entropy_with_logits) is more exact.
#[track_caller]
pub fn binary_cross_entropy(probabilities: &Tensor, targets: &Tensor) -> Tensor {
    BCELoss::new().forward(probabilities, targets)
}

/// [`binary_cross_entropy`] with settings.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct BCELoss {
    reduction: Reduction,
    weight: Option<Array>,
}

impl BCELoss {
    /// PyTorch's defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// How the losses become the result.
    pub fn reduction(self, reduction: Reduction) -> Self {
        Self { reduction, ..self }
    }

    /// What each element's loss is multiplied by. It is broadcast.
    pub fn weight(self, weight: impl Into<Array>) -> Self {
        Self { weight: Some(weight.into()), ..self }
    }

    /// The loss.
    #[track_caller]
    pub fn forward(&self, probabilities: &Tensor, targets: &Tensor) -> Tensor {
        let op = "binary_cross_entropy";
        check_same_shape(op, probabilities, targets);
        probabilities.dtype().check_float(op);
        let targets = &targets.to(targets.dtype().promote(probabilities.dtype()));
        let (p, t) = (probabilities.value(), targets.value());
        let in_range = |x: &Array| x.ge(0).all() && x.le(1).all();
        assert!(
            in_range(&p),
            "{op}: the input must be from 0 to 1: for logits, use {op}_with_logits"
        );
        assert!(in_range(&t), "{op}: the targets must be from 0 to 1");

        // PyTorch's two bounds keep the loss and its gradient finite where p is 0 or 1.
        let losses = (&t - 1) * (-&p).log1p().clamp_min(-100) - &t * p.log().clamp_min(-100);
        let losses =
            Tensor::from_op(op, losses, [probabilities, targets], Keep::Inputs, |grad, ctx| {
                let (p, t) = (ctx.input(0), ctx.input(1));
                [
                    ctx.needs(0).then(|| grad * (&p - t) / (&p * (1 - &p)).clamp_min(1e-12f32)),
                    ctx.needs(1).then(|| grad * ((-&p).log1p() - p.log())),
                ]
            });
        self.reduction.apply(match &self.weight {
            Some(weight) => &losses * weight.to(losses.dtype()).expand(losses.shape()),
            None => losses,
        })
    }
}

/// The mean over all elements of `target * (log(target) - log_p)`, as in PyTorch.
///
/// The Kullback–Leibler divergence itself sums over the classes: for that, use [`KLDivLoss`] with
/// [`Reduction::BatchMean`].
#[track_caller]
pub fn kl_div(log_p: &Tensor, target: &Tensor) -> Tensor {
    KLDivLoss::new().forward(log_p, target)
}

/// [`kl_div`] with settings.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct KLDivLoss {
    reduction: Reduction,
    log_target: bool,
}

impl KLDivLoss {
    /// PyTorch's defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// How the losses become the result.
    pub fn reduction(self, reduction: Reduction) -> Self {
        Self { reduction, ..self }
    }

    /// Whether the target is log-probabilities too.
    pub fn log_target(self, log_target: bool) -> Self {
        Self { log_target, ..self }
    }

    /// The loss for log-probabilities `log_p`, and a `target` of the same shape.
    #[track_caller]
    pub fn forward(&self, log_p: &Tensor, target: &Tensor) -> Tensor {
        check_same_shape("kl_div", log_p, target);
        self.reduction.apply(if self.log_target {
            target.exp() * (target - log_p)
        } else {
            // 0 log 0 is 0.
            target * (target.masked_fill(&target.eq(0), 1).log() - log_p)
        })
    }
}
