//! Losses. Each is a function with PyTorch's defaults, and a struct for other settings.

mod cross_entropy;
mod elementwise;
mod probabilities;
mod reduction;

pub use cross_entropy::{CrossEntropyLoss, cross_entropy};
pub use elementwise::{
    BCEWithLogitsLoss, L1Loss, MSELoss, SmoothL1Loss, binary_cross_entropy_with_logits, l1_loss,
    mse_loss, smooth_l1_loss,
};
pub use probabilities::{BCELoss, KLDivLoss, binary_cross_entropy, kl_div};
pub use reduction::Reduction;

// LIBRARY ONLY
mod nll;

// LIBRARY ONLY
pub use nll::{NLLLoss, nll_loss};

// LIBRARY ONLY
mod soft_targets;
