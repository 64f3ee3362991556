//! Tensors: arrays that remember how they were computed, so that gradients can flow back.
//!
//! Each op on a [`Tensor`] computes its value and adds a node to a graph. The node holds the op's
//! derivative rule and only those values that the rule will need.

mod anomaly;
mod backward;
#[doc(hidden)]
pub mod exercises;
mod gradcheck;
mod hook;
mod lost_write;
mod mode;
mod node;
mod op;
mod ops;
mod pieces;
mod profile;
mod recompute;
mod tensor;
pub(crate) mod watch;

pub use anomaly::detect_anomaly;
pub(crate) use anomaly::{AnomalyWatch, watch_for_anomalies};
pub use backward::{Backward, grad};
pub use gradcheck::{Gradcheck, GradcheckError, gradcheck, gradgradcheck};
pub(crate) use hook::Hooks;
pub use hook::{Hook, HookHandle};
pub use mode::{is_grad_enabled, no_grad, with_grad_enabled};
pub use op::{Context, Keep};
pub(crate) use ops::conv::{Window, convolution, convolution_input_grad};
pub(crate) use profile::Profiler;
pub use profile::{OpCost, Profile, profile};
pub use recompute::recompute;
pub use tensor::Tensor;
pub(crate) use tensor::impl_operand;
pub use watch::Phase;

// LIBRARY ONLY
#[cfg(test)]
mod cost_tests;
