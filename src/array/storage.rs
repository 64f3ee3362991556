//! The values that an array shares with its clones and views.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::dtype::Storage;
use crate::tuned::Forms;

/// Shared storage is copied whole before a write. A loop that writes each row while it holds a view
/// of the row before would do that every time. So once it has happened twice running, slices are
/// copied instead of shared, until those copies have cost as much as one more of the whole.
pub(super) struct Shared {
    values: Storage,
    /// Whether this was made because a write found its storage shared.
    pub(super) copied_on_write: bool,
    /// How many more elements may be copied out as slices.
    pub(super) slice_budget: AtomicUsize,
    // LIBRARY ONLY
    pub(super) forms: Forms,
}

impl Shared {
    pub(super) fn new(values: Storage) -> Shared {
        Shared {
            values,
            copied_on_write: false,
            slice_budget: AtomicUsize::new(0),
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

    /// Whether a slice of `numel` elements should be a copy. If so, it is charged to the budget.
    #[inline]
    pub(super) fn should_copy_slice(&self, numel: usize) -> bool {
        let charge = |left: usize| (left > 0).then(|| left.saturating_sub(numel));
        self.slice_budget.fetch_update(Ordering::Relaxed, Ordering::Relaxed, charge).is_ok()
    }
}

#[cfg(test)]
thread_local! {
    /// The elements of all the arrays made on this thread, for tests of how a cost grows.
    pub(crate) static ALLOCATED: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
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
            storage: Shared { forms, ..Shared::new(values) }.into(),
            layout: super::Layout::contiguous(self.shape()),
        }
    }

    /// The values in row-major order.
    pub(crate) fn copied_storage(&self) -> Storage {
        std::sync::Arc::into_inner(self.copied().storage).expect("a copy is not shared").values
    }
}
