//! The Python classes by which a pickle gives a storage's dtype.

use crate::state::StoredDType;

/// The dtypes that have a class of storage. Newer ones lie in an [`UNTYPED_STORAGE`] of bytes.
pub const STORAGE_CLASSES: [(StoredDType, &str); 12] = [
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
pub const UNTYPED_STORAGE: &str = "torch.storage.UntypedStorage";
