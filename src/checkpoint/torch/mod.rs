//! PyTorch's formats: a pickle of the tree, in which each tensor refers to a storage kept apart.

mod archive;
mod legacy;
mod scalar;
mod storage_class;
mod tensor;
mod tree;
mod write;

pub use archive::read_archive;
pub use legacy::read_legacy;
pub use write::{Prepared, TensorRecord, pickle_tensor};
