//! Lets a program in a student's copy carry on past an exercise of a later week.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

// LIBRARY ONLY
const EVERY_EXERCISE_IS_WRITTEN: bool = true;

/// Not a thread's own, because a kernel may reach its exercise on a worker thread.
static EXPECTING_UNWRITTEN: AtomicBool = AtomicBool::new(false);

/// Runs `body`. In a student's copy, returns `None` if it reaches an unwritten exercise.
pub fn if_written<R>(body: impl FnOnce() -> R) -> Option<R> {
    // LIBRARY ONLY
    if EVERY_EXERCISE_IS_WRITTEN {
        return Some(body());
    }
    silence_expected_panics();
    let outer = EXPECTING_UNWRITTEN.swap(true, SeqCst);
    let outcome = panic::catch_unwind(AssertUnwindSafe(body));
    EXPECTING_UNWRITTEN.store(outer, SeqCst);
    match outcome {
        Err(payload) if !is_todo(&*payload) => panic::resume_unwind(payload),
        outcome => outcome.ok(),
    }
}

fn silence_expected_panics() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !(EXPECTING_UNWRITTEN.load(SeqCst) && is_todo(panic.payload())) {
                report(panic);
            }
        }));
    });
}

fn is_todo(payload: &(dyn Any + Send)) -> bool {
    let text = payload.downcast_ref::<&str>().copied();
    let text = text.or(payload.downcast_ref::<String>().map(String::as_str));
    text.is_some_and(|text| text.starts_with("not yet implemented"))
}
