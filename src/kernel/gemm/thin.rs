//! `f32` products with so few rows that packing `b` would take longer than multiplying by it, as
//! when a language model generates a token.

use super::{Matrix, MatrixMut, Write};
use crate::kernel::vector::{Vector, compiled_for, prefetch};

/// The most rows that count as few.
pub(super) const FEW_ROWS: usize = 3;

/// Dot products, for contiguous rows of `a` and contiguous columns of `b`.
pub(super) fn by_dot_products<V: Vector>(
    a: Matrix<f32>,
    b: Matrix<f32>,
    bias: &[f32],
    mut c: MatrixMut<f32>,
    write: Write,
) {
    start(bias, &mut c, write);
    compiled_for!(V => for j in 0..b.cols {
        let column = &b.data[j * b.col_stride..][..b.rows];
        for i in 0..a.rows {
            c.row(i)[j] += dot::<V>(&a.data[i * a.row_stride..][..a.cols], column);
        }
    });
}

/// Sums of scaled rows, for contiguous rows of `b`.
pub(super) fn by_scaled_rows<V: Vector>(
    a: Matrix<f32>,
    b: Matrix<f32>,
    bias: &[f32],
    mut c: MatrixMut<f32>,
    write: Write,
) {
    start(bias, &mut c, write);
    compiled_for!(V => for p in 0..b.rows {
        let row = &b.data[p * b.row_stride..][..b.cols];
        for i in 0..a.rows {
            let scale = V::splat(a.at(i, p));
            for (out, values) in c.row(i).chunks_mut(V::LANES).zip(row.chunks(V::LANES)) {
                scale.mul_add(V::load(values), V::load(out)).store(out);
            }
        }
    });
}

/// Makes `c` what a product should be added to.
pub(super) fn start<T: Copy + Default>(bias: &[T], c: &mut MatrixMut<T>, write: Write) {
    if write == Write::Over && c.cols > 0 {
        for i in 0..c.rows {
            if bias.is_empty() {
                c.row(i).fill(T::default())
            } else {
                c.row(i).copy_from_slice(bias)
            }
        }
    }
}

#[inline(always)]
fn dot<V: Vector>(a: &[f32], b: &[f32]) -> f32 {
    // Four sums, so that no multiply-add waits for the one before.
    let mut sums = [V::splat(0.0); 4];
    let (a, b) = (a.chunks_exact(4 * V::LANES), b.chunks_exact(4 * V::LANES));
    for (a, b) in a.remainder().chunks(V::LANES).zip(b.remainder().chunks(V::LANES)) {
        sums[0] = V::load(a).mul_add(V::load(b), sums[0]);
    }
    for (a, b) in a.zip(b) {
        for (i, sum) in sums.iter_mut().enumerate() {
            prefetch(b.as_ptr().wrapping_add(i * V::LANES + 512));
            *sum = V::load(&a[i * V::LANES..]).mul_add(V::load(&b[i * V::LANES..]), *sum);
        }
    }
    ((sums[0] + sums[1]) + (sums[2] + sums[3])).sum()
}
