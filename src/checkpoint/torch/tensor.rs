//! Recognising the calls by which a pickle would rebuild a tensor.

use super::storage_class::{STORAGE_CLASSES, UNTYPED_STORAGE};
use crate::checkpoint::error::{Cause, refuse};
use crate::checkpoint::limits;
use crate::checkpoint::pickle::{Id, Object, Pickle};
use crate::checkpoint::view::View;
use crate::state::StoredDType;

/// Keys are small numbers or memory addresses.
const LONGEST_KEY: usize = 256;

/// The persistent id `("storage", class, key, device, count)`.
pub struct StorageReference<'a> {
    pub key: &'a str,
    pub dtype: StoredDType,
    /// Where the storage starts within the one that `key` names: the oldest files have views here.
    offset: usize,
}

impl<'a> StorageReference<'a> {
    pub fn parse(pickle: &'a Pickle, id: Id) -> Option<Self> {
        let Object::Persistent(id) = pickle[id] else { return None };
        let &[kind, class, key, _device, _count, ref view @ ..] = pickle.items(id)? else {
            return None;
        };
        pickle.str(kind).filter(|&kind| kind == "storage")?;
        let dtype = match pickle.global(class)?.replace("torch.cuda.", "torch.").as_str() {
            UNTYPED_STORAGE => StoredDType::U8,
            class => STORAGE_CLASSES.iter().find(|(_, name)| *name == class)?.0,
        };
        let offset = match view.first().and_then(|&view| pickle.items(view)) {
            Some(&[_key, offset, _count]) => pickle.count(offset)?,
            _ => 0,
        };
        Some(Self { key: pickle.str(key).filter(|key| key.len() <= LONGEST_KEY)?, dtype, offset })
    }
}

/// A tensor, as its pickle describes it.
pub struct PickledTensor<'a> {
    pub key: &'a str,
    pub dtype: StoredDType,
    pub view: View,
}

impl<'a> PickledTensor<'a> {
    /// The tensor that calling `function` would make, if it would make a plain one.
    pub fn parse(
        pickle: &'a Pickle,
        function: &str,
        arguments: &[Id],
    ) -> Result<Option<Self>, Cause> {
        let (dtype, flags) = match function {
            "torch._utils._rebuild_tensor" | "torch._utils._rebuild_tensor_v2" => {
                (None, arguments.get(6))
            }
            "torch._utils._rebuild_tensor_v3" => {
                let name = arguments.get(6).and_then(|&id| pickle.global(id)).unwrap_or_default();
                match name.strip_prefix("torch.").and_then(StoredDType::from_name) {
                    Some(dtype) => (Some(dtype), arguments.get(7)),
                    None => refuse!(Unsupported, "forge does not know the dtype {name:?}"),
                }
            }
            "torch._utils._rebuild_meta_tensor_no_storage" => refuse!(
                Unsupported,
                "it is a meta tensor, which has a shape but no values; save the model after its \
                 weights have been loaded"
            ),
            _ => return Ok(None),
        };
        if flags.is_some_and(|&flags| !pickle.entries(flags).is_empty()) {
            refuse!(Unsupported, "it is a negated or conjugated view; save a `.clone()` of it");
        }
        match Self::from_arguments(pickle, arguments, dtype) {
            Some(tensor) => Ok(Some(tensor)),
            None => refuse!(Damaged, "its storage, offset, shape or strides make no sense"),
        }
    }

    fn from_arguments(
        pickle: &'a Pickle,
        arguments: &[Id],
        dtype: Option<StoredDType>,
    ) -> Option<Self> {
        let &[storage, offset, shape, strides, ..] = arguments else { return None };
        let counts = |id| {
            // Some writers wrap the tuple in a `torch.Size`.
            let id = if let Some(("torch.Size", &[sizes])) = pickle.call(id) { sizes } else { id };
            // One more than the limit is enough to be refused for it.
            let items = pickle.items(id)?.iter().take(limits::DIMENSIONS + 1);
            items.map(|&item| pickle.count(item)).collect::<Option<Vec<_>>>()
        };
        let storage = StorageReference::parse(pickle, storage)?;
        let offset = storage.offset.checked_add(pickle.count(offset)?)?;
        let view = View { offset, shape: counts(shape)?, strides: counts(strides)? };
        Some(Self { key: storage.key, dtype: dtype.unwrap_or(storage.dtype), view })
    }
}
