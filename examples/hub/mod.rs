//! What the examples that run published models share. It needs the `hub` feature.

// Each example compiles this module for itself, and uses only a part of it.
#![allow(dead_code)]

mod download;
pub mod published;
pub mod tokenizer;
