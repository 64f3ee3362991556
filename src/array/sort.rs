//! Sorting, and finding the largest few without sorting.

use std::cmp::Ordering;

use super::shape::{self, Dims};
use super::{Array, with_number};
use crate::kernel::buffer::Buffer;
use crate::kernel::number::Number;
use crate::kernel::parallel;

impl Array {
    /// The indices that sort `dim`. Equal values keep their order, and NaN counts as the largest.
    #[track_caller]
    pub fn argsort(&self, dim: isize, descending: bool) -> Array {
        shape::dim_or_scalar("argsort", dim, self.shape());
        let rows = self.to(self.dtype().or_number()).transpose(dim, -1).contiguous();
        let len = rows.shape().last().copied().unwrap_or(1);
        let mut order = Buffer::dirty(rows.numel());
        with_number!(rows.dtype(), T => parallel::for_each_row(&mut order, len, len, |i, order| {
            let row = &rows.values::<T>()[i * len..][..len];
            (0..).zip(order.iter_mut()).for_each(|(place, slot)| *slot = place);
            order.sort_by(|&i: &i64, &j| {
                let rising = compare(row[i as usize], row[j as usize]);
                if descending { rising.reverse() } else { rising }
            });
        }));
        Array::from_buffer(order, rows.shape()).transpose(dim, -1)
    }

    /// The first `k` of `argsort(dim, true)`. `dim` exists, and has at least `k` elements.
    pub(crate) fn argtopk(&self, k: usize, dim: isize) -> Array {
        let rows = self.to(self.dtype().or_number()).transpose(dim, -1).contiguous();
        let (len, mut shape) = (rows.size(-1), Dims::from_slice(rows.shape()));
        shape[rows.ndim() - 1] = k;
        let mut top = Buffer::dirty(shape.iter().product());
        with_number!(rows.dtype(), T => parallel::for_each_row(&mut top, k, len, |i, top| {
            positions_of_largest(&rows.values::<T>()[i * len..][..len], top)
        }));
        Array::from_buffer(top, &shape).transpose(dim, -1)
    }
}

/// The order of numbers, with NaN above them all.
fn compare<T: Number>(a: T, b: T) -> Ordering {
    a.partial_cmp(&b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()))
}

/// Fills `top`, which is not empty, with the positions of the largest values, largest first.
///
/// Candidates collect until there are twice as many as we need, and then the worse half goes. A
/// value that does not beat the worst one kept is passed over with one comparison, as most are.
fn positions_of_largest<T: Number>(row: &[T], top: &mut [i64]) {
    let k = top.len();
    let best_first = |&i: &usize, &j: &usize| compare(row[j], row[i]).then(i.cmp(&j));
    let (mut candidates, mut worst_kept) = (Vec::with_capacity(row.len().min(2 * k)), None);
    for (i, &value) in row.iter().enumerate() {
        if worst_kept.is_some_and(|worst| value <= worst) {
            continue;
        }
        candidates.push(i);
        if candidates.len() == 2 * k {
            candidates.select_nth_unstable_by(k - 1, best_first);
            candidates.truncate(k);
            worst_kept = Some(row[candidates[k - 1]]);
        }
    }
    candidates.sort_unstable_by(best_first);
    top.iter_mut().zip(candidates).for_each(|(slot, i)| *slot = i as i64);
}
