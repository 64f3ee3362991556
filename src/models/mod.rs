//! Whole networks, built from [`nn`](crate::nn) alone.

mod cnn;
mod mlp;

pub use cnn::Cnn;
pub use mlp::Mlp;
