//! Kernels that use each value once: a reduction that vectorises, and four ops fused into one.

use super::{Matrix, Scalar};
use crate::kernel::simd::vectorized;

/// `Σ (x[i] - y[i])²`, for slices of one length.
#[track_caller]
pub fn squared_distance<T: Scalar>(x: &[T], y: &[T]) -> T {
    let (left, right) = (x.len(), y.len());
    assert!(left == right, "squared_distance: the lengths {left} and {right} differ");
    vectorized!(distance_in_lanes(x, y))
}

/// `Σ (x[i] - y[i])²`, in one pass. The slices have one length, which may be anything, even 0.
///
/// An addition that needs the result of another must wait for it. Keep at least 8 running totals,
/// so that no chain of such additions is much longer than an eighth of the length. Allocate
/// nothing.
// EXERCISE squared_distance
#[inline(always)]
fn distance_in_lanes<T: Scalar>(x: &[T], y: &[T]) -> T {
    const LANES: usize = 32;
    let mut totals = [T::ZERO; LANES];
    let ((xs, x_rest), (ys, y_rest)) = (x.as_chunks::<LANES>(), y.as_chunks::<LANES>());
    for (x, y) in xs.iter().zip(ys) {
        for lane in 0..LANES {
            let gap = x[lane] - y[lane];
            totals[lane] += gap * gap;
        }
    }
    let rest = x_rest.iter().zip(y_rest).map(|(&x, &y)| (x - y) * (x - y));
    totals.into_iter().chain(rest).fold(T::ZERO, T::add)
}

/// Overwrites `out` with `relu(x * scale + shift) + skip`, where `scale` and `shift` have a value
/// for each column, and `skip` and `out` are row-major in the shape of `x`.
#[track_caller]
pub fn scale_shift_relu_add<T: Scalar>(
    x: Matrix<T>,
    scale: &[T],
    shift: &[T],
    skip: &[T],
    out: &mut [T],
) {
    let (cols, len) = (x.cols(), x.rows() * x.cols());
    let (found, wanted) =
        ([scale.len(), shift.len(), skip.len(), out.len()], [cols, cols, len, len]);
    assert!(
        found == wanted,
        "scale_shift_relu_add: scale, shift, skip and out have {found:?} values, but need {wanted:?}"
    );
    if len > 0 {
        vectorized!(fused(x, scale, shift, skip, out));
    }
}

/// Overwrites each `out[i][j]` with `relu(x[i][j] * scale[j] + shift[j]) + skip[i][j]`.
///
/// `skip` and `out` are row-major in the shape of `x`, which is not empty, and `out` arrives
/// holding leftovers. Make one pass, along the rows, and allocate nothing. As in week 2, the relu
/// of NaN is NaN.
// EXERCISE fusion
#[inline(always)]
fn fused<T: Scalar>(x: Matrix<T>, scale: &[T], shift: &[T], skip: &[T], out: &mut [T]) {
    let rows = out.chunks_exact_mut(x.cols()).zip(skip.chunks_exact(x.cols()));
    for (i, (out_row, skip_row)) in rows.enumerate() {
        let scaled = x.row(i).iter().zip(scale).zip(shift).map(|((&x, &by), &plus)| x * by + plus);
        for ((out, y), &skip) in out_row.iter_mut().zip(scaled).zip(skip_row) {
            *out = if y < T::ZERO { T::ZERO } else { y } + skip;
        }
    }
}
