//! The state that every module has, whatever its fields.

use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::autograd::{Hooks, Tensor};

/// Whether one module is training or evaluating, and its hooks. The default is training.
#[derive(Default)]
pub struct Mode {
    evaluating: AtomicBool,
    /// Unset until the first is added, so a module without hooks takes no lock.
    hooks: OnceLock<Hooks>,
}

impl Mode {
    /// Sets this one module's mode, and not that of its children.
    pub(super) fn set(&self, training: bool) {
        self.evaluating.store(!training, Ordering::Relaxed);
    }

    pub(super) fn is_training(&self) -> bool {
        !self.evaluating.load(Ordering::Relaxed)
    }

    /// Passes a module's `output` through its forward hooks. A module that ends its forward pass
    /// with this says so by `hooks` in its [`module!`](crate::module).
    #[inline]
    pub fn run_hooks(&self, output: Tensor) -> Tensor {
        match self.hooks.get() {
            Some(hooks) => hooks.run(output),
            None => output,
        }
    }

    pub(super) fn hooks(&self) -> &Hooks {
        self.hooks.get_or_init(Hooks::default)
    }

    pub(super) fn copied(&self) -> Mode {
        let hooks = self.hooks.get().map_or_else(OnceLock::new, |hooks| hooks.copied().into());
        Mode { evaluating: AtomicBool::new(!self.is_training()), hooks }
    }
}

impl fmt::Debug for Mode {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Mode").field("evaluating", &self.evaluating).finish()
    }
}
