//! The weights in an ONNX graph. The graph is read to find out what they are, and is never run.

mod constants;
mod exporter;
mod external;
mod graph;
mod initializer;
mod linear;
mod names;
mod node;
mod recover;
mod wire;
mod wiring;

pub use graph::read;
pub use linear::{LinearWeight, linear_weight, weight_layout};
pub use node::Node;
pub use recover::{Recovered, recover, recover_onnx};
