//! Losses that compare each element with its own target. The two must have one shape: to
//! broadcast `[batch, 1]` against `[batch]` is a mistake that would otherwise train in silence.

use super::reduction::Reduction;
use crate::array::Array;
use crate::autograd::Tensor;

#[track_caller]
pub(super) fn check_same_shape(op: &str, input: &Tensor, target: &Tensor) {
    let (input, target) = (input.shape(), target.shape());
    assert!(
        input == target,
        "{op}: the input is {input:?} but the target is {target:?}: reshape one to match"
    );
}

/// Defines a loss that applies the tensor op `$penalty` to each difference.
macro_rules! loss_of_difference {
    ($(#[$doc:meta])* $function:ident, $loss:ident, $penalty:ident) => {
        $(#[$doc])*
        #[track_caller]
        pub fn $function(input: &Tensor, target: &Tensor) -> Tensor {
            $loss::new().forward(input, target)
        }

        #[doc = concat!("[`", stringify!($function), "`] with settings.")]
        #[derive(Clone, Debug, Default)]
        #[must_use]
        pub struct $loss {
            reduction: Reduction,
        }

        impl $loss {
            /// PyTorch's defaults.
            pub fn new() -> Self {
                Self::default()
            }

            /// How the losses become the result.
            pub fn reduction(self, reduction: Reduction) -> Self {
                Self { reduction }
            }

            /// The loss.
            #[track_caller]
            pub fn forward(&self, input: &Tensor, target: &Tensor) -> Tensor {
                check_same_shape(stringify!($function), input, target);
                self.reduction.apply((input - target).$penalty())
            }
        }
    };
}

loss_of_difference! {
    /// The mean squared difference of two tensors of one shape.
    mse_loss, MSELoss, square
}

loss_of_difference! {
    /// The mean absolute difference of two tensors of one shape.
    l1_loss, L1Loss, abs
}

/// The mean of `d² / 2` where the difference `d` is within ±1, and of `|d| - 1/2` beyond.
#[track_caller]
pub fn smooth_l1_loss(input: &Tensor, target: &Tensor) -> Tensor {
    SmoothL1Loss::new().forward(input, target)
}

/// [`smooth_l1_loss`] with settings.
#[derive(Clone, Debug)]
#[must_use]
pub struct SmoothL1Loss {
    reduction: Reduction,
    beta: f64,
}

impl Default for SmoothL1Loss {
    fn default() -> Self {
        Self { reduction: Reduction::Mean, beta: 1.0 }
    }
}

impl SmoothL1Loss {
    /// PyTorch's defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// How the losses become the result.
    pub fn reduction(self, reduction: Reduction) -> Self {
        Self { reduction, ..self }
    }

    /// The difference at which `d² / (2 beta)` gives way to `|d| - beta / 2`. It is 1 by default.
    #[track_caller]
    pub fn beta(self, beta: f64) -> Self {
        assert!(beta >= 0.0, "smooth_l1_loss: beta must be at least 0, not {beta}");
        Self { beta, ..self }
    }

    /// The loss.
    #[track_caller]
    pub fn forward(&self, input: &Tensor, target: &Tensor) -> Tensor {
        check_same_shape("smooth_l1_loss", input, target);
        let difference = input - target;
        let distance = difference.abs();
        let far = distance.ge(self.beta);
        // The side that is not chosen must stay finite, or its gradient of 0 would become NaN.
        let curvature = if self.beta > 0.0 { 0.5 / self.beta } else { 0.0 };
        let near = difference.masked_fill(&far, 0).square() * curvature;
        self.reduction.apply(far.where_cond(distance - self.beta / 2.0, near))
    }
}

/// The mean cross-entropy of `sigmoid(logits)` against probabilities of the same shape.
#[track_caller]
pub fn binary_cross_entropy_with_logits(logits: &Tensor, targets: &Tensor) -> Tensor {
    BCEWithLogitsLoss::new().forward(logits, targets)
}

/// [`binary_cross_entropy_with_logits`] with settings.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct BCEWithLogitsLoss {
    reduction: Reduction,
    pos_weight: Option<Array>,
}

impl BCEWithLogitsLoss {
    /// PyTorch's defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// How the losses become the result.
    pub fn reduction(self, reduction: Reduction) -> Self {
        Self { reduction, ..self }
    }

    /// How many times a positive target counts. It is broadcast, so it may be one for each class.
    pub fn pos_weight(self, pos_weight: impl Into<Array>) -> Self {
        Self { pos_weight: Some(pos_weight.into()), ..self }
    }

    /// The loss.
    #[track_caller]
    pub fn forward(&self, logits: &Tensor, targets: &Tensor) -> Tensor {
        check_same_shape("binary_cross_entropy_with_logits", logits, targets);
        let targets = &targets.to(targets.dtype().or_float());
        // -w t log σ(x) - (1 - t) log σ(-x), where log σ(-x) = log σ(x) - x
        let log_p = match &self.pos_weight {
            Some(weight) => {
                let extra = weight.to(logits.dtype()).expand(logits.shape()) - 1;
                logits.log_sigmoid() * (targets * extra + 1)
            }
            None => logits.log_sigmoid(),
        };
        self.reduction.apply((1 - targets) * logits - log_p)
    }
}
