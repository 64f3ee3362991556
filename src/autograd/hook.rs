//! Hooks: functions that are shown a layer's output or a tensor's gradient, and may replace it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use super::Tensor;

/// A function that is shown a tensor, and returns `None` or a tensor to use in its place.
pub type Hook = dyn Fn(&Tensor) -> Option<Tensor> + Send + Sync;

/// The hooks of one module or tensor, in the order in which they were added.
#[derive(Clone, Default)]
pub(crate) struct Hooks(Arc<Mutex<Vec<Arc<Hook>>>>);

impl Hooks {
    pub(crate) fn add(&self, hook: Arc<Hook>) -> HookHandle {
        let handle = HookHandle { hooks: Arc::downgrade(&self.0), hook: Arc::downgrade(&hook) };
        self.lock().push(hook);
        handle
    }

    /// `value` after each hook in turn has had the chance to replace it.
    pub(crate) fn run(&self, value: Tensor) -> Tensor {
        // The lock is released first, so that a hook may add or remove hooks.
        let hooks = self.lock().clone();
        hooks.iter().fold(value, |value, hook| hook(&value).unwrap_or(value))
    }

    /// The same hooks in a list of their own.
    pub(crate) fn copied(&self) -> Hooks {
        Hooks(Arc::new(Mutex::new(self.lock().clone())))
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Arc<Hook>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Removes a hook. Dropping the handle leaves the hook in place, as in PyTorch.
#[derive(Debug)]
pub struct HookHandle {
    hooks: Weak<Mutex<Vec<Arc<Hook>>>>,
    hook: Weak<Hook>,
}

impl HookHandle {
    /// Stops the hook from running again.
    pub fn remove(self) {
        if let (Some(hooks), Some(this)) = (self.hooks.upgrade(), self.hook.upgrade()) {
            Hooks(hooks).lock().retain(|hook| !Arc::ptr_eq(hook, &this));
        }
    }
}
