//! LayerNorm of one row, before its weight and bias.

use super::lanes;
use super::number::Float;

/// Overwrites `out[i]` with `(row[i] - mean) * scale`, and returns `scale`.
///
/// `scale` is `1 / √(variance + eps)`, with the biased variance: the mean of the squared
/// deviations. It must stay accurate when the mean is far larger than the spread. The slices have
/// one length, at least 1, and `out` arrives holding leftovers. `T::of(x)` converts an `f64`, `T`
/// has `sqrt`, and `lanes::sum` and `lanes::dot` reduce slices quickly.
// EXERCISE layer_norm_row
#[inline(always)]
pub(crate) fn standardize_row<T: Float>(row: &[T], eps: T, out: &mut [T]) -> T {
    let count = T::of(row.len() as f64);
    let mean = lanes::sum(row) / count;
    for (out, &x) in out.iter_mut().zip(row) {
        *out = x - mean;
    }
    let scale = T::ONE / (lanes::dot(out, out) / count + eps).sqrt();
    for out in out {
        *out *= scale;
    }
    scale
}

/// The gradient of the row that `standardize_row` turned into `y` and `scale`.
#[inline(always)]
pub(crate) fn standardize_row_backward<T: Float>(y: &[T], scale: T, grad: &[T], out: &mut [T]) {
    let share = T::of(1.0 / y.len() as f64);
    // Neither a shift nor a stretch of the row changes y, so those parts of the gradient go.
    let (shift, stretch) = (lanes::sum(grad) * share, lanes::dot(grad, y) * share);
    for ((out, &grad), &y) in out.iter_mut().zip(grad).zip(y) {
        *out = (grad - shift - y * stretch) * scale;
    }
}
