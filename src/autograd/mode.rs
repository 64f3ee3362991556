//! Whether ops record themselves in the graph. Each thread decides for itself.

use std::cell::Cell;

thread_local! {
    static GRAD_ENABLED: Cell<bool> = const { Cell::new(true) };
}

/// Whether ops on this thread are being recorded.
pub fn is_grad_enabled() -> bool {
    GRAD_ENABLED.get()
}

/// Runs `body` without recording any op, which saves time and memory.
///
/// ```
/// use forge::prelude::*;
///
/// let x = Tensor::ones(&[2]).with_grad();
/// assert!(!no_grad(|| &x * 2.0).requires_grad());
/// ```
pub fn no_grad<R>(body: impl FnOnce() -> R) -> R {
    with_grad_enabled(false, body)
}

/// Runs `body` with recording switched on or off, and returns its result.
///
/// The switch is this thread's `GRAD_ENABLED`. Afterwards it is back at the value it had before,
/// whatever that was, and even if `body` panics.
// EXERCISE no_grad
pub fn with_grad_enabled<R>(enabled: bool, body: impl FnOnce() -> R) -> R {
    struct Restore(bool);

    impl Drop for Restore {
        fn drop(&mut self) {
            GRAD_ENABLED.set(self.0);
        }
    }

    let _restore = Restore(GRAD_ENABLED.replace(enabled));
    body()
}
