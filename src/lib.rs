//! A small deep-learning framework for the CPU, with PyTorch's numerics and checkpoints.
//!
//! Each module uses only those before it: [`mod@array`], [`autograd`], [`state`], [`nn`],
//! [`optim`], [`data`], [`train`], [`checkpoint`], [`models`], [`viz`]. Start with [`Tensor`] and
//! [`nn::Module`].

pub mod array;
pub mod autograd;
pub mod checkpoint;
pub mod data;
pub mod files;
mod kernel;
pub mod ladder;
pub mod models;
pub mod nn;
pub mod optim;
pub mod state;
pub mod train;
pub mod viz;

pub use array::{Array, DType, Generator, manual_seed};
pub use autograd::{Tensor, no_grad};
pub use checkpoint::{load, load_state_dict, save};

/// What most programs need: `use forge::prelude::*`.
pub mod prelude {
    pub use crate::data::{DataLoader, Dataset, TensorDataset};
    pub use crate::nn::*;
    pub use crate::optim::{
        Adam, AdamW, CosineAnnealingLR, LinearLR, Optimizer, SGD, StepLR, clip_grad_norm,
    };
    pub use crate::state::StateDict;
    pub use crate::{Array, DType, Generator, Tensor, manual_seed, module, no_grad, sequential};
}
