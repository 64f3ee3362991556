//! Softmax of one row.

use super::lanes;
use super::number::Float;

/// Overwrites `out[i]` with `e^row[i] / Σ e^row[j]`. The slices have one length, at least 1.
///
/// It must not overflow on scores like 1000, nor divide 0 by 0 on scores like -1000. A score of
/// -∞ gets probability 0, unless all are -∞, which gives NaN. `out` arrives holding leftovers. `T`
/// has `exp` and `ln`, and `lanes::max` and `lanes::sum` reduce a slice quickly.
// EXERCISE softmax_row
#[inline(always)]
pub(crate) fn softmax_row<T: Float>(row: &[T], out: &mut [T]) {
    let max = lanes::max(row);
    for (out, &x) in out.iter_mut().zip(row) {
        *out = (x - max).exp();
    }
    let scale = T::ONE / lanes::sum(out);
    for out in out {
        *out *= scale;
    }
}

/// Overwrites `out` with the logarithm of `softmax_row(row)`.
///
/// It must stay exact where the probability itself would round to 0: `[0, -1000]` gives
/// `[0, -1000]`. A score of -∞ gives -∞. `out` arrives holding leftovers, and may serve as scratch
/// space on the way.
// EXERCISE log_softmax_row
#[inline(always)]
pub(crate) fn log_softmax_row<T: Float>(row: &[T], out: &mut [T]) {
    let max = lanes::max(row);
    for (out, &x) in out.iter_mut().zip(row) {
        *out = (x - max).exp();
    }
    let log_total = lanes::sum(out).ln();
    for (out, &x) in out.iter_mut().zip(row) {
        *out = x - max - log_total;
    }
}
