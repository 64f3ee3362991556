//! Reductions of one row that vectorise.
//!
//! The compiler may not reorder float additions, so a plain loop adds one value at a time. These
//! keep a result for each of several lanes, and join the lanes at the end.

use super::number::Float;

const LANES: usize = 16;

/// Joins `term(a[i], b[i])` over all `i`. `join` must be associative, with identity `start`.
#[inline(always)]
fn fold<T: Float>(
    a: &[T],
    b: &[T],
    start: T,
    term: impl Fn(T, T) -> T,
    join: impl Fn(T, T) -> T,
) -> T {
    let mut lanes = [start; LANES];
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    for (a, b) in a.iter().zip(b) {
        for i in 0..LANES {
            lanes[i] = join(lanes[i], term(a[i], b[i]));
        }
    }
    // Seen together with the joins below, the loop above is compiled to narrower vectors.
    let mut lanes = std::hint::black_box(lanes);
    for width in [8, 4, 2, 1] {
        for i in 0..width {
            lanes[i] = join(lanes[i], lanes[i + width]);
        }
    }
    let mut result = lanes[0];
    for (&a, &b) in a_rest.iter().zip(b_rest) {
        result = join(result, term(a, b));
    }
    result
}

/// `Σ a[i] b[i]`.
#[inline(always)]
pub(crate) fn dot<T: Float>(a: &[T], b: &[T]) -> T {
    fold(a, b, T::ZERO, T::mul, T::add)
}

/// `Σ row[i]`.
#[inline(always)]
pub(crate) fn sum<T: Float>(row: &[T]) -> T {
    fold(row, row, T::ZERO, |x, _| x, T::add)
}

/// The largest value that is not NaN, or -∞ if there is none.
#[inline(always)]
pub(crate) fn max<T: Float>(row: &[T]) -> T {
    fold(row, row, T::NEG_INFINITY, |x, _| x, |best, x| if x > best { x } else { best })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_matches_a_plain_loop_at_every_length() {
        for len in 0..70 {
            let row: Vec<f32> = (0..len).map(|i| (i * 7 % 23) as f32 - 30.0).collect();
            assert_eq!(sum(&row), row.iter().sum::<f32>());
            assert_eq!(dot(&row, &row), row.iter().map(|x| x * x).sum::<f32>());
            assert_eq!(max(&row), row.iter().copied().fold(f32::NEG_INFINITY, f32::max));
        }
    }
}
