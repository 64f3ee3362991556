//! A small deep-learning framework for the CPU.

pub mod array;
pub mod checkpoint;
mod kernel;
pub mod state;

pub use array::{Array, DType, Generator, manual_seed};
