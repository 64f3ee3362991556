//! The switch with which the course tool picks a body for each exercise at run time.
//!
//! Only the tool's scratch builds call this. The library itself never does.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

/// The environment variable: one number for each exercise, separated by commas.
pub const VARIABLE: &str = "FORGE_VARIANTS";

/// For each exercise, its number and whether it has been called.
pub(crate) static CHOSEN: LazyLock<Vec<(usize, AtomicBool)>> = LazyLock::new(|| {
    let list = std::env::var(VARIABLE).unwrap_or_default();
    list.split(',').filter_map(|number| Some((number.parse().ok()?, false.into()))).collect()
});

/// Which body the exercise at this position runs; 0 is the reference.
#[inline]
pub fn chosen(exercise: usize) -> usize {
    let Some((number, reached)) = CHOSEN.get(exercise) else { return 0 };
    // Threads that only read can share the flag's cache line.
    if !reached.load(Ordering::Relaxed) {
        reached.store(true, Ordering::Relaxed);
    }
    *number
}

/// The positions of the exercises that have been called.
pub(crate) fn reached() -> Vec<usize> {
    (0..CHOSEN.len()).filter(|&exercise| CHOSEN[exercise].1.load(Ordering::Relaxed)).collect()
}
