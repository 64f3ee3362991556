//! Sums and maxima of slices.

use super::buffer::Buffer;
use super::number::Number;
use super::parallel;
use super::simd::vectorized;

/// The sum of the values in `row`, in any order; zero if there are none.
///
/// A row has at most 512 values: `sum_middle` cuts longer ones into blocks.
// EXERCISE sum_row
#[inline(always)]
pub(crate) fn sum_row<T: Number>(row: &[T]) -> T {
    // Eight running totals do not wait for each other, and fit one vector register.
    let mut totals = [T::ZERO; 8];
    let (groups, rest) = row.as_chunks::<8>();
    for group in groups {
        for (total, &x) in totals.iter_mut().zip(group) {
            *total += x;
        }
    }
    totals.iter().chain(rest).fold(T::ZERO, |sum, &x| sum + x)
}

/// Overwrites `totals[j]` with the sum of column `j` of `matrix`.
///
/// `matrix` is row-major, with `totals.len()` columns (at least one) and any number of rows, even
/// none. `totals` arrives holding leftovers, not zeros.
// EXERCISE sum_columns
#[inline(always)]
fn sum_columns<T: Number>(matrix: &[T], totals: &mut [T]) {
    totals.fill(T::ZERO);
    for row in matrix.chunks_exact(totals.len()) {
        for (total, &x) in totals.iter_mut().zip(row) {
            *total += x;
        }
    }
}

/// The position of the largest value in `row`, which is never empty.
///
/// Among equal values the first wins. A NaN (`x.is_nan()`) beats every number, and the first NaN
/// beats later ones.
// EXERCISE argmax_row
pub(crate) fn argmax_row<T: Number>(row: &[T]) -> usize {
    let mut best = 0;
    for (i, &x) in row.iter().enumerate() {
        if x.is_nan() {
            return i;
        }
        if x > row[best] {
            best = i;
        }
    }
    best
}

/// Sums `[outer, len, inner]` down to `[outer, inner]`.
///
/// A running total stops noticing its addends as it grows, so we sum blocks, then blocks of those
/// sums, and so on. The error then grows with the logarithm of `len`.
pub(crate) fn sum_middle<T: Number>(x: &[T], [outer, len, inner]: [usize; 3]) -> Buffer<T> {
    let block_len = if inner == 1 { 512 } else { 128 };
    let blocks = len.div_ceil(block_len).max(1);
    let mut sums = Buffer::dirty(outer * blocks * inner);
    parallel::for_each_row(&mut sums, inner, len.min(block_len) * inner, |i, totals| {
        let (slab, first) = (i / blocks, i % blocks * block_len);
        let block = &x[(slab * len + first) * inner..][..block_len.min(len - first) * inner];
        vectorized! {
            match totals {
                [total] => *total = sum_row(block),
                _ => sum_columns(block, totals),
            }
        }
    });
    if blocks == 1 { sums } else { sum_middle(&sums, [outer, blocks, inner]) }
}
