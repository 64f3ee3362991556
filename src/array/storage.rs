//! The values that an array shares with its clones and views.

use super::dtype::Storage;
use crate::tuned::Forms;

pub(super) struct Shared {
    values: Storage,
    // LIBRARY ONLY
    pub(super) forms: Forms,
}

impl Shared {
    pub(super) fn new(values: Storage) -> Shared {
        Shared {
            values,
            // LIBRARY ONLY
            forms: Forms::default(),
        }
    }

    pub(super) fn dtype(&self) -> super::DType {
        self.values.dtype()
    }

    #[inline]
    pub(super) fn values(&self) -> &Storage {
        // LIBRARY ONLY
        if let Some(values) = self.forms.deferred_values() {
            return values;
        }
        &self.values
    }

    pub(super) fn values_mut(&mut self) -> &mut Storage {
        // LIBRARY ONLY
        if let Some(values) = self.forms.clear() {
            self.values = values;
        }
        &mut self.values
    }
}

// LIBRARY ONLY
impl super::Array {
    pub(crate) fn forms(&self) -> &Forms {
        &self.storage.forms
    }

    /// A row-major array of this shape and dtype, whose values are only in `forms`.
    pub(crate) fn with_forms(&self, forms: Forms) -> Self {
        let values = super::with_element!(self.dtype(), T => super::dtype::Stored::into_storage(Vec::<T>::new().into()));
        Self {
            storage: Shared { values, forms }.into(),
            layout: super::Layout::contiguous(self.shape()),
        }
    }

    /// The values in row-major order.
    pub(crate) fn copied_storage(&self) -> Storage {
        std::sync::Arc::into_inner(self.copied().storage).expect("a copy is not shared").values
    }
}
