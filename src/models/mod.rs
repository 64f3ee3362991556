//! Whole networks, built from [`nn`](crate::nn) alone.

mod mlp;

pub use mlp::Mlp;
