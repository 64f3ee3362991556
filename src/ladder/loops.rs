//! The first three rungs: the same multiplications, in three orders.

use super::Scalar;
use super::matrix::{Matrix, has_work};
use crate::kernel::simd::vectorized;

/// Adds the product of `a` and `b` to the row-major `out`, one element at a time.
#[track_caller]
pub fn matmul_by_element<T: Scalar>(a: Matrix<T>, b: Matrix<T>, out: &mut [T]) {
    if has_work(&a, &b, out) {
        vectorized!(by_element(a, b, out));
    }
}

/// Adds the product of `a`, which is `m × k`, and `b`, which is `k × n`, to `out`.
///
/// No size is 0. `out` is `m × n` and row-major, and `a.row(i)[p]` reads an element. This is the
/// baseline: finish all of one element of `out` before you start on the next. Allocate nothing.
/// Here and in the faster products, skip no zeros: 0 times NaN is NaN.
// EXERCISE matmul_by_element
#[inline(always)]
fn by_element<T: Scalar>(a: Matrix<T>, b: Matrix<T>, out: &mut [T]) {
    for (i, out_row) in out.chunks_exact_mut(b.cols()).enumerate() {
        for (j, out) in out_row.iter_mut().enumerate() {
            let terms = a.row(i).iter().enumerate().map(|(p, &a)| a * b.row(p)[j]);
            *out += terms.fold(T::ZERO, T::add);
        }
    }
}

/// Adds the product of `a` and `b` to the row-major `out`, walking along rows only.
#[track_caller]
pub fn matmul_by_row<T: Scalar>(a: Matrix<T>, b: Matrix<T>, out: &mut [T]) {
    if has_work(&a, &b, out) {
        vectorized!(by_row(a, b, out));
    }
}

/// Does what `by_element` does, with the loops in an order that never walks down a column.
///
/// The innermost loop must move through neighbouring values, so that every cache line that it
/// fetches is used in full. Allocate nothing.
// EXERCISE matmul_by_row
#[inline(always)]
fn by_row<T: Scalar>(a: Matrix<T>, b: Matrix<T>, out: &mut [T]) {
    for (i, out_row) in out.chunks_exact_mut(b.cols()).enumerate() {
        for (p, &weight) in a.row(i).iter().enumerate() {
            for (out, &b) in out_row.iter_mut().zip(b.row(p)) {
                *out += weight * b;
            }
        }
    }
}

/// Adds the product of `a` and `b` to the row-major `out`, in blocks of `tile × tile` values.
#[track_caller]
pub fn matmul_by_tile<T: Scalar>(a: Matrix<T>, b: Matrix<T>, tile: usize, out: &mut [T]) {
    assert!(tile > 0, "matmul_by_tile: the tile must be at least 1");
    if has_work(&a, &b, out) {
        let longest = a.rows().max(a.cols()).max(b.cols());
        vectorized!(by_tile(a, b, tile.min(longest), out));
    }
}

/// Does what `by_row` does, one block at a time, for a cache that holds a few blocks and no more.
///
/// A block is `tile × tile` values, or fewer at the edges: `tile` is at least 1, and need not
/// divide any size. Each value that is fetched must be used about `tile` times before the work
/// moves on. Allocate nothing.
// EXERCISE matmul_by_tile
#[inline(always)]
fn by_tile<T: Scalar>(a: Matrix<T>, b: Matrix<T>, tile: usize, out: &mut [T]) {
    let blocks = |len: usize| (0..len).step_by(tile).map(move |at| at..len.min(at + tile));
    for rows in blocks(a.rows()) {
        for inner in blocks(a.cols()) {
            for cols in blocks(b.cols()) {
                for i in rows.clone() {
                    let out_row = &mut out[i * b.cols()..][cols.clone()];
                    for p in inner.clone() {
                        let weight = a.row(i)[p];
                        for (out, &b) in out_row.iter_mut().zip(&b.row(p)[cols.clone()]) {
                            *out += weight * b;
                        }
                    }
                }
            }
        }
    }
}
