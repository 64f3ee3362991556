//! Which layers of which `Sequential`s are running, so that a panic can name them. A `Sequential`
//! is one line of the user's program, so the line alone does not say.

use std::cell::RefCell;

use super::summary::short_name;

thread_local! {
    /// The position and type of each, outermost first.
    static RUNNING: RefCell<Vec<(usize, &'static str)>> = const { RefCell::new(Vec::new()) };
}

/// A layer that is running. If it panics, this adds a line that says which it was.
pub(super) struct Running {
    depth: usize,
}

impl Running {
    pub(super) fn start(index: usize, type_name: &'static str) -> Running {
        RUNNING.with_borrow_mut(|running| {
            running.push((index, type_name));
            Running { depth: running.len() - 1 }
        })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if std::thread::panicking()
            && let Some(position) = take_position()
        {
            eprintln!("note: this panic was {position}");
        }
        RUNNING.with_borrow_mut(|running| running.truncate(self.depth));
    }
}

/// Where the running layer is, for the message of a panic. It is given once, so it is said once.
pub(super) fn take_position() -> Option<String> {
    let describe = |(index, type_name): (usize, &str)| {
        format!("in layer {index} ({}) of a Sequential", short_name(type_name))
    };
    let places: Vec<String> = RUNNING.take().into_iter().rev().map(describe).collect();
    (!places.is_empty()).then(|| places.join(", "))
}
