//! The weights in an ONNX graph. The graph is read to find out what they are, and is never run.

mod graph;
mod initializer;
mod linear;
mod recover;
mod wire;

pub use graph::{Node, read};
pub use linear::{LinearWeight, linear_weight, weight_layout};
pub use recover::{Recovered, recover, recover_onnx};
