//! Pictures of graphs, training runs and what a model has learned. None needs another program.
//!
//! A [`Graph`] shows a computation. The functions here each draw a [`Picture`], which can be saved
//! alone as SVG or gathered with others in a [`Report`]. A [`History`] holds a run's numbers.

mod classifier;
mod curves;
mod graph;
#[cfg(feature = "vision")]
mod grid;
mod history;
mod pixels;
mod report;
mod svg;
mod text;
mod weights;

pub use classifier::{confusion_matrix, worst_mistakes};
pub use curves::curves;
pub use graph::Graph;
#[cfg(feature = "vision")]
pub use grid::{make_grid, save_image};
pub use history::History;
pub use report::Report;
pub use svg::Picture;
pub use weights::{attention_maps, filters};
