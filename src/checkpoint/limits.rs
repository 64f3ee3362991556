//! How much a file may ask of us. The book's page on the checkpoint format states these figures.

use super::error::{Cause, refuse};

const MIB: u64 = 1 << 20;

/// Levels of dicts, lists and modules within one another. Code may recurse this deep.
pub const NESTING: usize = 100;
/// Dimensions of one tensor.
pub const DIMENSIONS: usize = 64;
/// Bytes in the name of a Python class, with its module.
pub const CLASS_NAME_BYTES: usize = 256;
/// Bytes in a pickle or a safetensors header.
pub const INDEX_BYTES: u64 = 256 * MIB;
/// Bytes in the header of an `.npy` file.
pub const NPY_HEADER_BYTES: u64 = 1 << 16;
/// Instructions in a pickle, or fields in an ONNX graph.
pub const STEPS: usize = 10_000_000;

/// The bytes that something may still expand to.
pub struct Budget {
    left: u64,
    limit: u64,
    what: &'static str,
}

impl Budget {
    /// For tensor data, which deflate, zero strides and repeated references all multiply.
    pub fn for_data(file_bytes: u64) -> Self {
        Self::new(file_bytes.saturating_mul(64).saturating_add(256 * MIB), "its tensors")
    }

    /// For the tree and its paths, which repeated references multiply.
    pub fn for_tree(source_bytes: u64) -> Self {
        Self::new((16 * MIB + 256 * source_bytes).min(1024 * MIB), "its repeated values")
    }

    fn new(limit: u64, what: &'static str) -> Self {
        Self { left: limit, limit, what }
    }

    pub fn spend(&mut self, bytes: u64) -> Result<(), Cause> {
        let Some(left) = self.left.checked_sub(bytes) else {
            let (what, limit) = (self.what, self.limit / MIB);
            refuse!(Limit, "{what} expand past {limit} MiB, the limit for a file of this size");
        };
        self.left = left;
        Ok(())
    }
}
