//! Products with int8 weights.

use crate::array::Array;
use crate::kernel::buffer::{Buffer, Scratch};
use crate::kernel::gemm::{Matrix, MatrixMut, Write, gemm};
use crate::kernel::parallel;
use crate::kernel::vector::{MAX_LANES, Vector, compiled_for, prefetch, with_vector};

/// The rows of weights in one task.
const ROWS: usize = 64;

/// `x Wᵀ`, where `x` is contiguous `[count, width]`, and `W` is `rows` times `scales`.
pub(crate) fn int8_product(x: &Array, rows: &[i8], scales: &[f32]) -> Option<Array> {
    if x.numel() * scales.len() == 0 {
        return None;
    }
    let x = Matrix::row_major(x.values::<f32>(), x.size(0), x.size(1));
    let mut out = Buffer::dirty(x.rows * scales.len());
    let tasks = MatrixMut::row_major(&mut out, x.rows, scales.len()).into_blocks([x.rows, ROWS]);
    parallel::for_each_part(tasks.into_iter(), &|_, ([_, first], out)| {
        let (rows, scales) = (&rows[first * x.cols..], &scales[first..][..out.shape()[1]]);
        with_vector!(V => multiply::<V>(x, rows, scales, out));
    });
    Some(Array::from_buffer(out, &[x.rows, scales.len()]))
}

fn multiply<V: Vector>(x: Matrix<f32>, rows: &[i8], scales: &[f32], mut out: MatrixMut<f32>) {
    let rows = rows.chunks_exact(x.cols).zip(scales);
    if x.rows <= 3 {
        // Generating a token waits on memory, so each byte becomes a float only in a register.
        return compiled_for!(V => for (j, (row, scale)) in rows.enumerate() {
            for (i, x) in x.data.chunks_exact(x.cols).enumerate() {
                out.row(i)[j] = scale * dot::<V>(x, row);
            }
        });
    }
    let mut weights = Scratch::new(scales.len() * x.cols);
    compiled_for!(V => for ((row, scale), floats) in rows.zip(weights.chunks_exact_mut(x.cols)) {
        for (float, &value) in floats.iter_mut().zip(row) {
            *float = f32::from(value) * scale;
        }
    });
    gemm(x, Matrix::row_major(&weights, scales.len(), x.cols).t(), out, Write::Over);
}

#[inline(always)]
fn dot<V: Vector>(x: &[f32], row: &[i8]) -> f32 {
    let mut sums = [V::splat(0.0); 4];
    let (x, row) = (x.chunks_exact(4 * V::LANES), row.chunks_exact(4 * V::LANES));
    let mut rest = 0.0;
    for (x, &value) in x.remainder().iter().zip(row.remainder()) {
        rest += x * f32::from(value);
    }
    for (x, row) in x.zip(row) {
        prefetch(row.as_ptr().wrapping_add(2048));
        for (i, sum) in sums.iter_mut().enumerate() {
            let mut floats = [0.0; MAX_LANES];
            for (float, &value) in floats.iter_mut().zip(&row[i * V::LANES..][..V::LANES]) {
                *float = f32::from(value);
            }
            *sum = V::load(&x[i * V::LANES..]).mul_add(V::load(&floats), *sum);
        }
    }
    ((sums[0] + sums[1]) + (sums[2] + sums[3])).sum() + rest
}
