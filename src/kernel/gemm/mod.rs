//! Matrix products: which routine runs, and how the work is shared among threads.
//!
//! Threads divide the output, never the inner dimension, so each element is summed in the same
//! order however many of them there are.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod matrix;
mod plain;
#[cfg(test)]
mod tests;

pub(crate) use matrix::{Matrix, MatrixMut};
pub(crate) use plain::plain_matmul;

use super::lanes::dot;
use super::number::Float;
use super::parallel;
use super::simd::vectorized;

/// A product of fewer multiply-adds than this is over before another thread could help.
pub(crate) const SMALL_PRODUCT: usize = 1 << 18;

/// What a product does with the values already in its output.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Write {
    Over,
    Add,
}

/// `c = a b` or `c += a b`, on several threads if that pays.
pub(crate) fn gemm<T: Gemm>(a: Matrix<T>, b: Matrix<T>, c: MatrixMut<T>, write: Write) {
    let (m, k, n) = (a.rows, a.cols, b.cols);
    // With so few rows, rearranging `b` would take longer than multiplying by it.
    let few_rows = m <= 3 && a.col_stride == 1 && b.row_stride == 1;
    let routine = if few_rows { by_dot_products } else { T::by_tiles };
    split(
        a,
        b,
        c,
        write,
        routine,
        if m.max(8) * k * n < SMALL_PRODUCT { 1 } else { parallel::threads() },
    );
}

/// Computes one block. The three shapes must agree, and none of them may be empty.
type Routine<T> = fn(Matrix<T>, Matrix<T>, MatrixMut<T>, Write);

fn split<T: Gemm>(
    a: Matrix<T>,
    b: Matrix<T>,
    mut c: MatrixMut<T>,
    write: Write,
    routine: Routine<T>,
    parts: usize,
) {
    let (m, k, n) = (a.rows, a.cols, b.cols);
    if m * k * n == 0 {
        if write == Write::Over && n > 0 {
            (0..m).for_each(|i| c.row(i).fill(T::ZERO));
        }
        return;
    }
    if parts == 1 {
        return routine(a, b, c, write);
    }
    // Cut the longer side, into whole tiles. A wide product is cut finer, which costs little and
    // lets a fast thread make up for a slow one.
    let parts = if n >= m.max(1024) { parts.max(n / 128) } else { parts };
    let size = match m > n {
        true => [m.div_ceil(parts).next_multiple_of(6), n],
        false => [m, n.div_ceil(parts).next_multiple_of(16)],
    };
    parallel::for_each_part(c.into_blocks(size).into_iter(), &|_, ([i, j], c)| {
        routine(a.block(i..i + c.rows, 0..k), b.block(0..k, j..j + c.cols), c, write);
    });
}

fn assert_shapes_agree<T>(a: &Matrix<T>, b: &Matrix<T>, c: &MatrixMut<T>) {
    assert!(a.cols == b.rows && a.rows == c.rows && b.cols == c.cols, "gemm: shapes disagree");
}

/// For contiguous rows of `a` and columns of `b`, as when a language model generates a token.
fn by_dot_products<T: Gemm>(a: Matrix<T>, b: Matrix<T>, mut c: MatrixMut<T>, write: Write) {
    assert_shapes_agree(&a, &b, &c);
    vectorized! {
        for j in 0..b.cols {
            let column = &b.data[j * b.col_stride..][..b.rows];
            for i in 0..a.rows {
                let dot = dot(&a.data[i * a.row_stride..][..a.cols], column);
                let out = &mut c.row(i)[j];
                *out = if write == Write::Add { *out + dot } else { dot };
            }
        }
    }
}

/// A float with a fast matrix product.
pub(crate) trait Gemm: Float {
    fn by_tiles(a: Matrix<Self>, b: Matrix<Self>, c: MatrixMut<Self>, write: Write);
}

impl Gemm for f32 {
    fn by_tiles(a: Matrix<f32>, b: Matrix<f32>, c: MatrixMut<f32>, write: Write) {
        #[cfg(target_arch = "x86_64")]
        if super::simd::has_avx2() {
            // SAFETY: the CPU has AVX2 and FMA: `has_avx2` asked it.
            return unsafe { avx2::product(a, b, c, write) };
        }
        by_matrixmultiply!(sgemm, a, b, c, write);
    }
}

impl Gemm for f64 {
    fn by_tiles(a: Matrix<f64>, b: Matrix<f64>, c: MatrixMut<f64>, write: Write) {
        by_matrixmultiply!(dgemm, a, b, c, write);
    }
}

/// The general and portable product.
macro_rules! by_matrixmultiply {
    ($gemm:ident, $a:ident, $b:ident, $c:ident, $write:ident) => {{
        assert_shapes_agree(&$a, &$b, &$c);
        let keep = if $write == Write::Add { 1.0 } else { 0.0 };
        // SAFETY: the shapes agree, each matrix was checked to lie inside its slice, and `c` is
        // exclusive and does not overlap itself.
        unsafe {
            matrixmultiply::$gemm(
                $a.rows,
                $a.cols,
                $b.cols,
                1.0,
                $a.data.as_ptr(),
                $a.row_stride as isize,
                $a.col_stride as isize,
                $b.data.as_ptr(),
                $b.row_stride as isize,
                $b.col_stride as isize,
                keep,
                $c.start,
                $c.row_stride as isize,
                1,
            )
        }
    }};
}
use by_matrixmultiply;
