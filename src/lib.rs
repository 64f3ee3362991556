//! A small deep-learning framework for the CPU.

pub mod checkpoint;
pub mod state;
