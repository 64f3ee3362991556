//! The library through its public API: against PyTorch, against finite differences, and under
//! hard use. It is one program, with a module for each topic, so that it is linked only once.

mod pytorch;

mod elementwise;
mod images;
mod layers;
mod losses;
mod optimizers;
mod reductions;
mod views;

mod attention;
mod decoding;
mod models;
