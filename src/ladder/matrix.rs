//! The operands of the ladder's products.

use std::ops::Range;

/// A row-major matrix that borrows its values. It is cheap to copy.
#[derive(Clone, Copy, Debug)]
pub struct Matrix<'a, T> {
    values: &'a [T],
    rows: usize,
    cols: usize,
}

impl<'a, T> Matrix<'a, T> {
    /// Views `values` as `rows` rows of `cols` each.
    #[track_caller]
    pub fn new(values: &'a [T], rows: usize, cols: usize) -> Self {
        let len = values.len();
        let fits = rows.checked_mul(cols) == Some(len);
        assert!(fits, "Matrix: {len} values do not make {rows} rows of {cols}");
        Self { values, rows, cols }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of columns.
    pub fn cols(&self) -> usize {
        self.cols
    }

    /// Row `i`.
    #[inline(always)]
    #[track_caller]
    pub fn row(&self, i: usize) -> &'a [T] {
        &self.values[i * self.cols..][..self.cols]
    }

    /// Some neighbouring rows, as a matrix.
    #[track_caller]
    pub fn band(&self, rows: Range<usize>) -> Self {
        Self::new(&self.values[rows.start * self.cols..rows.end * self.cols], rows.len(), self.cols)
    }
}

/// Checks the sizes of a product, and returns whether there is anything to multiply.
#[track_caller]
pub(super) fn has_work<T>(a: &Matrix<T>, b: &Matrix<T>, out: &[T]) -> bool {
    let (left, right, len) = ([a.rows, a.cols], [b.rows, b.cols], out.len());
    let fits = a.cols == b.rows && a.rows.checked_mul(b.cols) == Some(len);
    assert!(fits, "matmul: cannot multiply {left:?} by {right:?} into {len} values");
    len > 0 && a.cols > 0
}
