//! Matrix products: which routine runs, and how the work is shared among threads.
//!
//! Threads divide the output, never the inner dimension, so each element is summed in the same
//! order however many of them there are.

mod blocked;
mod matrix;
pub(crate) mod pack;
mod plain;
#[cfg(test)]
mod tests;
mod thin;
pub(crate) mod tile;

pub(crate) use matrix::{Matrix, MatrixMut};
pub(crate) use plain::plain_matmul;

use super::number::Float;
use super::parallel;
use super::settings::{self, Instructions, Kernels};
use super::vector::with_vector;
use crate::ladder;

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
    gemm_with_bias(a, b, &[], c, write);
}

/// [`gemm`], where `Write::Over` also adds `bias` to each row, unless it is empty.
pub(crate) fn gemm_with_bias<T: Gemm>(
    a: Matrix<T>,
    b: Matrix<T>,
    bias: &[T],
    c: MatrixMut<T>,
    write: Write,
) {
    let small = a.rows.max(8) * a.cols * b.cols < SMALL_PRODUCT;
    let threads = if small { 1 } else { parallel::threads() };
    split(a, b, bias, c, write, T::routine(&a, &b), threads);
}

/// Computes one block. The three shapes agree, and none of them is empty.
type Routine<T> = fn(Matrix<T>, Matrix<T>, &[T], MatrixMut<T>, Write);

fn split<T: Gemm>(
    a: Matrix<T>,
    b: Matrix<T>,
    bias: &[T],
    mut c: MatrixMut<T>,
    write: Write,
    routine: Routine<T>,
    threads: usize,
) {
    assert_shapes_agree(&a, &b, &c);
    let (m, k, n) = (a.rows, a.cols, b.cols);
    if m * k * n == 0 {
        return thin::start(bias, &mut c, write);
    }
    if threads == 1 {
        return routine(a, b, bias, c, write);
    }
    parallel::for_each_part(c.into_blocks(block_size(&a, n, threads)).into_iter(), &|_,
                                                                                     (
        [i, j],
        c,
    )| {
        let [height, width] = c.shape();
        let bias = bias.get(j..j + width).unwrap_or_default();
        routine(a.block(i..i + height, 0..k), b.block(0..k, j..j + width), bias, c, write);
    });
}

/// How an `m × n` output is cut into tasks, of whole tiles.
///
/// Each task packs its own columns of `b` and reads its own rows of `a`, so the longer side is cut.
/// A long one is cut finer, which costs little and lets a fast thread make up for a slow one.
fn block_size<T>(a: &Matrix<T>, n: usize, threads: usize) -> [usize; 2] {
    // A column-major `a` is packed too, and that is the slower copy.
    let (m, weight) = (a.rows, if a.col_stride == 1 { 1 } else { 4 });
    let parts = |len: usize, enough: usize| (len / enough / threads).max(1) * threads;
    if m * weight > n && m >= 2 * tile::TILE_ROWS.min(n) {
        [m.div_ceil(parts(m, 512)).next_multiple_of(tile::TILE_ROWS), n]
    } else {
        let width = n.div_ceil(parts(n, 256));
        [m, width.next_multiple_of(if width > 128 { 64 } else { 16 })]
    }
}

fn assert_shapes_agree<T>(a: &Matrix<T>, b: &Matrix<T>, c: &MatrixMut<T>) {
    assert!(a.cols == b.rows && a.rows == c.rows && b.cols == c.cols, "gemm: shapes disagree");
}

/// A float with a fast matrix product.
pub(crate) trait Gemm: Float {
    /// The routine for these operands. It is chosen once, so every block is summed the same way.
    fn routine(a: &Matrix<Self>, b: &Matrix<Self>) -> Routine<Self>;
}

impl Gemm for f32 {
    fn routine(a: &Matrix<f32>, b: &Matrix<f32>) -> Routine<f32> {
        let few_rows = a.rows <= thin::FEW_ROWS;
        if settings::kernels() == Kernels::Ladder {
            by_ladder
        } else if few_rows && a.col_stride == 1 && b.row_stride == 1 {
            with_vector!(V => thin::by_dot_products::<V>)
        } else if few_rows && b.col_stride == 1 {
            with_vector!(V => thin::by_scaled_rows::<V>)
        } else if settings::instructions() == Instructions::Portable {
            // It has kernels for NEON, and for x86 CPUs from before AVX2.
            by_matrixmultiply!(sgemm)
        } else {
            with_vector!(V => blocked::product::<V>)
        }
    }
}

impl Gemm for f64 {
    fn routine(_: &Matrix<f64>, _: &Matrix<f64>) -> Routine<f64> {
        by_matrixmultiply!(dgemm)
    }
}

/// Week 9's product, which takes row-major copies.
fn by_ladder(a: Matrix<f32>, b: Matrix<f32>, bias: &[f32], mut c: MatrixMut<f32>, write: Write) {
    let row_major = |x: Matrix<f32>| -> Vec<f32> {
        (0..x.rows).flat_map(|i| (0..x.cols).map(move |j| x.at(i, j))).collect()
    };
    let (left, right, mut product) = (row_major(a), row_major(b), vec![0.0; a.rows * b.cols]);
    let left = ladder::Matrix::new(&left, a.rows, a.cols);
    ladder::matmul_threaded(left, ladder::Matrix::new(&right, b.rows, b.cols), &mut product);
    thin::start(bias, &mut c, write);
    for (i, sums) in product.chunks(b.cols).enumerate() {
        c.row(i).iter_mut().zip(sums).for_each(|(out, sum)| *out += sum);
    }
}

/// The routine that calls this function of the `matrixmultiply` crate.
macro_rules! by_matrixmultiply {
    ($gemm:ident) => {
        |a, b, bias, mut c, write| {
            assert_shapes_agree(&a, &b, &c);
            let overwrite = write == Write::Over && bias.is_empty();
            if !overwrite {
                thin::start(bias, &mut c, write);
            }
            // SAFETY: the shapes agree, each matrix was checked to lie inside its slice, and `c`
            // is exclusive and does not overlap itself.
            unsafe {
                matrixmultiply::$gemm(
                    a.rows,
                    a.cols,
                    b.cols,
                    1.0,
                    a.data.as_ptr(),
                    a.row_stride as isize,
                    a.col_stride as isize,
                    b.data.as_ptr(),
                    b.row_stride as isize,
                    b.col_stride as isize,
                    if overwrite { 0.0 } else { 1.0 },
                    c.start,
                    c.row_stride as isize,
                    1,
                )
            }
        }
    };
}
use by_matrixmultiply;
