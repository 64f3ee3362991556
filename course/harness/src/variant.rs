//! The switch with which `cargo course verify` picks a body for each exercise at run time.
//!
//! Only the scratch build that `verify` makes calls this. The library itself never does.

use std::sync::LazyLock;

/// The environment variable: one number for each exercise, separated by commas.
pub const VARIABLE: &str = "FORGE_VARIANTS";

pub(crate) static CHOSEN: LazyLock<Vec<usize>> = LazyLock::new(|| {
    let list = std::env::var(VARIABLE).unwrap_or_default();
    list.split(',').filter_map(|number| number.parse().ok()).collect()
});

/// Which body the exercise at this position runs; 0 is the reference.
#[inline]
pub fn chosen(exercise: usize) -> usize {
    CHOSEN.get(exercise).copied().unwrap_or(0)
}
