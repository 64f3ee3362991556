//! The matrix product as it is defined. Integers use it, and the fast ones are tested against it.

use super::Matrix;
use crate::kernel::number::Number;

/// Overwrites `out` with the product of `a`, which is `m × k`, and `b`, which is `k × n`.
///
/// The sizes are `a.rows`, `a.cols` and `b.cols`, and any of them may be zero. Read an element
/// with `a.at(row, column)`, which follows the strides. `out` is `m × n` in row-major order, and
/// arrives holding leftovers, not zeros.
// EXERCISE plain_matmul
pub(crate) fn plain_matmul<T: Number>(a: Matrix<T>, b: Matrix<T>, out: &mut [T]) {
    for i in 0..a.rows {
        for j in 0..b.cols {
            let mut sum = T::ZERO;
            for p in 0..a.cols {
                sum += a.at(i, p) * b.at(p, j);
            }
            out[i * b.cols + j] = sum;
        }
    }
}
