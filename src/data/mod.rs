//! Datasets, batches, and the IDX files that MNIST comes in.

mod dataset;
mod error;
mod idx;
mod loader;
pub mod mnist;
mod padded;

pub use dataset::{Dataset, Subset, TensorDataset, random_split};
pub use error::Error;
pub use idx::{parse_idx, read_idx};
pub use loader::{Batches, DataLoader};
pub use padded::{PaddedDataset, pad_sequence};
