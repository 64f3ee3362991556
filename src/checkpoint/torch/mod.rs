//! PyTorch's formats: a pickle of the tree, in which each tensor refers to a storage kept apart.

mod archive;
mod legacy;
mod scalar;
mod tensor;
mod tree;
mod write;

pub use archive::read_archive;
pub use legacy::read_legacy;
pub use write::{Prepared, TensorRecord, pickle_tensor};

use crate::state::StoredDType;

/// The dtypes that have a class of storage. Newer ones lie in an [`UNTYPED_STORAGE`] of bytes.
const STORAGE_CLASSES: [(StoredDType, &str); 12] = [
    (StoredDType::F64, "torch.DoubleStorage"),
    (StoredDType::F32, "torch.FloatStorage"),
    (StoredDType::F16, "torch.HalfStorage"),
    (StoredDType::BF16, "torch.BFloat16Storage"),
    (StoredDType::I64, "torch.LongStorage"),
    (StoredDType::I32, "torch.IntStorage"),
    (StoredDType::I16, "torch.ShortStorage"),
    (StoredDType::I8, "torch.CharStorage"),
    (StoredDType::U8, "torch.ByteStorage"),
    (StoredDType::Bool, "torch.BoolStorage"),
    (StoredDType::Complex64, "torch.ComplexFloatStorage"),
    (StoredDType::Complex128, "torch.ComplexDoubleStorage"),
];
const UNTYPED_STORAGE: &str = "torch.storage.UntypedStorage";
