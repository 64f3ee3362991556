//! The library through its public API: against PyTorch, against finite differences, and under
//! hard use. It is one program, with a module for each topic, so that it is linked only once.

mod pytorch;

mod data;
mod distributed;
#[cfg(feature = "download")]
mod download;
mod elementwise;
mod functions;
mod graph;
mod hooks;
#[cfg(feature = "hub")]
mod hub;
mod images;
mod int8;
mod layers;
mod loading;
mod lora;
mod losses;
mod messages;
mod modules;
mod optimizers;
mod peft;
mod printing;
mod properties;
mod random;
mod recompute;
mod recurrent;
mod reductions;
mod runs;
#[cfg(feature = "csv")]
mod tables;
mod threads;
#[path = "../../examples/tour.rs"]
mod tour;
mod traps;
mod views;
#[cfg(feature = "vision")]
mod vision;

mod attention;
mod decoding;
mod models;
