//! The operations in which all the ranks take part.

use crate::array::Array;

/// One rank's connection to the others.
///
/// Every rank must make the same calls in the same order, on arrays of the same shape and dtype.
/// A call that cannot be completed, as when another rank has died, panics or ends the process:
/// the job cannot go on, and is resumed from its checkpoint.
pub trait Collectives {
    /// This rank's number, from 0.
    fn rank(&self) -> usize;

    /// The number of ranks.
    fn world_size(&self) -> usize;

    /// The sum of all the ranks' `values`, which are numbers. Every rank gets the same result.
    fn all_reduce(&self, values: &Array) -> Array;

    /// The `values` of the rank `root`. The others' give only the shape and the dtype.
    fn broadcast(&self, values: &Array, root: usize) -> Array;

    /// Waits until every rank has got here.
    fn barrier(&self) {
        self.all_reduce(&Array::scalar(0i64));
    }
}
