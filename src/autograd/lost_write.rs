//! Reports a write that cannot have been meant: into a copy, which is then dropped unread.
//!
//! In PyTorch `w[0].fill_(0)` changes `w`. Here it changes only the view, so say so.

use std::collections::BTreeSet;
use std::panic::Location;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};
use std::sync::{Mutex, PoisonError};

use crate::notice;

/// The kinds of tensor that PyTorch would write through.
#[derive(Clone, Copy)]
pub(super) enum Alias {
    View = 1,
    Detached,
    Gradient,
}

/// One tensor's part in this. It is outside the tensor's lock, as every op touches it.
#[derive(Default)]
pub(super) struct WriteCheck {
    /// An `Alias`, or 0 for a tensor that is none.
    alias: AtomicU8,
    /// Whether the tensor has been written to since it was last read.
    unread: AtomicBool,
}

impl WriteCheck {
    pub(super) fn set_alias(&self, alias: Alias) {
        self.alias.store(alias as u8, Ordering::Relaxed);
    }

    pub(super) fn note_write(&self) {
        self.unread.store(true, Ordering::Relaxed);
    }

    #[inline]
    pub(super) fn note_read(&self) {
        // Threads that share a weight would slow each other if every read stored.
        if self.unread.load(Ordering::Relaxed) {
            self.unread.store(false, Ordering::Relaxed);
        }
    }

    /// What kind of alias the tensor is, if it is one and holds a write that nobody has read.
    #[inline]
    pub(super) fn unread_alias(&mut self) -> Option<Alias> {
        let alias = if *self.unread.get_mut() { *self.alias.get_mut() } else { return None };
        [Alias::View, Alias::Detached, Alias::Gradient].into_iter().find(|&x| x as u8 == alias)
    }
}

/// Reports the write at `location`, unless that line has been reported already.
#[cold]
pub(super) fn report(alias: Alias, location: &'static Location<'static>) {
    static REPORTED: Mutex<BTreeSet<(&str, u32)>> = Mutex::new(BTreeSet::new());
    let line = (location.file(), location.line());
    if std::thread::panicking()
        || !REPORTED.lock().unwrap_or_else(PoisonError::into_inner).insert(line)
    {
        return;
    }
    let (target, remedy) = match alias {
        Alias::View => ("a view", "`x.slice_assign(dim, range, value)`, `x.assign` or `x.set`"),
        Alias::Detached => ("a detached tensor", "`no_grad(|| x.mul_(0.5))`, or the like,"),
        Alias::Gradient => ("a copy of a gradient", "`x.set_grad(Some(new))`"),
    };
    notice::print(&format!(
        "the write at {location} is lost: it changed only {target}, which was dropped unread. Use \
         {remedy} to change the original."
    ));
}
