//! What the examples share.

// Each example compiles this module for itself, and uses only a part of it.
#![allow(dead_code)]

pub mod classifier;
pub mod cli;
pub mod report;
pub mod resume;
